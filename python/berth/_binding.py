"""Binding this process to a grant, and going back."""

from __future__ import annotations

import ctypes
import os
import resource
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from ctypes import c_char_p, c_void_p
from pathlib import Path

from berth._library import check, make

# berth knows a job's processes by this limit, which Linux no longer enforces and Python does not name.
RLIMIT_LOCKS = 10


def threads_of(pid: int) -> list[int]:
    with suppress(FileNotFoundError, ProcessLookupError):
        return [int(thread) for thread in os.listdir(f"/proc/{pid}/task")]
    return []


def affinities(pid: int) -> dict[int, set[int]]:
    found = {}
    for thread in threads_of(pid):
        with suppress(ProcessLookupError):
            found[thread] = os.sched_getaffinity(thread)
    return found


def descendants(pid: int) -> Iterator[int]:
    for thread in threads_of(pid):
        with suppress(FileNotFoundError, ProcessLookupError):
            for child in map(int, Path(f"/proc/{pid}/task/{thread}/children").read_text().split()):
                yield child
                yield from descendants(child)


def set_threads(pid: int, cpus: set[int], own: dict[int, set[int]]) -> None:
    for thread in threads_of(pid):
        with suppress(ProcessLookupError):
            os.sched_setaffinity(thread, own.get(thread, cpus))


def leave(cpus: set[int], own: dict[int, set[int]], limit: tuple[int, int]) -> None:
    """Processes that were started in the grant leave it too, since its CPUs go to the next job."""
    mark = resource.getrlimit(RLIMIT_LOCKS)
    for pid in [*descendants(os.getpid()), os.getpid()] if mark != limit else [os.getpid()]:
        with suppress(ProcessLookupError, PermissionError):
            if resource.prlimit(pid, RLIMIT_LOCKS) == mark:
                set_threads(pid, cpus, own)
                resource.prlimit(pid, RLIMIT_LOCKS, limit)


def restore_variable(name: str, value: str | None) -> None:
    if value is None:
        os.environ.pop(name, None)
    else:
        os.environ[name] = value


def set_variables(stack: ExitStack, answer: c_void_p) -> None:
    variables = ctypes.POINTER(c_char_p)()
    check("answer_environment", answer, 0, ctypes.byref(variables))
    try:
        index = 0
        while variables[index]:
            name, _, value = os.fsdecode(variables[index]).partition("=")
            stack.callback(restore_variable, name, os.environ.get(name))
            os.environ[name] = value
            index += 1
    finally:
        ctypes.CDLL(None).free(variables)


def enter(stack: ExitStack, ledger: c_void_p, answer: c_void_p) -> None:
    """Binds all threads, since a library such as NumPy starts its own at import. The stack undoes it."""
    pid = os.getpid()
    binding = make(stack, "binding_save", "binding_free")
    stack.callback(check, "binding_restore", binding)
    stack.callback(leave, os.sched_getaffinity(0), affinities(pid), resource.getrlimit(RLIMIT_LOCKS))
    check("ledger_confine", ledger, answer, ctypes.byref(ctypes.c_int(pid)), 1)
    check("answer_bind", answer, 0)
    set_threads(pid, os.sched_getaffinity(0), {})
    set_variables(stack, answer)
