"""The examples and the benchmark, scaled down. Each checks its own outcome."""

import pytest

from harness import run
from harness.paths import OTTLA, REPOSITORY

pytestmark = pytest.mark.ottla_only

EXAMPLES = sorted(folder.name for folder in (REPOSITORY / "examples").iterdir() if folder.is_dir())


def run_script(script, *arguments):
    print(run("env", f"OTTLA_BIN={OTTLA}", REPOSITORY / script, *arguments, seconds=900))


@pytest.mark.parametrize("example", EXAMPLES)
def test_an_example_runs_to_its_end(example):
    run_script(f"examples/{example}/run")


def test_the_benchmark_runs_at_toy_size():
    run_script("benches/run", "--toy")
