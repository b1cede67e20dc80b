"""Kills a broker again and again under real clients, and checks all that they saw."""

import argparse
import random
import shutil
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from faults.nemesis import Nemesis
from faults.trial import SETUPS, begin
from harness import Failure


def main() -> None:
    parser = argparse.ArgumentParser(prog="tests/faults/run", description=__doc__)
    parser.add_argument("--kills", type=int, default=200, help="in all (default: %(default)s)")
    parser.add_argument("--seed", type=int, default=random.randrange(1_000_000))
    parser.add_argument("--setup", choices=SETUPS, action="append", help="(default: each)")
    options = parser.parse_args()

    names, totals, begun = options.setup or list(SETUPS), Counter[str](), time.monotonic()
    for index, name in enumerate(names):
        kills = -((totals["kills"] - options.kills) // (len(names) - index))
        directory = Path(tempfile.mkdtemp(prefix="ottla-faults-"))
        print(f"--setup {name} --seed {options.seed} --kills {kills}, in {directory}")
        try:
            with begin(directory, SETUPS[name], options.seed, with_java=True) as trial:
                for fault in Nemesis(trial).strike(kills):
                    print(f"{time.monotonic() - begun:6.1f} s {trial.counts['kills']:4} {fault}")
                trial.finish()
        except Failure as failure:
            sys.exit(f"FAILED: {failure}\nThe logs and the data are in {directory}.")
        totals.update(trial.counts)
        shutil.rmtree(directory)

    print(f"No anomaly in {time.monotonic() - begun:.0f} s:")
    for name, count in sorted(totals.items()):
        print(f"{count:10,} {name}")


main()
