"""Random machines of 12 or 13 nodes at hierarchical distances, and single tasks that want about half of one.

berth turns to its search over the distance tree only when branch and bound takes long. So there are few twins to
skip, and many devices to weigh.
"""

from property.oracle import twin_scenarios
from property.oracle.history import Scenario
from property.oracle.model import Machine
from property.oracle.tiny_scenarios import PAGE, text


def random_tree(rng, nodes, distance, distances, clusters):
    """Fills in the distances between `nodes`, and lists each cluster of them."""
    clusters.append(sorted(nodes))
    if len(nodes) == 1:
        return
    cuts = sorted(rng.sample(range(1, len(nodes)), min(rng.choice([1, 1, 2, 3]), len(nodes) - 1)))
    for one in nodes:
        for other in nodes:
            distances[one][other] = 10 if one == other else distance
    for first, end in zip([0, *cuts], [*cuts, len(nodes)]):
        random_tree(rng, nodes[first:end], max(distance - rng.choice([4, 8, 8]), 11), distances, clusters)


def random_locality(rng, clusters, size):
    """Mostly one node. Two nodes at random are seldom a cluster, which the tree cannot count exactly."""
    return rng.choices([[rng.randrange(size)], rng.choice(clusters), rng.sample(range(size), 2)], [40, 2, 1])[0]


def random_machine(rng):
    size = rng.choice([12, 12, 13])
    distances, clusters = [[0] * size for _ in range(size)], []
    random_tree(rng, rng.sample(range(size), size), 44, distances, clusters)
    counts, pages = rng.choice([[3], [3, 3, 3, 2], [4, 4, 3]]), rng.choice([[8], [8, 8, 7, 6], [4, 6, 9, 12]])
    numa, cpus = [], []
    for node in range(size):
        first = sum(map(len, cpus))
        cpus.append(range(first, first + rng.choice(counts)))
        memory = {"memory": PAGE * rng.choice(pages), "hugepages": {"2Mi": rng.choice([2, 3, 4])}}
        numa.append({"id": node, "cores": [str(cpu) for cpu in cpus[node]], **memory})
    devices = [{"name": f"gpu{n}", "kind": "gpu"} for n in range(12)]
    devices += [{"name": f"nic{n}", "kind": "nic"} for n in range(8)]
    return {
        "name": "nested",
        "numa": numa,
        "distances": distances,
        "sockets": [text(range(sum(map(len, cpus))))],
        "l3": [text(own) for own in cpus],
        "groups": twin_scenarios.tiring_groups(list(range(size))),
        "devices": [device | {"numa": random_locality(rng, clusters, size)} for device in devices],
    }


def random_request(rng):
    count = rng.randint(9, 18)
    request = {"cores": count, "mem": PAGE * rng.randint(count, 4 * count)}
    if rng.random() < 0.3:
        request["hugepages"] = {"2Mi": rng.randint(count // 2, count + 4)}
    request["devices"] = {kind: rng.randint(2, most) for kind, most in (("gpu", 10), ("nic", 7)) if rng.random() < 0.85}
    request["policy"] = {
        kind: rng.choice(["restricted", "local-first", "none"]) for kind in request["devices"] if rng.random() < 0.25
    }
    return twin_scenarios.through_groups(rng, request)


def scenario(rng):
    description, config = random_machine(rng), {"packing": "fill"}
    machine = Machine(description, config)
    fillers = [twin_scenarios.random_filler(rng, machine) for _ in range(rng.choice([0, 2, 4]))]
    events = [{"alloc": f"filler{n}", "request": request} for n, request in enumerate(fillers)]
    for number in range(4):
        events += [{"alloc": f"job{number}", "request": random_request(rng)}, {"release": f"job{number}"}]
    return Scenario(description, config, events)
