"""Runs many jobs through a berthd of its own, and exits with 1 if anything of berthd's keeps growing."""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import random
import signal
import socket
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from bench.common import BERTH, BUILD, Scoreboard, write_json

CPUS = sorted(os.sched_getaffinity(0))
ONE_CPU = ("--cpus", "1", "--smt", "share", "--wait")
ALL_CPUS = ("--cpus", str(len(CPUS)), "--smt", "share", "--wait")
ROUNDS = 20
JOBS_IN_HISTORY = 10_000
PATIENCE_SECONDS = 300


class Sample(NamedTuple):
    jobs: int
    server_kib: int
    reaper_kib: int
    descriptors: int
    database_kib: int
    log_kib: int


def children_of(pid: int) -> list[int]:
    found = []
    for path in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            if int(path.read_bytes().rpartition(b")")[2].split()[1]) == pid:
                found.append(int(path.parent.name))
    return found


def private_kib(pid: int) -> int:
    """Pages of files come and go with the host's cache, and are left out."""
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return sum(int(line.split()[1]) for line in lines if line.startswith(("RssAnon:", "VmSwap:")))


class Service:
    """A berthd that binds by affinity, with its socket and ledger in `folder`."""

    def __init__(self, folder: Path) -> None:
        self.socket = folder / "berthd.sock"
        self.ledger = folder / "ledger"
        self.log = folder / "berthd.log"
        site = {"enforce": "affinity", "ledger": str(self.ledger), "berthd": {"socket": str(self.socket)}}
        self.env = {key: value for key, value in os.environ.items() if not key.startswith(("BERTH_", "NOTIFY_"))}
        self.env |= {"HOME": str(folder), "BERTH_CONFIG": str(write_json(folder / "config.json", site))}
        with self.log.open("w") as log:
            self.server = subprocess.Popen([BUILD / "berthd"], env=self.env, stdin=subprocess.DEVNULL, stderr=log)
        while "listening at" not in self.log.read_text():
            if self.server.poll() is not None:
                sys.exit(self.log.read_text())
            time.sleep(0.01)

    def close(self) -> None:
        self.server.terminate()
        self.server.wait()

    def berth(self, *words: str) -> None:
        done = subprocess.run([BERTH, *words], env=self.env, capture_output=True, text=True, timeout=PATIENCE_SECONDS)
        if done.returncode:
            raise RuntimeError(f"berth {' '.join(words)} ended with {done.returncode}: {done.stderr}")

    def count(self, rows: str) -> int:
        with contextlib.closing(sqlite3.connect(f"file:{self.ledger}/ledger.db?mode=ro", uri=True)) as database:
            return int(database.execute(f"SELECT count(*) FROM {rows}").fetchone()[0])

    def await_rest(self) -> int:
        """Until the reaper is the only child, and has reclaimed all that was killed. Returns its number."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while time.monotonic() < deadline:
            children = children_of(self.server.pid)
            if len(children) == 1 and not self.count("grants") and not self.count("waiters"):
                return children[0]
            time.sleep(0.02)
        sys.exit(f"left over: processes {children}, {self.count('grants')} grants, {self.count('waiters')} waiters")

    def count_descriptors(self, reaper: int) -> int:
        """The least of a few looks, since the reaper opens some for each round."""
        counts = []
        for _ in range(3):
            time.sleep(0.02)
            counts.append(sum(len(os.listdir(f"/proc/{pid}/fd")) for pid in (self.server.pid, reaper)))
        return min(counts)

    def sample(self, jobs: int, reaper: int) -> Sample:
        sizes = [(self.ledger / name).stat().st_size >> 10 for name in ("ledger.db", "ledger.db-wal")]
        return Sample(jobs, private_kib(self.server.pid), private_kib(reaper), self.count_descriptors(reaper), *sizes)


def kill_client(service: Service, chance: random.Random) -> None:
    """At any moment: before its call, in the queue, or with its job running."""
    command = [BERTH, "run", *chance.choice([ONE_CPU, ALL_CPUS]), "--", "sleep", "0.02"]
    with subprocess.Popen(command, env=service.env, stderr=subprocess.DEVNULL, start_new_session=True) as client:
        time.sleep(chance.uniform(0, 0.02))
        os.killpg(client.pid, signal.SIGKILL)


def hang_up(service: Service, chance: random.Random) -> None:
    """Within a call, or before the reply."""
    line = json.dumps({"version": 1, "call": "snapshot"}).encode() + b"\n"
    with socket.socket(socket.AF_UNIX) as link:
        link.connect(str(service.socket))
        link.sendall(chance.choice([line, line[:10]]))


def run_job(service: Service, number: int) -> None:
    """Of each 100: 2 named grants, 1 job that waits for the whole host, and 2 clients that die besides."""
    if number % 50 == 1:
        service.berth("alloc", "--name", f"named-{number}", *ONE_CPU)
        service.berth("release", f"named-{number}")
    else:
        service.berth("run", *(ALL_CPUS if number % 100 == 2 else ONE_CPU), "--", "true")
    if number % 100 == 3:
        kill_client(service, random.Random(number))
    if number % 100 == 4:
        hang_up(service, random.Random(number))


def soak(service: Service, jobs: int, rounds: int) -> Iterator[tuple[int, Sample]]:
    """After each round, the reaper's number and a sample."""
    lanes = ThreadPoolExecutor(min(len(CPUS), 8))
    try:
        for turn in range(rounds):
            numbers = range(jobs * turn // rounds, jobs * (turn + 1) // rounds)
            list(lanes.map(lambda number: run_job(service, number), numbers))
            reaper = service.await_rest()
            yield reaper, service.sample(numbers.stop, reaper)
    finally:
        lanes.shutdown(cancel_futures=True)


def judge_growth(samples: list[Sample], score: Scoreboard) -> None:
    last = samples[-1]
    # SQLite's cache fills, and the database grows, until the history has turned over.
    settled = next((sample for sample in samples[:-1] if sample.jobs >= 2 * JOBS_IN_HISTORY), None)
    score.judge(last.server_kib <= samples[0].server_kib + 256, "the server's memory grows by at most 256 KiB")
    score.judge(last.descriptors <= samples[0].descriptors, "no descriptor is left over")
    score.judge(max(sample.log_kib for sample in samples) <= 4096, "the log stays within 4 MiB")
    if settled:
        since = f"after job {settled.jobs:,}"
        score.judge(last.reaper_kib <= settled.reaper_kib + 512, f"the reaper gains at most 512 KiB {since}")
        score.judge(last.database_kib <= settled.database_kib * 1.05, f"the database gains at most 5% {since}")
    else:
        score.judge(last.reaper_kib <= samples[0].reaper_kib + 3072, "the reaper gains at most its 3 MiB of caches")
        score.judge(last.database_kib <= 64 + last.jobs, "the database takes at most 1 KiB a job")


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench soak", description=__doc__)
    parser.add_argument("jobs", nargs="?", type=int, default=100_000, help="default: %(default)s")
    jobs = parser.parse_args().jobs
    if jobs < 2:
        parser.error("expected at least 2 jobs")
    score, samples, reapers, start = Scoreboard(), [], set(), time.monotonic()
    print(*(f"{name.replace('_kib', ' KiB'):>14}" for name in Sample._fields))
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder, contextlib.closing(Service(Path(folder))) as service:
        for reaper, sample in soak(service, jobs, min(ROUNDS, 2 + jobs // 1000)):
            print(*(f"{figure:>14,}" for figure in sample), flush=True)
            reapers.add(reaper)
            samples.append(sample)
        print(f"{jobs:,} jobs in {time.monotonic() - start:.0f} s, on {len(CPUS)} CPUs")
        judge_growth(samples, score)
        score.judge(len(reapers) == 1, "one reaper serves throughout, and no other process is left over")
        score.judge(0 < service.count("history") <= JOBS_IN_HISTORY, f"the history has up to {JOBS_IN_HISTORY:,} jobs")
        complaints = service.log.read_text().partition("listening at")[2].splitlines()[1:]
        score.judge(not complaints, f"berthd logs no complaint{''.join(f'; {line}' for line in complaints[:3])}")
    sys.exit("".join(f"\nmissed: {target}" for target in score.missed) or 0)


if __name__ == "__main__":
    main()
