"""Gives a topic a long history, in tiny segments that the broker itself uploads and evicts."""

from compare import load
from compare.host import await_quiet
from harness import Ottla, wait_for
from harness.admin import create_topic, set_topic_configs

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

    set_topic_configs(ottla, {"segment.ms": "1"}, topic)
    while (missing := segments - waiting() - count("ottla_log_remote_segments")) > 0:
        records = min(missing, BACKLOG_MAX // 2) + PARTITIONS
        load.perform(
            "produce", ottla, topic, records=records, record_bytes=10, rate=RECORDS_PER_SECOND
        )
        wait_for("the uploads", lambda: waiting() <= BACKLOG_MAX // 2, interval=0.2)
    set_topic_configs(ottla, {"segment.ms": "86400000"}, topic)
    wait_for("the last uploads", lambda: waiting() == 0, interval=0.2)
    # Evictions wait for a manifest, and a long one is seldom written but at a stop.
    restart(ottla)
    wait_for("the evictions", lambda: count("ottla_log_local_segments") <= PARTITIONS, interval=0.2)


def restart(ottla: Ottla) -> None:
    """Gives the work that follows a start, such as listing the whole tier, time to end."""
    ottla.restart()
    await_quiet(ottla.process.cpu_seconds, cores_max=0.04, window=0.5, seconds=5)
