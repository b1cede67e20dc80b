"""Peak resident memory with everything that takes memory going on at once, against the budget."""

import socket
import struct
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

from compare import load
from compare.marks import OTTLA, at_most, versus
from compare.parts.tier.scene import Archive, Scene
from compare.run import Run
from harness import Ottla
from harness.admin import create_topic, delete_topic

MIB = 1 << 20
REQUESTS, REQUEST, CACHE = (
    "queued.max.request.bytes",
    "socket.request.max.bytes",
    "tier.cache.bytes",
)
ROWS = {
    "Every load at once, default limits": {
        REQUESTS: 256 * MIB,
        REQUEST: 100 * MIB,
        CACHE: 128 * MIB,
    },
    "Every load at once, small limits": {REQUESTS: 16 * MIB, REQUEST: 4 * MIB, CACHE: 32 * MIB},
}
BUDGET, PEAK = "The budget", "peak resident MiB"
LINES = [versus(row, PEAK, BUDGET, at_most(1)) for row in ROWS]

PARTITIONS = 32
# Those of the load below.
CONNECTIONS_MAX = 220
PRODUCE, FETCH, METADATA = 0, 1, 3
# An address, and a request whose sender takes no reply.
Nuisance = tuple[str, memoryview]


def budget_mib(limits: Mapping[str, int]) -> float:
    """The sum in docs/operations.md, for two uploads at a time and no compaction."""
    configured = 2 * limits[REQUESTS] + 7 * limits[REQUEST] + limits[CACHE]
    return configured / MIB + 2 * 50 + CONNECTIONS_MAX / 10 + 272


def measure(run: Run, scene: Scene) -> None:
    broker, crowd = scene.broker, run.size(64, 1)
    archive = scene.archive("random", run.size(400_000, 2000), PARTITIONS)
    for row, limits in ROWS.items():
        if run.wants(row):
            broker.settings |= limits
            broker.restart()
            nuisances = list(
                list_nuisances(broker, archive, run.size(limits[REQUEST], 1 << 16), crowd)
            )
            for _ in range(run.rounds):
                strain(broker, archive, nuisances, run.size(2.5, 0.1), crowd)
            # One round over the budget is a miss, so it is the highest that counts.
            run.record(row, OTTLA, {PEAK: broker.process.peak_resident_bytes() / MIB})
            run.record(row, BUDGET, {PEAK: budget_mib(limits)})


def strain(
    broker: Ottla, archive: Archive, nuisances: list[Nuisance], seconds: float, crowd: int
) -> None:
    """`crowd` is how many clients there are of each kind."""
    uploaded = {"segment.bytes": str(32 * MIB)}
    plain, inflated, packed = topics = [
        create_topic(broker, 4, uploaded | {"compression.type": codec})
        for codec in ("producer", "uncompressed", "zstd")
    ]
    large = {"producers": crowd, "batch_bytes": 1_000_000, "partitions_each": 1}
    lz4 = large | {"compression": "lz4", "batch_bytes": 250_000}
    clients: list[tuple[str, str, Mapping[str, object]]] = [
        ("produce", plain, large),
        ("produce", inflated, lz4),
        ("produce", packed, lz4 | {"producers": max(1, crowd // 8)}),
        ("consume", archive.topic, {"groups": 4, "again": True, "no_commit": True}),
    ]
    with ExitStack() as stack, ThreadPoolExecutor(len(nuisances)) as pool:
        jobs = [
            stack.enter_context(load.job(action, broker, topic, seconds=seconds, **options))
            for action, topic, options in clients
        ]
        for job in jobs:
            job.start()
        end = time.monotonic() + seconds
        held = [pool.submit(send_and_hold, *it, end) for it in nuisances]
        for job in jobs:
            job.wait()
        for each in held:
            each.result()
    for topic in topics:
        delete_topic(broker, topic)


def list_nuisances(
    broker: Ottla, archive: Archive, request_bytes: int, crowd: int
) -> Iterator[Nuisance]:
    module = b"PUT /api/v1/policies/large HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n"
    unfinished_module = memoryview(module % (16 * MIB) + bytes(16 * MIB - 1))
    unfinished_write = frame(PRODUCE, 3, bytes(request_bytes - 10))[:-1]
    # As many names as a request may have, and as long as they then can be.
    names = min(249_000, request_bytes // 16)
    width = (request_bytes - 16) // names - 2
    listed = b"".join(width.to_bytes(2) + b"%0*d" % (width, it) for it in range(names))
    metadata = frame(METADATA, 4, struct.pack(">i", names) + listed + b"\0")
    for number in range(crowd):
        yield broker.http_address, unfinished_module
        yield broker.address, fetch(archive, archive.records // PARTITIONS * number // (2 * crowd))
        if number % 16 == 0:
            yield broker.address, unfinished_write
            yield broker.address, metadata


def fetch(archive: Archive, offset: int) -> memoryview:
    name = archive.topic.encode()
    body = struct.pack(
        f">iiiibih{len(name)}si", -1, 500, 1, 50 * MIB, 0, 1, len(name), name, PARTITIONS
    )
    partitions = b"".join(struct.pack(">iqi", it, offset, MIB) for it in range(PARTITIONS))
    # The first may be answered before much has arrived from the tier.
    return memoryview(8 * bytes(frame(FETCH, 4, body + partitions)))


def frame(api: int, version: int, body: bytes) -> memoryview:
    return memoryview(struct.pack(">ihhih", 10 + len(body), api, version, 0, -1) + body)


def send_and_hold(address: str, request: memoryview, end: float) -> None:
    host, _, port = address.rpartition(":")
    with socket.create_connection((host, int(port))) as connection:
        connection.settimeout(max(0.01, end - time.monotonic()))
        # The broker may keep such a client waiting, or hang up on it.
        with suppress(TimeoutError, ConnectionError):
            connection.sendall(request)
        time.sleep(max(0, end - time.monotonic()))
