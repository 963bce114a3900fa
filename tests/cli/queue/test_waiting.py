"""The queue, time limits and cancelling. Named grants on a described machine stand in for jobs where they can."""

import fcntl
import json
import os
import signal
import subprocess

import pytest

from support.jobs import CPUS, ONE_CPU, database, default_signals
from support.program import EXAMPLES, ids, wait_until

SMALL = ["--machine", EXAMPLES / "small.yaml"]  # two nodes of 4 cores
EDGE = ["--machine", EXAMPLES / "edge.yaml"]
ALL_CPUS = ["--cpu-list", ",".join(map(str, CPUS))]


def waiters(berth, machine=SMALL):
    return {entry["name"]: entry for entry in berth.json("list", *machine) if entry["status"] == "waiting"}


def alloc(berth, name, *request, status=0, machine=SMALL):
    return berth.json("alloc", *machine, "--name", name, *request, status=status)


def queue(jobs, name, *request, machine=SMALL):
    command = jobs.berth.command("alloc", "--json", *machine, "--name", name, *request)
    process = jobs.popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    assert process.stderr.readline().startswith(f"berth: {name} is waiting: ")
    return process


def granted(process):
    return json.loads(process.communicate(timeout=20)[0])


def test_waiters_are_served_in_order_of_arrival(berth, jobs):
    alloc(berth, "holder", "--cores", 8)
    line = {name: queue(jobs, name, "--cores", 8, "--wait") for name in ("c", "a", "b")}
    assert "small has none free" in waiters(berth)["c"]["reason"]
    assert "WAITING" in berth.run("list", *SMALL).stdout
    holder = "holder"
    for served, name in enumerate(line):
        assert list(waiters(berth)) == list(line)[served:]
        berth.run("release", *SMALL, holder)
        assert granted(line[name])["cpus"] == "0-7"
        holder = name


def test_what_frees_up_outside_a_claim_goes_to_the_earlier_waiter(berth, jobs):
    for name in "ab":
        alloc(berth, name, "--cores", 4)
    first, _ = (queue(jobs, name, "--cores", 4, "--wait") for name in ("first", "second"))
    with database(berth) as connection:
        # Holding the ledger makes sure that the waiter is not stopped inside it.
        connection.execute("BEGIN IMMEDIATE")
        jobs.watch(first.pid).stop()
    berth.run("release", *SMALL, "b")
    wait_until(lambda: "kept for first" in waiters(berth)["second"]["reason"], "the second waiter to look")
    assert alloc(berth, "newcomer", status=75)["status"] == "busy"
    first.send_signal(signal.SIGCONT)
    assert granted(first)["cpus"] == "4-7"
    assert list(waiters(berth)) == ["second"]


def test_a_large_job_behind_a_stream_of_small_ones_starts(berth, jobs):
    alloc(berth, "server", "--cpu-list", 0)
    alloc(berth, "small", "--cpu-list", 4)
    queue(jobs, "stuck", "--cpu-list", 0, "--wait")
    large = queue(jobs, "large", "--cores", 4, "--policy", "single-numa-node", "--wait")
    assert "which is waiting" in alloc(berth, "later", status=75)["reason"]
    berth.run("release", *SMALL, "small")
    assert granted(large)["cpus"] == "4-7"


def test_a_request_for_what_no_waiter_needs_goes_ahead(berth, jobs):
    alloc(berth, "holder", "--device", "vf=8", machine=EDGE)
    queue(jobs, "function", "--cores", 4, "--device", "vf=1", "--policy", "restricted", "--wait", machine=EDGE)
    assert alloc(berth, "other", "--cores", "1-", machine=EDGE)["cpus"] == "4-27"


def test_a_long_queue_drains(berth, jobs):
    alloc(berth, "holder", *ALL_CPUS, machine=[])
    command = berth.command("run", "--quiet", *ALL_CPUS, "--wait", "--", "true")
    line = [jobs.popen(command) for _ in range(12)]
    wait_until(lambda: len(waiters(berth, [])) == len(line), "all to queue")
    arrivals = list(waiters(berth, []))
    berth.run("release", "holder")
    assert {process.wait(60) for process in line} == {0}
    assert [past["name"] for past in berth.json("history")] == arrivals


def test_a_stopped_waiter_holds_nothing_past_its_timeout(berth, jobs):
    alloc(berth, "holder", "--cores", 8)
    stopped = queue(jobs, "stopped", "--cores", 8, "--wait=1h")
    with database(berth) as connection:
        connection.execute("BEGIN IMMEDIATE")
        jobs.watch(stopped.pid).stop()
        connection.execute("UPDATE waiters SET give_up_at = 1")
        connection.execute("COMMIT")
    berth.run("release", *SMALL, "holder")
    assert alloc(berth, "next")["status"] == "placed"


def test_a_job_that_ends_sooner_may_use_the_claim(berth, jobs):
    alloc(berth, "holder", "--cores", 4, "--time", "2h")
    queue(jobs, "large", "--cores", 8, "--wait")
    queue(jobs, "behind", "--wait")
    assert alloc(berth, "unlimited", status=75)["status"] == "busy"
    assert alloc(berth, "long", "--time", "3h", status=75)["status"] == "busy"
    assert alloc(berth, "short", "--time", "1h30m")["status"] == "placed"


def test_a_waiter_for_a_drain_holds_up_nobody(berth, jobs):
    berth.run("drain", *SMALL, "numa:1")
    large = queue(jobs, "large", "--cores", 8, "--wait")
    alloc(berth, "small")
    berth.run("release", *SMALL, "small")
    berth.run("resume", *SMALL, "host")
    assert granted(large)["cpus"] == "0-7"


def test_a_wait_ends_in_busy_or_does_not_start(berth):
    alloc(berth, "holder", "--cores", 6)
    assert alloc(berth, "late", "--cores", 4, "--wait=0.2s", status=75)["would_fit"] == ["--cores 2"]
    assert alloc(berth, "huge", "--cores", 9, "--wait", status=69)["would_fit"] == ["--cores 2"]
    assert waiters(berth) == {}


@pytest.mark.parametrize("ending", ["cancel", "release", "kill"])
def test_a_waiter_that_goes_takes_its_claim_along(berth, jobs, ending):
    alloc(berth, "holder", "--cores", 4)
    large = queue(jobs, "large", "--cores", 8, "--wait")
    small = queue(jobs, "small", "--wait")
    assert "taken by a waiting" in berth.error("alloc", *SMALL, "--name", "large")
    if ending != "kill":
        berth.run(ending, *SMALL, "large")
        assert "cancelled" in large.communicate(timeout=20)[1]
        assert large.returncode == 1
    else:
        large.kill()
    assert granted(small)["status"] == "placed"


def test_preferring_waits_only_for_what_could_be(berth, jobs):
    near = ["--device", "vf=1", "--prefer-for"]
    assert alloc(berth, "hopeless", "--cores", 8, *near, "forever", machine=EDGE)["notes"]
    alloc(berth, "holder", "--cpu-list", "0-3", machine=EDGE)
    assert not alloc(berth, "hasty", *near, "0.2s", machine=EDGE)["devices"][0]["local"]
    patient = queue(jobs, "patient", *near, "1h", machine=EDGE)
    assert "is remote" in waiters(berth, EDGE)["patient"]["reason"]
    berth.run("release", *EDGE, "holder")
    assert granted(patient)["devices"][0]["local"]


def test_a_named_grant_expires_by_its_own_time_or_the_sites(berth):
    alloc(berth, "own", "--cores", 4, "--time", "0.3s")
    alloc(berth, "sites", "--cores", 4, "--config", {"time": "0.3s"})
    assert "expires" not in alloc(berth, "next", "--cores", 8, "--wait=20s")


def test_a_job_starts_when_a_killed_one_is_gone(berth, jobs):
    first = jobs.start("run", *ALL_CPUS)
    second = jobs.popen(berth.command("run", *ALL_CPUS, "--wait", "--", *jobs.puppet))
    wait_until(lambda: waiters(berth, []), "the second job to queue")
    for process in (first.front, first.keeper, first.task):
        process.kill()
    assert jobs.gather(second).task.cpus() == ids(ALL_CPUS[1])


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_signal_ends_a_waiting_run(berth, jobs, number):
    jobs.start("run", *ALL_CPUS)
    waiting = jobs.popen(berth.command("run", *ONE_CPU, "--wait", "--", "true"))
    wait_until(lambda: waiters(berth, []), "the job to queue")
    waiting.send_signal(number)
    assert waiting.wait(20) != 0
    wait_until(lambda: not waiters(berth, []), "the waiter to go")


def test_cancel_ends_all_of_a_job_and_nothing_else(berth, jobs):
    bystander = jobs.popen(["sleep", "600"])
    script = '(env -i setsid "$@" &); exec "$@"'
    front = jobs.popen(berth.command("run", "--name", "job", *ONE_CPU, "--", "sh", "-c", script, "sh", *jobs.puppet))
    puppets = [jobs.meet(), jobs.meet()]
    for puppet in puppets:
        if "BERTH_TOKEN" not in puppet.ask("list(os.environ)"):
            puppet.ask("bool(signal.signal(signal.SIGTERM, signal.SIG_IGN))")
    assert berth.run("cancel", "job").stdout == "cancelled job\n"
    assert all(puppet.ends(0) for puppet in puppets)
    assert (front.wait(20), berth.json("list"), bystander.poll()) == (128 + signal.SIGTERM, [], None)
    assert "nothing to cancel" in berth.run("cancel", "job").stdout


def test_cancel_does_not_free_a_grant_whose_process_it_cannot_find(berth, jobs):
    job = jobs.start("run", "--name", "job", *ONE_CPU)
    with open(f"/proc/{job.task.pid}/fdinfo/100") as lease:
        offset = int(lease.read().split()[-1])
    # This process stands in for a child with the lease, and neither the token nor a known parent.
    with open(berth.state / "leases") as leases:
        fcntl.lockf(leases, fcntl.LOCK_SH, 1, offset)
        job.keeper.kill()
        assert "keeps its grant" in berth.run("cancel", "job", status=1).stderr
        assert [grant["name"] for grant in berth.json("list")] == ["job"]


def test_ctrl_z_in_the_queue_stops_only_the_front(berth, jobs):
    alloc(berth, "holder", *ALL_CPUS, machine=[])
    # In this session, because the kernel does not stop an orphaned group.
    options = {"start_new_session": False, "preexec_fn": lambda: (default_signals(), os.setpgrp())}
    front = jobs.popen(berth.command("run", *ONE_CPU, "--wait", "--", "true"), stderr=subprocess.PIPE, **options)
    assert b"is waiting" in front.stderr.readline()
    os.killpg(front.pid, signal.SIGTSTP)
    wait_until(jobs.watch(front.pid).is_stopped, "the front to stop")
    os.killpg(front.pid, signal.SIGCONT)
    berth.run("release", "holder")
    assert front.wait(20) == 0


def test_a_time_after_a_blank_is_not_taken_for_the_command(berth):
    assert "--wait=10m" in berth.error("run", "--wait", "10m", "--", "true")


def test_a_time_limit_ends_a_job_and_its_orphans(berth):
    done = berth.run("run", *ONE_CPU, "--time", "0.2s", "--", "sleep", 600, status=128 + signal.SIGTERM)
    assert "time limit" in done.stderr
    berth.run("run", *ONE_CPU, "--time", "4s", "--", "sh", "-c", "sleep 600 >/dev/null 2>&1 &")
    wait_until(lambda: not berth.json("list"), "the orphan to be ended")


@pytest.mark.parametrize(
    ("time", "seconds"), [("90", 90), ("1.5h", 5400), ("1h30m", 5400), ("1:30:00", 5400), ("2D", 172800)]
)
def test_spellings_of_a_time(berth, time, seconds):
    first = alloc(berth, "a", "--time", time)
    assert alloc(berth, "a", "--time", f"{seconds}s") == first
    assert "another request" in berth.error("alloc", *SMALL, "--name", "a", "--time", seconds + 1)


@pytest.mark.parametrize("time", ["", "0", "-1", "soon", "1h30", "1:75", "1:2:3:4", "99999999999d"])
def test_bad_times(berth, time):
    assert "--time: expected" in berth.error("plan", *SMALL, f"--time={time}")
