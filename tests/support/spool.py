"""Submitted jobs on this host, and the processes that run them."""

import os
import signal
import subprocess
from pathlib import Path

import pytest

from support.jobs import CPUS, ONE_CPU

WHOLE_HOST = ("--cpus", str(len(CPUS)), "--smt", "share")


def submit(berth, name, script, *options, request=ONE_CPU, **run):
    return berth.run("submit", "--local", "--name", name, *request, *options, "--", "sh", "-c", script, **run)


def qsub(berth, script, *options, **run):
    return berth.run("qsub", "--local", "-d", ".", "--smt", "share", *options, input=script, **run).stdout.strip()


def lines(berth, name="ran"):
    path = berth.folder / name
    return path.read_text().split() if path.exists() else []


def outcomes(berth, *options):
    return [(job["name"], job["outcome"]) for job in berth.json("history", *options)]


def states(berth, *arguments):
    rows = [row.split() for row in berth.run("qstat", *arguments).stdout.splitlines()[2:]]
    return {row[0]: row[4] for row in rows}


def processes(berth):
    """All that this test has started but berthd, by their home folder."""
    found = []
    for folder in Path("/proc").glob("[0-9]*"):
        try:
            is_ours = f"HOME={berth.folder}".encode() in (folder / "environ").read_bytes().split(b"\0")
            if is_ours and (folder / "comm").read_text() != "berthd\n":
                found.append(int(folder.name))
        except OSError:
            continue
    return found


def session(pid):
    """None for a process that has ended since it was listed."""
    try:
        return os.getsid(pid)
    except ProcessLookupError:
        return None


def kill(pids):
    for number in signal.SIGSTOP, signal.SIGKILL:
        for pid in pids:
            subprocess.run(["kill", f"-{number}", str(pid)], check=False, capture_output=True)


def until_file(name):
    return f"until [ -e {name} ]; do sleep 0.02; done"


@pytest.fixture
def nothing_stays(berth):
    yield
    kill(processes(berth))
