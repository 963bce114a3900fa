"""A job's grant lasts exactly as long as the job."""

import os
import resource
import signal

import pytest

from support.jobs import CPUS, ONE_CPU, edit_grants, names, sql
from support.program import ids, wait_until

REQUEST = ("run", "--name", "job", "--cpu-list", CPUS[0])


def assert_held(berth):
    """Both as a reader sees it and as a writer does, which would reclaim it."""
    assert names(berth) == ["job"]
    berth.run("run", "--cpu-list", CPUS[0], "--", "true", status=75)


def assert_free(berth):
    assert names(berth) == []
    berth.run(*REQUEST, "--", "true")
    assert sql(berth, "SELECT * FROM grants") == []


def kill_berth(job):
    job.front.kill()
    job.keeper.kill()


def test_running_job_is_listed_and_cannot_be_released(berth, jobs):
    job = jobs.start(*REQUEST)
    (grant,) = berth.json("list")
    assert (grant["kind"], grant["uid"], ids(grant["cpus"])) == ("job", os.geteuid(), job.task.cpus())
    assert "puppet.py" in grant["command"]
    assert "running job" in berth.run("release", "job", status=1).stderr
    assert "running job" in berth.error("alloc", "--name", "job")
    assert_held(berth)
    job.task.exit()
    assert job.wait() == 0
    assert_free(berth)


@pytest.mark.parametrize("victims", [["front"], ["keeper"], ["front", "keeper"], ["keeper", "front"]], ids="+".join)
def test_killing_berth_leaves_the_job_its_grant(berth, jobs, victims):
    job = jobs.start(*REQUEST)
    for victim in victims:
        getattr(job, victim).kill()
    assert_held(berth)
    job.task.exit(3)
    assert job.wait() == (-signal.SIGKILL if "front" in victims else 3)
    assert job.keeper.ends()
    assert_free(berth)


def test_killing_the_job_frees_its_grant(berth, jobs):
    job = jobs.start(*REQUEST)
    job.task.kill()
    assert job.wait() == 128 + signal.SIGKILL
    assert_free(berth)


def test_killing_everything_at_once_frees_the_grant(berth, jobs):
    job = jobs.start(*REQUEST)
    os.killpg(job.front.pid, signal.SIGKILL)
    assert all(process.ends() for process in (job.front, job.keeper, job.task))
    assert len(sql(berth, "SELECT * FROM grants")) == 1
    assert_free(berth)


def test_job_that_nobody_has_reaped_is_gone(berth, jobs):
    job = jobs.start(*REQUEST)
    job.front.stop()
    job.keeper.kill()
    job.task.exit()
    assert job.task.status("State").startswith("Z")
    assert_free(berth)


@pytest.mark.parametrize("how", ["", "setsid=True", "setsid=True, close=True, clear=True"])
def test_child_that_outlives_berth_run_keeps_the_grant(berth, jobs, how):
    job = jobs.start(*REQUEST)
    job.task.ask(f"spawn({how})")
    child = jobs.meet()
    job.task.exit(3)
    assert job.wait() == 3
    assert_held(berth)
    child.ask("spawn(setsid=True, close=True, clear=True)")
    grandchild = jobs.meet()
    child.exit()
    assert_held(berth)
    assert grandchild.cpus() == {CPUS[0]}
    grandchild.exit()
    assert job.keeper.ends()
    assert_free(berth)


def test_keeper_holds_nothing_of_the_callers_while_it_waits_for_children(berth, jobs):
    reader, writer = os.pipe()
    job = jobs.start(*REQUEST, stdout=writer, stderr=writer, pass_fds=[writer])
    os.close(writer)
    job.task.ask("spawn(setsid=True, close=True)")
    jobs.meet()
    job.task.exit()
    os.set_blocking(reader, False)
    with open(reader, "rb", buffering=0) as output:
        wait_until(lambda: output.read(1) == b"", "the end of the output")
    assert os.readlink(f"/proc/{job.keeper.pid}/cwd") == "/"
    assert_held(berth)


@pytest.mark.parametrize("how", ["close=True", "clear=True"], ids=["environment", "lease"])
def test_one_sign_of_a_child_is_enough_without_the_keeper(berth, jobs, how):
    job = jobs.start(*REQUEST)
    job.task.ask(f"spawn(setsid=True, {how})")
    child = jobs.meet()
    kill_berth(job)
    job.task.exit()
    assert_held(berth)
    child.exit()
    assert_free(berth)


RLIMIT_LOCKS = 10


def start_bare_job(berth, jobs):
    """A job known by its number and start time alone: no keeper, no lease, no mark and no token."""
    command = berth.command(*REQUEST, "--", "env", "-i", *jobs.puppet)
    popen = jobs.popen(command)
    task = jobs.meet()
    task.ask("os.close(100)")
    resource.prlimit(task.pid, RLIMIT_LOCKS, (resource.RLIM_INFINITY,) * 2)
    keeper = jobs.parent(task)
    popen.kill()
    popen.wait()
    keeper.kill()
    return task


def test_first_process_is_enough_without_the_keeper(berth, jobs):
    task = start_bare_job(berth, jobs)
    assert_held(berth)
    task.exit()
    assert_free(berth)


def test_reused_pid_is_not_the_job(berth, jobs):
    """A simulation: the stored start time is moved back, so that the living process is a later owner of its number."""
    task = start_bare_job(berth, jobs)
    ((stored,),) = sql(berth, "SELECT processes FROM grants")
    rest, _, start = stored.rpartition(":")
    assert rest.endswith(f" {task.pid}")
    sql(berth, "UPDATE grants SET processes = ?", f"{rest}:{int(start) - 1}")
    assert_free(berth)


def test_reboot_ends_jobs_and_keeps_named_grants_and_drains(berth, jobs):
    """A simulation: the stored boot ids are changed. The job's process lives on, as if its number and time recurred."""
    start_bare_job(berth, jobs)
    ((job_row,),) = sql(berth, "SELECT id FROM grants")
    edit_grants(berth, "boot = 'an earlier boot' WHERE id = ?", job_row)
    grant = berth.json("alloc", "--name", "kept", "--cpu-list", CPUS[0])
    berth.run("drain", "host")
    sql(berth, "UPDATE machine SET boot = 'an earlier boot'")
    assert berth.json("alloc", "--name", "kept", "--cpu-list", CPUS[0]) == grant
    assert names(berth) == ["kept"]
    berth.run("release", "kept")
    berth.run("run", *ONE_CPU, "--", "true", status=75)
    berth.run("resume", "host")
    assert_free(berth)


def test_renamed_host_keeps_its_ledger_and_another_host_is_refused(berth):
    """A simulation: what the ledger recorded of this host is changed."""
    berth.run("alloc", "--name", "a", *ONE_CPU)
    sql(berth, "UPDATE machine SET name = 'former-name'")
    assert names(berth) == ["a"]
    sql(berth, "UPDATE machine SET boot = 'other', machine_id = 'other'")
    assert 'is for the live host "former-name"' in berth.error("list")
