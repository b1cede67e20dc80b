"""The parts, in the order in which they run and stand in the table."""

from compare.parts import scale, start, tier, traffic

PARTS = [traffic.PART, tier.PART, start.PART, scale.PART]
