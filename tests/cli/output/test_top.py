"""berth top."""

import fcntl
import os
import pty
import re
import select
import struct
import termios

import pytest

from support.program import ids, wait_until

ONE = "--cpus", 1, "--smt", "share"
SPIN = "sh", "-c", "while :; do :; done"


def sample(berth):
    return {job["name"]: job for job in berth.json("top")}


def test_it_tells_an_idle_job_from_a_busy_one(berth, jobs, either_way):
    (task,) = jobs.start("run", "--name", "job", *ONE, "--mem", "256M").tasks
    task.ask("len(globals().setdefault('kept', b'x' * (64 << 20)))")
    wait_until(lambda: re.search(r" job .* idle", berth.run("top").stdout), "the job to show as idle")
    job = wait_until(lambda: (job := sample(berth)["job"])["cpu_use"] < 0.05 and job, "the same in JSON")
    assert job["idle"]
    if os.path.exists("/proc/self/numa_maps"):
        assert job["memory_on_home"] > 64 << 20
    task.tell("[0 for _ in iter(int, 1) if False]")
    wait_until(lambda: 0.05 < sample(berth)["job"]["cpu_use"] <= 1, "the job to show as busy")
    task.kill()


def test_it_names_a_stranger(berth, jobs):
    jobs.start("run", "--name", "job", *ONE)
    (cpu,) = ids(berth.json("list", "job")["cpus"])
    stranger = jobs.popen(["taskset", "-c", str(cpu), *SPIN])
    found = {"pid": stranger.pid, "name": "sh", "cpu": cpu}
    wait_until(lambda: found in sample(berth)["job"]["strangers"], "the stranger to show")
    wait_until(lambda: f"! process {stranger.pid} runs on CPU {cpu}" in berth.run("top").stdout, "its line")


def test_what_another_tool_binds_to_a_named_grant_is_no_stranger(berth, jobs):
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("machine: it has one CPU")
    cpus = berth.json("alloc", "--name", "db", *ONE)["cpus"]
    own = jobs.popen(["taskset", "-c", cpus, *SPIN])
    wait_until(lambda: not sample(berth)["db"]["idle"], "the grant to show as used")
    assert own.pid not in [stranger["pid"] for stranger in sample(berth)["db"]["strangers"]]


def test_on_a_terminal_it_fits_and_q_restores_the_screen(berth, jobs):
    berth.run("alloc", "--name", "\u6f22" * 80, *ONE)
    master, terminal = pty.openpty()
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
    settings = termios.tcgetattr(terminal)
    command = ["setsid", "--ctty", "--wait", *berth.command("top")]
    top = jobs.popen(command, stdin=terminal, stdout=terminal, env=berth.env | {"TERM": "xterm"})
    shown = b""
    for end, key in ((b"\033[J", b"q"), (b"\033[?1049l", b"")):
        while end not in shown:
            assert select.select([master], [], [], 30)[0], shown
            shown += os.read(master, 65536)
        os.write(master, key)
    assert top.wait(30) == 0
    assert termios.tcgetattr(terminal) == settings
    lines = re.sub(r"\033\[[?0-9]*[A-Za-z]", "", shown.partition(b"\033[J")[0].decode()).splitlines()
    assert len(lines) <= 24 and max(len(line) + line.count("\u6f22") for line in lines) <= 80
    assert any("\u6f22" in line for line in lines)
    os.close(master)
    os.close(terminal)
