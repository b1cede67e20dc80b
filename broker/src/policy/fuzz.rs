//! What the policy host stores. Settings are tried in `http`, where they also arrive as a query.

pub use super::history::fuzz::DECISION_LOG;
pub use super::ledger::fuzz::POLICIES;
