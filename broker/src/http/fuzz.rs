//! A policy's settings, from a file or a query, down to the types that a module reads them into.
