"""The parts, in the order in which they run and stand in the table."""

from compare.parts import scale, start, traffic

PARTS = [traffic.PART, start.PART, scale.PART]
