"""The parts, in the order in which they run and stand in the table."""

from compare.run import Part

PARTS: list[Part] = []
