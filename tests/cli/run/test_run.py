"""berth run and berth exec on this host, checked against the kernel's own view."""

import json
import os
import platform
import signal
import subprocess
from pathlib import Path

import pytest

from support.jobs import (
    CPUS,
    ONE_CPU,
    edit_grants,
    has_memory_policies,
    names,
    needs_memory_policies,
    needs_two_cpus,
    sql,
    status_fields,
)
from support.program import EXAMPLES, ids, wait_until

LEAVE_TRACE = ("--", "touch", "started")


def run_and_read(berth, path, *request, **options):
    """The grant, and a file as the job reads it."""
    answer, _, content = berth.run("run", "--json", *request, "--", "cat", path, **options).stdout.partition("\n")
    return json.loads(answer), content


def policies(numa_maps):
    return {line.split()[1] for line in numa_maps.splitlines()}


def environment(process):
    return dict(entry.split("=", 1) for entry in Path(f"/proc/{process.pid}/environ").read_text().split("\0")[:-1])


def assert_never_started(berth):
    assert not (berth.folder / "started").exists()
    assert [grant for grant in berth.json("list") if grant["kind"] == "job"] == []


def pretend_host(env, nodes):
    """hwloc is told that this host has these nodes, with all its CPUs on the first."""
    env = env | {"HWLOC_SYNTHETIC": f"{nodes} core:{CPUS[-1] + 1} pu:1", "HWLOC_THISSYSTEM": "1"}
    env.pop("HWLOC_COMPONENTS", None)  # it would override the description
    return env


# ---- Binding ----


@pytest.mark.parametrize("count", sorted({1, len(CPUS)}))
def test_affinity_is_the_grant(berth, count):
    grant, status = run_and_read(berth, "/proc/self/status", "--cpus", count, "--smt", "share")
    assert status_fields(status)["Cpus_allowed_list"] == grant["cpus"]
    assert len(ids(grant["cpus"])) == count


@needs_two_cpus
def test_two_jobs_get_different_cpus(jobs):
    first, second = jobs.start().task.cpus(), jobs.start().task.cpus()
    assert len(first) == len(second) == 1
    assert first != second


@needs_two_cpus
def test_taskset_is_respected(berth):
    narrowed = {"preexec_fn": lambda: os.sched_setaffinity(0, CPUS[-1:])}
    _, status = run_and_read(berth, "/proc/self/status", *ONE_CPU, **narrowed)
    assert ids(status_fields(status)["Cpus_allowed_list"]) == {CPUS[-1]}
    berth.run("run", "--cpu-list", CPUS[0], *LEAVE_TRACE, status=69, **narrowed)
    assert_never_started(berth)


@needs_memory_policies
@pytest.mark.parametrize(
    ("flags", "policy"),
    [
        ("--mem 16M", "bind"),
        ("--mem 16M --mem-mode interleave", "interleave"),
        ("--mem 16M --mem-mode preferred", "prefer"),
        ("--policy memory=single-numa-node", "bind"),
        ("--policy memory=restricted", "bind"),
    ],
)
def test_memory_is_bound(berth, flags, policy):
    grant, numa_maps = run_and_read(berth, "/proc/self/numa_maps", *ONE_CPU, *flags.split())
    (node,) = grant["home"]
    assert policies(numa_maps) == {f"{policy}:{node}"}


@needs_memory_policies
@pytest.mark.parametrize("flags", ["", "--mem 16M --policy memory=none"])
def test_memory_is_left_unbound(berth, flags):
    _, numa_maps = run_and_read(berth, "/proc/self/numa_maps", *ONE_CPU, *flags.split())
    assert policies(numa_maps) == policies(Path("/proc/self/numa_maps").read_text())


@needs_memory_policies
def test_node_that_the_kernel_lacks_is_an_error(berth):
    env = pretend_host(berth.env, "numa:1(indexes=999 memory=64GB)")
    done = berth.run("run", *ONE_CPU, "--mem", "16M", *LEAVE_TRACE, env=env, status=1)
    assert "cannot bind memory to node 999" in done.stderr
    assert_never_started(berth)


@pytest.mark.parametrize(
    "call", [pytest.param("affinity", marks=needs_two_cpus), pytest.param("policy", marks=needs_memory_policies)]
)
def test_binding_that_is_accepted_but_ignored_is_an_error(berth, shim, call):
    done = berth.run("run", *ONE_CPU, "--mem", "16M", *LEAVE_TRACE, env=shim.env(berth, ignore=call), status=1)
    assert "did not take" in done.stderr
    assert_never_started(berth)


def test_forbidden_memory_policy_matters_only_with_several_nodes(berth, shim):
    def run(nodes, status):
        env = pretend_host(shim.env(berth, forbid="policy"), f"numa:{nodes}(memory=64GB)")
        return berth.run("run", *ONE_CPU, "--mem", "16M", *LEAVE_TRACE, env=env, status=status)

    assert "cannot bind memory" in run(2, status=1).stderr
    assert_never_started(berth)
    run(1, status=0)
    assert (berth.folder / "started").exists()


@needs_two_cpus
def test_no_task_starts_if_one_cannot_be_bound(berth):
    """Simulates a CPU unplugged under a named grant, by adding one that the kernel lacks to the stored answer."""
    grant = berth.json("alloc", "--name", "a", "--tasks", 2, *ONE_CPU)
    grant["tasks"][1]["cpus"] += ",4000"
    edit_grants(berth, "answer = ?", json.dumps(grant))
    assert "did not take" in berth.run("exec", "a", *LEAVE_TRACE, status=1).stderr
    assert_never_started(berth)


def test_machine_that_is_not_this_host_is_refused(berth):
    xml = berth.file(
        '<?xml version="1.0"?>\n<topology version="2.0">\n'
        '<object type="Machine" {sets} allowed_cpuset="0x1" allowed_nodeset="0x1">\n'
        '<object type="NUMANode" os_index="0" {sets} local_memory="1073741824"/>\n'
        '<object type="PU" os_index="0" {sets}/>\n</object>\n</topology>\n'.format(
            sets='cpuset="0x1" complete_cpuset="0x1" nodeset="0x1" complete_nodeset="0x1"'
        ),
        "other.xml",
    )
    for command in (["run"], ["exec", "a"]):
        for machine in (EXAMPLES / "edge.yaml", xml):
            assert "is not this host" in berth.error(*command, "--machine", machine, *LEAVE_TRACE)
        for variable, value in {"HWLOC_XMLFILE": xml, "HWLOC_SYNTHETIC": "core:2 pu:1"}.items():
            assert variable in berth.error(*command, *LEAVE_TRACE, env=berth.env | {variable: value})
    assert not berth.state.exists()
    assert_never_started(berth)


# ---- Exit status ----


@pytest.mark.parametrize(
    ("script", "status"),
    [("true", 0), ("exit 1", 1), ("exit 75", 75), ("exit 255", 255), ("kill -TERM $$", 143), ("kill -KILL $$", 137)],
)
def test_exit_status_is_the_commands(berth, script, status):
    done = berth.run("run", *ONE_CPU, "--", "sh", "-c", script, status=status)
    assert (done.stdout, done.stderr) == ("", "")
    assert sql(berth, "SELECT * FROM grants") == []


@pytest.mark.parametrize(
    ("command", "status", "message"),
    [
        ("no-such-command", 127, "command not found"),
        ("./missing", 127, "No such file"),
        ("./plain", 126, "Permission denied"),
        ("/", 126, "Permission denied"),
    ],
)
def test_command_that_cannot_start(berth, command, status, message):
    berth.file("true\n", "plain")
    done = berth.run("run", *ONE_CPU, "--", command, env=berth.env | {"PATH": "/usr/bin:/bin"}, status=status)
    assert done.stderr.startswith(f"berth: {command}: {message}")
    assert names(berth) == []


def test_arguments_arrive_unchanged(berth):
    words = ["", "two words", "--json", "--", "*", "é\n"]
    assert berth.run("run", *ONE_CPU, "--", "printf", "%s|", *words).stdout == "|".join(words) + "|"


def test_refusals_run_nothing(berth):
    never = berth.run("run", "--cpus", len(CPUS) + 1, *LEAVE_TRACE, status=69)
    berth.run("alloc", "--name", "all", "--cpus", len(CPUS), "--smt", "share")
    busy = berth.run("run", *ONE_CPU, *LEAVE_TRACE, status=75)
    assert never.stdout == busy.stdout == ""
    assert "never" in never.stderr
    assert "busy" in busy.stderr
    assert berth.json("run", *ONE_CPU, *LEAVE_TRACE, status=75)["status"] == "busy"
    assert_never_started(berth)


def test_verbose_keeps_off_standard_output(berth):
    done = berth.run("run", *ONE_CPU, "--name", "chatty", "--verbose", "--", "echo", "hello")
    assert done.stdout == "hello\n"
    assert "chatty" in done.stderr


# ---- Descriptors ----


def test_streams_and_extra_descriptors_pass_through(berth):
    with open(berth.folder / "extra", "w") as extra:
        script = f"cat; echo error >&2; echo more >/proc/self/fd/{extra.fileno()}"
        done = berth.run("run", *ONE_CPU, "--", "sh", "-c", script, input="data\n", pass_fds=[extra.fileno()])
    assert (done.stdout, done.stderr) == ("data\n", "error\n")
    assert (berth.folder / "extra").read_text() == "more\n"


@pytest.mark.parametrize("closed", [[], [0], [1], [2], [0, 1, 2]], ids=str)
def test_job_has_the_callers_descriptors_and_its_lease(berth, jobs, closed):
    redirections = " ".join(f"{descriptor}>&-" for descriptor in closed)
    command = berth.command("run", *ONE_CPU, "--", "sh", "-c", "kill -STOP $$")
    popen = jobs.popen(["sh", "-c", f'exec "$@" {redirections}', "sh", *command])
    (keeper,) = wait_until(lambda: jobs.children(popen.pid), "the keeper")
    (task,) = wait_until(lambda: jobs.children(keeper.pid), "the task")
    wait_until(task.is_stopped, "the task to stop itself")
    found = {int(link.name): os.readlink(link) for link in Path(f"/proc/{task.pid}/fd").iterdir()}
    assert found.pop(100) == str(berth.state / "leases")
    assert set(found) == {0, 1, 2} - set(closed)
    task.signal(signal.SIGCONT)
    assert popen.wait(30) == 0
    assert names(berth) == []


def test_pipes_end_when_the_command_closes_them(jobs):
    job = jobs.start(stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
    job.task.ask("os.closerange(0, 2)")

    def is_broken():
        try:
            job.popen.stdin.write(b".")
        except BrokenPipeError:
            return True
        return False

    os.set_blocking(job.popen.stdout.fileno(), False)
    wait_until(lambda: job.popen.stdout.read(1) == b"", "the end of the output")
    wait_until(is_broken, "the input to break")
    assert job.popen.poll() is None


# ---- Environment and tasks ----


def test_environment_tells_the_grant(berth, jobs):
    stale = {"CUDA_VISIBLE_DEVICES": "0", "BERTH_RANK": "7", "UNRELATED": "kept"}
    job = jobs.start("run", *ONE_CPU, "--name", "web", "--mem", "16M", env=berth.env | stale)
    (grant,) = berth.json("list")
    (cpu,) = job.task.cpus()
    expected = {
        "BERTH_NAME": "web",
        "BERTH_HOST": platform.node(),
        "BERTH_CPUS": str(cpu),
        "BERTH_HELD": str(cpu),
        "BERTH_HOME": str(grant["home"][0]),
        "BERTH_MEM": str(16 << 20),
        "BERTH_MEM_NODES": ",".join(grant["memory"]),
        "BERTH_HUGEPAGES": "",
        "BERTH_DEVICES": "",
        "BERTH_TASKS": "1",
        "BERTH_RANK": "0",
        "OMP_NUM_THREADS": "1",
        "CUDA_VISIBLE_DEVICES": "",
        "ROCR_VISIBLE_DEVICES": "",
        "HIP_VISIBLE_DEVICES": "",
        "UNRELATED": "kept",
    }
    found = environment(job.task)
    assert {key: found.get(key) for key in expected} == expected


@needs_two_cpus
def test_each_task_has_its_own_binding_and_rank(berth, jobs):
    job = jobs.start("run", "--tasks", 2, *ONE_CPU, tasks=2, stdin=subprocess.PIPE)
    (grant,) = berth.json("list")
    assert [task.cpus() for task in job.tasks] == [ids(task["cpus"]) for task in grant["tasks"]]
    assert job.tasks[0].cpus() != job.tasks[1].cpus()
    for rank, task in enumerate(job.tasks):
        found = environment(task)
        assert (found["BERTH_RANK"], found["BERTH_TASKS"]) == (str(rank), "2")
        assert ids(found["BERTH_CPUS"]) == task.cpus()
    job.popen.stdin.write(b"input")
    job.popen.stdin.close()
    assert job.tasks[1].ask("sys.stdin.read()") == ""
    assert job.tasks[0].ask("sys.stdin.read()") == "input"


@needs_two_cpus
@pytest.mark.parametrize("statuses", [(7, 3), (0, 7)], ids=str)
def test_tasks_end_with_the_highest_status(berth, jobs, statuses):
    job = jobs.start("run", "--tasks", 2, *ONE_CPU, tasks=2)
    job.tasks[0].exit(statuses[0])
    assert len(ids(berth.json("list")[0]["cpus"])) == 2
    job.tasks[1].exit(statuses[1])
    assert job.wait() == 7
    assert names(berth) == []


# ---- berth exec ----


def test_exec_runs_inside_a_grant_that_stays(berth, jobs):
    grant = berth.json("alloc", "--name", "db", "--cpu-list", CPUS[-1], "--mem", "16M")
    job = jobs.start("exec", "db")
    assert job.task.cpus() == {CPUS[-1]}
    assert environment(job.task)["BERTH_NAME"] == "db"
    if has_memory_policies():
        assert policies(Path(f"/proc/{job.task.pid}/numa_maps").read_text()) == {f"bind:{grant['mem_nodes'][0]}"}
    job.task.exit(3)
    assert job.wait() == 3
    assert names(berth) == ["db"]


@needs_two_cpus
def test_exec_runs_each_task(berth, jobs):
    grant = berth.json("alloc", "--name", "pair", "--tasks", 2, *ONE_CPU)
    job = jobs.start("exec", "pair", tasks=2)
    assert [task.cpus() for task in job.tasks] == [ids(task["cpus"]) for task in grant["tasks"]]


def test_names_that_do_not_suit(berth):
    berth.run("alloc", "--name", "database", *ONE_CPU)
    assert 'did you mean "database"' in berth.error("exec", "databse", *LEAVE_TRACE)
    assert "berth exec" in berth.error("run", "--name", "database", *ONE_CPU, *LEAVE_TRACE)
    assert_never_started(berth)
