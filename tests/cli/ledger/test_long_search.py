"""A request that is hard to decide holds up no one else."""

import os
import signal
import subprocess
from pathlib import Path

import pytest

from support.jobs import sql
from support.program import ids, is_sanitized, wait_until

MACHINE = {"numa": [{"cores": 8, "memory": "100Gi"}] * 33}
# Only two fit on a node, and there are too many kinds for the search over counts.
UNDECIDED = {"policy": "single-numa-node", "tasks": [{"cores": 1, "mem": f"{34 * 1024 + i}M"} for i in range(67)]}


@pytest.fixture
def on(berth):
    return "--machine", berth.file(MACHINE)


def cpu_seconds(process):
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def test_the_ledger_is_free_during_a_long_search_which_is_not_repeated_for_nothing(berth, on):
    with berth.start(
        "alloc", *on, "--name", "hard", "--wait", "--request", UNDECIDED, stderr=subprocess.DEVNULL
    ) as hard:
        try:
            wait_until(lambda: cpu_seconds(hard) > (2 if is_sanitized() else 0.4), "the long search")
            hard.send_signal(signal.SIGSTOP)
            assert not sql(berth, "SELECT name FROM waiters")
            berth.run("alloc", *on, "--name", "a", "--cores", 1, timeout=20)
            berth.run("release", *on, "a")
            hard.send_signal(signal.SIGCONT)
            wait_until(lambda: sql(berth, "SELECT name FROM waiters"), "the waiter", seconds=300)
            searched = cpu_seconds(hard)
            for _ in range(2):
                looked = sql(berth, "SELECT looked_at FROM waiters")
                berth.run("alloc", *on, "--name", "a", "--cores", 1)
                berth.run("release", *on, "a")
                wait_until(lambda before=looked: sql(berth, "SELECT looked_at FROM waiters") != before, "its next try")
            assert cpu_seconds(hard) < 1.3 * searched
        finally:
            hard.kill()


def test_long_searches_at_the_same_time_never_grant_the_same(berth):
    """Each takes half of the cores, and longer than a search under the lock may."""
    on = "--machine", berth.file({"numa": [{"cores": 16, "memory": "40Gi"}] * 96})
    request = {"policy": "single-numa-node", "tasks": 768, "cores": 1, "mem": "2G"}
    options = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    rivals = [berth.start("alloc", *on, "--name", name, "--request", request, **options) for name in "abc"]
    assert sorted(rival.wait() for rival in rivals) == [0, 0, 75]
    first, second = (ids(grant["cpus"]) for grant in berth.json("list", *on))
    assert (len(first), len(second), first & second) == (768, 768, set())
