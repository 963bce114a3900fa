"""--launch, --fail-fast and --label, with real Open MPI, MPICH and torch.distributed."""

import importlib.util
import json
import os
import shutil
import subprocess
import sys
from collections import Counter

import pytest

from support.jobs import ONE_CPU, names, needs_two_cpus, outcomes
from support.program import ROOT, ids

TWO_RANKS = ("--tasks", 2, *ONE_CPU)
MPI_RANK = (sys.executable, "-IS", ROOT / "tests/support/mpi_rank.py")
ALL_REDUCE = """
import os, torch, torch.distributed as dist
dist.init_process_group("gloo")
total = torch.tensor([dist.get_rank() + 1])
dist.all_reduce(total)
print(os.environ["LOCAL_RANK"], dist.get_world_size(), int(total), *os.sched_getaffinity(0))
"""


@pytest.fixture(params=["openmpi", "mpich"])
def flavour(request, berth):
    """Makes it the user's own mpirun."""
    real = shutil.which(f"mpirun.{request.param}") or pytest.skip(f"mpirun.{request.param} is not installed")
    os.chmod(berth.file(f'#!/bin/sh\nexec {real} "$@"\n', "mpirun"), 0o755)
    berth.env |= {"PATH": f"{berth.folder}:{berth.env['PATH']}", "TMPDIR": str(berth.folder)}
    berth.env |= {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
    return request.param


def answer_and_lines(done):
    answer, *lines = done.stdout.splitlines()
    return json.loads(answer), sorted(lines)


@needs_two_cpus
def test_mpi_ranks_are_one_world_each_on_its_task(berth, either_way, flavour):
    answer, lines = answer_and_lines(
        berth.run("run", "--json", *TWO_RANKS, "--launch", "mpi", "--", *MPI_RANK, flavour)
    )
    assert lines == [f"{rank} 2 {rank} {task['cpus']}" for rank, task in enumerate(answer["tasks"])]
    assert names(berth) == []


@needs_two_cpus
def test_a_failed_mpi_rank_ends_all_and_is_named(berth, flavour):
    done = berth.run(
        "run", "--name", "j", *TWO_RANKS, "--launch", "mpi", "--label", "--", *MPI_RANK, flavour, 1, status=7
    )
    assert "berth: rank 1 of j failed with status 7, so all ranks end\n" in done.stderr
    assert "[1] last words\n" in done.stderr
    assert (names(berth), outcomes(berth)) == ([], {"j": "failed"})


def test_mpirun_takes_no_word_of_the_command_for_its_own(berth, flavour):
    # MPICH's mpirun dies of SIGPIPE if the rank has gone before it has passed on the end of the input.
    rank = ("sh", "-c", 'cat; echo "$@"', "sh", ":", "-n", "a b")
    done = berth.run("run", *ONE_CPU, "--launch", "mpi", "--", *rank, env=berth.env | {"PMI_RANK": "9"})
    assert done.stdout == ": -n a b\n"


def test_no_mpirun_is_said_so(berth):
    done = berth.run(
        "run", *ONE_CPU, "--launch", "mpi", "--", "/bin/true", env=berth.env | {"PATH": "/none"}, status=127
    )
    assert done.stderr == "berth: mpirun: command not found\n"


@needs_two_cpus
@pytest.mark.skipif(
    not importlib.util.find_spec("torch"), reason="python3-torch is not installed; ./dev setup does that"
)
def test_torch_ranks_find_each_other(berth):
    done = berth.run(
        "run", "--json", *TWO_RANKS, "--launch", "torch", "--label", "--", sys.executable, "-c", ALL_REDUCE
    )
    answer, lines = answer_and_lines(done)
    assert lines == [f"[{rank}] {rank} 2 3 {task['cpus']}" for rank, task in enumerate(answer["tasks"])]


@needs_two_cpus
@pytest.mark.parametrize("how", [("--fail-fast",), ("--launch", "torch")])
def test_the_first_failure_ends_the_others_and_gives_the_status(berth, how):
    script = "[ $BERTH_RANK = 1 ] && exit 3; sleep 600 & sleep 600"
    done = berth.run("run", "--name", "j", *TWO_RANKS, *how, "--", "sh", "-c", script, status=3)
    assert done.stderr.startswith("berth: rank 1 of j failed with status 3, so all ranks end\n")
    assert names(berth) == []


@needs_two_cpus
def test_labelled_lines_stay_whole(berth):
    script = "for _ in range(300): print(os.environ['BERTH_RANK'] * 9000)\nprint('no end', end='', file=sys.stderr)"
    done = berth.run("run", *TWO_RANKS, "--label", "--", sys.executable, "-c", f"import os, sys\n{script}")
    assert Counter(done.stdout.splitlines()) == {f"[{rank}] {rank * 9000}": 300 for rank in "01"}
    assert sorted(done.stderr.splitlines()) == ["[0] no end", "[1] no end"]


@needs_two_cpus
def test_a_queued_job_and_a_step_can_launch_ranks(berth, nothing_stays):
    command = ("--launch", "torch", "--label", "--", "sh", "-c", "echo $RANK/$WORLD_SIZE")
    step = berth.command("run", *TWO_RANKS, *command)
    berth.run("submit", "--local", "--name", "a", *TWO_RANKS, *command)
    berth.run("submit", "--local", "--name", "b", "--cpus", 2, "--smt", "share", "--", *step)
    berth.run("wait", "a", "b")
    assert [sorted(berth.run("logs", name).stdout.splitlines()) for name in "ab"] == [["[0] 0/2", "[1] 1/2"]] * 2
    assert "berth run --launch" in berth.error(
        "submit", "--local", "--launch", "mpi", berth.file("#BERTH --cpus 1\ntrue")
    )


def server(*gpu_nodes):
    nodes = [{"id": node, "socket": node, "cores": 8, "threads": 2, "memory": "64Gi"} for node in (0, 1)]
    gpus = [{"name": f"gpu{index}", "kind": "gpu", "numa": node} for index, node in enumerate(gpu_nodes)]
    return {"name": "server", "numa": nodes, "devices": gpus}


@pytest.mark.parametrize(
    ("gpu_nodes", "ranks", "cpus", "gpus"),
    [
        ((), 1, 32, [0]),
        ((), 4, 8, [0] * 4),
        ((), 3, 8, [0] * 3),
        ((), 32, 1, [0] * 32),
        ((0, 0, 1, 1), 4, 8, [1] * 4),
        ((0, 0, 1, 1), 2, 16, [2] * 2),
        ((1, 1, 1, 1), 4, 4, [1] * 4),
        ((0, 1), 4, 8, [1, 1, 0, 0]),
    ],
)
def test_ranks_that_ask_for_nothing_share_the_machine_beside_their_gpus(berth, gpu_nodes, ranks, cpus, gpus):
    tasks = berth.json("plan", "--machine", server(*gpu_nodes), "--tasks", ranks, "--launch", "mpi")["tasks"]
    assert [len(ids(task["cpus"])) for task in tasks] == [cpus] * ranks
    assert [len(task["devices"]) for task in tasks] == gpus
    assert all(device["local"] for task in tasks for device in task["devices"])
    assert ranks == 1 or all(len(task["home"]) == 1 for task in tasks)


def test_they_share_only_what_is_free(berth):
    machine = berth.file(server(0, 0, 1, 1))
    berth.run("alloc", "--machine", machine, "--name", "db", "--cores", 4, "--device", "gpu:gpu0=1")
    tasks = berth.json("plan", "--machine", machine, "--tasks", 3, "--launch", "torch")["tasks"]
    assert [(len(ids(task["cpus"])), len(task["devices"])) for task in tasks] == [(8, 1)] * 3
    assert "expected mpi or torch" in berth.error("plan", "--launch", "slurm")


def with_gpus(berth, count):
    """Makes the live host seem to have NVIDIA GPUs."""
    command = ["lstopo-no-graphics", "--no-io", "--of", "xml"]
    host = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    gpu = '<object type="PCIDev" pci_busid="0000:00:1{}.0" pci_type="0302 [10de:20b0] [10de:0000] a1"/>'
    before, end, after = host.rpartition("</object>")
    xml = berth.file(before + "".join(map(gpu.format, range(count))) + end + after, "host.xml")
    berth.env |= {"HWLOC_XMLFILE": xml, "HWLOC_THISSYSTEM": "1"}


@needs_two_cpus
@pytest.mark.parametrize(("gpus", "seen"), [(4, [2, 2]), (1, [1, 1])])
def test_an_mpi_rank_sees_its_own_gpus_or_shares_one_and_a_torch_rank_sees_all(berth, flavour, gpus, seen):
    def visible(launcher):
        # The first rank waits for the end of its input, or MPICH's mpirun may die of SIGPIPE.
        rank = ("sh", "-c", "[ $BERTH_RANK != 0 ] || cat; printenv CUDA_VISIBLE_DEVICES")
        done = berth.run("run", "--tasks", 2, "--launch", launcher, "--label", "--", *rank)
        return [line.split()[1].split(",") for line in sorted(done.stdout.splitlines())]

    with_gpus(berth, gpus)
    own, (of_torch, again) = visible("mpi"), visible("torch")
    assert [len(numbers) for numbers in own] == seen
    assert sorted({*own[0], *own[1]}) == sorted(of_torch) == [str(number) for number in range(gpus)]
    assert again == of_torch
    assert gpus == 1 or [own[rank][0] for rank in (0, 1)] == of_torch[:2]
