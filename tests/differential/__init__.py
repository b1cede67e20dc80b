"""Sends the same requests to Ottla and to Apache Kafka, and compares the replies."""
