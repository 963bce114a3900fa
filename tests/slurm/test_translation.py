"""What berth convert writes and berth import reads, held against a real Slurm."""

import re

import pytest

from support.batch import CAMPUS, cpus_by_host, words


@pytest.fixture
def submit(berth, slurm):
    def submit(line, body="sleep 600"):
        script = berth.run("convert", "--to", "slurm", "--machine", CAMPUS, *words(line)).stdout
        return slurm.run("sbatch", "--parsable", input=f"{script}{body}\n", cwd=berth.folder).strip()

    return submit


def sizes(slurm, job):
    return {host: len(cpus) for host, cpus in slurm.cpus_by_host(job).items()}


@pytest.mark.parametrize(
    "line",
    [
        "-l nodes=1:ppn=4",
        "-l nodes=1:ppn=12",
        "-l nodes=1:ppn=40",
        "-l nodes=1:ppn=2:ib",
        "-l nodes=1:ppn=2,mem=200gb",
        "-l nodes=1,partition=smp",
        "-l nodes=2:ppn=6",
        "-l procs=8,tpn=4",
        "-l select=3:ncpus=8:mpiprocs=2 -l place=scatter",
        "--cpus 2 --host-has cores=16",
    ],
)
def test_slurm_gives_what_berth_plans(berth, slurm, submit, line):
    assert sizes(slurm, submit(line)) == cpus_by_host(berth.json("plan", "--machine", CAMPUS, *words(line)))


def test_a_hard_policy_waits_for_an_unbroken_socket(slurm, submit):
    line = "--cores {} --policy cpu=single-socket --host-has name=medium01"
    first, second = (submit(line.format(5)) for _ in range(2))
    assert {cpu // 8 for job in (first, second) for cpu in slurm.cpus_by_host(job)["medium01"]} == {0, 1}
    # Six cores are free, three on each socket.
    third = submit(line.format(4))
    assert sizes(slurm, submit("--cores 1 --host-has name=smp --partition smp")) == {"smp": 1}
    assert "JobState=PENDING" in slurm.show(third)
    slurm.run("scancel", first)
    assert len({cpu // 8 for cpu in slurm.cpus_by_host(third)["medium01"]}) == 1


def test_unlike_groups_run_as_a_heterogeneous_job(slurm, submit):
    assert sorted(sizes(slurm, submit("-l nodes=1:ppn=12+1:ppn=40")).values()) == [12, 40]


def test_names_and_files_stay_text(berth, slurm, submit):
    name = """it's "a" \\ $(touch hit) #1"""
    job = submit(["-l", "walltime=1:30:00", "-N", name, "-o", "100% done", "-v", "WORD=`touch hit`"], 'echo "$WORD"')
    shown = slurm.await_state(job, "COMPLETED")
    assert (re.search("JobName=(.*)", shown)[1], "TimeLimit=01:30:00" in shown) == (name, True)
    assert (berth.folder / "100% done").read_text() == "`touch hit`\n"
    assert (berth.folder / f"{name}.e{job}").exists()
    assert not (berth.folder / "hit").exists()


@pytest.mark.parametrize("options", [["-N", "-o", "%N %R %z %m %w %f %G"], ["-N", "-o", "%all"]])
def test_sinfo_and_slurm_conf_describe_the_same_cluster(berth, slurm, options):
    def hosts(text):
        listed = berth.json("topo", "--machine", berth.file(text))["hosts"]
        for host in listed:
            host["partitions"].sort()
            # Only gres.conf tells where they are.
            host["devices"] = sorted(device["name"] for device in host["devices"])
        return sorted(listed, key=lambda host: host["name"])

    described = hosts(berth.run("import", slurm.conf).stdout)
    assert hosts(berth.run("import", "-", input=slurm.run("sinfo", *options)).stdout) == described
    assert sorted(len(host["numa"]) for host in described) == [2, 2, 2, 2, 2, 32]
