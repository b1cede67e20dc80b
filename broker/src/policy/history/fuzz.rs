//! The decision log: its frames, and the entries and facts inside them.
