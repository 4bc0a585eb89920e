"""python -m tests.upgrades [--replace]

Records real missions, under the name of this version.
"""

import shutil
import sys
import tempfile

import remit
from tests.chaos.enclosure import enclosed, outside
from tests.upgrades.recorder import OUT, record
from tests.upgrades.recording import RECORDINGS
from tests.upgrades.traces import own_words, traces


def main():
    target = RECORDINGS / remit.__version__
    if target.exists() and sys.argv[1:] != ["--replace"]:
        return f"{target.name} is recorded already. If it is not released, pass --replace."
    with tempfile.TemporaryDirectory() as scratch:
        enclosed(scratch, record)
        if found := traces(outside(scratch, OUT), own_words()):
            return f"Nothing is kept, since it names this machine: {', '.join(found)}"
        shutil.copytree(outside(scratch, OUT), target, dirs_exist_ok=True)
    print(f"{target}: {sum(path.stat().st_size for path in target.iterdir()) >> 10} KiB")
    return 0


if __name__ == "__main__":
    sys.exit(main())
