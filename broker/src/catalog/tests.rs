//! The catalog as a state machine, and its stored form.
