"""What berth submit would give to sbatch, and berth export to Slurm. tests/slurm has the real one."""

import json
import shlex
import subprocess

import pytest

from support.batch import CAMPUS, words
from support.program import EXAMPLES

STRICT = "--policy cpu=single-numa-node,memory=single-numa-node"


def two_sockets(cores=4, memory=("8Gi", "8Gi"), **more):
    nodes = [{"id": node, "socket": node, "cores": cores, "memory": size} for node, size in enumerate(memory)]
    return {"name": "host", "numa": nodes, **more}


@pytest.fixture(autouse=True)
def no_slurm(berth):
    berth.env["PATH"] = str(berth.folder)


def dry_run(berth, line, machine=CAMPUS, command="submit"):
    done = berth.run(command, "--dry-run", "--machine", machine, *words(line), "--", "app")
    options = dict(word.partition("=")[::2] for word in shlex.split(done.stdout.split(" <<")[0]))
    return {key.lstrip("-"): value for key, value in options.items()}, done.stderr


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("-l nodes=1:ppn=12", {"ntasks-per-node": "12", "partition": "commodity,smp", "cores-per-socket": None}),
        ("-l nodes=1:ppn=40", {"ntasks-per-node": "40", "partition": "smp"}),
        ("-l nodes=32:ppn=8", {"nodes": "1", "ntasks-per-node": "256", "partition": "smp"}),
        ("-l nodes=5:ppn=4,partition=commodity", {"ntasks": "20", "nodes": "1-5"}),
        ("--cores 2 --host-has cores=16", {"exclude": "small[01-02]", "partition": "commodity"}),
        (f"--cores 6 {STRICT}", {"cpus-per-task": "6", "cores-per-socket": "6", "exclude": "small[01-02]"}),
        (f"--cores 1 --mem 40G {STRICT} --partition commodity", {"cores-per-socket": "5", "mem": "40960M"}),
        (f"-l nodes=1:ppn=3,mem=40gb {STRICT}", {"ntasks-per-node": "3", "cpus-per-task": "2"}),
        (f"-l nodes=1:ppn=5,mem=48gb,partition=commodity {STRICT}", {"ntasks-per-node": "6", "cpus-per-task": "1"}),
        ("--cores 4 --mem 4G --policy memory=restricted", {"cpus-per-task": "4", "cores-per-socket": None}),
        ("--sockets 2 --cores-per-socket 4", {"ntasks-per-socket": "1", "cpus-per-task": "4", "sockets-per-node": "2"}),
        ("--cores 1 --exclusive socket --partition smp", {"cores-per-socket": "8", "exclusive": None}),
        ("--cores 1 --exclusive host", {"exclusive": ""}),
    ],
)
def test_options(berth, line, expected):
    options, _ = dry_run(berth, line)
    assert {key: options.get(key) for key in expected} == expected


def test_the_poorest_node_sets_what_a_core_stands_for(berth):
    machine = berth.file(two_sockets(memory=("8Gi", "4Gi")))
    assert dry_run(berth, f"--mem 3G {STRICT}", machine)[0]["cores-per-socket"] == "3"
    # Only one node has that much, and Slurm cannot be told which.
    options, _ = dry_run(berth, f"--mem 6G {STRICT}", machine)
    assert (options["sockets-per-node"], options["cores-per-socket"]) == ("2", "3")


def test_enough_cores_are_asked_for_that_some_share_a_cache(berth):
    machine = two_sockets(cores=8)
    for node in machine["numa"]:
        node["cores-per-l3"] = 4
    assert dry_run(berth, "--cores 3 --policy cpu=single-l3", berth.file(machine))[0]["cores-per-socket"] == "5"


def test_hosts_that_one_shape_cannot_serve_are_told_of(berth):
    options, warnings = dry_run(berth, "--cores 6 --policy cpu=restricted")
    assert (options["exclude"], "2 of 5 are left out" in warnings) == ("small[01-02]", True)


@pytest.mark.parametrize(("policy", "gres"), [("best-effort", "vf:2"), ("restricted", "vf:2,local_vf:fronthaul:2")])
def test_only_a_hard_policy_ties_a_device_to_the_cores(berth, policy, gres):
    machine = berth.file(two_sockets(devices=[{"name": "fronthaul", "kind": "nic", "numa": 1, "vfs": 4}]))
    options, _ = dry_run(berth, f"--cores 2 --device vf:fronthaul=2 --policy vf={policy}", machine)
    assert (options["gres"], "gres-flags" in options) == (gres, policy == "restricted")


@pytest.mark.parametrize(
    ("line", "reason"),
    [("-l nodes=1:ppn=257", "257"), (f"--cores 9 {STRICT}", "9"), ("-l procs=300", "across partitions")],
)
def test_what_can_never_fit_is_refused(berth, line, reason):
    done = berth.run("submit", "--machine", CAMPUS, *words(line), "--", "app", status=69)
    assert (done.stdout, reason in done.stderr) == ("", True)


def test_qsub_says_when_a_job_may_start(berth):
    options, _ = dry_run(berth, "-a 209901021530.20 -W depend=afterok:12.server:13,afterany:4[]", command="qsub")
    assert (options["begin"], options["dependency"]) == ("2099-01-02T15:30:20", "afterok:12:13,afterany:4")


@pytest.mark.parametrize(("moment", "ending"), [("311200", "-31T12:00:00"), ("02291200", "-02-29T12:00:00")])
def test_a_day_that_not_every_month_has_waits_for_one_that_does(berth, moment, ending):
    assert dry_run(berth, f"-a {moment}", command="qsub")[0]["begin"].endswith(ending)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("qsub -W stagein=a@b:c -- app", "cannot run a job with -W stagein"),
        ("qsub -I -t 1-2", "cannot be an array"),
        ("qsub -a 2561 -- app", "-a: expected"),
        ("qsub -a 04311200 -- app", "a moment that exists"),
        ("qsub -a 209902291200 -- app", "a moment that exists"),
        ("qsub -W depend=before:3 -- app", "expected after"),
        ("qsub -W depend=afterok:x -- app", "number of a job"),
        ("qsub -N a/b -- app", "cannot hold a /"),
        ("qsub -v 'A B=1' -- app", "variable's name"),
        ("qsub -q debug -- app", 'campus.yaml tells of no partition "debug"'),
        ("submit --cores 1", "SCRIPT is missing"),
        ("submit --name x -- app", "with --local"),
    ],
)
def test_bad_submissions(berth, line, message):
    command, *rest = words(line)
    assert message in berth.error(command, "--machine", CAMPUS, *rest)


def test_a_script_for_no_batch_system_has_berths_own_defaults(berth):
    script = berth.file("#!/bin/sh\n#BERTH --sockets 2\napp\n", "job")
    assert "--sockets-per-node=2" in berth.run("submit", "--dry-run", "--machine", CAMPUS, script).stdout


def test_a_request_is_no_script(berth):
    assert "nothing to run" in berth.error("submit", "--machine", CAMPUS, {"cores": 2})


def test_without_slurm_the_message_points_to_the_local_queue(berth):
    assert "--local" in berth.run("submit", "--", "true", status=1).stderr


def test_a_dry_run_gives_a_shell_the_very_words_and_script(berth):
    """The sbatch here only tells what it was given."""
    sbatch = berth.folder / "bin/sbatch"
    sbatch.parent.mkdir()
    sbatch.write_text("#!/bin/sh\nprintf '%s\\0' \"$@\"; cat\n")
    sbatch.chmod(0o755)
    name = "a\n'b' $(touch hit) `touch hit`"
    body = "cat <<END_OF_JOB\n#SBATCH $HOME\nEND_OF_JOB\n"
    script = berth.file(f"#!/bin/sh\n#SBATCH -n 2\n{body}", "job")
    shown = berth.run("submit", "--dry-run", "--machine", CAMPUS, "-J", name, script).stdout
    env = {"PATH": f"{sbatch.parent}:/usr/bin:/bin"}
    *given, text = subprocess.check_output(["sh"], input=shown, text=True, env=env, cwd=berth.folder).split("\0")
    assert (given, text) == (["--parsable", "-J", name, script], f"#!/bin/sh\n#SBATCH -n 2\n{body}")
    assert not (berth.folder / "hit").exists()


# ---- berth export ----


def test_a_cluster_comes_back_from_its_slurm_conf(berth):
    def hosts(machine):
        listed = berth.json("topo", "--machine", machine)["hosts"]
        return [(each["name"], each["partitions"], each["properties"], each["numa"]) for each in listed]

    conf = berth.file(berth.run("export", "slurm.conf", "--machine", CAMPUS).stdout, "slurm.conf")
    assert hosts(berth.file(berth.run("import", conf).stdout)) == hosts(CAMPUS)


def test_what_is_reserved_or_drained_is_withheld_by_slurms_numbers(berth):
    machine = two_sockets(reserved={"cpus": "0"})
    for node in machine["numa"]:
        node["cores"] = [f"{core},{core + 4}" for core in (node["id"], node["id"] + 2)]
    own = ["--machine", berth.file(machine)]
    berth.run("drain", "socket:1", *own)
    line = berth.run("export", "slurm.conf", *own).stdout
    assert " RealMemory=8192 " in line
    assert " CpuSpecList=0-1,4-7\n" in line
    berth.run("drain", "host", *own)
    assert "State=DRAIN" in berth.run("export", "slurm.conf", *own).stdout


def test_nodes_stand_in_for_sockets_and_devices_are_counted_twice(berth):
    nic = {"name": "eth0", "kind": "nic", "numa": 1, "pci": "0000:81:00.0"}
    machine = two_sockets(devices=[nic, {"name": "gpu0", "kind": "gpu", "numa": 0}])
    machine["numa"][1]["socket"] = 0
    assert berth.run("export", "slurm.conf", "--machine", machine).stdout.splitlines() == [
        "NodeName=host Sockets=2 CoresPerSocket=4 ThreadsPerCore=1 RealMemory=16384 Weight=8 "
        "Gres=nic:1,local_nic:eth0:1,gpu:1",
        "# Needs MaxMemPerCPU=2048 or less in its partitions",
        "# Needs GresTypes=nic,local_nic,gpu",
        "# Needs SlurmdParameters=numa_node_as_socket",
    ]
    assert berth.run("export", "gres.conf", "--machine", machine).stdout.splitlines() == [
        "NodeName=host Name=gpu File=/dev/nvidia0 Cores=0-3",
        "NodeName=host Name=nic Count=1 Flags=CountOnly",
        "NodeName=host Name=local_nic Type=eth0 File=/sys/bus/pci/devices/0000:81:00.0 Cores=4-7",
    ]


def test_each_gpu_is_exported_with_its_own_file_and_type(berth):
    gpus = [
        {"name": f"gpu{node}", "kind": "gpu", "numa": node, "pci": f"0000:{node}1:00.0", "vendor": "nvidia"}
        | {"minor": minor, "model": "Tesla T4"}
        for node, minor in enumerate([3, 1])
    ]
    copy = berth.file(berth.run("export", "machine", "--machine", two_sockets(devices=gpus)).stdout)
    assert " Gres=gpu:tesla_t4:2\n" in berth.run("export", "slurm.conf", "--machine", copy).stdout
    assert [
        line.split(" ", 2)[2] for line in berth.run("export", "gres.conf", "--machine", copy).stdout.splitlines()
    ] == [
        "Type=tesla_t4 File=/dev/nvidia1 Cores=4-7",
        "Type=tesla_t4 File=/dev/nvidia3 Cores=0-3",
    ]


def test_each_partition_is_held_to_the_memory_of_its_poorest_cpu(berth):
    lines = berth.run("export", "slurm.conf", "--machine", CAMPUS).stdout
    assert "PartitionName=commodity Nodes=small[01-02],medium[01-02] MaxMemPerCPU=3072\n" in lines
    assert "The hosts of commodity have 3072 to 8192 MiB" in lines


def test_what_slurm_cannot_be_told(berth):
    assert "equal size" in berth.error("export", "slurm.conf", "--machine", EXAMPLES / "edge.yaml")
    assert "in a name" in berth.error("export", "slurm.conf", "--machine", two_sockets(properties=["a State=DOWN"]))
    assert "expected slurm.conf" in berth.error("export", "cgroup.conf")


def test_an_exported_machine_places_as_the_original(berth):
    request = {"cpus": 8, "hugepages": "1Gi=32Gi", "devices": {"vf:ens1f0": 2}}
    copy = berth.file(berth.run("export", "machine", "--machine", EXAMPLES / "edge.yaml").stdout, "edge.yaml")
    answers = [
        json.dumps(berth.place(machine, request)[0] | {"host": ""}) for machine in (copy, EXAMPLES / "edge.yaml")
    ]
    assert answers[0] == answers[1]
    assert "ens1f0v1" in answers[0]
