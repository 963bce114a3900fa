"""berth adopt under affinity, with and without berthd."""

import os

import pytest

from support.daemon import ALL_CPUS, FIRST_CPU, LAST_CPU, queue
from support.jobs import CPUS, ONE_CPU, database, names, needs_two_cpus, outcomes
from support.program import wait_until

pytestmark = pytest.mark.usefixtures("either_way")

THREADING = "__import__('threading')"


def stray(jobs):
    """A process that berth did not start."""
    jobs.popen(jobs.puppet)
    return jobs.meet()


def child_of(jobs, parent):
    parent.ask("spawn(setsid=True, clear=True)")
    return jobs.meet()


def start_thread(process):
    return process.ask(f"[t := {THREADING}.Thread(target=signal.pause, daemon=True), t.start()][0].native_id")


@needs_two_cpus
def test_threads_and_descendants_move_and_nothing_else(berth, jobs):
    parent = stray(jobs)
    process, sibling = child_of(jobs, parent), child_of(jobs, parent)
    child = child_of(jobs, process)
    moved = [process.pid, child.pid, child_of(jobs, child).pid, start_thread(process), start_thread(child)]
    answer = berth.json("adopt", process.pid, "--name", "taken", *LAST_CPU, "--mem", "16M")
    assert (answer["cpus"], answer["enforcement"]) == (str(CPUS[-1]), "affinity")
    assert [os.sched_getaffinity(number) for number in moved] == [{CPUS[-1]}] * len(moved)
    assert parent.cpus() == sibling.cpus() == set(CPUS)
    assert [(grant["name"], grant["kind"]) for grant in berth.json("list")] == [("taken", "job")]


def test_the_grant_ends_with_the_last_adopted_process(berth, jobs):
    process = stray(jobs)
    child = child_of(jobs, process)
    berth.run("adopt", process.pid, "--name", "taken", *ALL_CPUS)
    assert "running job" in berth.run("release", "taken", status=1).stderr
    process.exit()
    assert names(berth) == ["taken"]
    waiter = queue(jobs, "run", "next", *ONE_CPU, "--", "true")
    child.exit()
    assert waiter.wait(20) == 0
    berth.run("alloc", "--name", "last", *ALL_CPUS)
    assert berth.json("history")[0]["name"] == "taken"


def test_cancel_ends_what_was_adopted(berth, jobs):
    process = stray(jobs)
    berth.run("adopt", process.pid, "--name", "taken", *ONE_CPU)
    child = child_of(jobs, process)
    berth.run("cancel", "taken")
    assert process.ends(0) and child.ends(0)
    assert names(berth) == []


@needs_two_cpus
def test_a_shell_may_adopt_itself(berth, jobs):
    adopt = berth.command("adopt", "--name", "shell", *LAST_CPU)
    jobs.popen(["sh", "-c", f'"$@" $$ >/dev/null && exec {" ".join(jobs.puppet)}', "sh", *adopt])
    assert (jobs.meet().cpus(), names(berth)) == ({CPUS[-1]}, ["shell"])


def test_bad_processes(berth, jobs):
    for word in ("", "0", "abc", "12x", "99999999999"):
        assert "expected the number of a process" in berth.error("adopt", word, *ONE_CPU)
    zombie = jobs.popen(["true"])
    assert jobs.watch(zombie.pid).ends()
    for number in (zombie.pid, 2**31 - 1):
        assert f"there is no process {number}" in berth.error("adopt", number, *ONE_CPU)
    process = stray(jobs)
    assert "is a thread" in berth.error("adopt", start_thread(process), *ONE_CPU)
    assert "cannot be 2 tasks" in berth.error("adopt", process.pid, *ONE_CPU, "--tasks", 2)
    assert (names(berth), berth.json("history"), process.cpus()) == ([], [], set(CPUS))


def test_a_refusal_leaves_the_process_where_it_is(berth, jobs):
    process = stray(jobs)
    berth.run("alloc", "--name", "holder", *FIRST_CPU)
    assert berth.json("adopt", process.pid, *FIRST_CPU, status=75)["status"] == "busy"
    assert (names(berth), process.cpus()) == (["holder"], set(CPUS))


@pytest.mark.parametrize("wanted", [FIRST_CPU, LAST_CPU], ids=["busy", "free"])
def test_a_process_in_a_job_is_refused(berth, jobs, wanted):
    task = jobs.start("run", "--name", "job", *FIRST_CPU).task
    assert f"process {task.pid} already runs in job" in berth.error("adopt", task.pid, *wanted)
    assert (names(berth), berth.json("history"), task.cpus()) == (["job"], [], {CPUS[0]})


@needs_two_cpus
def test_a_job_among_the_descendants_stays_in_its_own_grant(berth, jobs):
    run = berth.command("run", "--name", "job", *FIRST_CPU, "--", *jobs.puppet)
    shell = jobs.popen(["sh", "-c", '"$@"; true', "sh", *run])
    task = jobs.meet()
    berth.run("adopt", shell.pid, "--name", "shell", *LAST_CPU)
    assert (os.sched_getaffinity(shell.pid), task.cpus()) == ({CPUS[-1]}, {CPUS[0]})


@needs_two_cpus
def test_adopt_may_wait(berth, jobs):
    process = stray(jobs)
    berth.run("alloc", "--name", "holder", *ALL_CPUS)
    waiter = queue(jobs, "adopt", "taken", process.pid, *LAST_CPU)
    assert process.cpus() == set(CPUS)
    berth.run("release", "holder")
    assert (waiter.wait(20), process.cpus()) == (0, {CPUS[-1]})


def test_a_process_that_ends_during_the_wait_gets_no_grant(berth, jobs):
    process = stray(jobs)
    berth.run("alloc", "--name", "holder", *ALL_CPUS)
    waiter = queue(jobs, "adopt", "taken", process.pid, *ONE_CPU)
    process.kill()
    berth.run("release", "holder")
    assert "has ended" in waiter.communicate(timeout=20)[1]
    assert (waiter.returncode, names(berth)) == (1, [])


def test_a_later_child_keeps_the_grant_whatever_it_drops(berth, jobs):
    process = stray(jobs)
    berth.run("adopt", process.pid, "--name", "taken", *ALL_CPUS)
    process.ask("spawn(setsid=True, close=True, clear=True)")
    child = jobs.meet()
    process.exit()
    assert [(grant["name"], grant["leftovers"]) for grant in berth.json("list")] == [("taken", True)]
    waiter = queue(jobs, "run", "next", *ONE_CPU, "--", "true")
    child.exit()
    assert waiter.wait(20) == 0
    assert outcomes(berth) == {"taken": "completed", "next": "completed"}


def test_an_adopted_job_is_held_to_its_time(berth, jobs):
    process = stray(jobs)
    berth.run("adopt", process.pid, "--name", "taken", *ONE_CPU, "--time", "0.5")
    assert process.ends()
    assert wait_until(lambda: outcomes(berth), "the job's end") == {"taken": "timeout"}


def test_an_adopted_job_is_held_to_its_memory(berth, jobs):
    process = stray(jobs)
    berth.run("adopt", process.pid, "--name", "taken", *ONE_CPU, "--mem", "32M")
    # So the job is gone by the time that its keeper can tell why.
    with database(berth) as connection:
        connection.execute("BEGIN IMMEDIATE")
        process.tell("globals().update(kept=b'x' * 80_000_000)")
        assert process.ends()
    wait_until(lambda: outcomes(berth) == {"taken": "out-of-memory"}, "the outcome")


@needs_two_cpus
def test_an_adopted_thread_that_strays_is_brought_back(berth, jobs):
    process = stray(jobs)
    berth.run("adopt", process.pid, *LAST_CPU)
    process.ask(f"os.sched_setaffinity(0, {CPUS})")
    wait_until(lambda: process.cpus() == {CPUS[-1]}, "the keeper to move it back")
