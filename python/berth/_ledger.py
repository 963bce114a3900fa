"""Planning, and taking a grant."""

from __future__ import annotations

import ctypes
import os
import select
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from ctypes import byref, c_bool, c_char_p, c_int, c_void_p

from berth import _answer, _binding, _machine
from berth._answer import Grant
from berth._errors import Invalid
from berth._library import Allocation, PathLike, call, check, encode, make, scope
from berth._request import Value, compile_job

OPEN_CREATE = 1
EXPLAIN, ENFORCE_AFFINITY, JOIN_TASKS = 1, 2, 16
GRANT_JOB = 2


def plan(
    *, machine: PathLike | None = None, state: PathLike | None = None, config: PathLike | None = None, **request: Value
) -> Grant:
    """Where the request would go now. It takes nothing, and raises Busy or Never if it does not fit."""
    with scope() as stack:
        host = _machine.load(stack, machine, config)
        job = compile_job(stack, host, request)
        ledger = make(stack, "ledger_open", "ledger_close", encode(state), host, 0)
        return _answer.read(make(stack, "ledger_plan_job", "answer_free", ledger, job, EXPLAIN), host)


def close_lease(lease: c_int) -> None:
    if lease.value >= 0:
        os.close(lease.value)


def await_answer(stack: ExitStack, ledger: c_void_p, job: c_void_p, name: str | None) -> c_void_p:
    """Python does the waiting, so Ctrl-C raises KeyboardInterrupt. Freeing the wait then leaves the queue."""
    command = (c_char_p * (len(sys.argv) + 2))(*map(os.fsencode, [sys.executable, *sys.argv]))
    allocation = Allocation(ctypes.sizeof(Allocation), GRANT_JOB, encode(name), job)
    allocation.flags = EXPLAIN | ENFORCE_AFFINITY | JOIN_TASKS
    allocation.command = ctypes.addressof(command)
    done, answer, lease = c_bool(), c_void_p(), c_int(-1)
    stack.callback(close_lease, lease)
    stack.callback(call, "answer_free", answer)
    with scope() as waiting:
        wait = make(waiting, "ledger_submit", "wait_free", ledger, byref(allocation))
        events = select.poll()
        if (descriptor := call("wait_descriptor", wait)) >= 0:
            events.register(descriptor, select.POLLIN)
        while True:
            check("wait_step", wait, byref(done), byref(answer), byref(lease))
            if done:
                return answer
            events.poll(call("wait_timeout", wait))


@contextmanager
def grant(
    *, name: str | None = None, state: PathLike | None = None, config: PathLike | None = None, **request: Value
) -> Iterator[Grant]:
    """Runs the block on a grant of its own, and then restores the binding and gives the grant up.

    The keywords are the keys of a request, with _ for -, and `gpus=N` is short for `devices={"gpu": N}`.
    Without `wait`, it raises Busy if the request does not fit now.
    """
    if request.get("time") is not None:
        raise Invalid("a time limit would end the whole program; berth run --time does that")
    with scope() as stack:
        host = _machine.load(stack, None, config)
        job = compile_job(stack, host, {**request, "time": "forever"})
        ledger = make(stack, "ledger_open", "ledger_close", encode(state), host, OPEN_CREATE)
        answer = await_answer(stack, ledger, job, name)
        granted = _answer.read(answer, host)
        owner, exit_status = os.getpid(), 1
        try:
            with scope() as bound:
                _binding.enter(bound, ledger, answer)
                yield granted
                exit_status = 0
        finally:
            # A forked child that leaves the block must not use its parent's ledger.
            if os.getpid() == owner:
                check("ledger_finish", ledger, answer, exit_status, -1)
            else:
                stack.pop_all()
