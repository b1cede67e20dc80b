//! What the policy host stores. Settings are tried in `http`, where they also arrive as a query.
