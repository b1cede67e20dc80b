"""One consumer reads from a broker that has just started, beside raw reads of the same objects."""

import time
from contextlib import closing
from statistics import median

from compare import load
from compare.marks import OTTLA, Line, alone, at_least, at_most, versus
from compare.parts.tier.distance import Distance
from compare.parts.tier.raw_reads import Connection, ranges, seconds_to_read
from compare.parts.tier.scene import RECORD_BYTES, Archive, Scene
from compare.run import Run, in_turn

NEAR, FAR = "Cold read from MinIO", "Cold read, 30 ms added per request"
DELAY_SECONDS = 0.03
RAW, ROUND_TRIP = "Raw parallel reads", "One raw read of 1 MiB"
FIRST, TEXT = "first record, ms", "MB/s of JSON, stored compressed"
# Size and number of the raw requests under way. The best of these counts.
RAW_SHAPES = [(8 << 20, 8), (8 << 20, 24)]
LOOKS = 5


def lines(row: str) -> list[Line]:
    return [
        versus(row, "MB/s", RAW, at_least(0.9)),
        # The store sends only a fraction of these bytes, so its rate is no mark for them.
        alone(row, TEXT),
        versus(row, FIRST, ROUND_TRIP, at_most(2)),
    ]


LINES = [
    *lines(NEAR),
    alone(NEAR, "CPU s/GB"),
    *lines(FAR),
    alone(FAR, "requests before the first record", at_most(2)),
]


def measure(run: Run, scene: Scene) -> None:
    noise = scene.archive("random", run.size(1_000_000, 4000))
    text = scene.archive("text", run.size(500_000, 4000))
    with Distance(scene.store.address, DELAY_SECONDS) as distance:
        for number in range(run.rounds):
            for row, address in [(NEAR, scene.store.address), (FAR, distance.address)]:
                for system in in_turn([OTTLA, RAW], number) if run.wants(row) else []:
                    if system == RAW:
                        run.record(row, RAW, {"MB/s": raw_rate(address, noise)})
                        run.record(row, ROUND_TRIP, {FIRST: round_trip_ms(address, noise)})
                    else:
                        scene.broker.env["AWS_ENDPOINT_URL"] = f"http://{address}"
                        run.record(row, OTTLA, read_cold(scene, noise, text))


def raw_rate(address: str, archive: Archive) -> float:
    seconds = min(
        seconds_to_read(address, ranges(archive.objects, size), count) for size, count in RAW_SHAPES
    )
    return sum(archive.objects.values()) / seconds / 1e6


def round_trip_ms(address: str, archive: Archive) -> float:
    """Like a chunk, these ranges do not begin where one of the store's blocks does."""
    times = []
    with closing(Connection(address)) as connection:
        for wanted in ranges(archive.objects, (1 << 20) - 4096)[1:][:LOOKS]:
            started = time.perf_counter()
            connection.read(wanted)
            times.append(time.perf_counter() - started)
    return median(times) * 1e3


def read_cold(scene: Scene, noise: Archive, text: Archive) -> dict[str, float]:
    broker = scene.broker
    broker.restart()
    # Each look falls into another segment.
    count = min(LOOKS, len(noise.objects))
    places = [noise.records * (2 * index + 1) // (2 * count) + 1 for index in range(count)]
    looks = [
        load.perform("consume", broker, noise.topic, records=1, no_commit=True, **{"from": place})
        for place in places
    ]
    values = {
        FIRST: median(look["first_ms"] for look in looks),
        "requests before the first record": broker.metric("ottla_tier_downloads_total") / count,
    }
    broker.restart()
    for archive, name in [(noise, "MB/s"), (text, TEXT)]:
        with load.job("consume", broker, archive.topic, no_commit=True) as job:
            before = broker.process.cpu_seconds()
            report = job.perform()
        values[name] = report["records"] * RECORD_BYTES / report["seconds"] / 1e6
        if archive is noise:
            spent = broker.process.cpu_seconds() - before
            values["CPU s/GB"] = spent / (report["records"] * RECORD_BYTES / 1e9)
    return values
