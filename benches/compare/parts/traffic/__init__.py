"""Writes, reads and latency on Ottla and on Kafka, with the machine's limits in the same rounds."""

from compare.parts.traffic.rounds import measure
from compare.parts.traffic.workloads import LINES
from compare.run import Part

PART = Part("traffic", measure, LINES)
