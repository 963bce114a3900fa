"""Holds a concrete grant to the hard rules, and scores it."""

from collections import Counter
from itertools import product

from property.oracle import cpus, devices, exclusive, memory
from property.oracle.model import PAGE_BYTES, Holding, total
from property.oracle.search import copies_are_equal, is_narrow_enough, seating_score
from support.program import ids


def parts_of(answer):
    return answer.get("tasks", [answer])


def pages_of(part):
    assert all(size % PAGE_BYTES["memory"] == 0 for size in part["memory"].values())
    return {
        "memory": Counter({int(node): size // PAGE_BYTES["memory"] for node, size in part["memory"].items()}),
        "2Mi": Counter({int(node): pages for node, pages in part["hugepages"].get("2Mi", {}).items()}),
    }


def devices_of(part):
    return [device["name"] for device in part["devices"]]


def holding(machine, tasks, answer):
    """What the job keeps from others, worked out from what it was granted and not from what berth says it holds."""
    held, pages, nodes, taken = set(), Counter(), set(), set()
    for task, part in zip(tasks, parts_of(answer)):
        granted = ids(part["cpus"])
        drawn = Counter({(pool, node): n for pool, draw in pages_of(part).items() for node, n in draw.items()})
        spanned = {node for _, node in drawn}
        more_cpus, more_nodes, more_devices = exclusive.extent(machine, task.exclusive, granted)
        held |= cpus.held(machine, task, granted) | (more_cpus - machine.reserved)
        pages += drawn
        nodes |= more_nodes | (spanned if machine.isolates and len(spanned) > 1 else set())
        taken |= more_devices | set(devices_of(part))
    return Holding(held, pages, nodes, taken)


def check_totals(machine, tasks, answer):
    parts = parts_of(answer)
    assert len(parts) == len(tasks)
    held = [cpu for task, part in zip(tasks, parts) for cpu in cpus.held(machine, task, ids(part["cpus"]))]
    assert len(held) == len(set(held)), "two tasks share a CPU or core"
    assert ids(answer["held"]) == holding(machine, tasks, answer).cpus
    assert ids(answer["cpus"]) == {cpu for part in parts for cpu in ids(part["cpus"])}
    assert sorted(devices_of(answer)) == sorted({name for part in parts for name in devices_of(part)})
    for pool, drawn in pages_of(answer).items():
        assert drawn == sum((pages_of(part)[pool] for part in parts), Counter())
    for part in [answer, *parts]:
        assert part["home"] == sorted(machine.nodes_of(ids(part["cpus"])))


def seats_of(machine, vacancy, task, part, width_limits):
    granted = frozenset(ids(part["cpus"]))
    assert granted <= cpus.usable(machine, vacancy, task), "a CPU is not free, or of another kind"
    assert cpus.is_as_asked(machine, task, granted), "the CPUs have another count or shape"
    assert exclusive.is_free(machine, vacancy, task.exclusive, granted), "another job is in what `exclusive` holds"
    assert set(devices_of(part)) <= vacancy.devices, "a device is not free"
    assert len(devices_of(part)) == sum(want.count for want in task.wants if want.taken)
    for device in part["devices"]:
        assert device["distance"] == machine.reach(part["home"], device["name"])
    seats = cpus.seats(machine, task, granted)
    assert seats, "the CPUs break a `single-` policy"
    limits = width_limits(machine, task) if task.cpu_policy == "restricted" else None
    # A count that fits only by the play in rounding has no limit to go by.
    if not (limits is not None and memory.has_play([task]) and seats[0].count not in limits):
        assert is_narrow_enough(task, limits, seats[0]), "the home is wider than it has to be"
    return seats


def score(machine, vacancy, tasks, answer, width_limits):
    """An answer does not say which group it chose, or which selector a device serves, so its best reading counts."""
    check_totals(machine, tasks, answer)
    parts = parts_of(answer)
    readings = []
    for seats in product(*(seats_of(machine, vacancy, *pair, width_limits) for pair in zip(tasks, parts))):
        assert copies_are_equal(tasks, seats), "the copies of a range differ"
        for_devices = devices.best(
            list(devices.choices(machine, devices_of(part), task.wants, seat))
            for task, part, seat in zip(tasks, parts, seats)
        )
        for_memory = memory.best(machine, vacancy, tasks, seats, [pages_of(part) for part in parts])
        if for_devices and for_memory:
            readings.append(total([for_devices, for_memory, seating_score(machine, tasks, seats)]))
    assert readings, "the memory breaks a hard rule" if for_devices else "the devices break a hard rule"
    return min(readings)
