"""The hardware, as objects."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import ExitStack
from ctypes import c_uint64, c_void_p
from dataclasses import dataclass

from berth._errors import Invalid
from berth._library import PathLike, call, encode, make, numbers, scope


@dataclass(frozen=True)
class Core:
    cpus: tuple[int, ...]
    node: int
    socket: int
    l3: int | None
    kind: str


@dataclass(frozen=True)
class Node:
    """Amounts are bytes. `hugepages` goes by the size of a page, and `distances` by node."""

    id: int
    cpus: tuple[int, ...]
    kind: str
    memory: int
    hugepages: Mapping[int, int]
    distances: Mapping[int, int]


@dataclass(frozen=True)
class Device:
    """`nodes` is empty where the locality is not known."""

    name: str
    kind: str
    nodes: tuple[int, ...]
    pci: str | None
    uuid: str | None
    model: str | None
    memory: int | None


@dataclass(frozen=True)
class Machine:
    name: str
    cpus: tuple[int, ...]
    cores: tuple[Core, ...]
    nodes: tuple[Node, ...]
    devices: tuple[Device, ...]

    @property
    def gpus(self) -> tuple[Device, ...]:
        return tuple(device for device in self.devices if device.kind == "gpu")


def load(stack: ExitStack, path: PathLike | None, config: PathLike | None) -> c_void_p:
    site = make(stack, "config_load", "config_free", encode(config))
    return make(stack, "machine_load", "machine_free", encode(path), None, site)


def read_core(host: c_void_p, index: int) -> Core:
    l3 = call("machine_core_l3", host, index)
    return Core(
        numbers("machine_core_cpus", host, index),
        call("machine_core_node", host, index),
        call("machine_core_socket", host, index),
        None if l3 < 0 else l3,
        call("machine_core_kind", host, index),
    )


def read_node(host: c_void_p, node: int) -> Node:
    sizes = numbers("machine_page_sizes", host, kind=c_uint64)
    return Node(
        node,
        numbers("machine_node_cpus", host, node),
        call("machine_node_kind", host, node),
        call("machine_node_memory", host, node, 0),
        {size: call("machine_node_memory", host, node, size) for size in sizes},
        {other: call("machine_distance", host, node, other) for other in numbers("machine_nodes", host)},
    )


def read_device(host: c_void_p, index: int) -> Device:
    return Device(
        call("machine_device_name", host, index),
        call("machine_device_kind", host, index),
        numbers("machine_device_nodes", host, index),
        call("machine_device_pci", host, index),
        call("machine_device_uuid", host, index),
        call("machine_device_model", host, index),
        call("machine_device_memory", host, index) or None,
    )


def machine(path: PathLike | None = None, *, config: PathLike | None = None) -> Machine:
    """This host, or the one that hwloc XML or a description at `path` tells of."""
    with scope() as stack:
        host = load(stack, path, config)
        if call("machine_host", host, 0) != host.value:
            raise Invalid(f"{path} describes a cluster; expected one host")
        return Machine(
            call("machine_name", host),
            numbers("machine_cpus", host),
            tuple(read_core(host, index) for index in range(call("machine_cores", host))),
            tuple(read_node(host, node) for node in numbers("machine_nodes", host)),
            tuple(read_device(host, index) for index in range(call("machine_devices", host))),
        )
