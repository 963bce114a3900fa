"""berth inside a job: run is a step, and what is submitted or allocated is independent."""

import json
import shlex

import pytest

from support.daemon import ALL_CPUS, FIRST_CPU, LAST_CPU
from support.jobs import CPUS, ONE_CPU, names, needs_two_cpus, outcomes
from support.program import PROGRAM, ids, wait_until

pytestmark = pytest.mark.usefixtures("either_way")

ONE = " ".join(ONE_CPU)
TWO_CPUS = ("--cpus", 2, "--smt", "share")


@pytest.fixture(autouse=True)
def _berth_on_path(berth):
    berth.env["PATH"] = f"{PROGRAM.parent}:{berth.env['PATH']}"


def in_job(berth, request, script, **options):
    return berth.run("run", "--name", "job", *request, "--", "sh", "-c", script, **options)


def start_script(berth, jobs, request, script):
    """PUPPET in the script is a puppet."""
    script = script.replace("PUPPET", shlex.join(jobs.puppet))
    return jobs.popen(berth.command("run", "--name", "job", *request, "--", "sh", "-c", script))


@needs_two_cpus
def test_steps_share_their_jobs_cpus_out(berth, jobs):
    job = start_script(berth, jobs, TWO_CPUS, f"for n in a b c; do berth run --wait {ONE} -- PUPPET & done; wait")
    first, second = jobs.meet(), jobs.meet()
    wait_until(lambda: len(berth.json("list")) == 2, "the third to wait")
    grant, waiter = berth.json("list")
    assert "a step shares with other steps what job has" in waiter["reason"]
    assert first.cpus() | second.cpus() == ids(grant["cpus"])
    assert sorted(int(step["cpus"]) for step in grant["steps"]) == sorted(ids(grant["cpus"]))
    assert {step["step_of"] for step in grant["steps"]} == {"job"}
    assert berth.run("list").stdout.count("\n  job.") == 2
    freed = first.cpus()
    first.exit()
    third = jobs.meet()
    assert third.cpus() == freed
    second.exit(), third.exit()
    assert job.wait(20) == 0
    assert list(outcomes(berth).values()) == ["completed"] * 4


@pytest.mark.parametrize(
    "wanted", ["--cpus 2 --smt share", f"{ONE} --mem 65M", "--cpus 2 --smt share --wait"], ids=["cpus", "mem", "wait"]
)
def test_a_step_that_is_too_large_is_never(berth, wanted):
    done = in_job(berth, (*FIRST_CPU, "--mem", "64M"), f"berth run {wanted} -- true", status=69)
    assert f"never: a step can take only what job has (CPU {CPUS[0]}, 64Mi of memory): " in done.stderr


def test_a_step_runs_despite_drains_and_the_hosts_waiters(berth):
    script = f"""
        env -u BERTH_TOKEN berth alloc --name big --wait=20 {" ".join(map(str, ALL_CPUS))} >/dev/null 2>&1 &
        until berth list | grep -qw big; do sleep 0.05; done
        berth drain host >/dev/null; berth run --json --mem 32M -- true; berth cancel big >/dev/null; wait"""
    step = json.loads(in_job(berth, (*FIRST_CPU, "--mem", "64M"), script).stdout)
    assert (step["step_of"], step["cpus"], sum(step["memory"].values())) == ("job", str(CPUS[0]), 32 << 20)


def test_steps_nest_and_plan_answers_as_run_would(berth):
    done = in_job(berth, ONE_CPU, "berth run --name outer -- berth run --name inner -- berth list --json")
    (job,) = json.loads(done.stdout)
    assert [(step["name"], step["step_of"]) for step in job["steps"]] == [("outer", "job"), ("inner", "outer")]
    in_job(berth, ONE_CPU, "berth plan")


def test_a_command_in_a_named_grant_has_steps_too(berth):
    berth.run("alloc", "--name", "db", *ONE_CPU)
    assert json.loads(berth.run("exec", "db", "--", "berth", "run", "--json", "--", "true").stdout)["step_of"] == "db"


def test_a_step_finds_the_ledger_that_a_flag_chose(berth):
    done = in_job(berth, (*ONE_CPU, "--state", "chosen"), "cd /; berth run --json -- true")
    assert json.loads(done.stdout)["step_of"] == "job"


@pytest.mark.parametrize(
    ("job_memory", "step_memory"), [(["--mem", "32M"], ""), ([], "--mem 32M")], ids=["job", "step"]
)
def test_a_steps_memory_is_limited(berth, job_memory, step_memory):
    hog = "{ head -c 90000000 /dev/zero; sleep 30; } | tail"
    done = in_job(berth, (*ONE_CPU, *job_memory), f"berth run --name step {step_memory} -- sh -c '{hog}'", status=137)
    victim = "job" if job_memory else "step"
    assert f"berth: {victim} is out of memory" in done.stderr
    assert wait_until(lambda: outcomes(berth).get(victim), "its row") == "out-of-memory"


def test_cancelling_a_job_ends_its_steps_even_without_their_keepers(berth, jobs):
    start_script(berth, jobs, ONE_CPU, "berth run --name step -- PUPPET; exec sleep 30")
    step = jobs.meet()
    keeper = jobs.parent(step)
    for process in (jobs.parent(keeper), keeper):
        process.kill()
    berth.run("cancel", "job")
    assert step.ends(0)
    assert (names(berth), outcomes(berth)) == ([], {"job": "cancelled", "step": "cancelled"})


def test_a_job_submits_its_successor(berth):
    script = berth.file(
        f"""#!/bin/sh
        echo "$BERTH_CPUS" >>chain
        [ "$(wc -l <chain)" = 3 ] || berth submit --local --time 60 {" ".join(map(str, ALL_CPUS))} job.sh""",
        "job.sh",
    )
    berth.run("submit", "--local", "--time", 60, *FIRST_CPU, script)
    wait_until(lambda: list(outcomes(berth).values()) == ["completed"] * 3, "the chain to end")
    assert [ids(line) for line in (berth.folder / "chain").read_text().split()] == [{CPUS[0]}, set(CPUS), set(CPUS)]


@needs_two_cpus
def test_a_submitted_job_is_not_held_to_its_submitter_and_outlives_it(berth, jobs):
    submit = f"berth submit --local --name other --cpu-list {CPUS[-1]} -- PUPPET"
    job = start_script(berth, jobs, (*FIRST_CPU, "--mem", "32M"), f"{submit} && exec PUPPET")
    puppets = {puppet.ask("os.environ['BERTH_NAME']"): puppet for puppet in (jobs.meet(), jobs.meet())}
    puppets["other"].ask("globals().update(kept=b'x' * 80_000_000)")
    for _ in range(2):
        puppets["job"].ask(f"os.sched_setaffinity(0, {CPUS})")
        wait_until(lambda: puppets["job"].cpus() == {CPUS[0]}, "a check")
    berth.run("cancel", "job")
    job.wait(20)
    assert (names(berth), puppets["other"].cpus()) == (["other"], {CPUS[-1]})


@needs_two_cpus
def test_alloc_and_exec_inside_a_job_are_for_the_whole_host(berth):
    script = f"berth alloc --name db {' '.join(map(str, LAST_CPU))} >/dev/null && berth exec db -- printenv BERTH_CPUS"
    assert in_job(berth, FIRST_CPU, script).stdout == f"{CPUS[-1]}\n"
    assert names(berth) == ["db"]
