"""Ten times the size: what a record costs then, and what the broker takes while it is idle."""

from compare.parts.scale.rounds import measure
from compare.parts.scale.rows import LINES
from compare.run import Part

PART = Part("scale", measure, LINES)
