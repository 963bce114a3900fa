"""Request keys, site settings and habits, case by case."""

import pytest

from support.program import EXAMPLES, ids

EDGE, MEDIUM, RAN, SMP = (EXAMPLES / f"{name}.yaml" for name in ("edge", "medium", "ran", "smp"))
GIB = 1 << 30


def machine(*nodes, **keys):
    return {"name": "host", "numa": [{"socket": i, "memory": "16G"} | node for i, node in enumerate(nodes)]} | keys


def gpus(*nodes):
    return [{"name": f"gpu{i}", "kind": "gpu", "numa": node} for i, node in enumerate(nodes)]


def names(grant):
    return [device["name"] for device in grant["devices"]]


def test_the_edge_case(berth):
    request = ["--cpus", 8, "--hugepages", "1Gi=32Gi", "--device", "vf=1"]
    policy = "cpu=single-numa-node,memory=single-numa-node,vf=best-effort"
    assert berth.json("plan", "--machine", EDGE, *request, "--policy", policy) == {
        "status": "placed",
        "name": None,
        "host": "edge",
        "optimal": True,
        "cpus": "4-11",
        "held": "4-11",
        "home": [1],
        "memory": {},
        "hugepages": {"1Gi": {"1": 32}},
        "devices": [{"name": "ens1f0v0", "kind": "vf", "pci": None, "numa": [0], "distance": 21, "local": False}],
        "mem_nodes": [1],
        "mem_mode": "bind",
        "notes": ["vf ens1f0v0 is remote, distance 21"],
    }


def test_memory_is_granted_to_the_byte(berth):
    assert sum(berth.place(MEDIUM, {"cores": 11, "mem": 100_000_001})[0]["memory"].values()) == 100_000_001


def test_cpus_that_fit_under_one_l3_get_the_tightest(berth):
    host = machine({"cores": 12, "cores-per-l3": 4})
    grants = berth.place(host, {"cores": 3}, {"cores": 2}, {"cores": 1}, {"cores": 4})
    assert [grant["cpus"] for grant in grants] == ["0-2", "4-5", "3", "8-11"]


@pytest.mark.parametrize(("packing", "homes"), [("fill", [[0], [0], [0]]), ("balance", [[0], [1], [0]])])
def test_packing(berth, packing, homes):
    assert [grant["home"] for grant in berth.place(MEDIUM, *[{"cores": 2}] * 3, config={"packing": packing})] == homes


def test_wide_jobs_fill_a_used_board_first(berth):
    assert berth.place(SMP, {"cpu-list": 100}, {"cores": 12})[1]["home"] == [12, 13]


def test_a_wide_job_takes_an_empty_node_whole_and_the_rest_from_a_used_one(berth):
    grants = berth.place(machine({"cores": 8}, {"cores": 8}), {"cores": 2}, {"cores": 10})
    assert [grant["cpus"] for grant in grants] == ["0-1", "2-3,8-15"]


def test_cores_beside_a_free_device_are_kept(berth):
    assert berth.place(machine({"cores": 4}, {"cores": 4}, devices=gpus(0)), {"cores": 2})[0]["home"] == [1]


def test_shared_threads_fill_a_core_before_breaking_another(berth):
    grants = berth.place(RAN, *[{"cpus": 1, "smt": "share"}] * 2, {"cores": "1-"})
    assert len(ids(grants[2]["cpus"])) == 76 - 2


def test_spread_is_even(berth):
    (grant,) = berth.place(EDGE, {"cores": 14, "policy": {"cpu": "spread"}})
    assert [len(ids(grant["cpus"]) & ids(node)) for node in ("0-3", "4-11", "12-27")] == [4, 5, 5]


def test_linked_gpus_go_together_and_stay_together(berth):
    host = machine(
        {"cores": 8}, devices=gpus(0, 0, 0, 0, 0, 0), links=[["gpu0", "gpu3"], ["gpu1", "gpu4"], ["gpu2", "gpu5"]]
    )
    grants = berth.place(host, *({"cores": 1, "devices": {"gpu": count}} for count in (2, 1, 1, 2)))
    assert [names(grant) for grant in grants] == [["gpu0", "gpu3"], ["gpu1"], ["gpu4"], ["gpu2", "gpu5"]]


def test_links_choose_between_equal_homes(berth):
    host = machine({"cores": 4}, {"cores": 4}, devices=gpus(0, 0, 1, 1), links=[["gpu2", "gpu3"]])
    assert berth.place(host, {"cores": 1, "devices": {"gpu": 2}})[0]["home"] == [1]


def test_a_nic_shares_its_gpus_switch(berth):
    nics = [{"name": f"ib{i}", "kind": "nic", "numa": 0, "switch": switch} for i, switch in enumerate("ab")]
    host = machine({"cores": 4}, devices=[*nics, gpus(0)[0] | {"switch": "b"}])
    assert names(berth.place(host, {"devices": {"nic": 1, "gpu": 1}})[0]) == ["ib1", "gpu0"]


def test_cores_follow_the_gpus(berth):
    (grant,) = berth.place(
        machine({"cores": 16}, {"cores": 16}, devices=gpus(0, 0, 0, 1)), {"cores": 8, "devices": {"gpu": 4}}
    )
    assert len(ids(grant["cpus"]) & ids("0-15")) == 6


@pytest.mark.parametrize(
    ("devices", "cores", "memory"),
    [({"gpu:gpu0": 1}, 12, 16), ({"gpu:gpu1": 1}, 4, 6), ({"gpu": 3}, 12, 18), ({"gpu": 4}, 24, 34)],
)
def test_gpus_without_a_count_bring_their_share(berth, devices, cores, memory):
    host = machine({"cores": 12}, {"cores": 12, "memory": "18G"}, devices=gpus(0, 1, 1, 1))
    (grant,) = berth.place(host, {"devices": devices})
    assert (len(ids(grant["cpus"])), sum(grant["memory"].values())) == (cores, memory * GIB)


def test_a_device_of_unknown_locality_says_so(berth):
    host = machine({"cores": 2}, {"cores": 2}, devices=[{"name": "card", "kind": "accel"}])
    (grant,) = berth.place(host, {"devices": {"accel": 1}, "policy": "single-numa-node"})
    assert (grant["devices"][0]["local"], grant["devices"][0]["locality"]) == (True, "unknown")
    assert grant["notes"] == ["accel card is of unknown locality, and counts as local"]


@pytest.mark.parametrize(
    ("requests", "note"),
    [
        ([{"mem": 32}], "mem is only 32 bytes; a size without a unit counts bytes"),
        ([{"mem": "6G"}], "2Gi of memory is remote, on node 0, distance 21"),
        ([{"cores": 5, "near": "ens1f0"}], "nic ens1f0 is remote, distance 21"),
        ([{"cores": 12}, {"cores": 10}], "the CPUs span nodes 1-2, though one node is large enough"),
        ([{"cores": 28, "mem": "12G"}], "memory is not beside each home node in proportion to its CPUs"),
    ],
)
def test_a_placement_says_which_preference_it_missed(berth, requests, note):
    assert berth.place(EDGE, *requests)[-1]["notes"] == [note]


def test_exclusive_holds_more_than_it_grants(berth):
    grant, rest, more = berth.place(RAN, {"cores": 1, "exclusive": "socket"}, {"cores": "1-", "mem": "30G"}, {"mem": 1})
    assert (grant["cpus"], grant["held"], grant["held_nodes"]) == ("2-3", "2-39", [0])
    assert (rest["cpus"], more["status"]) == ("42-79", "busy")


def test_an_early_task_does_not_take_what_a_later_one_needs(berth):
    tasks = [{"cores": 4}, {"cores": 3}, {"cores": 3}]
    (grant,) = berth.place(
        machine({"cores": 6}, {"cores": 4, "memory": "1G"}), {"tasks": tasks, "policy": "single-numa-node"}
    )
    assert [task["home"] for task in grant["tasks"]] == [[1], [0], [0]]
    assert grant["cpus"] == "0-9"


def test_tasks_with_a_range_share_evenly(berth):
    (grant,) = berth.place(MEDIUM, {"tasks": 4, "cores": "1-"})
    assert [len(ids(task["cpus"])) for task in grant["tasks"]] == [4] * 4


def test_many_tasks_are_decided_by_counting(berth):
    strict = {"cores": 3, "policy": "single-numa-node"}
    too_many, most = berth.place(SMP, strict | {"tasks": 65}, strict | {"tasks": 64})
    assert (too_many["status"], most["status"], most["optimal"]) == ("never", "placed", True)


def test_a_search_cut_short_says_so(berth):
    count = 96
    distances = [
        [10 if a == b else 20 + (a * b * 7919 + (a + b) * 104729) % 61 for b in range(count)] for a in range(count)
    ]
    (grant,) = berth.place(machine(*[{"cores": 1}] * count, distances=distances), {"cores": 40})
    assert (len(grant["home"]), grant["optimal"]) == (40, False)


def test_a_search_cut_short_with_no_placement_is_undecided(berth):
    # Even sizes cannot fill odd nodes. Only the search over counts notices that, and these are too many kinds for it.
    tasks = [{"cores": size, "mem": f"{i + 1}M"} for i, size in enumerate([2] * 50 + [4] * 20 + [6] * 14)]
    request = {"tasks": tasks, "policy": "single-numa-node"}
    answer = berth.json("plan", "--machine", machine(*[{"cores": 9}] * 32), "--request", request, status=75)
    assert answer["status"] == "undecided"


@pytest.mark.parametrize(
    ("has", "status"),
    [
        ("sockets=2,cpus=16-", "placed"),
        ("cores=8,16,numa-nodes=1-2", "placed"),
        ("memory=132G,name=med*", "placed"),
        ({"cpus": [8, 16]}, "placed"),
        ("memory=140G", "never"),
        ("cpus=2", "never"),
        ("arch=x86_64", "never"),
    ],
)
def test_host_has_selects_and_allocates_nothing(berth, has, status):
    (answer,) = berth.place(MEDIUM, {"cpus": 2, "host-has": has})
    assert (answer["status"], answer.get("cpus", "0-1")) == (status, "0-1")


def test_partitions(berth):
    answers = berth.place(MEDIUM, {"partition": "smp,batch"}, {"partition": ["smp"]}, config={"partitions": ["batch"]})
    assert [answer["status"] for answer in answers] == ["placed", "never"]


def test_the_sites_policies_are_defaults(berth):
    config = {"policy": {"cpu": "single-numa-node"}}
    answers = berth.place(MEDIUM, {"cores": 9}, {"cores": 9, "policy": "best-effort"}, config=config)
    assert [answer["status"] for answer in answers] == ["never", "placed"]


def test_the_sites_reserve_adds_to_the_machines(berth):
    (grant,) = berth.place(RAN, {"cores": "1-", "mem": "56G"}, config={"reserved": {"cpus": 2, "memory": "4G"}})
    assert (grant["cpus"], grant["memory"]) == ("4-39,42-79", {"0": 28 * GIB, "1": 28 * GIB})


@pytest.mark.parametrize(("device", "key"), [("vf", "vf:ens1f0"), ("vf:ens1f0v3", "vf:ens1f0")])
def test_a_policy_holds_for_the_devices_that_its_key_covers(berth, device, key):
    request, policy = {"cores": 8, "devices": {device: 1}}, {"policy": {key: "single-numa-node"}}
    assert berth.place(EDGE, request | policy)[0]["status"] == "never"
    assert berth.place(EDGE, request, config=policy)[0]["status"] == "never"


def test_a_range_over_tasks_that_fills_the_machine_is_proven_best(berth):
    (grant,) = berth.place(SMP, {"tasks": 4, "cores": "1-"})
    assert ([len(task["home"]) for task in grant["tasks"]], grant["optimal"]) == ([8] * 4, True)


def test_listed_tasks_that_just_fit_are_found_room(berth):
    sizes = [9, 7, 8, 5, 3, 7, 6, 3, 6, 6, 4, 7, 5, 4, 9, 4, 3, 6, 5, 5, 8, 5, 3]
    request = {"tasks": [{"cores": size} for size in sizes], "policy": "single-numa-node"}
    (grant,) = berth.place(machine(*[{"cores": 16, "socket": i // 2} for i in range(8)]), request)
    assert [len(ids(task["cpus"])) for task in grant["tasks"]] == sizes


def test_groups(berth):
    config = {"groups": {"front": "0-2", "back": "8-15"}}
    (grant,) = berth.place(SMP, {"cores": "1-", "policy": "single-group"}, config=config)
    assert grant["home"] == list(range(8, 16))


def test_isolated_memory_spans_only_nodes_that_it_has_to_itself(berth):
    small, wide = {"cores": 1, "mem": "1G"}, {"cores": 1, "mem": "100G"}
    for requests in ([small, wide], [wide, small]):
        assert berth.place(MEDIUM, *requests)[1]["status"] == "placed"
        assert berth.place(MEDIUM, *requests, config={"isolate-memory": True})[1]["status"] == "busy"


def test_a_drained_node_keeps_its_devices_and_a_drained_nic_takes_its_vfs(berth):
    vf = {"devices": {"vf": 1}}
    events = [
        {"drain": "numa:0"},
        {"alloc": "a", "request": vf},
        {"drain": "device:ens1f0"},
        {"alloc": "b", "request": vf},
    ]
    events += [{"resume": "device:ens1f0v5"}, {"alloc": "c", "request": vf}]
    a, b, c = berth.replay(EDGE, events)[1::2]
    assert (a["devices"][0]["local"], b["status"], names(c)) == (False, "busy", ["ens1f0v5"])


def test_a_job_leaves_a_free_block_whole_rather_than_fill_the_fullest_node(berth):
    machine = {"numa": [{"id": node, "cores": 12, "memory": "1Gi"} for node in (0, 1)]}
    # They leave 4 and 7 cores free.
    answers = berth.place(machine, {"cores": 8}, {"cores": 5}, {"cores": 1})
    assert [answer["home"] for answer in answers] == [[0], [1], [1]]
