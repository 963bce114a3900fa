"""Drives the berth program as a user would, in a folder of its own."""

import functools
import json
import os
import subprocess
import time
from pathlib import Path

import pytest

from support.skips import NO_SHARED

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("BERTH_BUILD", ROOT / "build")).resolve()
PROGRAM = BUILD / "berth"
EXAMPLES = ROOT / "examples" / "machines"
SHARED = ROOT.parent / "shared"

needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason=NO_SHARED)


def files_in(folder, pattern):
    """Sorted. No match is an error, since a test of no files would pass."""
    found = sorted(folder.glob(pattern))
    assert found, f"nothing in {folder} matches {pattern}"
    return found


def shared_files(pattern, without=()):
    """As parameters of a test. Without ../shared there is one, which skips."""
    if not SHARED.is_dir():
        return [pytest.param(None, id="shared", marks=needs_shared)]
    return [pytest.param(path, id=path.stem) for path in files_in(SHARED, pattern) if path.name not in without]


@functools.cache
def is_sanitized():
    return b"__asan_init" in PROGRAM.read_bytes()


def ids(text):
    """The set that a kernel list such as "0-3,8" stands for."""
    spans = [part.split("-") for part in text.split(",") if part]
    return {number for span in spans for number in range(int(span[0]), int(span[-1]) + 1)}


def wait_until(condition, what, seconds=30):
    """Returns the condition's first true value. The limit only ends a test that has failed."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.01)
    return value


class Berth:
    def __init__(self, folder):
        self.folder = folder
        self.state = folder / "state"
        self.files = 0
        # So that a host's own config, berthd and cgroups do not reach the tests.
        config = {"enforce": "affinity", "berthd": {"socket": "/nonexistent/berthd.sock"}}
        self.env = {key: value for key, value in os.environ.items() if not key.startswith(("BERTH_", "HWLOC_"))}
        self.env |= {"HOME": str(folder), "BERTH_STATE": str(self.state), "BERTH_CONFIG": self.file(config)}
        self.env.pop("XDG_STATE_HOME", None)

    def file(self, content, name=None):
        """Writes bytes, text, or anything else as JSON, and returns the path."""
        self.files += 1
        path = self.folder / (name or f"file{self.files}.json")
        if not isinstance(content, (bytes, str)):
            content = json.dumps(content)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return str(path)

    def command(self, *arguments):
        """A dictionary among the arguments becomes a file."""
        return [str(PROGRAM), *(self.file(word) if isinstance(word, dict) else str(word) for word in arguments)]

    def run(self, *arguments, status=0, **options):
        """Runs to the end, and checks the exit status unless `status` is None."""
        options = {"env": self.env, "cwd": self.folder, "capture_output": True, "text": True, "timeout": 120} | options
        if "input" not in options:
            options.setdefault("stdin", subprocess.DEVNULL)
        done = subprocess.run(self.command(*arguments), check=False, **options)
        assert status is None or done.returncode == status, f"exit {done.returncode}: {done.stderr}{done.stdout}"
        return done

    def start(self, *arguments, **options):
        return subprocess.Popen(self.command(*arguments), **{"env": self.env, "cwd": self.folder} | options)

    def json(self, command, *arguments, **options):
        return json.loads(self.run(command, "--json", *arguments, **options).stdout)

    def error(self, *arguments, **options):
        """The one message that bad input gets."""
        done = self.run(*arguments, status=2, **options)
        assert done.stdout == ""
        assert done.stderr.count("\n") == 1, done.stderr
        return done.stderr

    def replay(self, machine, events, *arguments, status=0):
        lines = "".join(json.dumps(event) + "\n" for event in events)
        done = self.run("replay", "--machine", machine, *arguments, input=lines, status=status)
        return [json.loads(line) for line in done.stdout.splitlines()]

    def place(self, machine, *requests, config=None):
        """The answers to requests made one after another on an empty machine."""
        events = [{"alloc": f"job{number}", "request": request} for number, request in enumerate(requests)]
        return self.replay(machine, events, *(["--config", config] if config else []))
