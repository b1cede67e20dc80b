//! Batches against `kafka-protocol`, and the codecs' framings.
