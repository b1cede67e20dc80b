"""Seeded sequences of requests, one kind to a file."""
