//! The records of `policies.state`, and the steps that an operator takes from there.
