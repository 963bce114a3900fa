"""Twin nodes with the irregular cores, sockets, caches and requests of the tiny machines.

Twins may stand in for each other only if they are alike in all of these too. With 6 or 8 nodes of a core or two, and
one task, every set of CPUs can still be tried.
"""

from property.oracle import tiny_scenarios, twin_scenarios
from property.oracle.tiny_scenarios import PAGE


def random_machine(rng):
    size, each = rng.choice([(6, 2), (6, 3), (8, 2), (8, 4)])
    sizes = rng.choice([[1], [1, 1, 2]])
    cores, first = {node: [] for node in range(size)}, 0
    for node in sorted([*cores, *rng.sample(range(size), 3)]):
        threads = rng.choice(sizes)
        cores[node].append(list(range(first, first + threads)))
        first += threads
    machine = tiny_scenarios.machine_around(rng, cores)
    for node in machine["numa"]:
        node["memory"] = min(node["memory"], PAGE * rng.choice([1, 2, 2]))
    # Nodes without CPUs make a cluster of their own.
    clusters = [min(node["id"], size) // each for node in machine["numa"]]
    groups = twin_scenarios.tiring_groups(list(cores))
    return machine | {"distances": twin_scenarios.random_distances(rng, clusters), "groups": groups}


def random_request(rng, machine):
    request = tiny_scenarios.random_task(rng, machine, 5)
    if rng.random() < 0.25:
        request = {"cores": rng.choice([2, 4, 4]), "sockets": 2, "mem": request.get("mem", 0), "policy": {}}
    # Few homes are wide under a policy that confines them, and only wide ones are pruned.
    policies = {
        key: policy for key, policy in request["policy"].items() if "single" not in policy or rng.random() < 0.3
    }
    request |= {"policy": policies, "mem": min(request.get("mem", 0), 4 * PAGE)}
    return twin_scenarios.through_groups(rng, request)


def scenario(rng):
    return tiny_scenarios.scenario_on(rng, random_machine(rng), random_request)
