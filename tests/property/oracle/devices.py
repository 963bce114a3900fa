"""The best devices for tasks whose CPUs are chosen."""

from itertools import combinations, product

from property.oracle.model import Score, total


def is_allowed(machine, seat, want, name):
    nodes = machine.devices[name].nodes
    if want.policy in ("restricted", "single-numa-node"):
        return bool(nodes & seat.home)
    return bool(nodes & dict(seat.scopes).get(want.policy, nodes))


def cost(machine, home, want, names):
    distance = 0 if want.policy == "none" else sum(machine.reach(home, name) for name in names)
    return Score(local_first=distance) if want.policy == "local-first" else Score(distance=distance)


def choices(machine, free, wants, seat):
    """Yields the devices taken and the score, for every way to serve one task's selectors."""
    options = []
    for want in wants:
        names = [name for name in want.candidates if name in free or not want.taken]
        options.append(combinations([name for name in names if is_allowed(machine, seat, want, name)], want.count))
    for picks in product(*options):
        pairs = [(want, name) for want, names in zip(wants, picks) for name in names]
        taken = [name for want, name in pairs if want.taken]
        switches = {machine.devices[name].switch for want, name in pairs if want.policy == "single-pcie-switch"}
        if len(set(taken)) == len(taken) and len(switches) <= 1:
            yield frozenset(taken), total([Score(), *(cost(machine, seat.home, *pick) for pick in zip(wants, picks))])


def best(options_by_task):
    """The least score with no device in two tasks, or None."""
    reached = {frozenset(): Score()}
    for options in options_by_task:
        before, reached = reached, {}
        for (used, so_far), (taken, score) in product(before.items(), options):
            if not used & taken:
                together = total([so_far, score])
                reached[used | taken] = min(together, reached.get(used | taken, together))
    return min(reached.values(), default=None)
