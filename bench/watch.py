"""What the keeper's checks cost, for a job of 100 processes and 2 GiB."""

from __future__ import annotations

import subprocess
import sys
import time
from pathlib import Path

from bench.common import BERTH, Scoreboard

SECONDS = 20
MAX_PERCENT = 0.5

# Each process has `own` MiB, and all share `inherited` MiB. It prints the keeper's pid, and ends with its input.
JOB = """
import os, sys
inherited, own = (int(word) << 20 for word in sys.argv[1:])
shared = b"x" * inherited
ready, tell = os.pipe()
for _ in range(99):
    if os.fork() == 0:
        private = b"x" * own
        os.write(tell, b".")
        sys.stdin.read()
        os._exit(0)
    os.read(ready, 1)
print(os.getppid(), flush=True)
sys.stdin.read()
"""


def cpu_seconds(pid: int) -> float:
    return int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1e9


def keepers_percent(folder: Path, inherited: int, own: int) -> tuple[float, float]:
    """Of one CPU once the job is steady, and the CPU seconds until then."""
    command = [BERTH, "run", "--state", str(folder / "state"), "--cpus", "1", "--mem", "3G", "--wait", "--"]
    command += [sys.executable, "-IS", "-c", JOB, str(inherited), str(own)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as job:
        assert job.stdout
        keeper = int(job.stdout.readline())
        time.sleep(5)
        before = cpu_seconds(keeper)
        time.sleep(SECONDS)
        return 100 * (cpu_seconds(keeper) - before) / SECONDS, before


def run(folder: Path, score: Scoreboard) -> None:
    print("Watching 100 processes that use 2 GiB")
    for name, inherited, own in [("private memory", 0, 20), ("shared memory", 2048, 0)]:
        percent, start = keepers_percent(folder, inherited, own)
        print(f"  {name:16}{percent:6.2f}% of a CPU, after {start:.2f} s while the job started")
        score.judge(percent < MAX_PERCENT, f"with {name}, the keeper takes under {MAX_PERCENT}% of a CPU")
