"""Wide tasks on 256 nodes at hierarchical distances, where branch and bound alone runs out of steps."""

import itertools
import random

import pytest

from property.test_search import ROUNDS, SEED

NODES = 256


def distance(one, other):
    """Fours, within sixteens, within sixty-fours."""
    return 10 + 10 * (((one ^ other).bit_length() + 1) // 2)


def distance_sum(home):
    return sum(itertools.starmap(distance, itertools.product(home, repeat=2)))


MACHINE = {
    "numa": [{"id": node, "socket": node, "cores": 4, "memory": "8Gi"} for node in range(NODES)],
    "distances": [[distance(one, other) for other in range(NODES)] for one in range(NODES)],
    "devices": [{"name": f"gpu{node}", "kind": "gpu", "numa": node} for node in range(0, NODES, 2)]
    + [{"name": f"nic{node}", "kind": "nic", "numa": node} for node in range(0, NODES, 4)],
}


@pytest.mark.parametrize(("width", "devices"), [(106, {}), (47, {"gpu": 23}), (95, {"gpu": 48, "nic": 24})])
def test_a_wide_task_fills_whole_clusters_of_the_empty_machine(berth, width, devices):
    (answer,) = berth.place(MACHINE, {"cores": 4 * width, "devices": devices})
    assert answer["optimal"]
    assert distance_sum(answer["home"]) == distance_sum(range(width))


@pytest.mark.parametrize("number", range(2 * ROUNDS))
def test_wide_tasks_are_proven_on_a_fragmented_machine(berth, number):
    rng = random.Random(f"{SEED}/hierarchy/{number}")
    requests = [
        {"cores": rng.randint(1, 4), "mem": f"{rng.randint(1, 7000)}M", "on": f"numa:{node}"}
        for node in rng.sample(range(NODES), 60)
    ]
    for policy in "memory=restricted", "best-effort", "best-effort", "best-effort":
        cores = rng.randint(80, 160)
        devices = {"gpu": cores // 8, "nic": cores // 16}
        requests.append({"cores": cores, "mem": f"{cores * rng.randint(1000, 2300)}M", "devices": devices})
        requests[-1]["policy"] = policy
    for answer in berth.place(MACHINE, *requests):
        assert (answer["status"], answer.get("optimal")) == ("placed", True)


def least_sums(taken, nodes):
    """The least step 7 within `nodes`, by width and by the cores that the home's nodes lack, up to 3."""
    if len(nodes) == 1:
        return {(0, 0): 0, (1, taken[nodes[0]]): 10}
    left, right = (least_sums(taken, half) for half in (nodes[: len(nodes) // 2], nodes[len(nodes) // 2 :]))
    sums = {}
    for (width, lack), (more, more_lack) in itertools.product(left, right):
        if lack + more_lack <= 3:
            total = left[width, lack] + right[more, more_lack] + 2 * distance(nodes[0], nodes[-1]) * width * more
            key = width + more, lack + more_lack
            sums[key] = min(total, sums.get(key, total))
    return sums


@pytest.mark.parametrize("number", range(ROUNDS))
def test_spare_cores_go_where_they_shorten_the_distances_most(berth, number):
    """A home of the least width can afford a few partly used nodes. The first that would help are seldom the best."""
    rng = random.Random(f"{SEED}/spare/{number}")
    taken = rng.choices(range(4), [6, 2, 1, 1], k=NODES)
    events = [
        {"alloc": f"filler{node}", "request": {"cores": cores, "on": f"numa:{node}"}}
        for node, cores in enumerate(taken)
        if cores
    ]
    cases = [(rng.randint(10, 100), rng.randint(1, 3)) for _ in range(20)]
    for width, spare in cases:
        events += [{"alloc": "job", "request": {"cores": 4 * width - spare}}, {"release": "job"}]
    answers = berth.replay(MACHINE, events)[-2 * len(cases) :: 2]
    sums = least_sums(taken, range(NODES))
    for (width, spare), answer in zip(cases, answers, strict=True):
        assert answer["optimal"]
        assert distance_sum(answer["home"]) == min(sums[width, lack] for lack in range(spare + 1))
