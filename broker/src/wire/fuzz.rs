//! Requests, and the messages that consumers put inside them, against `kafka-protocol`.
