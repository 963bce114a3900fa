"""Made-up hosts and pods, for the tests and the benchmark."""

from __future__ import annotations

import json
import subprocess
import tempfile
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from kube.real.control_plane import ControlPlane, Json
from kube.real.objects import NODES, PODS, node, pod

GI = 1 << 30
FRONTHAUL = "example.com/fronthaul"

SOFT = "best-effort"
PREFER_NIC = f"cpu=single-numa-node,memory=single-numa-node,{FRONTHAUL}=best-effort"
STRICT = "single-numa-node"


@dataclass(frozen=True)
class Numa:
    cores: int
    memory: int
    pages: int = 0  # of 1Gi
    vfs: int = 0


@dataclass(frozen=True)
class Machine:
    """What pods can have of a host. Ahead of these cores, node 0 has one more for the shared pool."""

    nodes: tuple[Numa, ...]
    threads: int = 1

    def description(self) -> Json:
        numa: Json = [
            {"socket": number, "cores": each.cores, "threads": self.threads, "memory": f"{each.memory >> 10}Ki"}
            | ({"hugepages": {"1Gi": each.pages}} if each.pages else {})
            for number, each in enumerate(self.nodes)
        ]
        numa[0]["cores"] += 1
        nics = [
            {"name": f"nic{number}", "kind": "nic", "numa": number, "vfs": each.vfs}
            for number, each in enumerate(self.nodes)
            if each.vfs
        ]
        return {"name": "host", "numa": numa, "devices": nics}

    def capacity(self) -> Json:
        pages = sum(each.pages for each in self.nodes)
        return {
            "cpu": str(sum(each.cores for each in self.nodes) * self.threads),
            "memory": str(sum(each.memory for each in self.nodes) + pages * GI),
            "hugepages-1Gi": f"{pages}Gi",
            FRONTHAUL: str(sum(each.vfs for each in self.nodes)),
        }


@dataclass(frozen=True)
class Shape:
    """What a Guaranteed pod asks for."""

    cpus: int
    policy: str
    memory: int = GI
    pages: int = 0
    vfs: int = 0

    def pod(self, name: str) -> Json:
        limits = {"cpu": str(self.cpus), "memory": str(self.memory)}
        if self.pages:
            limits["hugepages-1Gi"] = f"{self.pages}Gi"
        if self.vfs:
            limits[FRONTHAUL] = str(self.vfs)
        return pod(name, limits, {"berth/policy": self.policy})


@cache
def describe(program: Path, machine: Machine) -> Json:
    """The annotations that an agent would publish. Callers must not change them."""
    resources = {FRONTHAUL: "vf"} if any(each.vfs for each in machine.nodes) else {}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "machine").write_text(json.dumps(machine.description()))
        Path(folder, "config").write_text(json.dumps({"kubernetes": {"resources": resources}}))
        command = [str(program), "describe", "--machine=machine", "--config=config", "--kubelet-dir=."]
        return json.loads(subprocess.run(command, cwd=folder, check=True, stdout=subprocess.PIPE).stdout)


def call_all(plane: ControlPlane, calls: Iterable[tuple[str, str, Json]]) -> None:
    with ThreadPoolExecutor(4) as pool:
        for _ in pool.map(lambda call: bool(plane.call(*call)), calls):
            pass


def add_hosts(plane: ControlPlane, program: Path, hosts: dict[str, Machine]) -> None:
    nodes = (node(name, machine.capacity(), describe(program, machine)) for name, machine in hosts.items())
    call_all(plane, (("POST", NODES, each) for each in nodes))


def add_pods(plane: ControlPlane, shapes: dict[str, Shape]) -> None:
    call_all(plane, (("POST", PODS, shape.pod(name)) for name, shape in shapes.items()))


def delete_pods(plane: ControlPlane, name: str = "") -> None:
    """One, or all. No kubelet would confirm a graceful deletion."""
    plane.call("DELETE", f"{PODS}/{name}".rstrip("/") + "?gracePeriodSeconds=0")
