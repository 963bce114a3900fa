"""A grant or a plan, as objects."""

from __future__ import annotations

from collections.abc import Mapping
from ctypes import c_uint64, c_void_p
from dataclasses import dataclass

from berth._errors import Busy, Never
from berth._library import NEVER, OK, call, numbers, strings


@dataclass(frozen=True)
class GrantedDevice:
    name: str
    kind: str
    pci: str | None
    local: bool


@dataclass(frozen=True)
class Task:
    """`memory` is bytes by node. `hugepages` is bytes by the size of a page, and then by node."""

    host: str
    cpus: tuple[int, ...]
    held: tuple[int, ...]
    home: tuple[int, ...]
    memory: Mapping[int, int]
    hugepages: Mapping[int, Mapping[int, int]]
    devices: tuple[GrantedDevice, ...]


@dataclass(frozen=True)
class Grant:
    """A plan has no name. `notes` has a sentence for each preference that is not met."""

    name: str | None
    tasks: tuple[Task, ...]
    notes: tuple[str, ...]

    @property
    def cpus(self) -> tuple[int, ...]:
        return tuple(sorted({cpu for task in self.tasks for cpu in task.cpus}))

    @property
    def home(self) -> tuple[int, ...]:
        return tuple(sorted({node for task in self.tasks for node in task.home}))

    @property
    def memory(self) -> Mapping[int, int]:
        nodes = sorted({node for task in self.tasks for node in task.memory})
        return {node: sum(task.memory.get(node, 0) for task in self.tasks) for node in nodes}

    @property
    def devices(self) -> tuple[GrantedDevice, ...]:
        return tuple(device for task in self.tasks for device in task.devices)


def read_task(answer: c_void_p, task: int, nodes: set[int]) -> Task:
    def pool(page_size: int) -> dict[int, int]:
        return {node: size for node in sorted(nodes) if (size := call("answer_memory", answer, task, node, page_size))}

    devices = (
        GrantedDevice(
            name,
            call("answer_device_kind", answer, task, index),
            call("answer_device_pci", answer, task, index),
            call("answer_device_is_local", answer, task, index),
        )
        for index, name in enumerate(strings("answer_device", answer, task))
    )
    return Task(
        call("answer_host", answer, task),
        numbers("answer_cpus", answer, task),
        numbers("answer_held_cpus", answer, task),
        numbers("answer_home", answer, task),
        pool(0),
        {size: pool(size) for size in numbers("answer_page_sizes", answer, task, kind=c_uint64)},
        tuple(devices),
    )


def read(answer: c_void_p, machine: c_void_p) -> Grant:
    """Raises a refusal."""
    status = call("answer_status", answer)
    if status != OK:
        refusal = Never if status == NEVER else Busy
        raise refusal(call("answer_reason", answer), tuple(strings("answer_suggestion", answer)))
    hosts = (call("machine_host", machine, index) for index in range(call("machine_hosts", machine)))
    nodes = {node for host in hosts for node in numbers("machine_nodes", host)}
    tasks = tuple(read_task(answer, task, nodes) for task in range(call("answer_tasks", answer)))
    return Grant(call("answer_name", answer), tasks, tuple(strings("answer_note", answer)))
