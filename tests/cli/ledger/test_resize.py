"""berth resize and berth rebalance, on a described machine and with real processes."""

import contextlib
import os
import signal
import time

import pytest

from cli.placement.test_relations import GPUS, TWO_SOCKETS
from support.daemon import queue
from support.jobs import database, outcomes, sql
from support.program import ids, wait_until

STRICT = "--policy", "single-numa-node"
two_cpus = pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="machine: it has one CPU")


@pytest.fixture
def on(berth):
    return "--machine", berth.file(TWO_SOCKETS)


def test_copies_that_are_resized_to_a_range_get_the_same_count(berth, on):
    berth.run("alloc", *on, "--name", "job", "--tasks", 3, "--cores", 1)
    for change, count in (["--cores", "1-"], 5), (["--cores", "1-", *STRICT], 4), (["--mem", "1G"], 4):
        assert [len(ids(task["cpus"])) for task in berth.json("resize", *on, "job", *change)["tasks"]] == [count] * 3
    berth.run("resize", *on, "job", "--cores", "6-", status=69)


def test_it_changes_only_the_keys_given_and_keeps_the_rest(berth, on):
    berth.run("alloc", *on, "--name", "gap", "--cores", 2)
    berth.run("alloc", *on, "--name", "db", "--cores", "1-3", "--mem", "2G", *STRICT)
    before = berth.json("list", *on, "db")
    berth.run("release", *on, "gap")
    assert berth.json("resize", *on, "db", "--mem", "3G")["cpus"] == before["cpus"]
    grown = berth.json("resize", *on, "db", "--cores", 4)
    assert ids(before["cpus"]) < ids(grown["cpus"])
    assert grown["memory"] == {"0": 3 << 30}
    assert ids(berth.json("resize", *on, "db", "--cores", 2)["cpus"]) < ids(grown["cpus"])
    berth.json("resize", *on, "db", "--cores", 9, status=69)
    assert berth.json("resize", *on, "db", "--cores", 9, "--policy", "best-effort")["home"] == [0, 1]


def test_it_moves_rather_than_refuses_and_a_refusal_changes_nothing(berth, on):
    berth.run("alloc", *on, "--name", "db", "--cores", 4, "--mem", "2G", *STRICT)
    berth.run("alloc", *on, "--name", "other", "--cores", 4, "--on", "numa:0")
    moved = berth.json("resize", *on, "db", "--cores", 6)
    assert (moved["home"], moved["memory"]) == ([1], {"1": 2 << 30})
    berth.run("alloc", *on, "--name", "rest", "--cores", 2, "--on", "numa:1")
    refusal = berth.json("resize", *on, "db", "--cores", 7, status=75)
    assert "what it has now counts as free" in refusal["reason"]
    assert berth.json("list", *on, "db") == moved


def test_it_keeps_its_drained_cpus_and_takes_no_more_of_them(berth, on):
    berth.run("alloc", *on, "--name", "db", "--cores", 2, "--mem", "1G")
    berth.run("drain", *on, "numa:0")
    assert berth.json("resize", *on, "db", "--cores", 3)["cpus"] == "0-1,8"


def test_each_task_keeps_its_own_and_so_do_devices(berth):
    on = "--machine", berth.file(GPUS)
    before = berth.json("alloc", *on, "--name", "pair", "--tasks", 2, "--cores", 2, "--device", "gpu=1")
    after = berth.json("resize", *on, "pair", "--cores", 3)
    for old, new in zip(before["tasks"], after["tasks"]):
        assert ids(old["cpus"]) < ids(new["cpus"])
        assert old["devices"] == new["devices"]
    assert len(berth.json("resize", *on, "pair", "--tasks", 1, "--device", "gpu=2")["devices"]) == 2


def test_it_takes_nothing_from_a_waiter(berth, jobs, on):
    berth.run("alloc", *on, "--name", "db", "--cores", 4, "--time", "1h")
    waiter = queue(jobs, "alloc", "big", *on, "--cores", 14)
    assert "would delay big" in berth.json("resize", *on, "db", "--time", "2h", status=75)["reason"]
    berth.run("resize", *on, "db", "--cores", 2)
    assert waiter.wait(30) == 0


def test_bad_resizes(berth, on):
    berth.run("alloc", *on, "--name", "db")
    assert 'did you mean "db"' in berth.error("resize", *on, "dbb", "--cores", 2)
    assert "something to change" in berth.error("resize", *on, "db")
    assert "--cores" in berth.error("resize", *on, "db", "--cores", "many")


def fragment(berth, on, *flags):
    """Leaves five cores free on each node."""
    for name, node in (("a", 0), ("b", 0), ("c", 1)):
        berth.run("drain", *on, f"numa:{1 - node}")
        berth.run("alloc", *on, "--name", name, "--cores", {"a": 1, "b": 2, "c": 3}[name], "--mem", "1G", *flags)
        berth.run("resume", *on, "host")


def test_rebalance_makes_room_with_the_fewest_moves(berth, jobs, on):
    fragment(berth, on, "--movable")
    assert berth.run("rebalance", *on).stdout == "nothing to move\n"
    waiter = queue(jobs, "alloc", "big", *on, "--cores", 8, *STRICT)
    before = berth.json("list", *on)
    planned = berth.json("rebalance", *on, "--dry-run")
    assert [(move["name"], move["bytes"], move["makes_room_for"]) for move in planned] == [("c", 1 << 30, "big")]
    assert berth.json("list", *on) == before
    assert berth.json("rebalance", *on) == planned
    assert waiter.wait(30) == 0
    berth.run("release", *on, "big")
    assert berth.json("rebalance", *on) == []


def test_rebalance_leaves_other_jobs_alone(berth, jobs, on):
    fragment(berth, on)
    queue(jobs, "alloc", "big", *on, "--cores", 8, *STRICT)
    assert berth.json("rebalance", *on) == []


def test_rebalance_moves_to_a_better_place_once(berth, on):
    fragment(berth, on)
    assert berth.json("alloc", *on, "--name", "wide", "--cores", 6, "--mem", "6G", "--movable")["home"] == [0, 1]
    berth.run("release", *on, "c")
    assert "a better place" in berth.run("rebalance", *on).stdout
    assert berth.json("list", *on, "wide")["memory"] == {"1": 6 << 30}
    assert berth.json("rebalance", *on) == []


@contextlib.contextmanager
def overtaken(berth, jobs, *arguments):
    """Runs the block after the command has searched, and before it gets the ledger's lock."""
    with database(berth) as connection:
        connection.execute("BEGIN IMMEDIATE")
        command = jobs.popen(berth.command(*arguments))
        process = jobs.watch(command.pid)
        wait_until(lambda: int(process.status("voluntary_ctxt_switches")) > 15, "it to poll for the lock")
        process.stop()
    yield
    process.signal(signal.SIGCONT)
    assert command.wait(30) == 0


def test_a_resize_searches_without_the_lock(berth, on):
    berth.run("alloc", *on, "--name", "db", "--cores", 2)
    with database(berth) as connection:
        connection.execute("BEGIN IMMEDIATE")
        berth.run("resize", *on, "db", "--cores", 9, *STRICT, status=69, timeout=20)


def test_a_resize_that_is_overtaken_searches_again(berth, jobs, on):
    berth.run("alloc", *on, "--name", "db", "--cores", 2, *STRICT)
    with overtaken(berth, jobs, "resize", *on, "db", "--cores", 4):
        berth.run("alloc", *on, "--name", "rival", "--cores", 6, "--on", "numa:0")
    assert berth.json("list", *on, "db")["home"] == [1]
    with overtaken(berth, jobs, "resize", *on, "db", "--mem", "2G"):
        smaller = berth.json("resize", *on, "db", "--cores", 3)
    db = berth.json("list", *on, "db")
    assert (db["cpus"], db["memory"]) == (smaller["cpus"], {"1": 2 << 30})


@pytest.mark.parametrize(
    ("rival", "home"),
    [
        (["alloc", "--name", "rival", "--cores", 1, "--on", "numa:1"], [1]),
        (["alloc", "--name", "rival", "--cores", 3, "--on", "numa:1"], [0, 1]),
        (["drain", "numa:1"], [0, 1]),
    ],
)
def test_a_rebalance_that_is_overtaken_takes_only_what_is_still_free(berth, jobs, on, rival, home):
    fragment(berth, on)
    berth.run("alloc", *on, "--name", "wide", "--cores", 6, "--mem", "6G", "--movable")
    berth.run("release", *on, "c")
    with overtaken(berth, jobs, "rebalance", *on):
        berth.run(*rival, *on)
    assert berth.json("list", *on, "wide")["home"] == home


def test_no_job_moves_for_a_waiter_that_has_left(berth, jobs, on):
    fragment(berth, on, "--movable")
    waiter = queue(jobs, "alloc", "big", *on, "--cores", 8, *STRICT)
    with overtaken(berth, jobs, "rebalance", *on):
        waiter.terminate()
        waiter.wait(30)
    assert berth.json("list", *on, "c")["home"] == [1]


def test_simulate_reports_the_moves(berth, on):
    mix = {"jobs": [{"request": {"cores": cores, "mem": "1G", "policy": "restricted"}} for cores in (1, 3, 6)]}
    fixed, movable = (
        berth.json("simulate", *on, "--mix", berth.file(mix), "--jobs", 400, *flags)["runs"][0]
        for flags in ([], ["--movable"])
    )
    assert movable["fragmented"] < fixed["fragmented"]
    assert fixed["moves"] == 0 < movable["moved_bytes"] <= movable["moves"] << 30


ONE, TWO = ("--cpus", 1, "--smt", "share"), ("--cpus", 2)


@two_cpus
def test_the_threads_of_a_running_job_follow(berth, jobs, either_way):
    (task,) = jobs.start("run", "--name", "job", *ONE).tasks
    before = task.cpus()
    grown = ids(berth.json("resize", "job", *TWO)["cpus"])
    assert before < task.cpus() == grown
    for cpu in grown:
        berth.run("resize", "job", "--cpu-list", cpu)
        # The keeper may still be acting on the resize before.
        wait_until(lambda cpu=cpu: task.cpus() == {cpu}, "the thread to move")
    # By now the keeper would have brought it back to the CPU that it started on.
    time.sleep(1.5)
    assert task.cpus() == {cpu}


def test_the_memory_limit_follows_but_never_goes_below_what_is_used(berth, jobs, either_way):
    job = jobs.start("run", "--name", "job", *ONE, "--mem", "64M")
    berth.run("resize", "job", "--mem", "256M")
    job.tasks[0].ask("len(globals().setdefault('kept', b'x' * (128 << 20)))")
    assert "it uses 1" in berth.json("resize", "job", "--mem", "64M", status=75)["reason"]
    time.sleep(1.5)
    job.tasks[0].exit()
    assert job.wait() == 0


def test_the_time_limit_follows(berth, jobs, either_way):
    job = jobs.start("run", "--name", "job", *ONE, "--time", "1h")
    assert "expires" not in berth.json("resize", "job", "--time", "forever")
    assert "running" in berth.error("resize", "job", "--tasks", 2)
    age = time.time() - sql(berth, "SELECT created FROM grants")[0][0]
    berth.run("resize", "job", "--time", f"{age + 5:.0f}s")
    job.wait()
    assert outcomes(berth) == {"job": "timeout"}


@two_cpus
def test_the_next_command_finishes_a_move_whose_mover_has_died(berth, jobs):
    job = jobs.start("run", "--name", "job", *ONE)
    (task,), before = job.tasks, sql(berth, "SELECT answer FROM grants")[0][0]
    old = task.cpus()
    job.keeper.stop()
    grown = ids(berth.json("resize", "job", *TWO)["cpus"])
    os.sched_setaffinity(task.pid, old)
    sql(berth, "UPDATE grants SET previous = ?, mover = NULL", before)
    berth.run("list")
    assert task.cpus() == grown
    assert sql(berth, "SELECT previous FROM grants") == [(None,)]


def test_history_has_cpu_time_and_efficiency_by_user(berth):
    berth.run("run", *ONE, "--", "sh", "-c", "timeout 1 sh -c 'while :; do :; done'; sleep 1")
    (job,) = berth.json("history")
    assert 0 < job["cpu_time"] < 1.5
    assert 0 < job["efficiency"] < 0.8
    assert berth.run("history").stdout.splitlines()[-2].split() == ["USER", "JOBS", "CPU-TIME", "EFFICIENCY"]
    assert f'berth_history_cpu_efficiency{{user="{job["user"]}"}} 0.' in berth.run("metrics").stdout


def test_exec_replace_keeps_the_process_and_its_descriptors(berth, jobs, either_way):
    grant = berth.json("alloc", "--name", "db", *ONE)
    reader, writer = os.pipe()
    popen = jobs.popen(berth.command("exec", "--replace", "db", "--", *jobs.puppet), pass_fds=[writer])
    service = jobs.meet()
    assert (service.pid, service.cpus()) == (popen.pid, ids(grant["cpus"]))
    service.ask(f"os.write({writer}, os.environ['BERTH_NAME'].encode())")
    assert os.read(reader, 9) == b"db"
    assert service.ask("open(f'/proc/self/task/{os.getpid()}/children').read()") == ""
    berth.run("release", "db")
    assert len(berth.json("list")) == 1
    service.exit(3)
    assert popen.wait(30) == 3
    wait_until(lambda: not berth.json("list"), "the grant to go")
    os.close(reader)
    os.close(writer)
