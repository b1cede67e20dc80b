//! The catalog's records: whatever they add up to is in order, and survives a rewrite of the file.
