//! A segment's object, read as a consumer reads it.
