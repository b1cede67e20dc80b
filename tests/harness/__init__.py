"""Starts Ottla, Apache Kafka and MinIO for the tests, the examples and the benchmark.

Every server listens on a free loopback port, is a context manager that shows its log when the
block fails, and cannot outlive the program that started it.
"""

from harness.brokers import Broker, Kafka, Ottla
from harness.java import compile_java
from harness.paths import TOOLS
from harness.process import Failure, Process, run, wait_for
from harness.server import Server
from harness.store import Minio

__all__ = [
    "TOOLS",
    "Broker",
    "Failure",
    "Kafka",
    "Minio",
    "Ottla",
    "Process",
    "Server",
    "compile_java",
    "run",
    "wait_for",
]
