"""The README's first steps as they are written, each in an empty directory and on free ports."""

import re
import tomllib
from contextlib import ExitStack

import pytest

from harness.paths import REPOSITORY
from harness.server import free_address
from terminal import Terminal, blocks

pytestmark = pytest.mark.ottla_only


def section(title):
    parts = re.split(
        r"^##? (?=[A-Z][^\n]*\n\n)", (REPOSITORY / "README.md").read_text(), flags=re.M
    )
    return next(part for part in parts if part.startswith(title + "\n"))


def assert_prints(block, output):
    """A line that is all comment is output, in which ` ... ` stands for anything."""
    for line in re.findall(r"^# (.*)", block, re.MULTILINE):
        assert re.search(".*".join(map(re.escape, line.split(" ... "))), output), (line, output)


@pytest.mark.parametrize(
    ("title", "steps"), [("Ottla", 2), ("Bring your settings", 3), ("Be on call", 2)]
)
def test_the_commands_print_what_the_readme_says(tmp_path, title, steps):
    kafka, http = free_address(), free_address()
    listen = "127.0.0.1:0" if title == "Be on call" else kafka
    terminal = Terminal(tmp_path, OTTLA_LISTEN=listen, OTTLA_HTTP=http, OTTLA_ADMIN=http)
    text = section(title).replace("127.0.0.1:9092", kafka).replace("127.0.0.1:9021", http)
    # Building and testing is what has led here.
    commands = [block for block in blocks(text, "sh") if "cargo " not in block]
    assert len(commands) == steps

    with ExitStack() as running:
        for block in commands:
            if block.startswith("ottla serve"):
                broker = running.enter_context(terminal.serving(block))
                assert_prints(block, broker.log())
                continue
            done = terminal.type(block)
            assert done.returncode == 0, block + done.stdout + done.stderr
            assert_prints(block, done.stdout)


def test_the_rust_test_is_one_that_cargo_runs_with_the_same_client():
    text = section("Put it in a Rust test")
    assert blocks(text, "rust") == [(REPOSITORY / "tests/protocol/embedding/readme.rs").read_text()]
    shown = tomllib.loads(blocks(text, "toml")[0])["dev-dependencies"]
    used = tomllib.loads((REPOSITORY / "broker/Cargo.toml").read_text())["dev-dependencies"]
    assert shown["rskafka"] == used["rskafka"]
