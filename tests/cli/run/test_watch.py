"""Without a cgroup, the keeper holds a job to its CPUs and its amount of memory."""

import os
import re
import sys

import pytest

from support.jobs import CPUS, ONE_CPU, needs_two_cpus
from support.program import wait_until

# stray() waits until the keeper has moved the caller back, which shows that a check has begun. On one CPU it sleeps.
PRELUDE = f"""
import mmap, os, subprocess, threading, time
M = 1 << 20
def fill(memory):
    for offset in range(0, len(memory), 4096):
        memory[offset] = 1
    return memory
def private(size):
    return fill(mmap.mmap(-1, size * M, mmap.MAP_PRIVATE))
def fork(work):
    if os.fork() == 0:
        kept = work()
        time.sleep(30)
def stray():
    mine = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {CPUS})
    time.sleep({1 if len(CPUS) == 1 else 0})
    while os.sched_getaffinity(0) != mine:
        time.sleep(0.02)
"""


def run_python(berth, program, *request, status):
    command = [sys.executable, "-IS", "-c", PRELUDE + program]
    return berth.run("run", *ONE_CPU, "--name", "job", *request, "--", *command, status=status)


@pytest.mark.parametrize(
    "program",
    [
        "kept = private(100)",
        "kept = fill(mmap.mmap(-1, 100 * M))",
        "for _ in range(4): fork(lambda: private(25))",
        "fork(lambda: (os.setsid(), os.fork() and os._exit(0), private(100)))",
        "threading.Thread(target=lambda: (fork(lambda: private(100)), time.sleep(30))).start()",
        # Copying on write changes no resident size.
        "kept = private(30)\nfor _ in range(3): fork(lambda: (time.sleep(1.5), fill(kept)))",
    ],
    ids=["private", "shared", "children", "orphan", "thread's child", "copied"],
)
def test_a_job_past_its_memory_ends_and_is_told_why(berth, program):
    done = run_python(berth, program + "\ntime.sleep(30)", "--mem", "64M", status=137)
    assert re.fullmatch(r"berth: job is out of memory: it used [\d.]+Mi, and its limit is 64Mi\n", done.stderr)
    wait_until(lambda: not berth.json("list"), "all the job's processes to end")


def test_shared_pages_count_once_and_file_cache_not_at_all(berth):
    program = """
kept, shared = private(15), fill(mmap.mmap(-1, 15 * M))
with open("large", "w+b") as file:
    file.truncate(100 * M)
    cache = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
sum(cache[::4096])
done, hold = os.pipe()
for _ in range(5):
    if os.fork() == 0:
        os.close(hold), sum(shared[::4096]), os.read(done, 1), os._exit(0)
stray(), stray()
"""
    if os.popen(f"stat -f -c %T {berth.folder}").read().strip() == "tmpfs":
        program = program.replace("100 * M", "M")  # there, a file's pages cannot be dropped
    assert run_python(berth, program, "--mem", "64M", status=0).stderr == ""


def test_a_job_that_states_no_memory_has_no_limit(berth):
    assert run_python(berth, "kept = private(100)\nstray(), stray()", status=0).stderr == ""


@needs_two_cpus
def test_a_thread_that_strays_is_brought_back(berth):
    program = "thread = threading.Thread(target=lambda: (stray(), print(os.sched_getaffinity(0))))\nthread.start()"
    assert re.fullmatch(r"\{\d+\}\n", run_python(berth, program, status=0).stdout)


@needs_two_cpus
def test_a_task_is_brought_back_from_its_neighbours_cpu(jobs):
    first, second = jobs.start("run", *ONE_CPU, "--tasks", 2, tasks=2).tasks
    own = second.cpus()
    os.sched_setaffinity(second.pid, first.cpus())
    wait_until(lambda: second.cpus() == own, "the task to be moved back")


@needs_two_cpus
def test_another_grants_job_is_left_alone_though_it_descends_from_this_one(berth):
    berth.run("alloc", "--name", "other", *ONE_CPU)
    inner = PRELUDE + "kept = private(100)\nprint(flush=True)\nmine = os.sched_getaffinity(0)\ninput()\n"
    inner += "assert os.sched_getaffinity(0) == mine"
    command = berth.command("exec", "other", "--", sys.executable, "-IS", "-c", inner)
    program = f"""
inner = subprocess.Popen({command!r}, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
inner.stdout.readline()
stray(), stray()
inner.communicate(b"\\n")
raise SystemExit(inner.returncode)
"""
    assert run_python(berth, program, "--mem", "64M", status=0).stderr == ""
