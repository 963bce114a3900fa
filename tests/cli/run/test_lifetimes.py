"""A grant outlives all that runs in it, or ends it first; and the history says how each job ended."""

import signal

import pytest

from support.daemon import ALL_CPUS, queue
from support.jobs import CPUS, ONE_CPU, edit_grants, names, needs_two_cpus, outcomes
from support.program import wait_until

pytestmark = pytest.mark.usefixtures("either_way")

DETACH = "spawn(setsid=True, close=True, clear=True)"


def leftovers(berth):
    return {grant["name"]: grant["leftovers"] for grant in berth.json("list")}


def await_free(berth):
    berth.run("run", "--name", "next", "--wait=20", *ALL_CPUS, "--", "true")


def test_a_released_grant_stays_for_its_commands_and_frees_its_name(berth, jobs):
    berth.run("alloc", "--name", "db", *ALL_CPUS)
    command = jobs.start("exec", "db")
    for _ in range(2):
        berth.run("release", "db")
    assert leftovers(berth) == {"db": True}
    assert "(leftovers)" in berth.run("list").stdout
    assert "has been released" in berth.error("exec", "db", "--", "true")
    berth.run("alloc", "--name", "db", *ALL_CPUS, status=75)
    assert leftovers(berth) == {"db~1": True}
    command.task.exit()
    assert (command.wait(), names(berth)) == (0, [])


def test_cancel_ends_the_leftovers_of_a_released_grant(berth, jobs):
    berth.run("alloc", "--name", "db", *ALL_CPUS)
    command = jobs.start("exec", "db")
    berth.run("release", "db")
    berth.run("cancel", "db")
    assert (command.task.ends(0), names(berth)) == (True, [])


def test_a_grant_whose_commands_have_ended_is_released_at_once(berth):
    berth.run("alloc", "--name", "db", *ALL_CPUS)
    berth.run("exec", "db", "--", "true")
    berth.run("release", "db")
    assert names(berth) == []


def test_expiry_ends_a_command_first(berth):
    berth.run("alloc", "--name", "db", *ALL_CPUS, "--time", 5)
    done = berth.run("exec", "db", "--", "sleep", 30, status=128 + signal.SIGTERM)
    assert (done.stderr, names(berth)) == ("berth: db has reached its time limit\n", [])


def test_a_job_keeps_its_grant_for_a_command_that_joined_it(berth, jobs):
    job = jobs.start("run", "--name", "job", *ALL_CPUS)
    command = jobs.start("exec", "job")
    job.task.exit(3)
    assert (job.wait(), leftovers(berth)) == (3, {"job": True})
    command.task.exit()
    assert (command.wait(), names(berth)) == (0, [])
    assert [(job["outcome"], job["exit_status"]) for job in berth.json("history")] == [("failed", 3)]


def test_commands_in_one_grant_share_its_memory(berth, jobs):
    berth.run("alloc", "--name", "db", *ONE_CPU, "--mem", "64M")
    commands = [jobs.start("exec", "db") for _ in range(2)]
    for command in commands:
        command.task.tell("globals().update(kept=b'x' * 40_000_000)")
    assert [command.wait() for command in commands] == [137, 137]


def test_list_shows_when_only_leftovers_hold_a_job(berth, jobs):
    job = jobs.start("run", "--name", "job", *ONE_CPU)
    job.task.ask(DETACH)
    jobs.meet()
    assert leftovers(berth) == {"job": False}
    job.task.exit()
    assert (job.wait(), leftovers(berth)) == (0, {"job": True})
    assert "(leftovers of) " in berth.run("list").stdout


@pytest.mark.parametrize("start", [("run", "--name", "job", *ALL_CPUS), ("exec", "job")], ids=["run", "exec"])
def test_a_daemon_keeps_the_grant_after_all_else_is_killed(berth, jobs, start):
    if start[0] == "exec":
        berth.run("alloc", "--name", "job", *ALL_CPUS)
    job = jobs.start(*start)
    job.task.ask(DETACH)
    child = jobs.meet()
    for process in (job.front, job.keeper, job.task):
        process.kill()
    berth.run("release", "job", status=None)
    assert leftovers(berth) == {"job": True}
    child.exit()
    assert names(berth) == []


@pytest.mark.parametrize("victims", [["keeper"], ["front", "keeper"]], ids="+".join)
def test_a_time_limit_holds_without_the_keeper(berth, jobs, victims):
    job = jobs.start("run", "--name", "job", *ALL_CPUS, "--time", 5)
    wait_until(lambda: len(jobs.children(job.front.pid)) == 2, "the standby")
    for victim in victims:
        getattr(job, victim).kill()
    assert job.task.ends(12)
    await_free(berth)
    assert outcomes(berth)["job"] == "timeout"


def test_any_command_ends_an_overdue_job(berth, jobs):
    job = jobs.start("run", "--name", "job", *ALL_CPUS)
    for process in (job.front, job.keeper):
        process.kill()
    edit_grants(berth, "answer = json_set(answer, '$.expires', 1)")
    berth.run("list")
    assert job.task.ends()
    assert wait_until(lambda: outcomes(berth), "its row") == {"job": "timeout"}


@needs_two_cpus
def test_cpus_and_memory_hold_without_the_keeper(berth, jobs):
    job = jobs.start("run", "--name", "job", "--cpu-list", CPUS[0], "--mem", "32M")
    job.keeper.kill()
    job.task.ask(f"os.sched_setaffinity(0, {CPUS})")
    wait_until(lambda: job.task.cpus() == {CPUS[0]}, "the standby to move it back")
    job.task.tell("globals().update(kept=b'x' * 80_000_000)")
    assert job.wait() == 137
    wait_until(lambda: outcomes(berth) == {"job": "out-of-memory"}, "the outcome")


def test_the_exit_status_is_recorded_without_the_keeper(berth, jobs):
    job = jobs.start()
    job.keeper.kill()
    job.task.exit(4)
    assert job.wait() == 4
    assert [(job["outcome"], job["exit_status"]) for job in berth.json("history")] == [("failed", 4)]


def test_outcomes_of_jobs_that_ran(berth, jobs):
    def run(name, *words):
        berth.run("run", "--name", name, *ONE_CPU, *words, status=None)

    run("completed", "--", "true")
    run("failed", "--", "sh", "-c", "kill -9 $$")
    run("timeout", "--time", 0.2, "--", "sh", "-c", "trap 'exit 0' TERM; sleep 30 & wait")
    run("out-of-memory", "--mem", "16M", "--", "sh", "-c", "{ head -c 60000000 /dev/zero; sleep 30; } | tail")
    job = jobs.start("run", "--name", "cancelled", *ONE_CPU)
    berth.run("cancel", "cancelled")
    job.wait()
    job = jobs.start("run", "--name", "lost", *ONE_CPU)
    for process in (job.front, job.keeper, job.task):
        process.kill()
    found = outcomes(berth)
    assert (
        list(found) == list(found.values()) == ["completed", "failed", "timeout", "out-of-memory", "cancelled", "lost"]
    )
    assert "out-of-memory  137" in berth.run("history").stdout


def test_a_job_that_never_left_the_queue_has_a_row(berth, jobs):
    berth.run("alloc", "--name", "holder", *ALL_CPUS)
    berth.run("run", "--name", "refused", *ONE_CPU, "--", "true", status=75)
    berth.run("run", "--name", "gave-up", "--wait=2", *ONE_CPU, "--", "true", status=75)
    waiters = {
        name: queue(jobs, "run", name, *ONE_CPU, "--", "true") for name in ("cancelled", "interrupted", "killed")
    }
    berth.run("cancel", "cancelled")
    waiters["interrupted"].send_signal(signal.SIGINT)
    keepers = jobs.children(waiters["killed"].pid)
    waiters["killed"].kill()
    assert all(keeper.ends() for keeper in keepers)
    for waiter in waiters.values():
        waiter.wait(20)
    due = {"gave-up": "timeout", "cancelled": "cancelled", "interrupted": "cancelled", "killed": "lost"}
    assert outcomes(berth) == due
    assert {(job["status"], job["command"], job["exit_status"]) for job in berth.json("history")} == {
        ("waiting", "true", None)
    }
    assert "gave-up" in berth.run("history").stdout
