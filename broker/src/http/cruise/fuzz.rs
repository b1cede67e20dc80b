//! Cruise Control's requests, and its JSON against `serde_json`.
