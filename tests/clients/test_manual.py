"""Runs the steps of `docs/policies.md` as they are written, on free ports."""

import re

import pytest

from harness import wait_for
from harness.brokers import read_metric
from harness.paths import REPOSITORY
from harness.server import free_address
from terminal import Terminal

# The group takes turns in `target/scaffold`.
pytestmark = [pytest.mark.ottla_only, pytest.mark.xdist_group("cargo")]


def test_the_manual_leads_from_nothing_to_a_live_policy(tmp_path):
    kafka, http = free_address(), free_address()
    terminal = Terminal(
        tmp_path,
        CARGO_TARGET_DIR=str(REPOSITORY / "target/scaffold"),
        OTTLA_DATA_DIR=str(tmp_path / "ottla-data"),
        OTTLA_LISTEN=kafka,
        OTTLA_HTTP=http,
        OTTLA_ADMIN=http,
    )
    manual = (REPOSITORY / "docs/policies.md").read_text().replace("127.0.0.1:9092", kafka)
    (_, serve), *blocks = re.findall(r"^```(\w+)\n(.*?)^```$", manual, re.MULTILINE | re.DOTALL)

    def calls():
        return read_metric(http, "ottla_policy_calls_total", decision="retention")

    def read_on():
        """A reader is slower than a retention pass."""
        before = calls()
        wait_for("three passes", lambda: calls() >= before + 3)

    with terminal.serving(serve):
        output = ""
        for language, text in blocks:
            if language == "sh":
                done = terminal.type(text, seconds=900)
                assert done.returncode == 0, text + done.stdout + done.stderr
                output = done.stdout
                read_on()
            elif language == "rust":
                (tmp_path / "keep-newest/src/lib.rs").write_text(text)
            else:
                # An excerpt: its lines are there in order, and `...` stands for anything.
                lines = [".*".join(map(re.escape, line.split("..."))) for line in text.splitlines()]
                assert re.search(r"\n(.*\n)*?".join(lines), output), f"{text}\nis not in\n{output}"
        assert "the first offset is 0" in output
