"""Many processes on one ledger, some of which are killed midway.

The shim sends SIGKILL just before a chosen call on the ledger's files, so the kills land inside
transactions however fast or loaded the host is.
"""

import collections
import itertools
import json
import os
import random
import signal
import subprocess
import sys

import pytest

from support.jobs import CPUS, ONE_CPU, names, sql
from support.program import ids

RACERS = 100
SLOTS = 128

# One of each for every slot, so that a resource granted twice or lost shows in the last count.
MACHINE = {
    "name": "track",
    "numa": [
        {"id": node, "socket": node, "cores": 32, "memory": "32Gi", "hugepages": {"2Mi": 32}} for node in range(4)
    ],
    "devices": [{"name": f"eth{node}", "kind": "nic", "numa": node, "vfs": 32} for node in range(4)],
}
PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}


def slots(count):
    return f"--cores {count} --mem {count}G --hugepages 2Mi={count} --device vf={count}".split()


def start_together(jobs, entries, **options):
    """Starts each (command, environment) behind one gate, which opens when all are there."""
    gate, opener = os.pipe()
    with open(gate) as waiting, open(opener, "w"):
        script = ["sh", "-c", 'read nothing; exec "$@"', "sh"]
        return [
            jobs.popen(script + command, env=env, stdin=waiting, preexec_fn=None, **PIPES | options)
            for command, env in entries
        ]


def assert_each_granted_once(grants):
    """The grants cover the whole machine, and no part of it twice."""
    assert sorted(cpu for grant in grants for cpu in ids(grant["held"])) == list(range(SLOTS))
    devices = [device["name"] for grant in grants for device in grant["devices"]]
    assert len(devices) == len(set(devices)) == SLOTS
    memory, pages = collections.Counter(), collections.Counter()
    for grant in grants:
        memory.update(grant["memory"])
        pages.update(grant["hugepages"]["2Mi"])
    assert memory == {str(node): 32 << 30 for node in range(4)}
    assert pages == {str(node): 32 for node in range(4)}


@pytest.mark.parametrize(("seed", "exists"), [(1, True), (2, False)], ids=["existing ledger", "new ledger"])
def test_100_allocations_race_and_some_are_killed(berth, jobs, shim, seed, exists):
    machine = ("--machine", berth.file(MACHINE))
    if exists:
        berth.run("drain", "host", *machine)
        berth.run("resume", "host", *machine)
    chance = random.Random(seed)
    doomed = {
        racer: chance.choice([*range(1, 13), *["sqlite3_close"] * 3]) for racer in chance.sample(range(RACERS), 40)
    }
    entries = [
        (
            berth.command("alloc", "--json", "--name", f"racer{racer}", *slots(1), *machine),
            shim.env(berth, kill_at=doomed[racer]) if racer in doomed else berth.env,
        )
        for racer in range(RACERS)
    ]
    acknowledged, killed = {}, {}
    for racer, popen in enumerate(start_together(jobs, entries)):
        output, errors = popen.communicate(timeout=120)
        if popen.returncode == 0:
            acknowledged[f"racer{racer}"] = json.loads(output)
        else:
            assert (racer in doomed, popen.returncode) == (True, -signal.SIGKILL), errors
            killed[f"racer{racer}"] = errors

    listed = {grant["name"]: grant for grant in berth.json("list", *machine)}
    assert sum("killed at pwrite" in errors for errors in killed.values()) >= 5, "too few died inside a write"
    assert killed.keys() - listed.keys(), "none died before its commit"
    assert killed.keys() & listed.keys(), "none died after its commit"
    for name, grant in acknowledged.items():
        assert grant.items() <= listed[name].items()
    # One that was killed asks again, and gets what it had if it had committed.
    for name in killed:
        grant = berth.json("alloc", "--name", name, *slots(1), *machine)
        assert grant.items() <= listed.get(name, grant).items()
    berth.run("alloc", "--name", "rest", *slots(SLOTS - RACERS), *machine)
    assert_each_granted_once(berth.json("list", *machine))
    assert sql(berth, "PRAGMA integrity_check") == [("ok",)]


def test_racers_for_one_name_get_one_grant(berth, jobs):
    machine = ("--machine", berth.file(MACHINE))
    command = berth.command("alloc", "--json", "--name", "same", *slots(1), *machine)
    racers = start_together(jobs, [(command, berth.env)] * 16)
    assert len({popen.communicate(timeout=120) for popen in racers}) == 1
    assert {popen.returncode for popen in racers} == {0}
    assert names(berth, *machine) == ["same"]


@pytest.mark.parametrize("killed", ["alloc", "release"])
def test_change_killed_before_its_sync_does_not_surface_later(berth, jobs, shim, killed):
    """Its commit is in the log but not in the index, which is rebuilt when the last process has left."""
    machine = ("--machine", berth.file(MACHINE))
    commands = {"alloc": ("alloc", "--name", "a", *machine), "release": ("release", "a", *machine)}
    doomed = commands.pop(killed)
    (opposite,) = commands.values()
    berth.run("alloc", "--name", "other", *machine)
    berth.run(*opposite)
    before = names(berth, *machine)
    script = (
        "import sqlite3; db = sqlite3.connect('ledger.db'); db.execute('PRAGMA user_version').fetchall(); input('open')"
    )
    holder = jobs.popen([sys.executable, "-c", script], cwd=berth.state, stdin=subprocess.PIPE, **PIPES)
    assert holder.stdout.read(4) == "open"
    berth.run(*doomed, env=shim.env(berth, kill_at="sync"), status=-signal.SIGKILL)
    berth.run(*opposite)
    holder.kill()
    holder.wait()
    assert names(berth, *machine) == before


def test_jobs_race_for_this_host_and_some_are_killed(berth, jobs, shim):
    """Each job locks a file for its CPU, so the kernel tells if two ever have the same."""
    cpus = CPUS[:4]
    chance = random.Random(3)
    script = 'exec 9>"cpu$BERTH_CPUS"; flock -n 9 || echo "$BERTH_CPUS" >>twice; echo $$ $PPID; exec sleep 600'
    command = ["taskset", "-c", ",".join(map(str, cpus)), *berth.command("run", *ONE_CPU, "--", "sh", "-c", script)]
    victims = itertools.cycle([["front"], ["keeper"], ["front", "keeper"], ["front", "keeper", "task"], ["task"]])
    living, killed_midway = [], 0
    for wave in range(7):
        entries = [(command, shim.env(berth, kill_at=chance.randint(1, 12))) for _ in range(6)]
        # The first wave is all doomed, so one dies midway whoever is quickest.
        entries += [(command, berth.env)] * (6 if wave else 0)
        chance.shuffle(entries)
        for popen in start_together(jobs, entries):
            if pids := popen.stdout.readline().split():
                task = jobs.watch(int(pids[0]))
                living.append({"front": jobs.watch(popen.pid), "keeper": jobs.watch(int(pids[1])), "task": task})
            else:
                assert popen.wait(60) in (75, 128 + signal.SIGKILL), popen.stderr.read()
                killed_midway += popen.returncode != 75
        held = sorted(cpu for job in living for cpu in job["task"].cpus())
        assert len(held) == len(set(held))
        assert sorted(cpu for grant in berth.json("list") for cpu in ids(grant["cpus"])) == held
        # The oldest ends, and the others lose some of their processes.
        for job in living:
            for victim in next(victims):
                job[victim].kill()
        for job in living[:1]:
            job["task"].kill()
        assert all(job["keeper"].ends() for job in living if job["task"].ends(0))
        living = [job for job in living if not job["task"].ends(0)]

    for job in living:
        job["task"].kill()
        assert job["keeper"].ends()
    assert killed_midway >= 1
    assert not (berth.folder / "twice").exists()
    berth.run("run", "--cpus", len(CPUS), "--smt", "share", "--", "true")
    assert sql(berth, "SELECT * FROM grants") == []
