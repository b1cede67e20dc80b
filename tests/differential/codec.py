"""Kafka's messages as dictionaries, read and written by the schemas in Kafka's own client.

Names are in snake case. A field that is left out has its default, one that the version lacks is
passed over, and an error code is its name.
"""

import io
import json
import re
import struct
import zipfile
from functools import cache
from uuid import UUID

from harness import TOOLS, run

NUMBERS = {"bool": ">?", "int8": ">b", "int16": ">h", "int32": ">i", "int64": ">q"}
EMPTY = {"string": "", "bytes": b"", "records": b"", "uuid": UUID(int=0)}
# Of versions that Ottla still serves, by the field that each comes after.
DROPPED_FIELDS = {
    ("DescribeConfigsResponse", "Results", "Configs", "ReadOnly"): ("IsDefault", "bool", "0"),
    ("ListOffsetsRequest", "Topics", "Partitions", "Timestamp"): ("MaxNumOffsets", "int32", "0"),
    ("ListOffsetsResponse", "Topics", "Partitions", "ErrorCode"): ("Offsets", "[]int64", "0"),
    ("OffsetCommitRequest", "Topics", "Partitions", "CommittedOffset"): ("Time", "int64", "1"),
}


def jar():
    return next(TOOLS.glob("kafka/kafka-clients-*.jar"))


@cache
def schemas():
    with zipfile.ZipFile(jar()) as archive:
        files = [it for it in archive.namelist() if re.fullmatch(r"common/message/\w+\.json", it)]
        texts = [re.sub(r"(?m)^\s*//.*", "", archive.read(it).decode()) for it in files]
    found = {schema["name"]: schema for schema in map(json.loads, texts)}
    for (name, *path, after), (dropped, kind, version) in DROPPED_FIELDS.items():
        fields = found[name]["fields"]
        for step in path:
            fields = next(it for it in fields if it["name"] == step)["fields"]
        place = [it["name"] for it in fields].index(after) + 1
        fields.insert(place, {"name": dropped, "type": kind, "versions": version})
    return found


@cache
def api_names():
    requests = [it for it in schemas().values() if it["type"] == "request"]
    return {it["apiKey"]: it["name"].removesuffix("Request") for it in requests}


@cache
def error_names():
    """Kafka declares them in order of code, from -1."""
    listing = run("javap", "-cp", jar(), "org.apache.kafka.common.protocol.Errors")
    return dict(enumerate(re.findall(r"Errors ([A-Z_]+);", listing), -1))


def versions(text):
    if text == "none":
        return range(0)
    first, _, last = text.replace("+", "-32767").partition("-")
    return range(int(first), int(last or first) + 1)


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def read_varint(source):
    byte = source.read(1)[0]
    return byte if byte < 128 else byte & 127 | read_varint(source) << 7


def read_number(layout, source):
    return struct.unpack(layout, source.read(struct.calcsize(layout)))[0]


@cache
def snake_case(name):
    return re.sub(r"(?<!^)(?=[A-Z])", "_", name).lower()


@cache
def message(name, version):
    return Struct(schemas()[name]["fields"], schemas()[name], version)


class Struct:
    def __init__(self, fields, schema, version):
        self.is_flexible = version in versions(schema["flexibleVersions"])
        self.names = {snake_case(it["name"]) for it in fields}
        own = [Field(it, schema, version) for it in fields if version in versions(it["versions"])]
        self.plain = [it for it in own if it.tag is None]
        self.tagged = {it.tag: it for it in own if it.tag is not None}

    def write(self, values):
        """Tagged fields are left out: in requests they are all for use between brokers."""
        assert values.keys() <= self.names, f"no such fields: {values.keys() - self.names}"
        parts = [it.write(values.get(it.name, it.default)) for it in self.plain]
        return b"".join(parts) + (b"\0" if self.is_flexible else b"")

    def read(self, source):
        values = {it.name: it.read(source) for it in self.plain}
        for _ in range(read_varint(source) if self.is_flexible else 0):
            field, _size = self.tagged[read_varint(source)], read_varint(source)
            values[field.name] = field.read(source)
        return values


class Field:
    def __init__(self, spec, schema, version):
        self.name, self.tag = snake_case(spec["name"]), spec.get("tag")
        self.type, self.is_list = spec["type"].removeprefix("[]"), spec["type"].startswith("[]")
        self.is_nullable = version in versions(spec.get("nullableVersions", "none"))
        flexible = spec.get("flexibleVersions", schema["flexibleVersions"])
        self.is_compact = version in versions(flexible)
        common = {it["name"]: it["fields"] for it in schema.get("commonStructs", [])}
        fields = spec.get("fields", common.get(self.type))
        self.struct = fields and Struct(fields, schema, version)
        self.default = self._default(str(spec.get("default", "")).lower())

    def _default(self, text):
        if text == "null":
            return None
        if self.is_list or self.struct:
            return [] if self.is_list else {}
        if self.type in EMPTY:
            return EMPTY[self.type]
        return text == "true" if self.type == "bool" else int(text or "0", 0)

    def write(self, value):
        if not self.is_list:
            return self._write_one(value)
        return self._write_length(">i", value) + b"".join(map(self._write_one, value or []))

    def _write_one(self, value):
        if self.struct and self.is_nullable and not self.is_list:
            return b"\xff" if value is None else b"\1" + self.struct.write(value)
        if self.struct:
            return self.struct.write(value)
        if self.type in NUMBERS:
            return struct.pack(NUMBERS[self.type], value)
        if self.type == "uuid":
            return value.bytes
        data = value.encode() if isinstance(value, str) else value
        return self._write_length(">h" if self.type == "string" else ">i", data) + (data or b"")

    def _write_length(self, layout, sized):
        length = -1 if sized is None else len(sized)
        return varint(length + 1) if self.is_compact else struct.pack(layout, length)

    def read(self, source):
        if not self.is_list:
            return self._read_one(source)
        count = self._read_length(">i", source)
        return None if count < 0 else [self._read_one(source) for _ in range(count)]

    def _read_one(self, source):
        if self.struct:
            is_null = self.is_nullable and not self.is_list and read_number(">b", source) < 0
            return None if is_null else self.struct.read(source)
        if self.type in NUMBERS:
            number = read_number(NUMBERS[self.type], source)
            return error_names()[number] if self.name.endswith("error_code") else number
        if self.type == "uuid":
            return UUID(bytes=source.read(16))
        length = self._read_length(">h" if self.type == "string" else ">i", source)
        if length < 0:
            return None
        return source.read(length).decode() if self.type == "string" else source.read(length)

    def _read_length(self, layout, source):
        length = read_varint(source) - 1 if self.is_compact else read_number(layout, source)
        assert length >= 0 or self.is_nullable, f"{self.name} may not be null"
        return length


def write_request(api, version, correlation_id, client_id, fields):
    body = message(f"{api}Request", version)
    header = {
        "request_api_key": schemas()[f"{api}Request"]["apiKey"],
        "request_api_version": version,
        "correlation_id": correlation_id,
        "client_id": client_id,
    }
    frame = message("RequestHeader", 1 + body.is_flexible).write(header) + body.write(fields)
    return struct.pack(">i", len(frame)) + frame


def read_response(api, version, correlation_id, frame):
    source, body = io.BytesIO(frame), message(f"{api}Response", version)
    header = message("ResponseHeader", int(body.is_flexible and api != "ApiVersions")).read(source)
    assert header["correlation_id"] == correlation_id
    fields = body.read(source)
    assert not source.read(), f"bytes follow the {api} response"
    return fields


def embedded(name, version, **fields):
    """A consumer's subscription or assignment, as the classic group protocol carries it."""
    return struct.pack(">h", version) + message(name, version).write(fields)
