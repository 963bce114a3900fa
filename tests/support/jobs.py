"""Jobs on the live host, seen through /proc, and a look inside the ledger's file."""

import contextlib
import ctypes
import json
import os
import platform
import select
import signal
import socket
import sqlite3
import struct
import subprocess
import sys
import uuid
from pathlib import Path

import pytest

from support.program import ids, wait_until
from support.skips import machine_limit

CPUS = sorted(os.sched_getaffinity(0))

# Fits any host, even one that allows a single thread of a core.
ONE_CPU = ("--cpus", "1", "--smt", "share")

needs_two_cpus = pytest.mark.skipif(len(CPUS) < 2, reason=machine_limit("needs two CPUs"))


def has_memory_policies():
    get_mempolicy = {"x86_64": 239, "aarch64": 236, "riscv64": 236, "ppc64le": 260}.get(platform.machine())
    return get_mempolicy and ctypes.CDLL(None).syscall(get_mempolicy, None, None, None, None, None) == 0


needs_memory_policies = pytest.mark.skipif(not has_memory_policies(), reason=machine_limit("no memory policies here"))


def status_fields(text):
    return {key: value.strip() for key, _, value in (line.partition(":") for line in text.splitlines())}


def default_signals():
    """Undoes what nohup or a shell's & did to the test run."""
    for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}:
        signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])


def database(berth):
    return contextlib.closing(sqlite3.connect(berth.state / "ledger.db", isolation_level=None, timeout=30))


def sql(berth, statement, *values):
    with database(berth) as connection:
        return connection.execute(statement, values).fetchall()


def checksum(*values):
    """As the ledger's SQL function of that name."""
    total = 0xCBF29CE484222325
    for value in values:
        for byte in b"\1" if value is None else str(value).encode() + b"\0":
            total = (total ^ byte) * 0x100000001B3 % 2**64
    return total - 2**64 * (total >> 63)


def rewrite_grants(connection, changes, *values):
    """Changes rows as berth would, so that their checksums still match."""
    connection.create_function("checksum", -1, checksum)
    connection.execute("BEGIN IMMEDIATE")
    connection.execute(f"UPDATE grants SET {changes}", values)
    connection.execute(
        "UPDATE grants SET footprint = NULL,"
        " checksum = checksum(name, answer, uid, created, request, token, command, boot, parent)"
    )
    connection.execute("COMMIT")


def edit_grants(berth, changes, *values):
    with database(berth) as connection:
        rewrite_grants(connection, changes, *values)


def outcomes(berth, **options):
    return {job["name"]: job["outcome"] for job in berth.json("history", **options)}


def names(berth, *arguments, **options):
    return [grant["name"] for grant in berth.json("list", *arguments, **options)]


class Process:
    """Held by descriptor, so that a signal never goes to a later owner of the number."""

    def __init__(self, pid):
        self.pid = pid
        self.handle = os.pidfd_open(pid)

    def status(self, key):
        return status_fields(Path(f"/proc/{self.pid}/status").read_text())[key]

    def cpus(self):
        return ids(self.status("Cpus_allowed_list"))

    def is_stopped(self):
        return self.status("State").startswith("T")

    def open_files(self):
        found = set()
        for link in Path(f"/proc/{self.pid}/fd").iterdir():
            with contextlib.suppress(FileNotFoundError):
                found.add(os.path.basename(os.readlink(link)))
        return found

    def signal(self, number):
        signal.pidfd_send_signal(self.handle, number)

    def stop(self):
        self.signal(signal.SIGSTOP)
        wait_until(self.is_stopped, "the process to stop")

    def ends(self, seconds=30):
        return bool(select.select([self.handle], [], [], seconds)[0])

    def kill(self):
        with contextlib.suppress(ProcessLookupError):
            self.signal(signal.SIGKILL)
        assert self.ends()

    def close(self):
        self.kill()
        os.close(self.handle)


class Puppet(Process):
    """The test's end of puppet.py."""

    def __init__(self, link):
        super().__init__(struct.unpack("3i", link.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[0])
        link.settimeout(60)
        self.link = link
        self.answers = link.makefile()

    def tell(self, expression):
        self.link.sendall(expression.encode() + b"\n")

    def answer(self):
        return json.loads(self.answers.readline())

    def ask(self, expression):
        self.tell(expression)
        return self.answer()

    def exit(self, status=0):
        self.tell(f"os._exit({status})")
        assert self.ends()

    def close(self):
        super().close()
        self.answers.close()
        self.link.close()


class Job:
    def __init__(self, popen, front, keeper, tasks):
        self.popen, self.front, self.keeper, self.tasks = popen, front, keeper, tasks
        self.task = tasks[0]

    def wait(self):
        return self.popen.wait(30)


class Jobs(contextlib.ExitStack):
    """Starts processes, and on leaving kills each that it has met."""

    def __init__(self, berth):
        super().__init__()
        self.berth = berth
        address = f"berth-test-{uuid.uuid4().hex}"
        self.listener = self.enter_context(socket.socket(socket.AF_UNIX))
        self.listener.bind("\0" + address)
        self.listener.listen()
        self.listener.settimeout(30)
        self.puppet = [sys.executable, "-IS", str(Path(__file__).with_name("puppet.py")), address]

    def watch(self, pid):
        return self.enter_context(contextlib.closing(Process(pid)))

    def meet(self):
        """The next puppet to start."""
        return self.enter_context(contextlib.closing(Puppet(self.listener.accept()[0])))

    def parent(self, process):
        return self.watch(int(process.status("PPid")))

    def children(self, pid):
        found = []
        for path in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                if status_fields((path / "status").read_text(errors="replace"))["PPid"] == str(pid):
                    found.append(self.watch(int(path.name)))
        return found

    def popen(self, command, **options):
        """In a session of its own, so that its group can be signalled."""
        defaults = {"env": self.berth.env, "cwd": self.berth.folder, "stdin": subprocess.DEVNULL}
        defaults |= {"start_new_session": True, "preexec_fn": default_signals}
        popen = self.enter_context(subprocess.Popen(command, **defaults | options))
        self.callback(self.end_group, popen)
        return popen

    @staticmethod
    def end_group(popen):
        # Until it is reaped, its number is its own.
        if popen.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(popen.pid, signal.SIGKILL)
            popen.kill()

    def gather(self, popen, tasks=1):
        """Waits until the job's puppets run."""
        puppets = sorted((self.meet() for _ in range(tasks)), key=lambda task: task.ask("os.environ['BERTH_RANK']"))
        keeper = self.parent(puppets[0])
        return Job(popen, self.parent(keeper), keeper, puppets)

    def start(self, *arguments, tasks=1, **options):
        """A job of puppets, by default from `berth run` on one CPU."""
        command = self.berth.command(*(arguments or ("run", *ONE_CPU)), "--", *self.puppet)
        return self.gather(self.popen(command, **options), tasks)
