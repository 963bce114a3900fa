"""Batch jobs in this host's own queue, and berth run inside a job of PBS."""

import json
import os
import socket
import subprocess

import pytest

from support.jobs import CPUS, names, needs_two_cpus
from support.program import PROGRAM, ROOT, ids, wait_until

SHARE = ("--smt", "share")
HOST = socket.gethostname()
WHOLE_HOST = ("--cpus", str(len(CPUS)), *SHARE)


def finish(berth):
    wait_until(lambda: not names(berth), "the jobs to end")


def test_a_job_waits_its_turn_and_has_qsubs_files_and_variables(berth, either_way):
    berth.run("alloc", "--name", "all", *WHOLE_HOST)
    name = "it's $(touch hit)"
    body = 'echo "$PBS_JOBID|$PBS_JOBNAME|$PBS_O_WORKDIR|$PWD|$PBS_NP|$A|$1"; cat $PBS_NODEFILE; echo oh >&2; exit 3'
    work = berth.folder / "work"
    work.mkdir()
    script = berth.file(f"#PBS -l nodes=1:ppn=1\n#BERTH --smt share\n{body}\n", "job")
    # The output is a pipe, so this also shows that the job has let go of it.
    job = berth.run("qsub", "--local", "-N", name, "-v", "A=`b`", script, "c d", cwd=work).stdout.strip()
    assert [(each["name"], each["status"]) for each in berth.json("list")][1:] == [(job, "waiting")]
    berth.run("release", "all")
    finish(berth)
    number = job.removeprefix("job-")
    assert (work / f"{name}.o{number}").read_text() == f"{job}|{name}|{work}|{berth.folder}|1|`b`|c d\n{HOST}\n"
    assert (work / f"{name}.e{number}").read_text() == "oh\n"
    assert ([each["exit_status"] for each in berth.json("history")], list(berth.folder.glob("**/hit"))) == ([3], [])


def test_the_site_can_choose_this_host_and_a_link_stands_for_qsub(berth):
    (berth.folder / "qsub").symlink_to(PROGRAM)
    env = berth.env | {"BERTH_CONFIG": berth.file({"submit": {"to": "local"}, "slots": "threads"})}
    options = {"env": env, "cwd": berth.folder, "text": True, "input": "echo $PBS_ARRAYID\n"}
    (job,) = subprocess.check_output(["./qsub", "-t", "1,3", "-j", "oe", "-l", "procs=1"], **options).split()
    berth.run("wait", job)
    outputs = [(berth.folder / f"STDIN.o{job[4:]}-{index}").read_text() for index in (1, 3)]
    assert outputs == ["1\n", "3\n"]


@needs_two_cpus
def test_a_script_runs_once_on_all_of_its_tasks(berth):
    body = "grep Cpus_allowed_list /proc/self/status; wc -l <$PBS_NODEFILE"
    berth.run("qsub", "--local", "-l", "nodes=2", "-o", "out", *SHARE, input=body)
    finish(berth)
    _, cpus, slots = (berth.folder / "out").read_text().split()
    assert (len(ids(cpus)), slots) == (2, "2")


def test_a_time_limit_is_told_of_in_the_jobs_file(berth):
    job = berth.run("submit", "--local", "--cpus", "1", *SHARE, "--time", "0.2s", "--", "sleep", "60").stdout.strip()
    finish(berth)
    assert "time limit" in (berth.folder / f"berth-{job[4:]}.out").read_text()


def test_a_jsdl_document_runs_its_program(berth):
    document = """<JobDefinition xmlns="http://schemas.ggf.org/jsdl/2005/11/jsdl"><JobDescription><Application>
      <POSIXApplication xmlns="http://schemas.ggf.org/jsdl/2005/11/jsdl-posix"><Executable>/bin/echo</Executable>
      <Argument>a;  $b</Argument><Output>100%j</Output></POSIXApplication>
      </Application></JobDescription></JobDefinition>"""
    berth.run("submit", "--local", "--cpus", "1", *SHARE, berth.file(document, "job.jsdl"))
    finish(berth)
    assert (berth.folder / "100%j").read_text() == "a;  $b\n"


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        (["-l", "nodes=1:ppn=9000"], 69, "never"),
        (["-o", "missing/out", *SHARE], 1, "missing/out: No such file"),
        (["-d", "missing"], 2, "cannot work in missing"),
        (["-t", "9-1"], 2, "expected an array such as"),
        (["-t", "1-1000001"], 2, "you may have 1000000 jobs queued"),
        (["-W", "depend=afterok:7"], 2, 'no job called "job-7"'),
        (["-W", "depend=syncwith:7"], 2, 'the dependency "syncwith"'),
        (["--retries", "often"], 2, "--retries"),
    ],
)
def test_what_cannot_run_is_told_at_once(berth, options, status, message):
    done = berth.run("qsub", "--local", *options, input="touch ran\n", status=status)
    assert (done.stdout, message in done.stderr) == ("", True)
    finish(berth)
    assert not (berth.folder / "ran").exists()


# ---- Inside a job of Torque or OpenPBS. Its variables are a model, made from their manuals. ----


def inside(berth, hosts, **variables):
    nodes = berth.file("".join(f"{host}\n" for host in hosts))
    return berth.env | {"PBS_JOBID": "17[2].server", "PBS_NODEFILE": nodes, **variables}


@needs_two_cpus
@pytest.mark.parametrize(
    ("hosts", "variables", "count"),
    [
        ([HOST, HOST, "other", f"{HOST}2"], {"PBS_NUM_PPN": "2"}, 2),
        ([f"{HOST}-0", f"{HOST}-1"], {"PBS_NUM_PPN": "1"}, 2),
        ([HOST, f"{HOST}-2"], {"PBS_NUM_PPN": "1"}, 1),
        (["alias"], {"PBS_NUM_PPN": "1"}, 1),
        ([f"{HOST}.example.org"], {"NCPUS": "2"}, 2),
    ],
    ids=["torque", "boards", "like a board", "alias", "openpbs"],
)
def test_run_takes_the_jobs_slots_on_this_host(berth, hosts, variables, count):
    answer = berth.json("run", *SHARE, "--", "true", env=inside(berth, hosts, **variables))
    assert (len(ids(answer["cpus"])), answer["name"]) == (count, "pbs-17[2].server")


def test_a_count_of_its_own_wins_and_variables_that_tell_nothing_are_an_error(berth):
    assert len(ids(berth.json("run", "--cpus", "1", *SHARE, "--", "true", env=inside(berth, [HOST] * 99))["cpus"])) == 1
    assert "has no slot on" in berth.error("run", "--", "true", env=inside(berth, ["other"]))
    assert "NCPUS" in berth.error("run", "--", "true", env=inside(berth, [HOST], NCPUS="many"))


def test_the_jobs_gpus_count_too(berth):
    gpus = berth.file("".join(f"{HOST}-gpu{number}\n" for number in range(99)))
    done = berth.run("run", *SHARE, "--", "true", env=inside(berth, [HOST], PBS_GPUFILE=gpus), status=69)
    assert "gpu" in done.stderr


def test_a_script_written_for_that_recipe_runs_under_berth_qsub_too(berth):
    strict = f"{PROGRAM} run --policy single-l3 -- echo ran"
    berth.run(
        "qsub",
        "--local",
        "-o",
        "out",
        "-e",
        "errors",
        *WHOLE_HOST,
        input=f"{PROGRAM} run -- printenv BERTH_CPUS\n{strict}\n",
    )
    finish(berth)
    assert ids((berth.folder / "out").read_text().strip()) == set(CPUS)
    assert "give --policy when it is submitted" in (berth.folder / "errors").read_text()


@needs_two_cpus
def test_the_epilogue_ends_what_its_job_left_and_nothing_else(berth):
    def leave(job, *request):
        env = inside(berth, [HOST], PBS_JOBID=job)
        berth.run("run", *request, *SHARE, "--", "sh", "-c", "setsid sleep 600 >/dev/null 2>&1 &", env=env)

    def epilogue(job):
        env = berth.env | {"PATH": f"{PROGRAM.parent}:{os.environ['PATH']}"}
        subprocess.run([ROOT / "deploy/pbs/epilogue", job, "user", "group"], env=env, check=True)

    leave("17[2].server")
    leave("17[2].server2", "--cpus", "1")
    try:
        epilogue("17[2].server")
        (left,) = names(berth)
    finally:
        epilogue("17[2].server2")
    assert (left.startswith("pbs-17[2].server2+"), names(berth)) == (True, [])


def test_a_slurm_host_grants_nothing(berth):
    berth.state.mkdir()
    (berth.state / "slurm-host").touch()
    for command in ["plan"], ["run", "--wait", "--", "true"]:
        answer = json.loads(berth.run(command[0], "--json", *command[1:], status=69).stdout)
        assert "Slurm hands out" in answer["reason"]


def test_an_interactive_job_runs_on_the_callers_streams(berth):
    berth.env["SHELL"] = "/bin/sh"
    typed = "echo $PBS_ENVIRONMENT $(nproc) $(wc -l <$PBS_GPUFILE); exit 3\n"
    assert berth.run("qsub", "--local", "-I", input=typed, status=3).stdout == "PBS_INTERACTIVE 1 0\n"
