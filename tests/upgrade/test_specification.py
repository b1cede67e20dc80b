"""The newest fixtures, read by docs/storage.md alone and not by the broker."""

import json
import re
import struct

import pytest
import zstandard
from crc32c import crc32c

from harness.paths import REPOSITORY
from upgrade.fixture import all_fixtures
from upgrade.formats import FORMATS

# Keys of maps, which the fixtures' clients have chosen.
CHOSEN = {"alice", "bob", "classic", "consumer", "transactional", "records", "durability"}


def unzstd(data):
    return zstandard.ZstdDecompressor().decompressobj().decompress(data)


def small_file(data):
    yield json.loads(data)


def state_file(data):
    _, *lines = data.splitlines()
    assert all(int(line[:8], 16) == crc32c(line[9:]) for line in lines)
    assert len(lines[0][9:]) == 20
    assert int(lines[0][9:]) <= len(data)
    for line in lines[1:]:
        contents = json.loads(line[9:])
        for record in contents if isinstance(contents, list) else [contents]:
            yield {record: None} if isinstance(record, str) else record


def journal(data):
    salt, rest = int.from_bytes(data[12:16]), data[16:]
    while len(rest) >= 52:
        crc, length, end_offset = struct.unpack_from(">II24xq", rest)
        entry, rest = rest[: 52 + length], rest[52 + length :]
        if crc != crc32c(entry[4:], salt):
            return
        assert not length or int.from_bytes(entry[52:60]) < end_offset
        yield {}


def decisions(data):
    rest = data.partition(b"\n")[2]
    while rest:
        crc, length, number = struct.unpack_from(">IIQ", rest)
        frame, rest = rest[: 16 + length], rest[16 + length :]
        assert crc == crc32c(frame[4:])
        contents = json.loads(unzstd(frame[16:]))
        entry = contents[0] if isinstance(contents, list) else contents
        assert entry["id"] == number
        yield entry


def manifest(data):
    assert int.from_bytes(data[12:16]) == crc32c(data[16:])
    yield json.loads(unzstd(data[16:]))


def segment_object(data):
    length, crc = struct.unpack(">II", data[-20:-12])
    text = data[:-20][-length:]
    assert crc == crc32c(text)
    footer = json.loads(text)
    for chunk in footer["chunks"]:
        stored = data[chunk["position"] :][: chunk["stored_size"]]
        batches = {"none": bytes, "zstd": unzstd}[chunk["codec"]](stored)
        assert (len(batches), crc32c(batches)) == (chunk["size"], chunk["crc"])
    yield footer


READERS = {
    **dict.fromkeys(["data directory", "volume", "tier"], small_file),
    **dict.fromkeys(["catalog", "groups", "transactions", "policies", "checkpoint"], state_file),
    "journal": journal,
    "decisions": decisions,
    "manifest": manifest,
    "object": segment_object,
}


def field_names(value):
    if isinstance(value, dict):
        yield from (key for key in value if re.fullmatch("[a-z_]+", key))
        value = list(value.values())
    for part in value if isinstance(value, list) else []:
        yield from field_names(part)


@pytest.mark.parametrize("name", FORMATS)
def test_the_bytes_and_fields_are_as_specified(name, tmp_path):
    values = []
    for fixture in all_fixtures()[-2:]:
        fixture.unpack(root := tmp_path / fixture.name)
        values += [
            it for file in FORMATS[name].files(root) for it in READERS[name](file.read_bytes())
        ]
    assert values
    code = re.findall("```.*?```|`.*?`", (REPOSITORY / "docs/storage.md").read_text(), re.DOTALL)
    assert not set(field_names(values)) - CHOSEN - set(re.findall("[a-z_]+", " ".join(code)))
