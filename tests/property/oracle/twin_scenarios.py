"""Random machines of 8 to 12 nodes in pairs and quads, much alike and fragmented, and single tasks for them.

berth skips a node while an equally far twin is as good, so the cases that matter are near ties.
"""

from property.oracle.history import Scenario
from property.oracle.model import Machine
from property.oracle.tiny_scenarios import PAGE, random_drain, some, text


def tiring_groups(nodes):
    """Groups that leave `single-group` no constraint, since the last has every node.

    After its search, berth spends a few thousand steps on ties, with no pruning among twins. On machines this small
    that would repair any wrong pruning, so the groups before the last are there to use those steps up.
    """
    return {f"decoy{n}": nodes[:1] for n in range(200)} | {"whole": nodes}


def through_groups(rng, request):
    """Mostly sends the request through the tiring groups, by a key that has no policy yet."""
    unset = [key for key in ("cpu", "memory") if key not in request["policy"]]
    if unset and rng.random() < 0.8:
        request["policy"][unset[0]] = "single-group"
    return request


def random_distances(rng, clusters):
    """Nodes of one cluster are twins. Clusters differ in how tight they are, and some are looser than their gaps."""
    size = max(clusters) + 1
    within = rng.choice([[12], [11, 12, 16], [12, 24], [24]])
    between = rng.choice([[21], [20, 32], [16, 21, 32]])
    apart = [[rng.choice(within if a == b else between) for b in range(size)] for a in range(size)]
    if rng.random() < 0.7:
        apart = [[apart[min(a, b)][max(a, b)] for b in range(size)] for a in range(size)]
    return [[10 if i == j else apart[a][b] for j, b in enumerate(clusters)] for i, a in enumerate(clusters)]


def random_devices(rng, clusters):
    nodes = range(len(clusters))
    entries = [{"name": f"gpu{n}", "kind": "gpu"} for n in range(rng.choice([4, 6, 8]))]
    entries += [{"name": f"nic{n}", "kind": "nic", "vfs": 2} for n in range(rng.randint(2, 4))]
    for entry in entries:
        node = rng.choice(nodes)
        entry["numa"] = [node] if rng.random() < 0.7 else [n for n in nodes if clusters[n] == clusters[node]]
    return entries


def random_machine(rng):
    size = rng.choice([8, 8, 8, 8, 9, 9, 10, 12])
    each = rng.choice([2, 2, 3, 4, 4])
    clusters = [node // each for node in range(size)]
    if rng.random() < 0.3:
        rng.shuffle(clusters)
    counts, pages = rng.choice([[2], [3], [4], [2, 2, 3], [2, 4]]), rng.choice([[8], [8, 8, 4], [2, 6, 12]])
    numa, cpus = [], []
    for node in range(size):
        first = sum(map(len, cpus))
        cpus.append(range(first, first + rng.choice(counts)))
        memory = {"memory": PAGE * rng.choice(pages), "hugepages": {"2Mi": rng.choice([0, 2, 2, 4])}}
        numa.append({"id": node, "cores": [str(cpu) for cpu in cpus[node]], **memory})
    halves = [[cpu for node in range(size) if clusters[node] % 2 == half for cpu in cpus[node]] for half in (0, 1)]
    return {
        "name": "twins",
        "numa": numa,
        "distances": random_distances(rng, clusters),
        "sockets": [text(half) for half in halves],
        "l3": [text(own) for own in cpus],
        "groups": tiring_groups(list(range(size))),
        "devices": random_devices(rng, clusters),
    }


def random_filler(rng, machine):
    """A job that takes a little of one node."""
    return {"cpu-list": str(rng.choice(sorted(machine.node_of))), "mem": PAGE * rng.randint(0, 7)}


def random_request(rng):
    count = rng.randint(2, 13)
    request = {"cores": count}
    if rng.random() < 0.15:
        # With nothing else to tell nodes apart, the distances between them decide.
        return request | {"policy": {"cpu": "single-group"}}
    if rng.random() < 0.1:
        nodes = rng.randint(2, 5)
        request = {"numa-nodes": nodes, "cores": nodes * rng.randint(1, 3)}
    elif rng.random() < 0.1:
        request = {"cores": f"{count}-{count + 2}", "range": rng.choice(["most", "least"])}
    if rng.random() < 0.75:
        request["mem"] = PAGE * rng.randint(1, rng.choice([2, 5]) * count)
    if rng.random() < 0.25:
        request["hugepages"] = {"2Mi": rng.randint(1, count)}
    request["devices"] = {kind: rng.randint(1, 3) for kind in ("gpu", "vf", "nic") if rng.random() < 0.3}
    if rng.random() < 0.15:
        request["near"] = some(rng, ["gpu0", "nic0", "nic1"], 2)
    shared = ["restricted", "restricted", "none", "best-effort", "single-socket"]
    chances = [("cpu", 0.3, [*shared, "spread", "spread"]), ("memory", 0.3, shared), ("hugepages", 0.3, shared)]
    chances += [(key, 0.4, [*shared, "local-first"]) for key in ("gpu", "vf", "nic", "near")]
    request["policy"] = {key: rng.choice(policies) for key, chance, policies in chances if rng.random() < chance}
    return through_groups(rng, request)


def scenario(rng):
    description = random_machine(rng)
    config = {"packing": rng.choice(["fill", "balance"])}
    machine = Machine(description, config)
    events = [{"alloc": f"filler{n}", "request": random_filler(rng, machine)} for n in range(rng.choice([0, 3, 6, 9]))]
    for number in range(8):
        if rng.random() < 0.1:
            events.append(random_drain(rng, machine))
        events.append({"alloc": f"job{number}", "request": random_request(rng)})
        if rng.random() < 0.85:
            events.append({"release": f"job{number}"})
    return Scenario(description, config, events)
