"""A looser policy never does worse than a stricter one. See test_search.py for the seeds."""

import json
import random
from itertools import combinations

from property.test_search import ROUNDS, SEED

# From the strictest. Each allows all that the earlier ones do.
POLICIES = ["single-numa-node", "cpu=restricted,memory=restricted", "memory=restricted", "best-effort"]


def random_case(rng):
    """Nodes as other jobs might have left them, and tasks that nearly fill those."""
    cores = rng.choice([4, 8, 16])
    nodes = [
        {"socket": node // 2, "cores": rng.randint(cores // 2, cores), "memory": f"{rng.randint(cores, 4 * cores)}Gi"}
        for node in range(rng.choice([4, 8, 24]))
    ]
    sizes = rng.choices(range(1, cores * 3 // 4 + 1), k=rng.randint(1, 4))
    each = sum(node["cores"] for node in nodes) * rng.uniform(0.6, 1) / len(sizes)
    tasks = [{"tasks": max(int(each / n), 1), "cores": n, "mem": f"{n * rng.randint(1, 4)}G"} for n in sizes]
    return {"numa": nodes}, tasks


def rank(answer):
    """Whether it is refused, and steps 2 and 4 of the order. Lower is better."""
    if answer["status"] != "placed":
        return (1,)
    unaligned = sum("memory is" in note for note in answer["notes"])
    return 0, bool(unaligned), sum(len(task["home"]) for task in answer["tasks"])


def test_a_looser_policy_never_does_worse(berth):
    gains = set()
    for number in range(30 * ROUNDS):
        machine, tasks = random_case(random.Random(f"{SEED}/policies/{number}"))
        events = [
            event
            for policy in POLICIES
            for event in ({"alloc": "job", "request": {"policy": policy, "tasks": tasks}}, {"release": "job"})
        ]
        ranks = [rank(answer) for answer in berth.replay(machine, events)[::2]]
        for (strict, its_rank), (loose, other_rank) in combinations(zip(POLICIES, ranks), 2):
            assert other_rank <= its_rank, f"{loose} is worse than {strict}: {json.dumps([machine, tasks])}"
            gains |= {loose} if other_rank < its_rank else set()
    assert gains == set(POLICIES[1:])
