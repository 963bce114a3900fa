"""libberth through ctypes. A handle is an address, and an ExitStack frees it."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from ctypes import c_bool, c_char_p, c_int, c_int64, c_size_t, c_uint, c_uint64, c_void_p
from functools import cache
from itertools import count
from pathlib import Path
from typing import Any, Union

from berth._errors import Error, Invalid

OK, BUSY, NEVER, UNDECIDED, INVALID, FAILED, NO_MEMORY = range(7)
SONAME = "libberth.so.0"

PathLike = Union[str, "os.PathLike[str]"]

# The letters in SIGNATURES: the result first, and then the arguments.
TYPES: dict[str, Any] = {
    "-": None,
    "b": c_bool,
    "i": c_int,
    "u": c_uint,
    "l": c_int64,
    "L": c_uint64,
    "z": c_size_t,
    "s": c_char_p,
    "p": c_void_p,
}
SIGNATURES = {
    "answer_bind": "ipzp",
    "answer_cpus": "zpzpz",
    "answer_device": "spzz",
    "answer_device_is_local": "bpzz",
    "answer_device_kind": "spzz",
    "answer_device_pci": "spzz",
    "answer_environment": "ipzpp",
    "answer_free": "-p",
    "answer_held_cpus": "zpzpz",
    "answer_home": "zpzpz",
    "answer_host": "spz",
    "answer_memory": "LpziL",
    "answer_name": "sp",
    "answer_note": "spz",
    "answer_page_sizes": "zpzpz",
    "answer_reason": "sp",
    "answer_status": "ip",
    "answer_suggestion": "spz",
    "answer_tasks": "zp",
    "binding_free": "-p",
    "binding_restore": "ipp",
    "binding_save": "ipp",
    "config_free": "-p",
    "config_load": "ispp",
    "job_compile": "ipppp",
    "job_free": "-p",
    "ledger_close": "-p",
    "ledger_confine": "ipppzp",
    "ledger_finish": "ippilp",
    "ledger_open": "ispupp",
    "ledger_plan_job": "ippupp",
    "ledger_submit": "ipppp",
    "machine_core_cpus": "zpzpz",
    "machine_core_kind": "spz",
    "machine_core_l3": "ipz",
    "machine_core_node": "ipz",
    "machine_core_socket": "ipz",
    "machine_cores": "zp",
    "machine_cpus": "zppz",
    "machine_device_kind": "spz",
    "machine_device_memory": "Lpz",
    "machine_device_model": "spz",
    "machine_device_name": "spz",
    "machine_device_nodes": "zpzpz",
    "machine_device_pci": "spz",
    "machine_device_uuid": "spz",
    "machine_devices": "zp",
    "machine_distance": "ipii",
    "machine_free": "-p",
    "machine_host": "ppz",
    "machine_hosts": "zp",
    "machine_load": "issppp",
    "machine_name": "sp",
    "machine_node_cpus": "zpipz",
    "machine_node_kind": "spi",
    "machine_node_memory": "LpiL",
    "machine_nodes": "zppz",
    "machine_page_sizes": "zppz",
    "request_free": "-p",
    "request_new": "p",
    "request_set": "ipssp",
    "wait_descriptor": "ip",
    "wait_free": "-p",
    "wait_step": "ippppp",
    "wait_timeout": "ip",
}


class Allocation(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("kind", c_int),
        ("name", c_char_p),
        ("job", c_void_p),
        ("flags", c_uint),
        ("command", c_void_p),
        ("choose", c_void_p),
        ("context", c_void_p),
        ("record", c_char_p),
        ("owner", c_uint),
    )


@cache
def functions() -> dict[str, Any]:
    """A wheel brings its own library, and Debian's package uses the system's."""
    bundled = Path(__file__).with_name(SONAME)
    library = ctypes.CDLL(str(bundled) if bundled.exists() else SONAME)
    found = {name: getattr(library, f"berth_{name}") for name in SIGNATURES}
    for name, (result, *arguments) in ((name, list(letters)) for name, letters in SIGNATURES.items()):
        found[name].restype = TYPES[result]
        found[name].argtypes = [TYPES[letter] for letter in arguments]
    return found


def call(name: str, *arguments: object) -> Any:
    """Strings come back decoded."""
    result = functions()[name](*arguments)
    return os.fsdecode(result) if isinstance(result, bytes) else result


def check(name: str, *arguments: object) -> None:
    """For a call whose last argument is an error."""
    error = ctypes.create_string_buffer(1024)
    status = call(name, *arguments, error)
    if status == NO_MEMORY:
        raise MemoryError
    if status != OK:
        raise (Invalid if status == INVALID else Error)(error.value.decode())


@contextmanager
def scope() -> Iterator[ExitStack]:
    """An ExitStack of which a type checker knows that it swallows no exception."""
    with ExitStack() as stack:
        yield stack


def make(stack: ExitStack, name: str, destructor: str, *arguments: object) -> c_void_p:
    """For a call whose last two arguments are the new object and an error."""
    handle = c_void_p()
    stack.callback(call, destructor, handle)
    check(name, *arguments, ctypes.byref(handle))
    return handle


def numbers(name: str, *arguments: object, kind: Any = c_int) -> tuple[int, ...]:
    """For a call that takes an array and its room."""
    array = (kind * call(name, *arguments, None, 0))()
    call(name, *arguments, array, len(array))
    return tuple(array)


def strings(name: str, *arguments: object) -> Iterator[str]:
    """For a call that takes an index, and gives NULL past the last."""
    for index in count():
        if (text := call(name, *arguments, index)) is None:
            return
        yield text


def encode(text: PathLike | None) -> bytes | None:
    encoded = None if text is None else os.fsencode(text)
    if encoded and b"\0" in encoded:
        raise Invalid(f"{text!r} has a zero byte")
    return encoded
