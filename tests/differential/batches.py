"""Record batches: written with any fault that a test asks for, and read back field by field."""

import io
import struct
from dataclasses import dataclass, field
from functools import partial

from crc32c import crc32c
from kafka import codec

from differential.codec import read_varint, varint

# Each codec's number, and how to compress with it.
CODECS = {
    "none": (0, bytes),
    "gzip": (1, codec.gzip_encode),
    "snappy": (2, partial(codec.snappy_encode, xerial_compatible=False)),
    "xerial": (2, partial(codec.snappy_encode, xerial_blocksize=50)),
    "lz4": (3, codec.lz4_encode),
    "zstd": (4, codec.zstd_encode),
}
DECOMPRESS = [bytes, codec.gzip_decode, codec.snappy_decode, codec.lz4_decode, codec.zstd_decode]
LOG_APPEND_TIME, TRANSACTIONAL, CONTROL, DELETE_HORIZON = 8, 16, 32, 64

HEADER = struct.Struct(">qiibIhiqqqhii")
HEADER_FIELDS = (
    *("base_offset", "length", "leader_epoch", "magic", "crc", "attributes", "last_offset_delta"),
    *("base_timestamp", "max_timestamp", "producer_id", "producer_epoch", "base_sequence", "count"),
)
# The length counts from the first of these positions, and the CRC from the second.
AFTER_LENGTH, AFTER_CRC = 12, 21


@dataclass
class Record:
    timestamp: int
    key: bytes | None
    value: bytes | None
    headers: list[tuple[bytes, bytes | None]]
    offset_delta: int

    def write(self, base_timestamp):
        body = b"\0" + zigzag(self.timestamp - base_timestamp) + zigzag(self.offset_delta)
        body += sized(self.key) + sized(self.value) + zigzag(len(self.headers))
        return sized(body + b"".join(sized(key) + sized(value) for key, value in self.headers))


@dataclass
class Batch:
    """`header` overrides what would be right, and `damage` names one of `DAMAGE`."""

    records: list[Record]
    codec: str = "none"
    flags: int = 0
    producer_id: int | str = -1
    producer_epoch: int = -1
    base_sequence: int = -1
    header: dict[str, int] = field(default_factory=dict)
    damage: str | None = None

    def write(self, producer_id):
        """`producer_id` is the broker's own number for the producer."""
        times = [it.timestamp for it in self.records] or [-1]
        number, compress = CODECS[self.codec]
        plain = b"".join(it.write(times[0]) for it in self.records)
        payload = self._damaged("payload", compress(self._damaged("records", plain)))
        values = [0, HEADER.size + len(payload) - AFTER_LENGTH, -1, 2, 0, number | self.flags]
        values += [len(self.records) - 1, times[0], max(times)]
        values += [producer_id, self.producer_epoch, self.base_sequence, len(self.records)]
        header = dict(zip(HEADER_FIELDS, values, strict=True)) | self.header
        header["crc"] ^= crc32c(HEADER.pack(*header.values())[AFTER_CRC:] + payload)
        return self._damaged("batch", HEADER.pack(*header.values()) + payload)

    def _damaged(self, part, data):
        where, change = DAMAGE.get(self.damage, (None, None))
        return change(data) if where == part else data


DAMAGE = {
    "the last record is cut short": ("records", lambda it: it[:-1]),
    "bytes follow the last record": ("records", lambda it: it + b"\0"),
    "the payload is noise": ("payload", lambda it: b"\x7e" * 20),
    "the batch is cut short": ("batch", lambda it: it[:-1]),
    "the header is cut short": ("batch", lambda it: it[:30]),
    "the batch comes twice": ("batch", lambda it: it * 2),
    "there are no bytes": ("batch", lambda it: b""),
}


def zigzag(number):
    return varint(number << 1 ^ number >> 63)


def sized(data):
    return zigzag(-1) if data is None else zigzag(len(data)) + data


def read_batches(data):
    """The batches of a fetch. Bytes that make no whole batch come last, as a `fragment`."""
    batches = []
    while len(data) >= HEADER.size:
        batch = dict(zip(HEADER_FIELDS, HEADER.unpack_from(data), strict=True))
        end = AFTER_LENGTH + batch["length"]
        if end > len(data):
            break
        # The CRC covers the producer id, and the length depends on the compressor.
        assert batch.pop("crc") == crc32c(data[AFTER_CRC:end]), "a fetched batch has a wrong CRC"
        del batch["length"]
        source = io.BytesIO(DECOMPRESS[batch["attributes"] & 7](data[HEADER.size : end]))
        records = [read_record(source, batch) for _ in range(batch["count"])]
        assert not source.read(), "bytes follow a fetched batch's last record"
        batches.append(batch | {"records": records})
        data = data[end:]
    return batches + [{"fragment": len(data)}] * bool(data)


def read_record(source, batch):
    def number():
        value = read_varint(source)
        return value >> 1 ^ -(value & 1)

    def data():
        return None if (length := number()) < 0 else source.read(length)

    _length, attributes, timestamp = number(), source.read(1), batch["base_timestamp"] + number()
    return {
        "attributes": attributes,
        "timestamp": batch["max_timestamp"] if batch["attributes"] & LOG_APPEND_TIME else timestamp,
        "offset_delta": number(),
        "key": data(),
        "value": data(),
        "headers": tuple((data(), data()) for _ in range(number())),
    }
