"""Gives a topic a long history, in tiny segments that the broker itself uploads and evicts."""

import time
from contextlib import suppress

from confluent_kafka.admin import AdminClient, AlterConfigOpType, ConfigEntry, ConfigResource

from compare import load
from harness import Failure, Ottla, wait_for
from harness.admin import connection, create_topic

PARTITIONS = 32
# Slow enough for each record to find its partition's last segment over a millisecond old.
RECORDS_PER_SECOND = 5_000
# Of segments that wait for their upload.
BACKLOG_MAX = 10_000


def create_tiered_topic(ottla: Ottla) -> str:
    return create_topic(ottla, PARTITIONS, {"segment.bytes": "1048576", "local.retention.ms": "1"})


def lengthen(ottla: Ottla, topic: str, segments: int) -> None:
    """Returns once the tier has at least so many, and none of them is on the disk any more."""

    def count(name: str) -> int:
        return int(ottla.metric(name, topic=topic))

    def waiting() -> int:
        return count("ottla_tier_upload_lag_segments")

    _set_segment_ms(ottla, topic, 1)
    while (missing := segments - waiting() - count("ottla_log_remote_segments")) > 0:
        records = min(missing, BACKLOG_MAX // 2) + PARTITIONS
        load.perform(
            "produce", ottla, topic, records=records, record_bytes=10, rate=RECORDS_PER_SECOND
        )
        wait_for("the uploads", lambda: waiting() <= BACKLOG_MAX // 2, interval=0.2)
    _set_segment_ms(ottla, topic, 86_400_000)
    wait_for("the last uploads", lambda: waiting() == 0, interval=0.2)
    # Evictions wait for a manifest, and a long one is seldom written but at a stop.
    restart(ottla)
    wait_for("the evictions", lambda: count("ottla_log_local_segments") <= PARTITIONS, interval=0.2)


def restart(ottla: Ottla) -> None:
    """Gives the work that follows a start, such as listing the whole tier, time to end."""

    def is_quiet() -> bool:
        before = ottla.process.cpu_seconds()
        time.sleep(0.5)
        return ottla.process.cpu_seconds() - before < 0.02

    ottla.restart()
    with suppress(Failure):
        wait_for("a quiet broker", is_quiet, seconds=5, interval=0)


def _set_segment_ms(ottla: Ottla, topic: str, value: int) -> None:
    admin = AdminClient(connection(ottla))
    entry = ConfigEntry("segment.ms", str(value), incremental_operation=AlterConfigOpType.SET)
    resource = ConfigResource("topic", topic, incremental_configs=[entry])
    admin.incremental_alter_configs([resource])[resource].result()
