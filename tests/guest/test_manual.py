"""The commands that the README and the docs show for one host, as they stand there."""

import shlex

import pytest

from guest.kernel import configure, grants
from support.manual import STAND_IN, shown
from support.program import ids

FOLDER = "/tmp/job-manual"


@pytest.fixture
def run(guest):
    guest.sh(f"mkdir -m 777 {FOLDER}; cd {FOLDER}; printf %s {shlex.quote(STAND_IN)} | tee make solver app big")
    guest.sh(f"chmod +x {FOLDER}/*")
    yield lambda block, user=None: guest.sh(f"cd {FOLDER}; PATH={FOLDER}:$PATH\n{block.text}", user)
    guest.sh("systemctl disable berthd.socket berthd.service")


def cpus_of_programs(guest):
    """How many CPUs each ran on, which are those of its grant."""
    ran = [line.split() for line in guest.sh(f"cat {FOLDER}/ran").splitlines()]
    assert [granted for _, granted, _ in ran] == [allowed for _, _, allowed in ran]
    return {name: len(ids(allowed)) for name, _, allowed in ran}


def test_the_readme(guest, run):
    run(shown("README", "berth drain"), "user1")
    assert cpus_of_programs(guest) == {"make": 2, "solver": 4, "app": 2, "big": 12}


def test_steps(guest, run):
    run(shown("guide/host", "for i in"), "user1")
    assert cpus_of_programs(guest) == {"app": 2}
    assert [job["outcome"] for job in guest.json("berth history --json", "user1")] == ["completed"] * 4


def test_the_guide_to_a_shared_host(guest, run):
    assert "cgroup" in guest.run(shown("guide/host", "berth doctor").text).out
    configure(guest, shown("guide/host", "caps", "yaml").text)
    run(shown("guide/host", "systemctl"))
    run(shown("guide/host", "berth exec"), "user1")
    assert (cpus_of_programs(guest), grants(guest)) == ({"make": 2, "solver": 4, "app": 2}, {})
    assert "solver" in run(shown("guide/host", "berth history"))
    assert "<svg" in guest.sh(f"cat {FOLDER}/host.html")
    assert guest.run("berth run --cpus 10 --mem 64M -- true", "user1").status == 69


def test_starting_berthd(run):
    assert "through berthd" in run(shown("reference/daemon", "systemctl"))


def test_a_ledger_for_a_group(guest):
    script = shown("guide/host", "chgrp").text.replace("/srv/lab", "/tmp/job-lab").replace("chgrp lab", "chgrp team")
    guest.sh(f"mkdir /tmp/job-lab\n{script}")
    state = script.splitlines()[-1]
    held = [guest.json(f"{state}; berth alloc --json --name {user} --cores 1", user) for user in ("user1", "user2")]
    assert not ids(held[0]["cpus"]) & ids(held[1]["cpus"])


def test_a_script_under_a_model_of_torque_takes_the_jobs_slots(guest, run):
    variables = f"export PBS_JOBID=7 PBS_NUM_PPN=6 PBS_NODEFILE={FOLDER}/nodes"
    script = shown("guide/batch", "#PBS -l").text
    guest.sh(f"cd {FOLDER}; yes guest | head -n 6 >nodes; {variables}\n{script}", "user1")
    assert cpus_of_programs(guest) == {"solver": 6}


def test_the_guide_to_parallel_programs(guest, run):
    run(shown("guide/parallel", "--launch mpi"), "user1")
    ran = [line.split() for line in guest.sh(f"cat {FOLDER}/ran").splitlines()]
    assert [granted for _, granted, _ in ran] == [allowed for _, _, allowed in ran]
    assert [len(ids(allowed)) for _, _, allowed in ran] == [4, 4, 1, 1]
