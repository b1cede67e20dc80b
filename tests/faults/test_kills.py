"""One round of every fault. `tests/faults/run` does as many as you like."""

import pytest

from faults.nemesis import Nemesis
from faults.trial import SETUPS, begin


@pytest.mark.parametrize(("setup", "with_java"), [("three-volumes", True), ("small-disk", False)])
def test_no_fault_breaks_a_promise(setup, with_java, tmp_path):
    with begin(tmp_path, SETUPS[setup], seed=1, with_java=with_java) as trial:
        nemesis = Nemesis(trial)
        for fault in nemesis.deck():
            nemesis.play(fault)
        trial.finish()
    assert trial.counts["transactions committed"]
    assert trial.counts["objects checked"]
