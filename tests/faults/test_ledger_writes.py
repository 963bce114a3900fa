"""Kills berth at each write to the ledger in turn, and fills the disk at each.

The ledger then has to be as before the command or as after it, and the command has to work when it is repeated.
Of the two long changes, every fifth write and the last few are tried by default. FAULT_STRIDE=1 tries them all.
"""

import itertools
import json
import os
import shutil
import signal

import pytest

from support.jobs import ONE_CPU, database, names, sql
from support.program import EXAMPLES, wait_until
from support.tally import tally

EDGE = ("--machine", EXAMPLES / "edge.yaml")
ALLOC = ("alloc", "--name", "new", "--cores", "2", "--hugepages", "1Gi=2", "--device", "vf=1")
KILLS, FULL_DISKS = "kills at a write to the ledger", "full disks at a write to the ledger"


def hold(berth):
    berth.run("alloc", "--name", "old", "--cores", "1", *EDGE)
    berth.run("drain", "numa:2", *EDGE)


def fill_log(berth):
    """Until the next change folds the log into the database."""
    hold(berth)
    while True:
        before = shutil.copytree(berth.state, berth.folder / "before", dirs_exist_ok=True)
        berth.run("drain", "numa:2", *EDGE)
        if not (berth.state / "ledger.db-wal").stat().st_size:
            shutil.copytree(before, berth.state, dirs_exist_ok=True)
            return


CHANGES = {
    "first": (lambda berth: berth.state.mkdir(), ALLOC),
    "alloc": (hold, ALLOC),
    "release": (hold, ("release", "old")),
    "drain": (hold, ("drain", "numa:1")),
    "resume": (hold, ("resume", "numa:2")),
    "checkpoint": (fill_log, ALLOC),
}
STRIDES = dict.fromkeys(["first", "checkpoint"], int(os.environ.get("FAULT_STRIDE", "5")))


def holdings(berth):
    """Read from the tables, after berth has shown that it can use them."""
    listed = names(berth, *EDGE)
    if not (berth.state / "ledger.db").exists():
        return [], []
    with database(berth) as connection:
        assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        if not connection.execute("SELECT * FROM sqlite_master").fetchall():
            return [], []
        grants = connection.execute("SELECT name, request, answer FROM grants").fetchall()
        assert [grant[0] for grant in grants] == listed
        return grants, connection.execute("SELECT * FROM drains").fetchall()


def walk(berth, shim, change, fault):
    """Yields how the command ended at each step, and whether it left its change."""
    prepare, command = CHANGES[change]
    prepare(berth)
    start = shutil.copytree(berth.state, berth.folder / "start")
    before = holdings(berth)
    berth.run(*command, *EDGE)
    after = holdings(berth)
    assert before != after
    step, stride = 1, STRIDES.get(change, 1)
    while True:
        shutil.rmtree(berth.state)
        shutil.copytree(start, berth.state)
        trace = berth.folder / f"fault{step}"
        done = berth.run(*command, *EDGE, env=shim.env(berth, trace=trace, **{fault: step}), status=None)
        if not trace.exists():
            assert step > 1, "no fault was injected"
            if stride == 1:
                return
            # The stride has gone past the end. Go back, so that the last step is always tried.
            step, stride = step - stride + 1, 1
            continue
        left = holdings(berth)
        assert left in ([after] if done.returncode == 0 else [before, after]), step
        berth.run(*command, *EDGE)
        assert holdings(berth) == after, step
        yield done, left == after
        step += stride


@pytest.mark.parametrize("change", CHANGES)
def test_change_may_be_killed_at_any_step(berth, shim, record_property, change):
    outcomes = list(walk(berth, shim, change, "kill_at"))
    assert {done.returncode for done, _ in outcomes} == {-signal.SIGKILL}
    assert not outcomes[0][1]
    assert outcomes[-1][1]
    tally(record_property, KILLS, len(outcomes))


@pytest.mark.parametrize("change", ["first", "alloc", "checkpoint"])
def test_disk_may_fill_at_any_step(berth, shim, record_property, change):
    outcomes = [done for done, _ in walk(berth, shim, change, "full_from")]
    message = f"berth: the disk of the ledger in {berth.state} is full; free some space and try again\n"
    assert {(done.returncode, done.stderr) for done in outcomes} - {(0, "")} == {(1, message)}
    assert {done.stdout for done in outcomes if done.returncode} == {""}
    tally(record_property, FULL_DISKS, len(outcomes))


@pytest.mark.parametrize(
    ("fault", "status", "kind"), [("kill_at", 128 + signal.SIGKILL, KILLS), ("full_from", 1, FULL_DISKS)]
)
def test_job_runs_with_its_grant_or_not_at_all(berth, shim, record_property, fault, status, kind):
    berth.run("run", *ONE_CPU, "--", "true")
    outputs = []
    for step in itertools.count(1):
        # Reclaims what was left, so that each round has the same steps.
        berth.run("release", "none")
        assert sql(berth, "SELECT * FROM grants") == []
        trace = berth.folder / f"fault{step}"
        env = shim.env(berth, trace=trace, **{fault: step})
        done = berth.run("run", *ONE_CPU, "--", "echo", "ran", env=env, status=None)
        assert (done.returncode, done.stdout) in {(0, "ran\n"), (status, "")}, done.stderr
        wait_until(lambda: names(berth) == [], "the grant to be free")
        if not trace.exists():
            break
        outputs.append(done.stdout)
    assert set(outputs) == {"", "ran\n"}
    tally(record_property, kind, len(outputs))


def test_worker_of_berthd_may_be_killed_at_any_step(berth, idle_daemon, shim, record_property):
    plain, command, outcomes = berth.env, ("alloc", "--json", "--name", "a", *ONE_CPU), []
    for step in itertools.count(1):
        berth.env = shim.env(berth, kill_at=step)
        idle_daemon.start()
        berth.env = plain
        done = berth.run(*command, status=None)
        idle_daemon.stop()
        idle_daemon.log.write_text(idle_daemon.log.read_text().replace("ended by signal 9", "was killed"))
        idle_daemon.start()
        left = names(berth)
        grant = json.loads(berth.run(*command).stdout)
        assert [entry["cpus"] for entry in berth.json("list")] == [grant["cpus"]]
        berth.run("release", "a")
        idle_daemon.stop()
        assert sql(berth, "PRAGMA integrity_check") == [("ok",)]
        if done.returncode == 0:
            assert left == ["a"]
            break
        assert (done.returncode, "berthd ended before it had answered" in done.stderr) == (1, True), done.stderr
        outcomes.append(bool(left))
    assert set(outcomes) == {False, True}
    tally(record_property, KILLS, len(outcomes))
