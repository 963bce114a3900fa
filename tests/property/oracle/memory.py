"""The best pages for tasks whose CPUs are chosen.

The search sets every aligned share aside rounded up, which is what berth promises. Under `mem-kind` a grant may do
better by a page: shares that come from one node need not each be rounded up.
"""

from collections import Counter
from itertools import combinations_with_replacement, product

from property.oracle.model import PAGE_BYTES, Score

MUST_ALIGN = ("restricted", "single-numa-node")


def may_be_home(machine, task, seat):
    """A hard policy binds memory even if no amount is asked for, so there has to be some where it binds."""
    policy = task.pools[0].policy
    if policy in MUST_ALIGN:
        return task.mem_kind != "dram" or not seat.home & machine.memoryless
    return bool(set(within_policy(machine, task, policy, seat)) - machine.memoryless)


def within_policy(machine, task, policy, seat):
    return machine.suppliers(task.mem_kind, dict(seat.scopes).get(policy, machine.nodes))


def has_play(tasks):
    return any(task.mem_kind != "dram" for task in tasks)


def spreads(pages, nodes):
    """Every way to draw this many pages from these nodes."""
    return [Counter(draw) for draw in combinations_with_replacement(nodes, pages)]


def aligned_draws(machine, task, pool, seat, given):
    """Yields the pages taken by node, and the pages that must be free for that: the shares rounded up."""
    whole = sum(weight for _, weight in seat.weights)
    options = []
    for node, weight in seat.weights:
        down, up = pool.pages * weight // whole, -(-pool.pages * weight // whole)
        local = machine.suppliers(task.mem_kind, [node])
        ways = [(a, a + b) for share in {down, up} for a in spreads(share, local) for b in spreads(up - share, local)]
        # Only for speed: a wide home has too many roundings to try them all against a grant.
        options.append([way for way in ways if given is None or not way[0] - given])
    for shares in product(*options):
        taken, needed = (sum(column, Counter()) for column in zip(*shares))
        if sum(taken.values()) == pool.pages:
            yield taken, needed


def draws(machine, task, pool, seat, aligned, given):
    if pool.policy in MUST_ALIGN or (aligned and pool.policy != "none"):
        options = list(aligned_draws(machine, task, pool, seat, given))
        if given is None:
            return options
        return [(given, given if has_play([task]) else needed) for taken, needed in options if taken == given]
    nodes = within_policy(machine, task, pool.policy, seat)
    if given is None:
        return [(taken, taken) for taken in spreads(pool.pages, nodes)]
    return [(given, given)] if sum(given.values()) == pool.pages and set(given) <= set(nodes) else []


def bytes_off_home(machine, pool, seat, taken):
    if pool.policy == "none":
        return 0
    return PAGE_BYTES[pool.name] * sum(pages for node, pages in taken.items() if not machine.attached[node] & seat.home)


def least_off_home(free, options_by_task):
    """For one pool. A state is what the tasks so far leave of each node."""
    reached = {tuple(free.values()): 0}
    for options in options_by_task:
        before, reached = reached, {}
        for (state, so_far), (needed, off) in product(before.items(), options):
            left = tuple(pages - needed[node] for node, pages in zip(free, state))
            if min(left) >= 0:
                reached[left] = min(so_far + off, reached.get(left, so_far + off))
    return min(reached.values(), default=None)


def reaches(machine, vacancy):
    """The sets of nodes that one task's memory may lie in. Isolation allows any unshared nodes, or one shared one."""
    if not machine.isolates:
        return [set(machine.nodes)]
    return [set(machine.nodes) - vacancy.booked_nodes, *({node} for node in vacancy.booked_nodes - vacancy.held_nodes)]


def attempt(machine, vacancy, tasks, seats, aligned, reach, given):
    """The fewest bytes off the homes, once each task's alignment and reach are fixed; or None."""
    result = 0
    for index, name in enumerate(PAGE_BYTES):
        options_by_task = []
        for rank, (task, seat) in enumerate(zip(tasks, seats)):
            pool = task.pools[index]
            options = draws(machine, task, pool, seat, aligned[rank], given[rank][name] if given else None)
            options_by_task.append(
                [
                    (needed, bytes_off_home(machine, pool, seat, taken))
                    for taken, needed in options
                    if set(needed) <= reach[rank]
                ]
            )
        off = least_off_home(vacancy.pages[name], options_by_task)
        if off is None:
            return None
        result += off
    return result


def best(machine, vacancy, tasks, seats, given=None):
    """The least score, or None. `given` pins each task's pages by pool and node, to grade a grant."""
    if not all(may_be_home(machine, task, seat) for task, seat in zip(tasks, seats)):
        return None
    for unaligned in range(len(tasks) + 1):
        found = {
            attempt(machine, vacancy, tasks, seats, aligned, reach, given)
            for aligned in product((True, False), repeat=len(tasks))
            if aligned.count(False) == unaligned
            for reach in product(reaches(machine, vacancy), repeat=len(tasks))
        } - {None}
        if found:
            return Score(unaligned=unaligned, off_home=min(found))
    return None
