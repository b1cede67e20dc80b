"""A later version of any format is refused by name and left alone, and today's has a fixture."""

import os
import re
import subprocess
from contextlib import closing

import pytest
from confluent_kafka import Consumer

from harness import Process, wait_for
from harness.admin import connection
from harness.paths import OTTLA
from upgrade.fixture import all_fixtures
from upgrade.formats import FOREIGN, FORMATS
from upgrade.observe import partition_of

LATER = 999
NOT_READ_AT_THE_START = {"decisions", "object"}


def snapshot(root):
    return {path: path.is_file() and path.read_bytes() for path in root.rglob("*")}


def refusal(process):
    wait_for(
        "a verdict", lambda: re.search("format version|ottla ready|(?i:restored)", process.log())
    )
    assert "ottla ready" not in process.log()
    assert process.wait() != 0
    return process.log()


@pytest.fixture(scope="module")
def kept_versions(tmp_path_factory):
    versions = {name: set() for name in FORMATS}
    for fixture in all_fixtures():
        fixture.unpack(root := tmp_path_factory.mktemp("kept"))
        for name, kind in FORMATS.items():
            versions[name] |= {kind.version(file) for file in kind.files(root)}
    return versions


@pytest.fixture
def check_refusal(kept_versions):
    def check(name, file, said):
        refusal = (
            rf"{re.escape(file.name)} has format version {LATER}, and this release reads \D*(\d+)"
        )
        found = re.search(refusal, said)
        assert found, said
        assert int(found[1]) in kept_versions[name], "write a fixture; see docs/upgrade.md"

    return check


@pytest.mark.parametrize("fixture", all_fixtures()[-2:], ids=lambda it: it.name)
@pytest.mark.parametrize("name", sorted(FORMATS.keys() - NOT_READ_AT_THE_START))
def test_a_start_is_refused(name, fixture, tmp_path, check_refusal):
    broker, kind = fixture.unpack(tmp_path), FORMATS[name]
    # Of several volumes, one is enough.
    kind.set_version(file := kind.files(tmp_path)[-1], LATER)
    # By the time that the bucket is read, the start has recovered the data directory.
    untouched = [tmp_path / "bucket", tmp_path / kind.paths.partition("/")[0]]
    before = list(map(snapshot, untouched))

    with broker.launch() as process:
        check_refusal(name, file, refusal(process))
    assert list(map(snapshot, untouched)) == before


@pytest.mark.parametrize("name", ["manifest", "tier"])
@pytest.mark.parametrize(
    "command",
    [
        ["restore", "--take-over"],
        ["serve", "--read-only", "--listen=127.0.0.1:0", "--http=127.0.0.1:0"],
    ],
    ids=["restore", "read-only"],
)
def test_a_bucket_alone_is_refused(name, command, tmp_path, check_refusal):
    broker, kind = all_fixtures()[-1].unpack(tmp_path), FORMATS[name]
    kind.set_version(file := kind.files(tmp_path)[-1], LATER)
    before = snapshot(tmp_path / "bucket")
    places = ["--tier", broker.tier, "--data-dir", tmp_path / "new"]
    with Process(
        [OTTLA, *command, *places], tmp_path / "log", env={"PATH": os.environ["PATH"]}
    ) as process:
        check_refusal(name, file, refusal(process))
    assert snapshot(tmp_path / "bucket") == before


def test_what_a_start_does_not_read_is_refused_when_it_is_needed(tmp_path, check_refusal):
    broker = all_fixtures()[-1].unpack(tmp_path)
    doctored = {name: FORMATS[name].files(tmp_path) for name in NOT_READ_AT_THE_START}
    for name, files in doctored.items():
        for file in files:
            FORMATS[name].set_version(file, LATER)
    before = {file: file.read_bytes() for files in doctored.values() for file in files}

    def named_in(said, name):
        return next((file for file in doctored[name] if f"{file.name} has format" in said), None)

    with broker:
        with closing(Consumer(connection(broker) | {"group.id": "unused"})) as consumer:
            consumer.assign([partition_of("evicted-0", 0)])

            def refused():
                assert (message := consumer.poll(0.05)) is None or message.error()
                return named_in(broker.log(), "object")

            check_refusal("object", wait_for("the object's name in the log", refused), broker.log())

        command = [OTTLA, "policy", "decisions", "--admin", f"http://{broker.http_address}"]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode != 0
        check_refusal("decisions", named_in(done.stderr, "decisions"), done.stderr)
        broker.stop()
    assert {file: file.read_bytes() for file in before} == before

    known = [*FOREIGN, *(kind.paths for kind in FORMATS.values())]
    stored = {it for it in tmp_path.glob("*/**/*") if it.is_file() and it.stat().st_size}
    assert not stored.difference(*map(tmp_path.glob, known)), "a new kind of file needs a version"
