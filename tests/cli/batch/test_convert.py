"""berth convert. tests/slurm/ hands its scripts to a real sbatch."""

import subprocess

import pytest

from support.batch import CAMPUS, words

USUAL = {"--distribution=block:block", "--output=%x.o%j", "--error=%x.e%j"}
HOST = {
    "numa": [{"cores": 4, "threads": 2, "memory": "4Gi", "hugepages": {"1Gi": 1}}],
    "devices": [{"name": "ens1f0", "kind": "nic", "vfs": 1}],
}


def to_slurm(berth, line, machine=CAMPUS):
    """The script's options as a set, and what was lost."""
    done = berth.run("convert", "--to", "slurm", "--machine", machine, *words(line))
    options = {row.removeprefix("#SBATCH ") for row in done.stdout.splitlines() if row.startswith("#SBATCH ")}
    return options - USUAL, done.stderr.replace("berth: warning: Slurm cannot express ", "")


@pytest.mark.parametrize(
    "line",
    [
        "-l nodes=3:ppn=8+1:ppn=2:ib,pmem=1gb,walltime=1:02:03",
        "-l procs=40,partition=commodity",
        "-L tasks=3:lprocs=2:place=numanode",
        "-N2 --ntasks-per-node=4 --mem=8G",
        "--cores 4-12 --sockets 2 --mem 1.5G --policy memory=restricted --host-has memory=100G-",
        "--cpu-list 0-1,5 --mem-mode interleave --time 1.5s",
    ],
)
def test_a_converted_request_is_placed_alike(berth, line):
    converted = berth.file(berth.run("convert", "--to", "berth", "--machine", CAMPUS, *words(line)).stdout)
    assert berth.json("plan", "--machine", CAMPUS, "--request", converted) == berth.json(
        "plan", "--machine", CAMPUS, *words(line)
    )
    assert berth.run("convert", "--to", "berth", "--machine", CAMPUS, "--request", converted).stdout == (
        berth.folder.joinpath(converted).read_text()
    )


def test_a_stated_policy_outlasts_the_sites_default(berth):
    site = ("--machine", CAMPUS, "--config", {"policy": "single-numa-node"})
    converted = berth.run("convert", "--to", "berth", *site, "--cores", "12", "--policy", "best-effort").stdout
    assert berth.json("plan", *site, "--request", berth.file(converted))["status"] == "placed"


@pytest.mark.parametrize(
    ("line", "options"),
    [
        ("--cpus 3 --mem 1G", "--nodes=1 --ntasks-per-node=1 --cpus-per-task=3 --mem=1024M"),
        (
            "-l nodes=1:ppn=12:ib",
            "--nodes=1 --ntasks-per-node=12 --cpus-per-task=1 --threads-per-core=1 --constraint=ib",
        ),
        ("-l procs=40,pmem=1gb", "--ntasks=40 --cpus-per-task=1 --threads-per-core=1 --mem-per-cpu=1024M"),
        ("--cpus 2 --tasks 6 --tasks-per-host 3 --mem 1M", "--nodes=2 --ntasks-per-node=3 --cpus-per-task=2 --mem=3M"),
        ("--cpus 2 --tasks 6 --hosts 2-3 --device gpu=1", "--nodes=2-3 --ntasks=6 --cpus-per-task=2 --gpus-per-task=1"),
        ("--cpus 1 --host-has cores=16", "--nodes=1 --ntasks-per-node=1 --cpus-per-task=1 --exclude=small[01-02],smp"),
        (
            "--cpus 1 --host-has name=smp --time 25h",
            "--nodes=1 --ntasks-per-node=1 --cpus-per-task=1 --nodelist=smp --time=25:00:00",
        ),
    ],
)
def test_what_slurm_can_express(berth, line, options):
    assert to_slurm(berth, line) == (set(options.split()), "")


@pytest.mark.parametrize(
    ("line", "loss"),
    [
        ("--cores 2-4", "a range of counts; it asks for the least, 2"),
        ("--cores 2", "the use of all threads of its cores"),
        ("--sockets 2 --cores-per-socket 2", "an exact shape"),
        ("--cpu-list 0-1", "a list of CPUs"),
        ("--cpus 2 --policy cpu=single-numa-node", "the policy cpu=single-numa-node"),
        ("--cpus 2 --policy memory=restricted", "the policy memory=restricted"),
        ("--cpus 2 --hugepages 1Gi=1", "huge pages"),
        ("--cpus 2 --device vf:ens1f0=1", "which devices are meant by vf:ens1f0"),
        ("--cpus 2 --near ens1f0", "near ens1f0"),
        ("--cpus 2 --exclusive socket", "exclusive socket"),
        ("--cpus 2 --host-has sockets=2", "host-has"),
        ("-l nodes=2:ppn=2", "that its tasks may share hosts"),
        ("-l nodes=1:ppn=2+1:ppn=3", "unlike tasks"),
        ("-l nodes=1 -W depend=afterok:7.head", "-W depend"),
    ],
)
def test_what_slurm_cannot_express_is_named(berth, line, loss):
    assert loss in to_slurm(berth, line, HOST)[1]


def test_a_pbs_script_keeps_its_body_and_files(berth):
    script = """#!/bin/bash
#PBS -N wing -o logs/ -e 100%.$PBS_JOBID -m abe -q smp@head -t 1-3
#PBS -v MESH="fine; touch hit" -F "one two"
echo "$MESH" $2 $PBS_O_WORKDIR
"""
    path = berth.file(script)
    options, losses = to_slurm(berth, ["--request", path])
    assert options >= {"--job-name=wing", "--output=logs/%x.o%A-%a", "--error=100%%.%j", "--partition=smp"}
    assert options >= {"--mail-type=FAIL,BEGIN,END", "--array=1-3"}
    assert losses == "$PBS_O_WORKDIR, which Slurm does not set\n"
    converted = berth.run("convert", "--to", "slurm", "--request", path).stdout
    done = subprocess.run(["bash", "-c", converted], cwd=berth.folder, capture_output=True, text=True, check=True)
    assert (converted.splitlines()[0], done.stdout) == ("#!/bin/bash", "fine; touch hit two\n")


def test_a_name_cannot_add_a_line_to_the_script(berth):
    done = berth.run("convert", "--to", "slurm", "-l", "nodes=1", "-N", "a\ntouch hit", "-S", "/bin/sh\ntouch hit")
    assert "touch" not in done.stdout
    assert "--job-name, because a directive cannot hold a control character" in done.stderr


def test_the_target_is_required(berth):
    assert "expected --to berth or --to slurm" in berth.error("convert", "--to", "lsf", "--cores", "1")


def test_the_host_of_a_shell_stays_out_of_the_first_line(berth):
    script = berth.file("#PBS -S /bin/bash@small01,/bin/zsh\napp\n", "job.pbs")
    done = berth.run("convert", "--to", "slurm", "--machine", CAMPUS, "--request", script)
    assert done.stdout.startswith("#!/bin/bash\n")
