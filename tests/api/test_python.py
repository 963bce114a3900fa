"""The Python package. Each program runs in a process of its own, since a grant binds all of that."""

import os
import signal
import subprocess
import sys
import textwrap

import pytest

from support.daemon import waiters
from support.jobs import outcomes
from support.program import BUILD, ROOT, is_sanitized, wait_until
from support.skips import left_out

EDGE = ROOT / "examples/machines/edge.yaml"
PRELUDE = "import berth, os, resource, subprocess, threading, time\n"


@pytest.fixture
def python(berth):
    env = berth.env | {"PYTHONPATH": str(ROOT / "python"), "PYTHONDONTWRITEBYTECODE": "1"}
    env["LD_LIBRARY_PATH"] = str(next(BUILD.rglob("libberth.so.0")).parent)
    if is_sanitized():
        pytest.skip(left_out("Python cannot load a library that is built with sanitizers"))

    def start(program, **options):
        return subprocess.Popen([sys.executable, "-c", PRELUDE + textwrap.dedent(program)], env=env, **options)

    return start


def test_a_block_is_bound_and_then_all_is_as_before(berth, python, either_way):
    program = """
        def state():
            policy = open("/proc/self/numa_maps").readline().split()[1] if os.path.exists("/proc/self/numa_maps") else 0
            return os.sched_getaffinity(0), os.sched_getaffinity(early.native_id), dict(os.environ), policy

        early = threading.Thread(target=time.sleep, args=[60], daemon=True)
        early.start()
        before = state()
        with berth.grant(name="block", cpus=1, smt="share", mem="256M") as grant:
            assert os.sched_getaffinity(0) == os.sched_getaffinity(early.native_id) == set(grant.cpus)
            assert (len(grant.cpus), sum(grant.memory.values()), os.environ["BERTH_NAME"]) == (1, 256 << 20, "block")
            child = subprocess.Popen(["sleep", "60"])
        try:
            assert state() == before and os.sched_getaffinity(child.pid) == before[0]
        finally:
            child.kill()
        try:
            with berth.grant(name="raises"):
                raise KeyError
        except KeyError:
            assert state() == before
    """
    assert python(program).wait(60) == 0
    assert outcomes(berth) == {"block": "completed", "raises": "failed"}
    assert berth.json("list") == []


def test_ctrl_c_ends_a_wait_and_leaves_the_queue(berth, python, either_way):
    berth.run("alloc", "--name", "all", "--cpus", len(os.sched_getaffinity(0)))
    program = """
        import signal
        signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            with berth.grant(name="patient", wait=True):
                pass
        except KeyboardInterrupt:
            print("interrupted", flush=True)
            input()
        with berth.grant(name="second", wait=60):
            pass
    """
    with python(program, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        wait_until(lambda: "patient" in waiters(berth), "the request to queue")
        process.send_signal(signal.SIGINT)
        assert process.stdout.readline() == "interrupted\n"
        assert not waiters(berth)
        print(file=process.stdin, flush=True)
        wait_until(lambda: "second" in waiters(berth), "the next request to queue")
        berth.run("release", "all")
        assert process.wait(60) == 0


def test_planning_and_the_machine_as_objects(python):
    program = f"""
        edge = berth.machine({str(EDGE)!r})
        assert edge.cores[0].node == edge.nodes[0].id == 0 and edge.nodes[0].distances[0] == 10
        assert {{device.nodes for device in edge.devices if device.kind == "vf"}} == {{(0,)}} and not edge.gpus
        request = dict(machine={str(EDGE)!r}, cpus=8, hugepages={{"1Gi": "32Gi"}}, devices={{"vf": 1}})
        (task,) = berth.plan(**request).tasks
        assert (task.home, task.hugepages, task.devices[0].local) == ((1,), {{1 << 30: {{1: 32 << 30}}}}, False)
        for keys, error in (({{"policy": "single-numa-node"}}, berth.Never), ({{"gpus": 1}}, berth.Never),
                            ({{"coers": 1}}, berth.Invalid), ({{"with_": ["db:l3"]}}, berth.Invalid)):
            try:
                berth.plan(**request, **keys)
                raise SystemExit(keys)
            except error as raised:
                assert "policy" not in keys or "--policy vf=best-effort" in raised.would_fit
    """
    assert python(program).wait(60) == 0
