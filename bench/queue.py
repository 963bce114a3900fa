"""The local queue: short jobs beside xargs, GNU parallel and task-spooler, and the cost of a long queue."""

from __future__ import annotations

import os
import subprocess
import time
from pathlib import Path

from bench.common import BERTH, Scoreboard

JOBS = 2000
CPUS = len(os.sched_getaffinity(0))
SUBMIT = f"{BERTH} submit --local --cpus 1 --smt share -o /dev/null"
SHORT_JOBS = {
    "xargs -P": f"seq {JOBS} | xargs -P {CPUS} -n 1 /bin/true",
    "GNU parallel": f"seq {JOBS} | parallel -j {CPUS} /bin/true",
    "task-spooler": f"tsp -S {CPUS}; for i in $(seq {JOBS}); do tsp -n /bin/true; done; tsp -w; tsp -K",
    "berth": f"{BERTH} wait $({SUBMIT} --array 1-{JOBS} -- /bin/true)",
}


def seconds(script: str, home: Path) -> float:
    home.mkdir(exist_ok=True)
    places = {"HOME": home, "XDG_STATE_HOME": home, "BERTH_STATE": home / "state", "TS_SOCKET": home / "socket"}
    env = os.environ | {name: str(path) for name, path in places.items()}
    start = time.perf_counter()
    subprocess.run(["sh", "-ec", script], env=env, cwd=home, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def resident_mib(home: Path) -> list[float]:
    """Of each process that has this home."""
    sizes = []
    for process in Path("/proc").glob("[0-9]*"):
        try:
            if f"HOME={home}".encode() in (process / "environ").read_bytes().split(b"\0"):
                sizes.append(int((process / "statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") / 2**20)
        except OSError:
            continue
    return sizes


def long_queue(home: Path, count: int) -> tuple[float, list[float], float]:
    """The seconds to submit it, the processes that hold it, and the seconds to get through its first 100 jobs."""
    seconds(f"{BERTH} alloc --name all --cpus {CPUS} --smt share", home)
    submitting = seconds(f"{SUBMIT} --name sweep --array 1-{count} -- /bin/true", home)
    time.sleep(1)
    sizes = resident_mib(home)
    starting = seconds(f"{BERTH} release all; {BERTH} wait 'sweep[100]'", home)
    seconds(f"{BERTH} cancel --all", home)
    return submitting, sizes, starting


def single_jobs(home: Path, count: int) -> float:
    """The seconds that one more submission takes, when so many jobs are queued."""
    seconds(f"{BERTH} alloc --name all --cpus {CPUS} --smt share; {SUBMIT} --array 1-{count} -- /bin/true", home)
    taken = seconds(f"for i in $(seq 200); do {SUBMIT} -- /bin/true; done", home)
    seconds(f"{BERTH} cancel --all", home)
    return taken / 200


def run(folder: Path, score: Scoreboard) -> None:
    print(f"\n{JOBS:,} jobs of /bin/true, {CPUS} at a time")
    times = {name: seconds(script, folder / "short") for name, script in SHORT_JOBS.items()}
    for name, taken in times.items():
        print(f"  {name:14}{taken:6.2f} s, {taken / times['xargs -P']:.1f} times xargs")
    score.judge(times["berth"] <= 1.5 * times["xargs -P"], "an array takes at most 1.5 times as long as xargs -P")
    score.judge(times["berth"] < times["GNU parallel"], "an array is faster than GNU parallel")

    print("\nOne array that waits")
    few, some, many = results = [long_queue(folder / str(count), count) for count in (100, 10_000, 100_000)]
    for count, (submitting, sizes, starting) in zip((100, 10_000, 100_000), results):
        held = f"{len(sizes)} processes with {sum(sizes):.0f} MiB"
        print(f"  {count:7,} jobs: submitted in {submitting:.3f} s, {held}, {starting * 10:.1f} ms to start one")
    score.judge(len(many[1]) <= 4 and sum(many[1]) <= 50, "100,000 jobs take at most 4 processes and 50 MiB")
    score.judge(many[0] <= 12 * some[0], "submitting 100,000 takes at most 12 times as long as 10,000")
    score.judge(many[2] <= 2 * few[2], "a start with 100,000 queued takes at most twice as long as with 100")
    alone, behind = (single_jobs(folder / f"single{count}", count) for count in (100, 100_000))
    print(
        f"  one more submission takes {alone * 1000:.1f} ms behind 100 jobs, and {behind * 1000:.1f} ms behind 100,000"
    )
