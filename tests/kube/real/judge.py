"""Holds plans against the hard rules and against each other. It shares nothing with berth."""

import itertools

from kube.real.fleet import SOFT, STRICT
from support.program import ids


class Host:
    """What is still free on a machine."""

    def __init__(self, machine):
        self.threads = machine.threads
        numbers = itertools.count(machine.threads)
        self.cores = [
            {frozenset(itertools.islice(numbers, machine.threads)) for _ in range(each.cores)} for each in machine.nodes
        ]
        self.memory = [each.memory for each in machine.nodes]
        self.pages = [each.pages for each in machine.nodes]
        self.vfs = [{f"nic{node}v{vf}" for vf in range(each.vfs)} for node, each in enumerate(machine.nodes)]

    def book(self, shape, plan):
        cpus = ids(plan["cpus"])
        memory = {int(node): size for node, size in plan["memory"].items()}
        pages = {int(node): count for node, count in plan["hugepages"].get("1Gi", {}).items()}
        vfs = {device["name"] for device in plan["devices"]}
        given = (len(cpus), sum(memory.values()), sum(pages.values()), len(vfs))
        assert given == (shape.cpus, shape.memory, shape.pages, shape.vfs), plan

        cores = {node: {core for core in free if core & cpus} for node, free in enumerate(self.cores)}
        assert cpus <= {cpu for taken in cores.values() for core in taken for cpu in core}, f"a core is taken: {plan}"
        assert vfs <= set().union(*self.vfs), f"a VF is taken: {plan}"
        if shape.policy != SOFT:
            used = {node for node, taken in cores.items() if taken} | set(memory) | set(pages) | set(plan["mem_nodes"])
            assert len(used) == 1, f"not on one node: {plan}"
            assert shape.policy != STRICT or vfs <= self.vfs[used.pop()], f"a VF is remote: {plan}"

        for node, taken in cores.items():
            self.cores[node] -= taken
            self.vfs[node] -= vfs
            self.memory[node] -= memory.get(node, 0)
            self.pages[node] -= pages.get(node, 0)
        assert min(self.memory + self.pages) >= 0, f"memory is overbooked: {plan}"

    def fits(self, shape):
        everywhere = range(len(self.cores))
        return any(
            sum(len(self.cores[node]) for node in home) * self.threads >= shape.cpus
            and sum(self.memory[node] for node in home) >= shape.memory
            and sum(self.pages[node] for node in home) >= shape.pages
            and sum(len(self.vfs[node]) for node in (home if shape.policy == STRICT else everywhere)) >= shape.vfs
            for home in ([everywhere] if shape.policy == SOFT else [[node] for node in everywhere])
        )
