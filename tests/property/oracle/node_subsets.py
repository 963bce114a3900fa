"""The best score of one task, by trying every set of home nodes.

This reaches a dozen nodes, because it leaves out what ties nodes together: all cores have one size, selectors do not
overlap, there are no shapes but `numa-nodes` and no `single-l3`, and one group has every node.
"""

from collections import Counter
from itertools import combinations

from property.oracle import cpus, devices
from property.oracle.memory import MUST_ALIGN
from property.oracle.model import PAGE_BYTES, Score, Usage, Vacancy, total
from property.oracle.search import seat_score


def subsets(nodes, widest):
    return (home for width in range(1, widest + 1) for home in combinations(nodes, width))


def rooms(machine, vacancy, task, count, pools):
    """The most cores that each node can give while it has its share of `pools` free, rounded up."""
    free = Counter(machine.node_of[min(core)] for core in machine.cores if core <= vacancy.cpus)
    return {
        node: max(
            cores
            for cores in range(free[node] + 1)
            if all(-(-pool.pages * cores // count) <= vacancy.pages[pool.name][node] for pool in pools)
        )
        for node in machine.homes
    }


def holds(room, task, count, home):
    if task.numa_nodes:
        return len(home) == task.numa_nodes and all(room[node] >= count // len(home) for node in home)
    return all(room[node] for node in home) and sum(room[node] for node in home) >= count


def device_score(machine, free, wants, seat):
    scores = [Score()]
    for want in wants:
        names = [name for name in want.candidates if name in free or not want.taken]
        names = [name for name in names if devices.is_allowed(machine, seat, want, name)]
        if len(names) < want.count:
            return None
        names.sort(key=lambda name: machine.reach(seat.home, name))
        scores.append(devices.cost(machine, seat.home, want, names[: want.count]))
    return total(scores)


def width_limits(machine, task):
    empty = Vacancy(Usage(machine))
    wants = [want for want in task.wants if want.policy == "restricted"]
    seats = (cpus.Seat(0, frozenset(home), (), ()) for home in subsets(machine.homes, len(machine.homes)))
    for_devices = next((len(seat.home) for seat in seats if device_score(machine, empty.devices, wants, seat)), 0)
    limits = {}
    for count in task.counts:
        room = rooms(machine, empty, task, count, [pool for pool in task.pools if pool.policy == "restricted"])
        for_cpus = next((len(home) for home in subsets(machine.homes, count) if holds(room, task, count, home)), 0)
        limits[count] = max(for_cpus, for_devices)
    return limits


def unaligned_score(vacancy, task, seat):
    off_home = 0
    for pool in task.pools:
        if pool.policy not in ("none", *MUST_ALIGN):
            beside = sum(vacancy.pages[pool.name][node] for node in seat.home)
            off_home += PAGE_BYTES[pool.name] * max(0, pool.pages - beside)
    return Score(unaligned=1, off_home=off_home)


def scopes(machine, vacancy, task):
    """Yields the nodes that may be home, and the scope that they make, if each pool has enough in reach."""
    if "single-socket" in task.policies:
        found = [(nodes, (("single-socket", nodes),)) for nodes in map(machine.nodes_of, machine.sockets)]
    else:
        found = [(machine.homes, ())]
    for nodes, scope in found:
        reach = [(pool, dict(scope).get(pool.policy, machine.nodes)) for pool in task.pools]
        if all(sum(vacancy.pages[pool.name][node] for node in sources) >= pool.pages for pool, sources in reach):
            yield sorted(nodes), scope


def scores(machine, vacancy, task, count, widest):
    required = rooms(machine, vacancy, task, count, [pool for pool in task.pools if pool.policy in MUST_ALIGN])
    aligned = rooms(machine, vacancy, task, count, [pool for pool in task.pools if pool.policy != "none"])
    for nodes, scope in scopes(machine, vacancy, task):
        for home in subsets([node for node in nodes if required[node]], widest):
            if not holds(required, task, count, home):
                continue
            seat = cpus.Seat(count, frozenset(home), (), scope)
            if for_devices := device_score(machine, vacancy.devices, task.wants, seat):
                for_memory = Score() if holds(aligned, task, count, home) else unaligned_score(vacancy, task, seat)
                yield total([seat_score(machine, task, seat), for_devices, for_memory])


def listed_score(machine, vacancy, task):
    """For one listed CPU with soft memory, which is how the scenarios fragment a machine."""
    seat = cpus.bare_seat(machine, task, task.cpu_list)
    if not task.cpu_list <= vacancy.cpus or not any(scopes(machine, vacancy, task)):
        return None
    for_memory = unaligned_score(vacancy, task, seat)
    return total([seat_score(machine, task, seat), for_memory if for_memory.off_home else Score()])


def best(machine, vacancy, tasks):
    (task,) = tasks
    if task.cpu_list:
        return listed_score(machine, vacancy, task)
    limits = width_limits(machine, task) if task.cpu_policy == "restricted" else {}
    for count in sorted(task.counts, reverse=not task.prefers_least):
        widest = 1 if "single-numa-node" in task.policies else min(count, limits.get(count, count))
        if found := min(scores(machine, vacancy, task, count, widest), default=None):
            return found
    return None
