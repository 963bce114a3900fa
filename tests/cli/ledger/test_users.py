"""Ledgers of their own keep their users apart. Each user here is a home; the guest's tests have real accounts."""

import json
import os
import random
import shutil
import subprocess

import pytest

from support.daemon import ALL_CPUS, FIRST_CPU, queue
from support.jobs import CPUS, ONE_CPU, Jobs, database, names, needs_two_cpus
from support.program import Berth, ids, wait_until
from support.skips import machine_limit

pytestmark = pytest.mark.skipif(os.path.lexists("/var/lib/berth"), reason=machine_limit("this host has a ledger"))


@pytest.fixture
def published(tmp_path):
    (tmp_path / "var-tmp").mkdir()
    return tmp_path / "var-tmp"


@pytest.fixture
def user(tmp_path, shim, published):
    def make(name):
        (tmp_path / name).mkdir()
        berth = Berth(tmp_path / name)
        berth.env = shim.env(berth, var_tmp=published)
        del berth.env["BERTH_STATE"]
        berth.state = berth.folder / ".local/state/berth" / f"host-{os.uname().nodename}"
        return berth

    return make


@pytest.fixture
def ann(user):
    return user("ann")


@pytest.fixture
def bob(user):
    return user("bob")


def is_free(berth):
    return berth.run("plan", *ALL_CPUS, status=None).returncode == 0


@needs_two_cpus
def test_each_gets_its_own_and_cannot_touch_the_others(ann, bob, published):
    first, second = (berth.json("alloc", "--name", "db", *ONE_CPU) for berth in (ann, bob))
    assert not ids(first["held"]) & ids(second["held"])
    assert [grant["cpus"] for grant in bob.json("list")] == [second["cpus"], first["cpus"]]
    for _ in range(2):
        bob.run("release", "db")
    assert "no job or waiter" in bob.error("cancel", "db")
    assert "is in a ledger of" in bob.run("exec", "db", "--", "true", status=1).stderr
    bob.run("run", "--cpu-list", first["cpus"], "--", "true", status=75)
    ann.run("release", "db")
    assert is_free(bob)
    assert list(published.iterdir()) == []


def test_a_command_stays_private(ann, bob, published):
    with Jobs(ann) as jobs:
        jobs.start("run", "--name", "job", *ONE_CPU)
        assert [(job["name"], job["kind"], job["command"]) for job in bob.json("list")] == [("job", "job", None)]
        assert [path for path in published.iterdir() if "puppet" in path.read_text()] == []


def test_a_chosen_ledger_neither_tells_nor_listens(ann, bob, published):
    ann.run("alloc", "--name", "chosen", *ALL_CPUS, "--state", "chosen")
    assert list(published.iterdir()) == []
    bob.run("alloc", "--name", "own", *ALL_CPUS)
    assert names(ann, "--state", "chosen") == ["chosen"]


def test_a_race_gives_each_cpu_once_and_leaves_none_over(user):
    users = [user(f"user{number}") for number in range(6)]
    two = ",".join(map(str, CPUS[:2]))
    narrow = {"preexec_fn": lambda: os.sched_setaffinity(0, ids(two)), "stdout": subprocess.PIPE}
    for _ in range(15):
        racers = [berth.start("alloc", "--json", "--name", "a", *ONE_CPU, **narrow) for berth in users]
        answers = [json.loads(racer.communicate()[0]) for racer in racers]
        assert sorted(int(answer["cpus"]) for answer in answers if answer["status"] == "placed") == CPUS[:2]
        for berth in users:
            berth.run("release", "a")


def test_of_two_that_take_the_same_at_once_one_gives_way(ann, bob, published):
    """Bob's file appears after Ann has chosen: the shim moves it in as she publishes."""
    bob.run("alloc", "--name", "b", *FIRST_CPU)
    (file,) = published.iterdir()
    hidden = file.rename(bob.folder / file.name)
    env = ann.env | {"SHIM_APPEAR": str(hidden), "SHIM_APPEAR_AS": str(file)}
    assert ann.json("alloc", "--name", "a", *FIRST_CPU, env=env, status=75)["status"] == "busy"
    assert list(published.iterdir()) == [file]


def test_a_job_holds_until_its_last_process_even_without_berths(ann, bob):
    with Jobs(ann) as jobs:
        job = jobs.start("run", *ALL_CPUS)
        job.task.ask("spawn(setsid=True, close=True, clear=True)")
        child = jobs.meet()
        for process in (job.front, job.keeper, job.task):
            process.kill()
        assert not is_free(bob)
        child.exit()
        assert is_free(bob)


def test_a_named_grant_expires_for_others_unless_a_command_runs_in_it(ann, bob):
    ann.run("alloc", "--name", "a", *ALL_CPUS, "--time", "0.1")
    wait_until(lambda: is_free(bob), "the grant to expire")
    ann.run("alloc", "--name", "a", *ALL_CPUS)
    with Jobs(ann) as jobs:
        command = jobs.start("exec", "a")
        ann.run("release", "a")
        assert not is_free(bob)
        command.task.exit()
        assert command.wait() == 0
    assert is_free(bob)


@needs_two_cpus
def test_a_waiter_is_woken_and_is_not_overtaken(ann, bob):
    ann.run("alloc", "--name", "small", *FIRST_CPU)
    with Jobs(bob) as jobs:
        waiter = queue(jobs, "run", "big", *ALL_CPUS, "--", "true")
        assert "kept for big, which is waiting" in ann.json("plan", *ONE_CPU, status=75)["reason"]
        ann.run("release", "small")
        assert waiter.wait(20) == 0
    assert is_free(ann)


@needs_two_cpus
def test_a_killed_waiter_holds_up_nobody(ann, bob):
    ann.run("alloc", "--name", "small", *FIRST_CPU)
    with Jobs(bob) as jobs:
        waiter = queue(jobs, "alloc", "big", *ALL_CPUS)
        waiter.kill()
        waiter.wait()
    ann.run("plan", *ONE_CPU)


def make_format_1(berth, published):
    added = {
        "grants": "parent joined adopted released outcome checksum previous mover cpu_offset footprint",
        "drains": "checksum",
        "waiters": "parent",
        "history": "outcome cpu_time cpu_offset",
    }
    with database(berth) as connection:
        for table, columns in added.items():
            for column in columns.split():
                connection.execute(f"ALTER TABLE {table} DROP COLUMN {column}")
        connection.execute("PRAGMA user_version = 1")
    for path in published.iterdir():
        path.unlink()


def test_an_old_ledger_is_published_by_any_command_and_a_clash_is_told(ann, bob, published):
    for berth in (ann, bob):
        berth.run("alloc", "--name", berth.folder.name, *FIRST_CPU)
        make_format_1(berth, published)
    assert names(ann) == ["ann"]
    assert f"also holds CPU {CPUS[0]}" in bob.run("list").stderr
    bob.run("release", "bob")
    bob.run("plan", *FIRST_CPU, status=75)


def test_the_files_follow_the_ledger(ann, bob, published):
    ann.run("alloc", "--name", "a", *ALL_CPUS)
    (file,) = published.iterdir()
    content = file.read_bytes()
    ann.run("release", "a")
    file.write_bytes(content)
    ann.run("list")
    assert is_free(bob)
    ann.run("alloc", "--name", "a", *ALL_CPUS)
    shutil.rmtree(ann.state)
    assert is_free(bob)
    assert list(published.iterdir()) == []


def test_junk_stops_nobody(ann, bob, published):
    ann.run("alloc", "--name", "a", *FIRST_CPU)
    (real,) = published.iterdir()
    content = real.read_bytes()
    ann.run("release", "a")
    paths = (published / f"berth-grant-{'0' * 16}-{number:016x}-{'gw'[number % 2]}0" for number in range(1000))
    for _ in "gw":
        os.mkfifo(next(paths))
    next(paths).mkdir()
    next(paths).symlink_to("/dev/zero")
    with next(paths).open("wb") as sparse:
        sparse.truncate(1 << 40)
    for junk in (b"", b"\0" * 99, b"[" * 9999, b'{"version": 1}', b'{"version": 1, "name": 5, "answer": []}'):
        for _ in "gw":
            next(paths).write_bytes(junk)
    assert is_free(bob)
    chance = random.Random(1)
    for _ in range(300):
        changed = bytearray(content)
        changed[chance.randrange(len(changed))] = chance.choice(b'0123456789"{}[],-\x1b\xff')
        next(paths).write_bytes(changed)
    for command in ("list", "topo", "audit", "metrics"):
        assert "\x1b" not in bob.run(command, status=None if command == "audit" else 0).stdout
