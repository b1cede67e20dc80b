"""The examples, scaled down. Each checks its own outcome."""

import pytest

from harness import run
from harness.paths import OTTLA, REPOSITORY

pytestmark = pytest.mark.ottla_only

EXAMPLES = sorted(folder.name for folder in (REPOSITORY / "examples").iterdir() if folder.is_dir())


@pytest.mark.parametrize("example", EXAMPLES)
def test_an_example_runs_to_its_end(example):
    print(run("env", f"OTTLA_BIN={OTTLA}", REPOSITORY / f"examples/{example}/run", seconds=900))
