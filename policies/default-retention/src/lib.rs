//! Kafka's retention.
