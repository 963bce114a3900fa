"""Real OpenMP and MPI under berth run, and the variables for GPU runtimes."""

import shlex
import shutil
import sys

import pytest

from support.jobs import CPUS, ONE_CPU, needs_two_cpus
from support.program import EXAMPLES, ids

TWO_CPUS = ("--cpus", 2, "--smt", "share")
LAST_CPU = ("--cpu-list", CPUS[-1])
SHOW_CPUS = ("sed", "-n", "s/^Cpus_allowed_list:\\s*//p", "/proc/self/status")
LOAD_OPENMP = """
import ctypes, os
threads = ctypes.CDLL("libgomp.so.1").omp_get_max_threads()
print(threads, len(os.sched_getaffinity(0)))
"""


@pytest.fixture(autouse=True)
def _no_settings_of_the_caller(berth):
    berth.env = {key: value for key, value in berth.env.items() if not key.startswith(("OMP_", "OMPI_", "PRTE_"))}
    berth.env |= {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1", "TMPDIR": str(berth.folder)}


def mpirun(flavour):
    return shutil.which(f"mpirun.{flavour}") or pytest.skip(f"mpirun.{flavour} is not installed")


def variables(berth, machine, *request, **settings):
    script = berth.run("plan", "--machine", machine, *request, "--format", "env", env=berth.env | settings).stdout
    return dict(shlex.split(line)[1].split("=", 1) for line in script.splitlines())


def server(*vendors):
    gpus = [{"name": f"gpu{i}", "kind": "gpu", "numa": 0, "vendor": vendor} for i, vendor in enumerate(vendors)]
    return {"name": "server", "numa": [{"id": 0, "cores": 16, "memory": "64Gi"}], "devices": gpus}


@needs_two_cpus
@pytest.mark.parametrize(
    ("settings", "threads", "main_thread_cpus"),
    [
        ({}, 2, 2),
        ({"OMP_NUM_THREADS": ""}, 2, 2),
        ({"OMP_NUM_THREADS": "1"}, 1, 2),
        ({"OMP_NUM_THREADS": "3"}, 3, 2),
        ({"OMP_PLACES": "threads"}, 2, 1),
    ],
)
def test_openmp_pins_only_when_asked(berth, settings, threads, main_thread_cpus):
    done = berth.run("run", *TWO_CPUS, "--", sys.executable, "-c", LOAD_OPENMP, env=berth.env | settings)
    assert done.stdout.split() == [str(threads), str(main_thread_cpus)]


def test_an_outer_jobs_defaults_are_not_the_users_settings(berth):
    outer = variables(berth, server(), "--cpus", 12)
    assert variables(berth, server(), "--cpus", 4, **outer)["OMP_NUM_THREADS"] == "4"
    changed = variables(berth, server(), "--cpus", 4, **outer | {"OMP_NUM_THREADS": "1"})
    assert (changed["OMP_NUM_THREADS"], changed["OMPI_MCA_orte_set_default_slots"]) == ("1", "4")
    assert variables(berth, server(), "--cpus", 8, **changed)["OMP_NUM_THREADS"] == "1"


@needs_two_cpus
@pytest.mark.parametrize(("flavour", "options"), [("openmpi", ["-np", 1]), ("openmpi", []), ("mpich", ["-np", 1])])
def test_mpi_starts_inside_the_grant(berth, flavour, options):
    # MPICH's mpirun dies of SIGPIPE if the rank has gone before it has passed on the end of the input.
    rank = ("sh", "-c", 'cat; exec "$@"', "sh", *SHOW_CPUS)
    done = berth.run("run", *LAST_CPU, "--", mpirun(flavour), *options, *rank)
    assert [ids(line) for line in done.stdout.splitlines()] == [{CPUS[-1]}]


def test_a_helper_that_is_just_exiting_does_not_hold_the_grant(berth):
    helper = "(while kill -0 $$; do :; done 2>/dev/null; sleep 0.02) >/dev/null &"
    # A starved helper outlasts any patience, so one try in several has to do.
    for _ in range(5):
        berth.run("run", *ONE_CPU, "--wait", "--", "sh", "-c", helper)
        if not berth.json("list"):
            return
    pytest.fail("the grant outlived berth run each time")


@pytest.mark.parametrize(
    ("vendors", "gpu", "due"),
    [
        (["amd", "amd"], "gpu1", {"ROCR": "1", "HIP": "0", "CUDA": "0"}),
        (["nvidia", "amd"], "gpu1", {"ROCR": "0", "HIP": "0", "CUDA": ""}),
        (["nvidia", "nvidia"], "gpu1", {"ROCR": "", "HIP": "", "CUDA": "1"}),
    ],
)
def test_cudas_variable_agrees_with_hips_unless_the_host_has_nvidia_gpus(berth, vendors, gpu, due):
    found = variables(berth, server(*vendors), "--device", f"gpu:{gpu}=1", CUDA_VISIBLE_DEVICES="0,1")
    assert {runtime: found[f"{runtime}_VISIBLE_DEVICES"] for runtime in due} == due


def test_intels_mask_numbers_cards(berth):
    found = variables(berth, server("intel", "intel"), "--device", "gpu:gpu1=1", ZE_FLAT_DEVICE_HIERARCHY="FLAT")
    assert (found["ZE_AFFINITY_MASK"], found["ZE_FLAT_DEVICE_HIERARCHY"]) == ("1", "COMPOSITE")


def test_gpus_on_a_command_line_get_their_share_and_in_a_script_one_cpu(berth):
    def cpus(*request):
        return len(ids(berth.json("plan", "--machine", server(*["nvidia"] * 4), *request)["cpus"]))

    assert cpus("--gpus", 2) == cpus("--device", "gpu=2") == 8
    assert cpus("--gpus", 2, "--hint=nomultithread") == 8
    assert cpus("--gpus", 2, "-c", 3) == cpus("--gpus", 2, "--cores", 3) == 3
    assert cpus("--request", berth.file("#!/bin/sh\n#SBATCH --gpus=2\n", "job.sh")) == 1


@pytest.mark.parametrize(("choice", "due"), [("", "GPU-b"), ("uuids", "GPU-b"), ("numbers", "1")])
def test_gpus_go_by_numbers_or_uuids(berth, choice, due):
    machine = server("nvidia", "nvidia")
    for gpu, letter in zip(machine["devices"], "ab"):
        gpu["uuid"] = f"GPU-{letter}"
    assert variables(berth, machine, "--device", "gpu:gpu1=1", BERTH_GPU_IDS=choice)["CUDA_VISIBLE_DEVICES"] == due


def test_the_flag_makes_that_choice_for_a_job(berth):
    assert berth.run("run", *ONE_CPU, "--gpu-ids", "uuids", "--", "printenv", "BERTH_GPU_IDS").stdout == "uuids\n"
    assert "expected numbers or uuids" in berth.error("run", *ONE_CPU, "--gpu-ids", "names", "--", "true")


@pytest.mark.parametrize(
    ("request_", "due"),
    [((), ""), (("--device", "vf=2"), "ens1f0v0,ens1f0v1"), (("--near", "ens1f0", "--tasks", 2), "ens1f0")],
)
def test_granted_and_near_nics_are_named(berth, request_, due):
    assert variables(berth, EXAMPLES / "edge.yaml", *request_)["BERTH_NICS"] == due
