"""Random jobs of many tasks on the real machines: how many are decided and proven, and how fast."""

from __future__ import annotations

import json
import random
from collections.abc import Iterator
from pathlib import Path

from bench.common import BERTH, SHARED, Json, Scoreboard, output_of
from bench.decisions import microseconds, time_decisions
from support.program import ids

MOST_TASKS = 512
JOB = "0"  # its name; the other numbers are those of fillers
POLICIES = ["single-numa-node", "memory=restricted", "cpu=restricted,memory=restricted", "best-effort"]


class Jobs:
    def __init__(self, topo: Json, seed: str) -> None:
        self.rng = random.Random(seed)
        self.nodes = [
            node | {"cores": [core for core in node["cores"] if ids(core["cpus"]) <= ids(node["free_cpus"])]}
            for node in topo["numa"]
            if node["free_cpus"]
        ]
        self.cores = sum(len(node["cores"]) for node in self.nodes)
        self.widest = max(len(node["cores"]) for node in self.nodes)
        self.mib_per_core = (sum(node["memory"]["free"] for node in self.nodes) >> 20) // self.cores
        self.kinds = sorted({device["kind"] for device in topo["devices"]} & {"gpu", "vf"})

    def memory(self, cores: int) -> str:
        return f"{max(1, int(cores * self.mib_per_core * self.rng.choice([0.25, 0.5, 0.75, 1, 1.25, 1.5])))}M"

    def fillers(self, share: float) -> Iterator[Json]:
        """Small jobs on nodes at random, which leave the machine in pieces."""
        left = int(self.cores * share)
        while left > 0:
            node = self.rng.choice(self.nodes)
            cores = min(left, self.rng.randint(1, max(1, len(node["cores"]) // 2)))
            left -= cores
            yield {"cores": cores, "mem": self.memory(cores), "on": f"numa:{node['id']}"}

    def job(self, free_cores: int) -> Json:
        """One to four kinds of task, of up to 1.5 nodes each, that ask for 20% to 105% of the free cores."""
        sizes = [size for size in (1, 1, 2, 2, 3, 4, 4, 5, 6, 8, 12, 16, 24) if size <= 1.5 * self.widest]
        count = min(self.rng.randint(1, 4), max(free_cores // 2, 1))
        kinds = self.rng.choices([size for size in sizes if size <= max(free_cores // max(count, 2), 1)], k=count)
        each = free_cores * self.rng.uniform(0.2, 1.05) / len(kinds)
        tasks: list[Json] = []
        for cores in kinds:
            copies = min(max(int(each / cores), 2 // len(kinds), 1), MOST_TASKS // len(kinds))
            tasks.append({"cores": cores, "mem": self.memory(cores), "tasks": copies})
            if self.kinds and copies <= 8 and self.rng.random() < 0.3:
                tasks[-1]["devices"] = {self.rng.choice(self.kinds): 1}
        return {"policy": self.rng.choice(POLICIES), "tasks": tasks}

    def events(self, jobs_per_level: int) -> Iterator[Json]:
        for tenths in range(10):
            fillers = list(self.fillers(tenths / 10))
            yield from ({"alloc": str(i + 1), "request": request} for i, request in enumerate(fillers))
            for _ in range(jobs_per_level):
                yield {"alloc": JOB, "request": self.job(self.cores * (10 - tenths) // 10)}
                yield {"release": JOB}
            yield from ({"release": str(i + 1)} for i in range(len(fillers)))


def decide_on(machine: Path, folder: Path, jobs_per_level: int) -> list[list[str]]:
    topo = json.loads(output_of(BERTH, "topo", "--json", "--machine", machine, "--state", folder / "ledger"))
    events = list(Jobs(topo, machine.name).events(jobs_per_level))
    path = folder / f"{machine.stem}.events"
    path.write_text("".join(json.dumps(event) + "\n" for event in events))
    names = [event["alloc"] for event in events if "alloc" in event]
    return [row for name, row in zip(names, time_decisions(machine, path), strict=True) if name == JOB]


def run(folder: Path, score: Scoreboard) -> None:
    print(f"Jobs of up to {MOST_TASKS} tasks, on machines that are 0 to 90% full, in milliseconds")
    print(f"  {'':32}{'jobs':>6}{'placed':>8}{'undecided':>11}{'proven':>8}{'median':>8}{'p99':>8}")
    every: list[list[str]] = []
    for machine in sorted((SHARED / "machines/real").glob("*.xml")):
        rows = decide_on(machine, folder, 30)
        every += rows
        placed, undecided = (sum(row[0] == status for row in rows) for status in ("placed", "undecided"))
        median, slow, _ = microseconds(rows, 2)
        counts = f"{len(rows):6}{placed:8}{undecided:11}{sum(row[1] == '1' for row in rows):8}"
        print(f"  {machine.stem:32}{counts}{median / 1000:8.2f}{slow / 1000:8.0f}", flush=True)
    undecided, proven = sum(row[0] == "undecided" for row in every), sum(row[1] == "1" for row in every) / len(every)
    score.judge(not undecided, f"none undecided: {undecided} of {len(every)}")
    score.judge(proven >= 0.99, f"99% proven: {proven:.1%}")
    placed_rows = [row for row in every if row[0] == "placed"]
    print(f"  of the {len(placed_rows)} that were placed, {sum(row[1] == '1' for row in placed_rows)} are proven best")
