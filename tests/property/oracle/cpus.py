"""Which sets of CPUs a task may be given."""

from collections import Counter, namedtuple
from itertools import combinations, product

from property.oracle import exclusive
from property.oracle.model import LEVELS

# All that memory and devices need to know of a task's CPUs. `weights` pairs each home node with its part of
# aligned memory, and `scopes` pairs each `single-` level with the nodes of the socket, cache or group chosen.
# `domains` are those of `spread-tasks` where it has CPUs.
Seat = namedtuple("Seat", "count home weights scopes domains", defaults=[()])


def usable(machine, vacancy, task):
    cpus = vacancy.cpus
    if task.core_kind:
        cpus = {cpu for cpu in cpus if (cpu in machine.efficiency) == (task.core_kind == "efficiency")}
    if holds_cores(task):
        cpus = {cpu for cpu in cpus if machine.core_of[cpu] <= cpus}
    return cpus


def holds_cores(task):
    return task.smt != "share" and not task.cpu_list


def held(machine, task, cpus):
    return frozenset().union(*(machine.core_of[cpu] for cpu in cpus)) if holds_cores(task) else frozenset(cpus)


def count(machine, task, cpus):
    return len(cpus) if task.counts_cpus else len({machine.core_of[cpu] for cpu in cpus})


def fills_cores(machine, task, cpus):
    """Whether the CPUs use their cores as `smt` says."""
    used = Counter(machine.core_of[cpu] for cpu in cpus)
    if not holds_cores(task):
        return True
    if task.smt == "off":
        return set(used.values()) == {1}
    return sum(number < len(core) for core, number in used.items()) <= (1 if task.counts_cpus else 0)


def has_shape(machine, task, cpus):
    in_cpus = task.smt == "share" or (task.counts_cpus and machine.uneven)
    nodes = [machine.cpus_of([node]) for node in machine.homes] if task.numa_nodes else []
    for wanted, domains in ((task.sockets, machine.sockets), (task.numa_nodes, nodes)):
        if wanted:
            parts = [cpus & domain for domain in domains if cpus & domain]
            sizes = {len(part) if in_cpus else len({machine.core_of[cpu] for cpu in part}) for part in parts}
            if len(parts) != wanted or len(sizes) != 1:
                return False
    return True


def is_as_asked(machine, task, cpus):
    """The rules of the request's CPU keys, before any policy."""
    if task.cpu_list and cpus != task.cpu_list:
        return False
    counted = count(machine, task, cpus) in task.counts
    return counted and fills_cores(machine, task, cpus) and has_shape(machine, task, cpus)


def choices(machine, vacancy, task):
    """Every set of free CPUs that is as asked."""
    free = usable(machine, vacancy, task)
    if task.counts_cpus:
        sets = (cpus for number in task.counts for cpus in combinations(free, number))
    else:
        cores = [core if task.smt == "on" else [min(core)] for core in machine.cores if core <= free]
        sets = (set().union(*chosen) for number in task.counts for chosen in combinations(cores, number))
    return [cpus for cpus in map(frozenset, sets) if is_as_asked(machine, task, cpus)]


def bare_seat(machine, task, cpus):
    by_cpus = machine.uneven or not holds_cores(task)
    units = cpus if by_cpus else {min(machine.core_of[cpu]) for cpu in cpus}
    weights = Counter(machine.node_of[cpu] for cpu in units)
    domains = exclusive.domains(machine, task.spread) if task.spread else []
    used = tuple(index for index, domain in enumerate(domains) if domain & cpus)
    return Seat(count(machine, task, cpus), frozenset(weights), tuple(sorted(weights.items())), (), used)


def seats(machine, task, cpus):
    """One seat for each way to meet the task's `single-` policies: groups overlap, so there may be several."""
    seat = bare_seat(machine, task, cpus)
    if "single-numa-node" in task.policies and len(seat.home) > 1:
        return []
    options = [
        [(level, machine.nodes_of(domain)) for domain in machine.domains[level] if cpus <= domain]
        for level in LEVELS
        if level in task.policies
    ]
    return [seat._replace(scopes=scopes) for scopes in product(*options)]
