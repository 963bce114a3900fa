"""What it costs to start a job, beside numactl, hwloc-bind and srun."""

from __future__ import annotations

import contextlib
import json
import os
import shlex
import statistics
import subprocess
from collections.abc import Iterator
from pathlib import Path

from bench.common import BERTH, BUILD, Scoreboard, cost_of, write_json
from slurm.site import Site
from support.program import wait_until

JOB = "--cpus 1 --mem 64M -- true"
MOST_KIB = 10 << 10


@contextlib.contextmanager
def berthd(folder: Path) -> Iterator[Path]:
    """Gives its config. It binds by affinity, since cgroups would change the host."""
    socket = folder / "berthd.sock"
    (folder / "host").mkdir()
    settings = {"ledger": str(folder / "host"), "enforce": "affinity", "berthd": {"socket": str(socket)}}
    config = write_json(folder / "berthd.json", settings)
    with subprocess.Popen([BUILD / "berthd", "--config", config], stderr=subprocess.DEVNULL) as daemon:
        try:
            wait_until(socket.exists, "berthd")
            yield config
        finally:
            daemon.terminate()


def medians(folder: Path, commands: dict[str, str], runs: int, before: list[str]) -> dict[str, float]:
    """In milliseconds. The commands take turns of ten runs, so that a change in the machine's load meets all alike."""
    report = folder / "hyperfine.json"
    options = ["--shell=none", "--warmup=1", "--runs=10", "--style=none", f"--export-json={report}"]
    turns = [*commands.values()] * (runs // 10)
    subprocess.run([*before, "hyperfine", *options, *turns], check=True, capture_output=True)
    results = json.loads(report.read_text())["results"]
    return {
        name: 1000 * statistics.median(time for turn in results[index :: len(commands)] for time in turn["times"])
        for index, name in enumerate(commands)
    }


def time_srun(folder: Path) -> dict[str, float]:
    if os.geteuid():
        print("  SKIPPED: srun, whose daemons need root")
        return {}
    (folder / "slurm").mkdir()
    with Site(folder / "slurm") as site:
        site.start()
        return medians(
            folder, {"srun": "srun -c 1 --mem 64M true"}, 30, [*site.enter, "env", f"SLURM_CONF={site.conf}"]
        )


def run(folder: Path, score: Scoreboard) -> None:
    print("Starting a job, in milliseconds")
    own = f"{BERTH} run --state {folder}/state {JOB}"
    with berthd(folder) as config:
        commands = {
            "numactl": "numactl -C 0 -m 0 true",
            "model of a floor": f"{BUILD}/bench/launch_floor {folder}/floor.db true",
            "berth run": own,
            "through berthd": f"{BERTH} run --config {config} {JOB}",
            "hwloc-bind": "hwloc-bind --cpubind pu:0 --membind node:0 -- true",
        }
        times = medians(folder, commands, 500, ["env", "-u", "BERTH_STATE"])
    times |= time_srun(folder)
    for name, taken in times.items():
        print(f"  {name:16}{taken:8.2f}{taken / times['numactl']:8.1f} times numactl")
    for name, most in {"berth run": 2.5, "through berthd": 5}.items():
        ratio = times[name] / times["numactl"]
        score.judge(ratio <= most, f"{name} costs at most {most} times numactl: {ratio:.1f}")
    _, peak = cost_of(list(shlex.split(own)), Path(os.devnull))
    score.judge(peak <= MOST_KIB, f"its largest process peaks at 10 MiB or less: {peak / 1024:.1f}")
