//! The coordinator's records: whatever they add up to survives a rewrite, and comes to an end.
