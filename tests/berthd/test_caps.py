"""The site's caps on a user. They are set by name or number, which is the only way that root gets any."""

import json
import os
import pwd

import pytest

from support.daemon import ALL_CPUS, FIRST_CPU, LAST_CPU, queue, waiters
from support.jobs import CPUS, ONE_CPU, names, needs_two_cpus, sql
from support.program import ids

ME = str(os.geteuid())


@pytest.fixture
def cap(idle_daemon):
    def start(**caps):
        idle_daemon.configure({"user-caps": {ME: caps}})
        idle_daemon.start()

    return start


def cpus(count):
    return ["--cpus", count, "--smt", "share"]


@needs_two_cpus
def test_a_request_over_the_cap_is_never(berth, cap):
    cap(cpus=1)
    for command in (["plan"], ["alloc", "--name", "a"], ["alloc", "--name", "a", "--wait"]):
        answer = berth.json(*command, *cpus(2), status=69)
        assert (answer["resource"], answer["reason"]) == ("cpu", "your cap on cpu is 1, and this takes 2")
        assert not answer.get("would_fit")
    assert names(berth) == []


def test_no_refusal_suggests_what_the_cap_forbids(berth, cap):
    cap(cpus=1)
    for wait in ([], ["--wait"]):
        assert not berth.json("alloc", "--name", "a", *cpus(len(CPUS) + 1), *wait, status=69).get("would_fit")


@needs_two_cpus
def test_jobs_and_named_grants_count_together(berth, cap, jobs):
    cap(cpus=1)
    job = jobs.start()
    assert "beside the 1 that you hold" in berth.json("alloc", "--name", "a", *ONE_CPU, status=75)["reason"]
    job.task.exit()
    job.wait()
    first = berth.json("alloc", "--name", "a", *ONE_CPU)
    assert berth.json("alloc", "--name", "a", *ONE_CPU) == first
    berth.run("run", *ONE_CPU, "--", "true", status=75)


@needs_two_cpus
def test_a_resize_stays_under_the_cap_and_counts_the_grant_once(berth, cap):
    cap(cpus=1)
    first = berth.json("alloc", "--name", "a", *cpus(1), "--mem", "8M")
    assert "your cap on cpu is 1" in berth.json("resize", "a", "--cpus", 2, status=69)["reason"]
    assert berth.json("resize", "a", "--mem", "16M")["cpus"] == first["cpus"]


@needs_two_cpus
def test_what_is_kept_idle_counts(berth, cap):
    cap(cpus=1)
    assert "your cap on cpu" in berth.json("plan", *ONE_CPU, "--exclusive", "host", status=69)["reason"]


@needs_two_cpus
def test_a_range_gets_the_most_under_the_cap(berth, cap):
    cap(cpus=len(CPUS) - 1)
    for request in (cpus("1-"), cpus(f"1-{len(CPUS)}"), ["--request", {"cpus": "1-", "smt": "share"}]):
        assert len(ids(berth.json("plan", *request)["cpus"])) == len(CPUS) - 1
    assert len(ids(berth.json("plan", *cpus(f"1,{len(CPUS)}"))["cpus"])) == 1
    berth.run("plan", *cpus(f"{len(CPUS)}-"), status=69)
    berth.run("alloc", "--name", "all", *cpus("1-"))
    berth.run("plan", *cpus("1-"), status=75)


def test_under_a_memory_cap_every_request_states_its_memory(berth, cap):
    cap(memory="64Mi")
    assert "has to state --mem" in berth.error("run", *ONE_CPU, "--", "true")
    assert berth.json("plan", *ONE_CPU, "--mem", "65Mi", status=69)["resource"] == "memory"
    berth.run("run", *ONE_CPU, "--mem", "64Mi", "--", "true")


@needs_two_cpus
def test_a_waiter_that_its_cap_holds_back_holds_up_nobody(berth, cap, jobs):
    cap(memory="64Mi")
    berth.run("alloc", "--name", "holder", *FIRST_CPU, "--mem", "32Mi")
    waiter = queue(jobs, "alloc", "waiter", *LAST_CPU, "--mem", "48Mi")
    assert "your cap on memory" in berth.json("list")[1]["reason"]
    berth.run("run", *LAST_CPU, "--mem", "32Mi", "--", "true")
    assert waiters(berth) == ["waiter"]
    berth.run("release", "holder")
    assert waiter.wait(20) == 0


def test_the_cap_on_waiters(berth, cap, jobs):
    cap(waiters=1)
    berth.run("alloc", "--name", "holder", *ALL_CPUS)
    queue(jobs, "alloc", "first", *ONE_CPU)
    refusal = berth.json("alloc", "--name", "second", *ONE_CPU, "--wait", status=75)
    assert "1 request waiting, which is your cap" in refusal["reason"]
    berth.run("cancel", "first")
    queue(jobs, "alloc", "second", *ONE_CPU)
    assert waiters(berth) == ["second"]


def test_everyones_caps_spare_root_and_another_users_spare_all(berth, idle_daemon):
    idle_daemon.configure({"caps": {"cpus": 0}, "user-caps": {str(os.geteuid() + 1): {"memory": "1Mi"}}})
    idle_daemon.start()
    assert berth.json("plan", *ONE_CPU, status=None)["status"] == ("placed" if ME == "0" else "never")


def test_a_users_caps_override_everyones_key_by_key(berth, idle_daemon):
    try:
        user = pwd.getpwuid(os.geteuid()).pw_name
    except KeyError:
        user = ME
    idle_daemon.configure({"caps": {"cpus": 0, "memory": "64Mi"}, "user-caps": {user: {"cpus": 1}}})
    idle_daemon.start()
    berth.run("plan", *ONE_CPU, "--mem", "64Mi")
    assert berth.json("plan", *ONE_CPU, "--mem", "65Mi", status=69)["resource"] == "memory"


@needs_two_cpus
def test_a_waiter_keeps_no_more_from_others_than_its_caps_allow(berth, cap, jobs):
    cap(cpus=2)
    jobs.start("run", *FIRST_CPU)
    queue(jobs, "alloc", "first", *FIRST_CPU)
    queue(jobs, "alloc", "second", *FIRST_CPU)
    claims = [claim and len(json.loads(claim)) for (claim,) in sql(berth, "SELECT claim FROM waiters ORDER BY id")]
    assert claims == [1, None]
