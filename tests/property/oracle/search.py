"""The best score of any placement, by trying every set of CPUs, devices and pages. Only for tiny machines."""

import copy
from functools import cache
from itertools import combinations, product

from property.oracle import cpus, devices, exclusive, memory
from property.oracle.model import Score, Usage, Vacancy, total


def seat_score(machine, task, seat):
    return Score(
        preference=seat.count if task.prefers_least else -seat.count,
        width=-len(seat.home) if task.cpu_policy == "spread" else len(seat.home),
        diameter=machine.diameter(seat.home),
    )


def seating_score(machine, tasks, seats):
    shared = sum(len(set(one.domains) & set(other.domains)) for one, other in combinations(seats, 2))
    return total([Score(shared=shared), *(seat_score(machine, *pair) for pair in zip(tasks, seats))])


def copies_are_equal(tasks, seats):
    return len({seat.count for task, seat in zip(tasks, seats) if task.is_copy}) <= 1


def fewest_for_devices(machine, task):
    wants = [want for want in task.wants if want.policy == "restricted"]
    for width in range(1, len(machine.homes) + 1):
        for home in combinations(machine.homes, width):
            if any(devices.choices(machine, machine.devices, wants, cpus.Seat(0, frozenset(home), (), ()))):
                return width
    return 0


def width_limits(machine, task):
    """How wide `cpu=restricted` lets the home be, for each count that the empty machine can hold."""
    empty = Vacancy(Usage(machine))
    strict = copy.copy(task)
    strict.pools = [
        pool if pool.policy == "restricted" else pool._replace(pages=0, policy="none") for pool in task.pools
    ]
    fewest = {}
    for seat in {cpus.bare_seat(machine, task, chosen) for chosen in cpus.choices(machine, empty, task)}:
        if memory.best(machine, empty, [strict], [seat]):
            fewest[seat.count] = min(len(seat.home), fewest.get(seat.count, len(seat.home)))
    for_devices = fewest_for_devices(machine, task)
    return {count: max(width, for_devices) for count, width in fewest.items()}


def is_narrow_enough(task, limits, seat):
    return task.cpu_policy != "restricted" or len(seat.home) <= limits.get(seat.count, 0)


def seatings(machine, vacancy, tasks):
    """Every tuple of seats, one for each task, that some disjoint sets of CPUs give."""
    reached = {(frozenset(), ())}
    for task in tasks:
        limits = width_limits(machine, task) if task.cpu_policy == "restricted" else None
        options = {
            (cpus.held(machine, task, chosen), seat)
            for chosen in cpus.choices(machine, vacancy, task)
            if exclusive.is_free(machine, vacancy, task.exclusive, chosen)
            for seat in cpus.seats(machine, task, chosen)
            if is_narrow_enough(task, limits, seat)
        }
        reached = {
            (used | held, (*seats, seat))
            for (used, seats), (held, seat) in product(reached, options)
            if not used & held
        }
    return {seats for _, seats in reached if copies_are_equal(tasks, seats)}


def best(machine, vacancy, tasks):
    """None if nothing meets the hard rules. Given the seats, devices and memory do not bear on each other."""

    @cache
    def device_options(rank, home, scopes):
        return list(devices.choices(machine, vacancy.devices, tasks[rank].wants, cpus.Seat(0, home, (), scopes)))

    without_memory = []
    for seats in seatings(machine, vacancy, tasks):
        if score := devices.best(device_options(rank, seat.home, seat.scopes) for rank, seat in enumerate(seats)):
            without_memory.append((total([score, seating_score(machine, tasks, seats)]), seats))
    found = None
    for score, seats in sorted(without_memory, key=lambda pair: pair[0]):
        # Memory only adds to a score, so no later seating can win.
        if found and score >= found:
            break
        if pages := memory.best(machine, vacancy, tasks, seats):
            found = min(total([score, pages]), found or total([score, pages]))
    return found
