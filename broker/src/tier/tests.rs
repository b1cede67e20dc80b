//! Objects written and read back through a store in memory.
