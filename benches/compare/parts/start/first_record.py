"""The client that times a start: it asks every millisecond, until a new topic has taken a record.

Stock clients back off for 50 ms and more, which is longer than a restart of Ottla takes.
"""

import socket
import struct
import time

from crc32c import crc32c

from harness import Server, wait_for
from harness.process import PATIENCE_SECONDS

RETRY_SECONDS = 0.001
# Each API's key and the oldest version that Kafka 4 serves.
PRODUCE, CREATE_TOPICS = (0, 3), (19, 2)
TIMEOUT_MS = 30_000
TOPIC_ALREADY_EXISTS = 36


def write_first_record(broker: Server, topic: str) -> None:
    """Creates `topic` on a broker that is starting, and returns once a record is acknowledged."""
    name = struct.pack(">h", len(topic)) + topic.encode()
    # One partition of one replica, with no assignments or configs.
    creation = struct.pack(">i", 1) + name + struct.pack(">ihiii?", 1, 1, 0, 0, TIMEOUT_MS, False)
    batch = _batch()
    # No transactional id, `acks=all`, and partition 0.
    record = struct.pack(">hhii", -1, -1, TIMEOUT_MS, 1) + name
    record += struct.pack(">iii", 1, 0, len(batch)) + batch

    with wait_for("a connection", lambda: _connect(broker), interval=RETRY_SECONDS) as connection:

        def error_of(api: tuple[int, int], request: bytes) -> int:
            frame = struct.pack(">hhih", *api, 0, -1) + request
            connection.sendall(len(frame).to_bytes(4) + frame)
            size = int.from_bytes(connection.recv(4, socket.MSG_WAITALL))
            after_name = connection.recv(size, socket.MSG_WAITALL).partition(name)[2]
            return int(struct.unpack_from(">h", after_name, 8 if api == PRODUCE else 0)[0])

        def is_created() -> bool:
            return error_of(CREATE_TOPICS, creation) in (0, TOPIC_ALREADY_EXISTS)

        wait_for("the topic", is_created, interval=RETRY_SECONDS)
        wait_for("the record", lambda: error_of(PRODUCE, record) == 0, interval=RETRY_SECONDS)


def _connect(broker: Server) -> socket.socket | None:
    broker.process.check_running()
    host, _, port = broker.address.rpartition(":")
    connection = socket.socket()
    if connection.connect_ex((host, int(port))):
        connection.close()
        return None
    # Python's own timeout would make the socket non-blocking, and `MSG_WAITALL` void.
    patience = struct.pack("ll", int(PATIENCE_SECONDS), 0)
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, patience)
    return connection


def _batch() -> bytes:
    """Of one record, which has the value `first` and no producer."""
    now = int(time.time() * 1000)
    record = b"\x16\0\0\0\x01\x0afirst\0"
    checked = struct.pack(">hiqqqhii", 0, 0, now, now, -1, -1, -1, 1) + record
    counted = struct.pack(">ibI", -1, 2, crc32c(checked)) + checked
    return struct.pack(">qi", 0, len(counted)) + counted
