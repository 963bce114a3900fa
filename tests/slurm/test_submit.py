"""berth submit and berth qsub, with a real Slurm and both plugins."""

import itertools
import json
import random
import re
from collections import Counter

import pytest

from support.batch import words
from support.program import PROGRAM, ids, wait_until

CORES_PER_SOCKET = {"small": 4, "medium": 8, "smp": 8}
STRICT = "--policy cpu=single-numa-node,memory=single-numa-node"
GI = 1 << 30


def shape(host, cpus):
    """How many cores lie on each socket that is used."""
    return sorted(Counter(cpu // CORES_PER_SOCKET[host.rstrip("012")] for cpu in cpus).values())


def test_one_line_serves_three_sizes_of_host(slurm, submit):
    grants = [slurm.grant(submit(f"-l nodes=1:ppn={count}", command="qsub")) for count in (4, 12, 40)]
    assert [(grant["host"], len(ids(grant["cpus"]))) for grant in grants] == [
        ("small01", 4),
        ("medium01", 12),
        ("smp", 40),
    ]


def test_a_job_moves_to_the_large_machine_when_the_commodity_hosts_are_full(slurm, submit):
    hosts = [slurm.grant(submit("-l nodes=1:ppn=12", command="qsub"))["host"] for _ in range(3)]
    assert hosts == ["medium01", "medium02", "smp"]


def test_a_hard_policy_waits_for_an_unbroken_node(slurm, submit):
    line = f"{STRICT} --host-has name=medium01 --cores"
    first, second = (submit(f"{line} 5") for _ in range(2))
    assert {node for job in (first, second) for node in slurm.grant(job)["home"]} == {0, 1}
    # Six cores are free, three on each node.
    third = submit(f"{line} 4")
    assert slurm.waits(third)
    home = slurm.grant(first)["home"]
    slurm.run("scancel", first)
    assert slurm.grant(third)["home"] == home


@pytest.mark.parametrize("name", ["small01", "medium01", "smp"])
def test_a_shape_is_exact(slurm, submit, name):
    """Left to itself, Slurm would take all eight from one socket, or five and three."""
    if name != "small01":
        slurm.grant(submit(f"--cores 3 --host-has name={name}"))
    job = submit(f"--sockets 2 --cores-per-socket 4 --host-has name={name}")
    assert shape(name, slurm.cpus_by_host(job)[name]) == shape(name, ids(slurm.grant(job)["cpus"])) == [4, 4]


def test_a_shape_that_is_not_free_waits_and_one_that_no_host_has_is_refused(slurm, submit):
    slurm.grant(submit("--cores 5 --host-has name=medium01"))
    assert slurm.waits(submit("--sockets 2 --cores-per-socket 4 --host-has name=medium01"))
    refused = slurm.attempt(PROGRAM, "submit", "--sockets", "2", "--cores-per-socket", "9", "--", "true")
    assert (refused.returncode, refused.stdout, "never" in refused.stderr) == (69, "", True)


def test_jobs_that_each_want_most_of_a_nodes_memory_get_different_nodes(slurm, submit):
    line = "--cores 1 --mem 40G --policy memory=single-numa-node --host-has name=medium01"
    grants = [slurm.grant(submit(line)) for _ in range(2)]
    assert sorted(list(grant["memory"].items()) for grant in grants) == [[("0", 40 * GI)], [("1", 40 * GI)]]
    assert [(len(ids(grant["cpus"])), len(ids(grant["held"]))) for grant in grants] == [(1, 5)] * 2
    # The host has the memory for a third, but no node has.
    assert slurm.waits(submit(line))


def random_job(rng):
    """Its flags, and its shape if that is fixed."""
    cores = rng.choice([1, 2, 3, 4, 5, 6, 8])
    memory = f"--mem {rng.choice([1, 2, 3]) * cores}G"
    return rng.choice(
        [
            (f"--cores {cores} {memory} {STRICT}", [cores]),
            (f"--cores {cores} --mem {rng.choice([10, 40, 60])}G {STRICT}", [cores]),
            (f"--sockets 2 --cores-per-socket {cores} {memory} --policy memory=restricted", [cores] * 2),
            (f"-l nodes=1:ppn={rng.choice([1, 3, 7, 12, 20, 40])},pmem=1gb", None),
        ]
    )


def test_200_mixed_jobs(slurm, submit, tmp_path):
    rng = random.Random(5)
    record = f'echo "$SLURMD_NODENAME $BERTH_CPUS $BERTH_HELD $began $(date +%s.%N)" >{tmp_path}/ran-$SLURM_JOB_ID'
    gate = tmp_path / "gate"
    shapes = {}
    for number in range(200):
        # The first jobs stay until the cluster is full, so that the others find it broken up.
        if number == 120:
            gate.touch()
        line, wanted = random_job(rng)
        pause = f"until [ -e {gate} ]; do sleep 1; done; sleep {rng.uniform(0.2, 2):.1f}"
        shapes[submit(line, f"began=$(date +%s.%N); {pause}; {record}")] = wanted
    wait_until(lambda: not slurm.run("squeue", "-h"), "the jobs to end", 300)

    runs = []
    for job, wanted in shapes.items():
        host, cpus, held, began, ended = (tmp_path / f"ran-{job}").read_text().split()
        assert wanted is None or shape(host, ids(cpus)) == wanted, job
        assert ids(cpus) <= ids(held)
        runs.append((host, ids(held), float(began), float(ended)))
    together = [
        (one[1], other[1])
        for one, other in itertools.combinations(runs, 2)
        if one[0] == other[0] and one[2] < other[3] and other[2] < one[3]
    ]
    assert len(together) > 1000
    assert [pair for pair in together if pair[0] & pair[1]] == []
    listed = slurm.run("squeue", "-h", "--states=all", f"--jobs={','.join(shapes)}", "-O", "State,RestartCnt")
    assert Counter(tuple(line.split()) for line in listed.splitlines()) == {("COMPLETED", "0"): 200}
    assert len({run[0] for run in runs}) == 5


def output_of(slurm, job, path):
    slurm.await_state(job, "COMPLETED")
    return path.read_text()


@pytest.mark.parametrize(
    ("line", "slots"),
    [
        ("-l nodes=1:ppn=3", [3]),
        (f"-l nodes=1:ppn=3,mem=50gb {STRICT}", [3]),
        (f"-l nodes=1:ppn=5,mem=48gb {STRICT}", [5]),
        ("-l nodes=2:ppn=6", [6, 6]),
        (f"-l nodes=3:ppn=4 {STRICT}", [4, 4, 4]),
        ("-l nodes=2:ppn=6,partition=smp", [12]),
        ("-l procs=20,partition=commodity", [8, 12]),
        ("-l select=2:ncpus=4:mpiprocs=2 -l place=scatter", [2, 2]),
        ("-l nodes=1:ppn=12+1:ppn=40", [12, 40]),
        (f"-l nodes=1:ppn=2+1:ppn=6 {STRICT}", [2, 6]),
    ],
)
def test_the_node_file_has_a_line_for_each_slot(slurm, submit, tmp_path, line, slots):
    job = submit(f"{line} -N nodes", "echo $PBS_NP $PBS_NUM_NODES; cat $PBS_NODEFILE", "qsub")
    count, hosts, *lines = output_of(slurm, job, tmp_path / f"nodes.o{job}").split()
    assert (int(count), int(hosts)) == (len(lines), len(set(lines)))
    found = sorted(Counter(lines).values())
    assert sum(found) == sum(slots) if "procs=20" in line else found == slots


def test_srun_starts_the_jobs_own_ranks_where_slurm_was_asked_for_more(slurm, submit, tmp_path):
    job = submit(f"-l nodes=1:ppn=5,mem=48gb {STRICT} -o out", "srun printenv BERTH_CPUS", "qsub")
    assert "NumTasks=6" in slurm.show(job)
    assert sorted(output_of(slurm, job, tmp_path / "out").split()) == list("01234")


def test_qsub_has_its_files_and_variables_and_keeps_text_as_text(slurm, tmp_path):
    name = """it's "a" $(touch hit) #1"""
    (tmp_path / "home").mkdir()
    (tmp_path / "job.py").write_text(
        "#!/usr/bin/env python3\n#PBS -l walltime=1:30:00\nimport json, os, sys\n"
        "print(json.dumps({'cwd': os.getcwd(), 'arguments': sys.argv[1:], **os.environ}))\n"
        "print('END_OF_JOB', file=sys.stderr)\nsys.exit(3)\n"
    )
    env = slurm.env | {"HOME": str(tmp_path / "home")}
    options = ["-N", name, "-v", "WORD=`touch hit`", "job.py", "two words", "$(touch hit)\n'"]
    job = slurm.run(PROGRAM, "qsub", *options, cwd=tmp_path, env=env).strip()
    assert "ExitCode=3:0" in slurm.await_state(job, "FAILED")
    seen = json.loads((tmp_path / f"{name}.o{job}").read_text())
    expected = {
        "cwd": env["HOME"],
        "arguments": options[-2:],
        "WORD": "`touch hit`",
        "PBS_JOBID": job,
        "PBS_JOBNAME": name,
        "PBS_O_WORKDIR": str(tmp_path),
        "PBS_QUEUE": "commodity",
        "PBS_WALLTIME": "5400",
        "PBS_ENVIRONMENT": "PBS_BATCH",
    }
    assert {key: seen[key] for key in expected} == expected
    assert (tmp_path / f"{name}.e{job}").read_text() == "END_OF_JOB\n"
    assert list(tmp_path.glob("**/hit")) == []


def test_arrays_holds_and_dependencies(slurm, submit, tmp_path):
    array = submit("-t 1-2 -h -j oe -N part", "echo $PBS_ARRAYID; echo also >&2", "qsub")
    last = submit(f"-W depend=afterokarray:{array}[].server -N last -d {tmp_path}", "cat part.o*", "qsub")
    assert slurm.waits(last)
    slurm.run("scontrol", "release", array)
    assert output_of(slurm, last, tmp_path / f"last.o{last}") == "1\nalso\n2\nalso\n"
    assert (tmp_path / f"part.o{array}-2").exists()


def test_qstat_qrls_and_qdel_work_on_slurms_jobs(slurm, submit):
    def states(*arguments):
        rows = [row.split() for row in slurm.run(PROGRAM, "qstat", *arguments).splitlines()[2:]]
        return {row[0]: (row[1], row[4]) for row in rows}

    job = submit("-h -N nap", "sleep 600", "qsub")
    assert states()[job] == ("nap", "H")
    slurm.run(PROGRAM, "qrls", job)
    slurm.await_state(job, "RUNNING")
    assert states(f"{job}.server") == {job: ("nap", "R")}
    slurm.run(PROGRAM, "qdel", job)
    slurm.await_state(job, "CANCELLED")
    assert states(job) == {job: ("nap", "C")}


def test_submit_answers_in_json_and_waits_for_another_job(slurm, tmp_path):
    def queue(*words):
        return json.loads(slurm.run(PROGRAM, "submit", "--json", *words, cwd=tmp_path))["name"]

    first = queue("--hold", "--", "sh", "-c", "echo first >>order")
    second = queue("--after", first, "-o", "out", "--", "cat", "order")
    assert slurm.waits(second)
    slurm.run("scontrol", "release", first)
    assert output_of(slurm, second, tmp_path / "out") == "first\n"


def test_a_script_of_slurms_own_runs_with_its_arguments(slurm, tmp_path):
    script = "#!/bin/sh\n#SBATCH -n2 -c2 -o out -e errors\n#BERTH --policy single-numa-node\n"
    script += 'echo "$1"\nsrun printenv BERTH_CPUS\n'
    (tmp_path / "job").write_text(script)
    job = slurm.run(PROGRAM, "submit", "job", "a 'word'", cwd=tmp_path).strip()
    word, *lists = output_of(slurm, job, tmp_path / "out").splitlines()
    assert (word, sorted(lists)) == ("a 'word'", ["0-1", "2-3"])


def test_a_rule_adds_to_a_script_and_changes_none_of_its_flags(slurm, tmp_path):
    flags = "-p radio --cpus-per-task=4 --gpus=1 --mem-per-cpu=200 --comment=mine -o out"
    report = "echo $SLURM_CPUS_PER_TASK $SLURM_GPUS $SLURM_MEM_PER_CPU $SLURM_JOB_NAME $BERTH_HOME $BERTH_DEVICES"
    (tmp_path / "job").write_text(f"#!/bin/sh\n#SBATCH {flags}\n#BERTH --policy single-numa-node\n{report}\n")
    job = slurm.run(PROGRAM, "submit", "job", cwd=tmp_path).strip()
    *variables, home, gpu = output_of(slurm, job, tmp_path / "out").split()
    assert (variables, gpu) == (["4", "1", "200", "job"], f"gpu{home}")


def test_each_component_of_a_heterogeneous_job_gets_the_rules(slurm, tmp_path):
    lines = ["-p commodity -c 2 -o out", "hetjob", "-p radio -c 2"]
    head = "".join(f"#SBATCH {line}\n" for line in lines) + "#BERTH --policy memory=none\n"
    (tmp_path / "job").write_text(
        f"#!/bin/sh\n{head}srun --het-group=1 sh -c 'echo $BERTH_HOST \"[$BERTH_MEM_NODES]\"'\n"
    )
    job = slurm.run(PROGRAM, "submit", "job", cwd=tmp_path).strip()
    assert output_of(slurm, job, tmp_path / "out") == "radio []\n"


def test_slurm_has_the_last_word_on_a_script_that_berth_sees_no_room_for(slurm, berth):
    script = berth.file("#!/bin/sh\n#SBATCH -p smp -c 12\nsleep 600\n")
    small = berth.file(
        {"hosts": [{"name": "smp", "partitions": ["smp"], "machine": {"numa": [{"cores": 2, "memory": "1Gi"}]}}]}
    )
    job = slurm.run(PROGRAM, "submit", "--machine", small, script, cwd=berth.folder).strip()
    assert len(slurm.cpus_by_host(job)["smp"]) == 12


def test_qsub_lists_the_gpus_and_takes_the_common_attributes(slurm, submit, tmp_path):
    line = "-q radio -l nodes=1:ppn=2:gpus=2 -P lab -W umask=027,block=true -o out"
    job = submit(line, "cat $PBS_GPUFILE; umask", "qsub")
    assert (tmp_path / "out").read_text() == "radio-gpu0\nradio-gpu1\n0027\n"
    assert ((tmp_path / "out").stat().st_mode & 0o777, "Account=lab" in slurm.show(job)) == (0o640, True)


def test_an_interactive_job_has_a_shell_with_its_variables_and_can_start_steps(slurm, tmp_path):
    typed = "echo $PBS_ENVIRONMENT $PBS_NP $BERTH_CPUS; srun echo rank; exit 3\n"
    env = slurm.env | {"SHELL": "/bin/sh", "HOME": str(tmp_path)}
    done = slurm.attempt(PROGRAM, "qsub", "-I", "-l", "nodes=1:ppn=2", input=typed, env=env)
    assert (done.returncode, done.stdout) == (3, "PBS_INTERACTIVE 2 0-1\nrank\nrank\n")


def test_what_a_dry_run_prints_submits_the_job(slurm, tmp_path):
    line = [*words(f"submit --dry-run --cores 3 {STRICT}"), "--", "sh", "-c", 'echo "$0" $BERTH_CPUS', "it's"]
    command = slurm.run(PROGRAM, *line)
    assert slurm.run("squeue", "-h") == ""
    job = slurm.run("sh", input=command, cwd=tmp_path).strip()
    assert output_of(slurm, job, tmp_path / f"slurm-{job}.out") == "it's 0-2\n"


def test_without_a_clusters_file_sinfo_tells(slurm, berth):
    env = slurm.env | {"BERTH_CONFIG": berth.env["BERTH_CONFIG"]}

    def attempt(line):
        return slurm.attempt(PROGRAM, "submit", *words(line), "--", "sleep", "600", cwd=berth.folder, env=env)

    assert slurm.grant(attempt("--cores 2 --host-has cores=16").stdout.strip())["host"] == "medium01"
    assert attempt("-l nodes=1:ppn=257").returncode == 69
    assert "sinfo does not tell of huge pages" in attempt("--hugepages 1Gi=1").stderr


def test_without_the_plugin_a_job_is_still_shaped(slurm, tmp_path):
    (tmp_path / "slurm.conf").symlink_to(slurm.conf)
    env = slurm.env | {"SLURM_CONF": str(tmp_path / "slurm.conf")}
    line = words("submit --sockets 2 --cores-per-socket 4 --partition smp -- sleep 600")
    done = slurm.attempt(PROGRAM, *line, cwd=tmp_path, env=env)
    assert "no berth plugin" in done.stderr
    assert shape("smp", slurm.cpus_by_host(done.stdout.strip())["smp"]) == [4, 4]


def test_a_job_that_submits_another_does_not_pass_on_its_request(slurm, submit, tmp_path):
    inner = "sbatch --parsable -w medium01 -c 12 --wrap 'sleep 600' >inner"
    slurm.await_state(submit(f"--cores 1 {STRICT}", inner), "COMPLETED")
    assert len(ids(slurm.grant((tmp_path / "inner").read_text().strip())["cpus"])) == 12


def test_a_drained_socket_gets_no_job_until_it_is_resumed(slurm, submit):
    def cores_of_new_jobs(count):
        jobs = [submit("--cores 2 --host-has name=medium01") for _ in range(count)]
        return [core for job in jobs if not slurm.waits(job) for core in slurm.cpus_by_host(job)["medium01"]]

    line = f"{STRICT} --host-has name=medium01 --cores"
    leaving, staying = submit(f"{line} 7"), submit(f"{line} 2")
    assert slurm.grant(staying)["home"] == [1]
    slurm.run("scancel", leaving)
    slurm.await_state(leaving, "CANCELLED")

    slurm.on_host("medium01", "drain", "socket:1")
    try:
        slurm.export_hosts()
        slurm.restart("medium01")
        assert sorted(cores_of_new_jobs(6)) == list(range(8))
        assert "JobState=RUNNING" in slurm.show(staying)
    finally:
        slurm.on_host("medium01", "resume", "socket:1")
        slurm.export_hosts()
        slurm.restart("medium01")
    wait_until(lambda: not slurm.run("squeue", "-h", "--states=PENDING"), "the jobs that waited")
    assert len(cores_of_new_jobs(1)) == 2
    assert re.search(r"CPUAlloc=(\d+)", slurm.run("scontrol", "show", "node", "medium01"))[1] == "16"
