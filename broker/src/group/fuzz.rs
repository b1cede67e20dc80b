//! The coordinator's records, with a coordinator restored from them; and patterns of topics.
