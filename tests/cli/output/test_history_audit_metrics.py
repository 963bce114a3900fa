"""berth history, metrics, and as much of audit as one node can show."""

import re
import sys

from support.jobs import CPUS, ONE_CPU, Jobs, needs_two_cpus, sql
from support.program import EXAMPLES


def test_history_has_each_jobs_placement_status_and_peak(berth):
    assert berth.run("history").stdout == "no past jobs\n"
    berth.run("alloc", "--name", "named", *ONE_CPU)
    berth.run("release", "named")
    grant = berth.json("run", *ONE_CPU, "--", sys.executable, "-c", "b'x' * (96 << 20); exit(3)", status=3)
    berth.run("run", "--name", "second", *ONE_CPU, "--", "true", "\033[2J")
    large, small = berth.json("history")
    assert large.items() >= grant.items()
    assert (large["exit_status"], small["exit_status"]) == (3, 0)
    assert large["peak_memory"] > 96 << 20 > small["peak_memory"]
    assert re.search(r"^second .* true '\\x1b\[2J'$", berth.run("history").stdout, re.M)


def test_a_job_that_lost_its_keeper_is_recorded_once_without_a_status(berth):
    with Jobs(berth) as jobs:
        job = jobs.start()
        for process in (job.front, job.keeper, job.task):
            process.kill()
    berth.run("run", *ONE_CPU, "--", "true")
    assert [past["exit_status"] for past in berth.json("history")] == [None, 0]


def test_history_keeps_only_the_latest_jobs(berth):
    berth.run("run", "--name", "old", *ONE_CPU, "--", "true")
    berth.run("run", "--name", "kept", *ONE_CPU, "--", "true")
    sql(berth, "UPDATE history SET id = 10000 WHERE id = 2")
    berth.run("run", "--name", "new", *ONE_CPU, "--", "true")
    assert [past["name"] for past in berth.json("history")] == ["kept", "new"]


@needs_two_cpus
def test_audit_finds_and_repairs_a_widened_affinity(berth):
    def of_the_job(*options):
        found = berth.json("audit", *options, status=None)
        return [finding["verdict"] for finding in found if finding["kind"] == "threads"]

    with Jobs(berth) as jobs:
        job = jobs.start()
        job.keeper.stop()  # or it would repair the fault first
        task = job.task
        granted = task.cpus()
        assert of_the_job() == []
        task.ask(f"os.sched_setaffinity(0, {CPUS})")
        assert "outside the grant" in berth.run("audit", status=1).stdout
        assert (of_the_job("--repair"), of_the_job()) == (["repaired"], [])
        assert task.cpus() == granted


def test_metrics(berth):
    ran = ["--machine", EXAMPLES / "ran.yaml"]
    berth.run("alloc", *ran, "--name", "du", "--cores", 3, "--hugepages", "1Gi=16", "--device", "vf:fronthaul=1")
    berth.run("drain", *ran, "cpu:78-79")
    berth.run("drain", *ran, "device:midhaul")
    lines = berth.run("metrics", *ran).stdout.splitlines()
    values = {series: int(value) for series, value in (line.split() for line in lines if not line.startswith("#"))}
    declared = {line.split()[2] for line in lines if "# TYPE" in line and "_history_" not in line}
    assert {series.partition("{")[0] for series in values} == declared
    states = ("held", "reserved", "drained", "free")
    assert [values[f'berth_cpus{{node="1",state="{state}"}}'] for state in states] == [6, 2, 2, 30]
    assert [values[f'berth_devices{{kind="vf",state="{state}"}}'] for state in ("held", "drained", "free")] == [1, 8, 7]
    assert values['berth_memory_bytes{node="1",pool="1Gi",state="free"}'] == 48 << 30
    assert (values['berth_grants{kind="named"}'], values["berth_waiters"]) == (1, 0)
