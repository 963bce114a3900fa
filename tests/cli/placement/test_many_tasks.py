"""Jobs of many tasks: packing them, and the layouts that people ask for."""

from collections import Counter

import pytest

from support.program import SHARED, ids, needs_shared

NODE = {"cores": 8, "cores-per-l3": 4, "memory": "16Gi"}
FOUR_NODES = {"numa": [{"id": node, "socket": node // 2, **NODE} for node in range(4)]}
RAILS = {
    "numa": [{"id": node, "socket": node, **NODE} for node in range(2)],
    "devices": [
        device | {"numa": rail // 2, "switch": f"s{rail}"}
        for rail in range(4)
        for device in ({"name": f"gpu{rail}", "kind": "gpu"}, {"name": f"ib{3 - rail}", "kind": "nic", "vfs": 4})
    ],
}


def sizes(answer):
    return [len(ids(task["cpus"])) for task in answer["tasks"]]


def test_a_packing_that_greed_misses_is_found_for_more_tasks_than_backtracking_covers(berth):
    """Each node has to take 1 large task and 11 small ones."""
    machine = {"numa": [{"cores": 16, "memory": "40Gi"}] * 48}
    tasks = [{"tasks": 48, "cores": 5, "mem": "18G"}, {"tasks": 528, "cores": 1, "mem": "2G"}]
    for policy in "single-numa-node", "best-effort":
        (answer,) = berth.place(machine, {"tasks": tasks, "policy": policy})
        assert answer["optimal"]
        assert Counter(node for task in answer["tasks"] for node in task["home"]) == dict.fromkeys(range(48), 12)


def test_tasks_that_fit_in_total_but_in_no_packing_are_never(berth):
    machine = {"numa": [{"cores": 8, "memory": f"{32 + node}Gi"} for node in range(24)]}
    tasks = [{"tasks": 20, "cores": 5}, {"tasks": 9, "cores": 4, "mem": "1G"}]
    (answer,) = berth.place(machine, {"tasks": tasks, "policy": "single-numa-node"})
    assert answer["status"] == "never"


@needs_shared
def test_too_little_aligned_memory_for_wide_tasks_is_never(berth):
    machine = SHARED / "machines/real/opteron-sparse-node-ids.xml"
    (answer,) = berth.place(machine, {"tasks": 8, "cores": 6, "mem": "11G", "policy": "memory=restricted"})
    assert answer["status"] == "never"


def test_copies_of_a_range_get_the_same_count(berth):
    assert sizes(*berth.place(FOUR_NODES, {"tasks": 3, "cores": "1-"})) == [10] * 3
    assert sizes(*berth.place(FOUR_NODES, {"tasks": 5, "cores": "1-", "policy": "single-numa-node"})) == [4] * 5
    kinds = [{"tasks": 2, "cores": "1-"}, {"tasks": 2, "cores": "1-", "mem": "1G"}]
    assert sizes(*berth.place(FOUR_NODES, {"tasks": kinds})) == [8] * 4


def test_copies_of_a_range_get_the_same_count_on_unlike_hosts(berth):
    hosts = [{"name": f"h{cores}", "machine": {"numa": [{"cores": cores, "memory": "8Gi"}]}} for cores in (6, 16)]
    (answer,) = berth.place({"hosts": hosts}, {"tasks": 2, "hosts": 2, "cores": "2-"})
    assert sizes(answer) == [6, 6]


@pytest.mark.parametrize(("level", "cores"), [("l3", 4), ("numa", 8), ("socket", 16)])
@pytest.mark.parametrize("tasks", [2, 6, 13])
def test_spread_tasks_deals_evenly(berth, level, cores, tasks):
    answer = berth.json("plan", "--machine", FOUR_NODES, "--tasks", tasks, "--cores", 2, "--spread-tasks", level)
    loads = Counter(domain for task in answer["tasks"] for domain in {cpu // cores for cpu in ids(task["cpus"])})
    assert (loads.total(), len(loads)) == (tasks, min(tasks, 32 // cores))
    assert max(loads.values()) - min(loads.values()) <= 1
    assert answer["optimal"]


def test_spread_tasks_takes_caches_of_other_nodes_first_and_yields_to_hard_rules(berth):
    request = {"tasks": 4, "cores": 1, "spread-tasks": "l3"}
    assert berth.place(FOUR_NODES, request)[0]["home"] == [0, 1, 2, 3]
    assert berth.place(FOUR_NODES, request | {"on": "numa:1"})[0]["cpus"] == "8-9,12-13"


def test_exclusive_tasks_spread_too(berth):
    request = {"tasks": 2, "cores": 1, "exclusive": "numa", "exclusive-tasks": True, "spread-tasks": "socket"}
    assert [node // 2 for node in berth.place(FOUR_NODES, request)[0]["home"]] == [0, 1]


def rails_of(task, kind):
    numbers = [int(device["name"].lstrip("gpuib")[0]) for device in task["devices"] if device["kind"] == kind]
    return sorted(numbers if kind == "gpu" else [3 - number for number in numbers])


@pytest.mark.parametrize("kind", ["vf", "nic"])
def test_each_gpu_gets_a_nic_under_its_own_switch(berth, kind):
    (answer,) = berth.place(RAILS, {"cores": 8, "devices": {"gpu": 4, kind: 4}})
    assert rails_of(answer, kind) == [0, 1, 2, 3]
    (answer,) = berth.place(RAILS, {"tasks": 4, "cores": 2, "devices": {"gpu": 1, kind: 1}})
    assert [rails_of(task, kind) for task in answer["tasks"]] == [rails_of(task, "gpu") for task in answer["tasks"]]


def test_tasks_that_are_packed_together_get_their_rails_too(berth):
    each = {"tasks": 2, "devices": {"gpu": 1, "vf": 2}}
    (answer,) = berth.place(RAILS, {"tasks": [each | {"cores": 4}, each | {"cores": 3, "mem": "10G"}]})
    assert [rails_of(task, "vf") for task in answer["tasks"]] == [2 * rails_of(task, "gpu") for task in answer["tasks"]]
