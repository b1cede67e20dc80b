//! Requests as the handlers take them: a broker in memory answers each, and then starts again.
