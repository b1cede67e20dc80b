//! The config file, and values as `--set`, topics and clients give them.
