"""Prints each figure beside its peer from the same run, and exits with 1 if a target is missed."""

import argparse
import os
import sys
import tempfile
from pathlib import Path

from bench import decisions, launch, ledger, packing, queue, tasks, watch
from bench.common import SHARED, Scoreboard

PARTS = {
    "decisions": decisions.run,
    "tasks": tasks.run,
    "launch": launch.run,
    "ledger": ledger.run,
    "watch": watch.run,
    "queue": queue.run,
    "packing": packing.run,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("part", nargs="?", choices=PARTS, help="only this one")
    chosen = parser.parse_args().part
    score = Scoreboard()
    print(f"{os.cpu_count()} CPUs, with a load of {os.getloadavg()[0]:.1f} before the start")
    for name in [chosen] if chosen else PARTS:
        if name not in ("launch", "ledger", "watch", "queue") and not SHARED.is_dir():
            print(f"SKIPPED: {name}, because ../shared is not here")
            continue
        with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
            PARTS[name](Path(folder), score)
    sys.exit("".join(f"\nmissed: {target}" for target in score.missed) or 0)


main()
