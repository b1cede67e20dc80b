"""Ottla with a tier in MinIO: cold reads, what they and uploads cost producers, and memory."""

from compare.parts.tier import cold, interference, memory
from compare.parts.tier.scene import Scene
from compare.run import Part, Run
from harness import Minio


def measure(run: Run) -> None:
    with Minio(run.directory / "store") as store:
        for module in (cold, interference, memory):
            if any(run.wants(line.series.row) for line in module.LINES):
                with run.attempt(module.__name__), Scene.open(run, store) as scene:
                    module.measure(run, scene)


PART = Part("tier", measure, [*cold.LINES, *interference.LINES, *memory.LINES])
