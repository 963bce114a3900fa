"""Slurm with its cgroup plugins and berth's, on a real kernel with two nodes.

Slurm needs equal sockets. Node 0 has CPUs 0-5 and the NIC, and node 1 has CPUs 6-11.
"""

import os
import shlex
import subprocess
from pathlib import Path

import pytest

from guest.kernel import HUGE, ORDINARY, await_toucher, findings, grants
from guest.machine import Guest, Node, until
from support.manual import shown
from support.program import BUILD, ROOT, ids

NODES = (Node(3, 640, 32), Node(3, 640, 32))
NODE_CPUS = {0: ids("0-5"), 1: ids("6-11")}
MOST_OF_A_NODE = 260  # MiB, beside the kernel's own and the huge pages
USER = "user1"
STRICT = "cpu=single-numa-node,memory=single-numa-node"
PLUGINS = {
    "spank_berth": ["allocation", "options", "share", "controller", "spank"],
    "job_submit_berth": ["job_submit", "options"],
}

# The guide's lines, for a small host with the plugins elsewhere.
PLUGIN_FOLDER = ("/usr/lib/x86_64-linux-gnu/berth", "/host/guest-slurm")
GUIDE = (
    shown("guide/batch", "SelectType", "ini")
    .text.replace(*PLUGIN_FOLDER)
    .replace("DefMemPerCPU=1000", "DefMemPerCPU=32")
    .replace("CR_Core_Memory", "CR_Core_Memory,CR_CORE_DEFAULT_DIST_BLOCK")
)

SETTINGS = f"""
ClusterName=guest
SlurmctldHost=guest(127.0.0.1)
SlurmUser=root
StateSaveLocation=/var/lib/slurm/slurmctld
SlurmdSpoolDir=/var/lib/slurm/slurmd
MailProg=/bin/true
MessageTimeout=100
BatchStartTimeout=100
ProctrackType=proctrack/cgroup
TaskPlugin=task/cgroup,task/affinity
SchedulerParameters=batch_sched_delay=0,sched_interval=2
ReturnToService=2
{GUIDE}
PartitionName=all Nodes=ALL Default=YES
"""

SET_UP = f"""
echo 127.0.0.1 localhost guest >/etc/hosts
ip link set lo up
ip address add 127.0.0.2/8 dev lo
mkdir -p /etc/berth
cd /etc/slurm
echo '{shown("guide/batch", "submit:", "yaml").text}' >/etc/berth/config.yaml
{shown("guide/batch", "berth export machine").text}
echo 'hosts: [{{name: guest, machine: /etc/slurm/medium.yaml}}]' >/etc/berth/cluster.yaml
cat >slurm.conf <<'END'
{SETTINGS}
END
grep -o 'GresTypes=.*' hosts.conf >>slurm.conf
printf 'Constrain%s=yes\\n' Cores RAMSpace Devices >cgroup.conf
echo '{shown("guide/batch", "spank_berth.so", "").text.replace(*PLUGIN_FOLDER)}' >plugstack.conf
"""

START = f"""
systemctl start munge
systemd-run --quiet --unit controller slurmctld -D
systemctl start slurmd
{until('[ "$(sinfo -h -o%t)" = idle ]')}
"""


def build_plugins(image):
    """With the headers of the guest's Slurm, which is a later release than the host's."""
    folder = BUILD / "guest-slurm"
    folder.mkdir(exist_ok=True)
    libraries = ["-lexpat", "-lhwloc", "-ljansson", "-lsqlite3", "-lyaml"]
    flags = ["-shared", "-fPIC", "-D_GNU_SOURCE", "-Wall", "-Werror", f"-isystem{image}/include"]
    flags += [f"-I{ROOT}/include", f"-I{ROOT}/src", f"-Wl,--version-script={ROOT}/src/programs/slurm/plugins.map"]
    for name, sources in PLUGINS.items():
        inputs = [*(ROOT / f"src/programs/slurm/{source}.c" for source in sources), BUILD / "libberth-internals.a"]
        subprocess.run(["cc", *flags, "-o", folder / f"{name}.so", *inputs, *libraries], check=True)


@pytest.fixture(scope="module")
def booted(tmp_path_factory):
    image = Path(os.environ["BERTH_GUEST"])
    build_plugins(image)
    with Guest(image, BUILD, tmp_path_factory.mktemp("guest"), nodes=NODES) as guest:
        guest.await_boot()
        guest.sh(SET_UP)
        guest.sh(START)
        yield guest


@pytest.fixture
def guest(booted):
    yield booted
    booted.sh(f"""scancel --user {USER}; {until('[ -z "$(squeue -h)" ]')}; rm -f /tmp/job-*""")
    assert (grants(booted), booted.sh("sinfo -h -o%t")) == ({}, "idle\n")


def start(guest, name, submitter, mib=0, huge_pages=0):
    """A toucher as a batch job, and its grant."""
    command = f"toucher {mib} {huge_pages} /tmp/job-{name}"
    ending = f"--parsable --wrap 'exec {command}'" if submitter.startswith("sbatch") else f"-- {command}"
    job = guest.sh(f"cd /tmp; {submitter} {ending}", USER).strip()
    return await_toucher(guest, name), grants(guest)[f"slurm-{job}"]


def home(process):
    (node,) = (node for node, cpus in NODE_CPUS.items() if process.cpus & cpus)
    return node


def test_without_a_policy_slurm_puts_two_large_jobs_on_one_node(guest):
    jobs = [start(guest, name, f"sbatch --mem {MOST_OF_A_NODE}M")[0] for name in "ab"]
    assert [home(job) for job in jobs] == [0, 0]


@pytest.mark.parametrize("submitter", ["berth submit --cores 1 --policy", "sbatch --berth-policy"])
def test_two_large_jobs_run_on_different_nodes_with_local_pages(guest, submitter):
    touched = MOST_OF_A_NODE - 60
    jobs = [start(guest, name, f"{submitter} {STRICT} --mem {MOST_OF_A_NODE}M", touched) for name in "ab"]
    assert sorted(home(job) for job, _ in jobs) == [0, 1]
    for job, grant in jobs:
        assert (job.cpus, job.pages(ORDINARY)) == (ids(grant["cpus"]), {home(job): touched * 256})
        assert "slurmstepd.scope/job_" in job.cgroup
    assert findings(guest, status=0) == []


@pytest.mark.parametrize(
    ("submitter", "threads"),
    [
        ("berth submit --sockets 2 --cores-per-socket 2", [4, 4]),
        ("berth submit --cores 2 --device vf=1 --policy cpu=single-numa-node", [0, 4]),
        ("sbatch --berth-policy restricted -n 7", [2, 6]),
        ("berth submit -n 3 --smt share --policy restricted", [0, 3]),
    ],
)
def test_this_release_of_slurm_gives_the_shape_too(guest, submitter, threads):
    job, _ = start(guest, "shaped", submitter)
    assert sorted(len(job.cpus & cpus) for cpus in NODE_CPUS.values()) == threads


def test_srun_gives_one_rank_all_its_cores_where_slurm_was_asked_for_more_tasks(guest):
    job = "--cores 2 --smt off --device vf=1 --policy cpu=single-numa-node -- srun"
    guest.sh(f"cd /tmp; berth submit {job} toucher 0 0 /tmp/job-step", USER)
    rank = await_toucher(guest, "step")
    (grant,) = grants(guest).values()
    assert (rank.cpus, guest.sh("pgrep -c toucher")) == (ids(grant["cpus"]), "1\n")


def test_strict_cpus_with_a_soft_nic_run_while_the_nics_node_is_nearly_full(guest):
    submitter = f"berth submit --cores 2 --mem 64M --hugepages 2Mi=16 --device vf=1 --policy {STRICT},vf="
    near, grant = start(guest, "near", f"{submitter}single-numa-node", 4, 16)
    assert (home(near), grant["devices"][0]["local"]) == (0, True)
    strict = guest.sh(f"cd /tmp; {submitter}single-numa-node -- true", USER).strip()
    guest.until(f"squeue -h -j {strict} -o %T,%r | grep -x PENDING,Resources")
    guest.sh(f"scancel {strict}")
    far, grant = start(guest, "far", f"{submitter}best-effort", 4, 16)
    assert (far.cpus, far.pages(HUGE), set(far.pages(ORDINARY))) == (ids("6-9"), {1: 16}, {1})
    (device,) = grant["devices"]
    assert (device["local"], far.environment["BERTH_PCI"]) == (False, device["pci"])
    assert device["pci"] != near.environment["BERTH_PCI"]


RANK = """
import os
from mpi4py import MPI
policy = open("/proc/self/numa_maps").readline().split()[1]
seen = MPI.COMM_WORLD.gather(f"{','.join(map(str, os.sched_getaffinity(0)))} {policy}")
if MPI.COMM_WORLD.rank == 0:
    for line in seen:
        print(line)
"""


def test_the_ranks_of_open_mpi_land_where_the_grant_says(guest):
    guest.sh(f"echo {shlex.quote(RANK)} >/tmp/job-rank.py", USER)
    script = "srun --mpi=pmix python3 /tmp/job-rank.py >/tmp/job-ranks; touch /tmp/job-done; exec sleep 600"
    request = f"--tasks 2 --cores 2 --smt off --ranks 2 --mem 150M --policy {STRICT}"
    job = guest.sh(f"cd /tmp; berth submit {request} -- sh -c '{script}'", USER).strip()
    guest.sh("until [ -e /tmp/job-done ]; do sleep 1; done")
    ranks = [line.split() for line in guest.sh("cat /tmp/job-ranks").splitlines()]
    tasks = grants(guest)[f"slurm-{job}"]["tasks"]
    expected = [[str(cpu), f"bind:{task['home'][0]}"] for task in tasks for cpu in sorted(ids(task["cpus"]))]
    assert (ranks, len(ranks)) == (expected, 4), guest.sh(f"cat /tmp/slurm-{job}.out")


def test_mpirun_stays_inside_the_grant_and_starts_the_jobs_own_ranks(guest):
    """Two ranks need a third core for their memory."""
    guest.sh(f"echo {shlex.quote(RANK)} >/tmp/job-rank.py", USER)
    script = "echo $BERTH_CPUS $BERTH_HOME; mpirun --bind-to none python3 /tmp/job-rank.py; touch /tmp/job-done"
    request = f"-l nodes=1:ppn=2,mem=350mb -o /tmp/job-ranks --policy {STRICT}"
    guest.sh(f"cd /tmp; echo '{script}' | berth qsub {request}; until [ -e job-done ]; do sleep 1; done", USER)
    (cpus, node), *ranks = (line.split() for line in guest.sh("cat /tmp/job-ranks").splitlines())
    assert [(ids(own), policy) for own, policy in ranks] == [(ids(cpus), f"bind:{node}")] * 2


@pytest.mark.parametrize("user", [None, USER])
def test_berth_run_gets_none_of_slurms_cores(guest, user):
    result = guest.run("berth run --cores 1 -- echo ran", user)
    assert (result.status, result.out, "Slurm hands out" in result.err) == (69, "", True)


def test_the_manuals_commands_drain_a_socket_and_undo_that(guest):
    script = shown("guide/batch", "berth drain").text
    guest.sh(script)
    guest.until("scontrol show node guest | grep -q CPUSpecList=6-11")
    first, _ = start(guest, "drained", f"berth submit --cores 3 --policy {STRICT}")
    guest.sh(script.replace("berth drain", "berth resume"))
    second, _ = start(guest, "resumed", f"berth submit --cores 3 --policy {STRICT}")
    assert (first.cpus, second.cpus) == (NODE_CPUS[0], NODE_CPUS[1])
