"""What one more grant costs as the ledger fills."""

from __future__ import annotations

import statistics
import time
from pathlib import Path

from bench.common import BERTH, Scoreboard, output_of, write_json

FEW, MANY = 100, 3600


def run(folder: Path, score: Scoreboard) -> None:
    print("One more named grant, in milliseconds")
    machine = write_json(folder / "machine.json", {"numa": [{"cores": 256, "memory": "512Gi"}] * 16})

    def milliseconds(held: int, *words: str) -> float:
        start = time.perf_counter()
        output_of(BERTH, *words, "--machine", machine, "--state", folder / str(held))
        return 1000 * (time.perf_counter() - start)

    def alloc(held: int, name: str) -> float:
        return milliseconds(held, "alloc", "--name", name, "--cores", "1", "--mem", "1G")

    for held in (FEW, MANY):
        for number in range(held):
            alloc(held, f"grant{number}")
    # In turns, so that a change in the machine's load meets both alike.
    rounds = [
        [(alloc(held, "more"), milliseconds(held, "release", "more")) for held in (FEW, MANY)] for _ in range(100)
    ]
    few, many = ([statistics.median(times) for times in zip(*ledger)] for ledger in zip(*rounds))
    for held, (taking, releasing) in {FEW: few, MANY: many}.items():
        print(f"  beside {held:5,} grants: alloc {taking:5.1f}, release {releasing:5.1f}")
    ratio = many[0] / few[0]
    score.judge(ratio <= 2, f"alloc beside {MANY:,} grants costs at most twice that beside {FEW}: {ratio:.1f}")
