"""Runs missions while the worker, Temporal and Postgres are killed and paused at random."""

import argparse
import json
import random
import shutil
import sys
import tempfile

from tests.chaos.blows import KINDS
from tests.chaos.enclosure import TOP, enclosed, outside
from tests.chaos.round import play


def main():
    parser = argparse.ArgumentParser("python -m tests.chaos", description=__doc__)
    parser.add_argument("--seed", type=int, default=random.randrange(10**6), metavar="N")
    parser.add_argument("--missions", type=int, default=200, metavar="N")
    parser.add_argument("--faults", type=int, metavar="N", help="Default: one in four missions.")
    parser.add_argument("--only", choices=KINDS, action="append", help="Repeatable.")
    parser.add_argument("--no-journal", action="store_true", help="To see the check fail.")
    given = parser.parse_args()
    if given.missions < 1:
        parser.error("--missions takes 1 or more")
    kinds, scratch = given.only or KINDS, tempfile.mkdtemp(prefix="chaos-")
    print(f"seed {given.seed}, with its files in {outside(scratch, TOP)}", flush=True)
    blows = given.faults or max(len(kinds), given.missions // 4)
    result = enclosed(scratch, play, given.seed, given.missions, blows, kinds, not given.no_journal)
    faults = result.pop("faults")
    for name, counts in result.items():
        print(f"{name}: {json.dumps(counts)}")
    print(*faults or ["Every promise held."], sep="\n")
    if not faults:
        shutil.rmtree(scratch)
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main())
