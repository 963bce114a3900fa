"""Keyword arguments as a request."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from ctypes import c_void_p
from typing import Union

from berth._library import call, check, encode, make

Value = Union[None, bool, int, float, str, Sequence[Union[int, str]], Mapping[str, Union[int, str]]]

# Each item of these is a flag of its own, since a grant's name may have a comma.
REPEATED = ("with", "apart")


def flags(key: str, value: Value) -> Iterator[tuple[str, str]]:
    key = key.rstrip("_").replace("_", "-")
    if value is None or (key == "wait" and value is False):
        return
    if key == "gpus":
        yield "device", f"gpu={value}"
    elif isinstance(value, bool):
        yield key, "forever" if key == "wait" else str(value).lower()
    elif isinstance(value, Mapping):
        yield from ((key, f"{name}={item}") for name, item in value.items())
    elif isinstance(value, (str, int, float)):
        yield key, str(value)
    elif key in REPEATED:
        yield from ((key, str(item)) for item in value)
    else:
        yield key, ",".join(map(str, value))


def compile_job(stack: ExitStack, machine: c_void_p, keys: Mapping[str, Value]) -> c_void_p:
    request = call("request_new")
    if not request:
        raise MemoryError
    stack.callback(call, "request_free", request)
    for key, value in keys.items():
        for flag, text in flags(key, value):
            check("request_set", request, encode(flag), encode(text))
    return make(stack, "job_compile", "job_free", request, machine)
