"""Tasks that are wider than a node are planted so that they just fit. See test_search.py for the seeds."""

import json
import random

from property.test_search import ROUNDS, SEED


def planted_events(rng):
    """Each task gets two nodes, and other jobs then take all that is left."""
    cores, nodes = rng.choice([4, 8, 16]), rng.choice([8, 24, 64])
    size = rng.randint(cores + 1, 2 * cores - 1)
    left, tasks = [cores] * nodes, 0
    for _ in range(20 * nodes):
        (one, other), part = rng.sample(range(nodes), 2), rng.randint(size - cores, cores)
        if left[one] >= part and left[other] >= size - part:
            left[one] -= part
            left[other] -= size - part
            tasks += 1
    policy = rng.choice(["cpu=restricted,memory=restricted", "best-effort"])
    requests = [{"cores": count, "on": f"numa:{node}"} for node, count in enumerate(left) if count]
    requests.append({"tasks": tasks, "cores": size, "mem": f"{size * 512}M", "policy": policy})
    return {"numa": [{"cores": cores, "socket": node // 2, "memory": f"{cores}Gi"} for node in range(nodes)]}, requests


def test_each_task_gets_its_two_nodes(berth):
    for number in range(16 * ROUNDS):
        machine, requests = planted_events(random.Random(f"{SEED}/wide/{number}"))
        answer = berth.place(machine, *requests)[-1]
        widths = {len(task["home"]) for task in answer.get("tasks", [])}
        assert widths == {2}, f"{answer['status']}: {json.dumps([machine, requests])}"
