"""Runs the sequences, and checks that they reach what they are meant to. See docs/testing.md."""

import os
from contextlib import closing

import pytest

from differential.brokers import start_brokers
from differential.dialogue import Dialogue, Disagreement, Tally
from differential.known import DIFFERENCES, STAGED
from differential.reach import ERROR_CODES, SWITCHED_OFF
from differential.sequences.classic_groups import ClassicGroups
from differential.sequences.configs import Configs
from differential.sequences.consumer_groups import ConsumerGroups
from differential.sequences.departures import Departures
from differential.sequences.logs import Logs
from differential.sequences.topics import Topics
from differential.sequences.transactions import Transactions
from differential.sequences.users import Users
from harness.paths import REPOSITORY

# One worker runs them all, so that Kafka starts once.
pytestmark = [pytest.mark.ottla_only, pytest.mark.xdist_group("differential")]

KINDS = (Topics, Configs, Logs, ClassicGroups, ConsumerGroups, Transactions, Users)
FIXED_SEEDS = 3
SEEDS = int(os.environ.get("OTTLA_SEEDS", FIXED_SEEDS))
KNOWN = (*DIFFERENCES, *STAGED.values())


def sequences(seeds):
    return [(Departures, 1)] + [(kind, seed) for seed in range(1, seeds + 1) for kind in KINDS]


def name_of(kind, seed):
    return f"{kind.__name__}-{seed}"


class Runner:
    def __init__(self, brokers):
        self.brokers, self.tally, self._begun = brokers, Tally(), set()

    def run_once(self, kind, seed):
        if (name := name_of(kind, seed)) in self._begun:
            return
        self._begun.add(name)
        try:
            with closing(Dialogue(self.brokers, f"{name.lower()}-", self.tally)) as dialogue:
                kind(dialogue, seed).run()
        except Exception as error:
            replay = f"OTTLA_SEEDS={seed} pytest tests/differential -k '[{name}]'"
            error.add_note(f"{kind.__name__} with seed {seed}. To replay it: {replay}")
            raise


@pytest.fixture(scope="module")
def runner(tmp_path_factory):
    with start_brokers(tmp_path_factory.mktemp("differential")) as brokers:
        yield Runner(brokers)


@pytest.fixture
def tally(runner):
    for sequence in sequences(FIXED_SEEDS):
        runner.run_once(*sequence)
    return runner.tally


@pytest.mark.parametrize("sequence", sequences(SEEDS), ids=lambda it: name_of(*it))
def test_the_replies_agree(runner, sequence):
    runner.run_once(*sequence)


def test_every_api_that_both_serve_succeeds_and_meets_its_errors(runner, tally):
    print(tally)
    wanted = {api: {"NONE", *ERROR_CODES.get(api, "").split()} for api in runner.brokers.versions}
    wanted |= {api: {code} for api, code in SWITCHED_OFF.items()}
    assert ERROR_CODES.keys() <= wanted.keys()
    missed = {api: codes - tally.error_codes[api] for api, codes in wanted.items()}
    assert {api: codes for api, codes in missed.items() if codes} == {}


def test_every_known_difference_still_shows(tally):
    assert [it.row for it in KNOWN if not tally.differences[it]] == []


def test_a_difference_that_is_not_known_fails(runner):
    class Skewed(Topics):
        def play(self):
            self.create_topic(self.names[0])
            topics = [{"name": self.names[0], "count": 9, "assignments": None}]
            self.brokers.ottla.call("CreatePartitions", 0, topics=topics)
            self.follow_topics()

    with pytest.raises(Disagreement, match=r"topics.partitions .*\[8\]: Kafka has '\(absent\)'"):
        Runner(runner.brokers).run_once(Skewed, 1)


def test_the_manual_lists_exactly_the_known_differences():
    manual = (REPOSITORY / "docs/compatibility.md").read_text()
    table = manual.partition("### In replies")[2].partition("\n#")[0]
    rows = [line.removeprefix("| ") for line in table.splitlines() if line.startswith("| ")][1:]
    names = [next((it.row for it in KNOWN if row.startswith(it.row)), row) for row in rows]
    assert sorted(names) == sorted({it.row for it in KNOWN})
