"""The smallest case of each bug that the property tests found in the search."""

PAGE = 4096


def test_single_group_reaches_memory_attached_to_the_group(berth):
    machine = {
        "numa": [
            {"cores": 1, "memory": "1Gi"},
            {"cores": 1, "memory": "1Gi"},
            {"kind": "hbm", "near": 0, "memory": "1Gi"},
            {"kind": "hbm", "near": 1, "memory": "1Gi"},
        ],
        "groups": {"back": [1]},
    }
    request = {"mem-kind": "hbm", "policy": {"memory": "single-group"}}
    too_much, enough = berth.place(machine, request | {"mem": "2Gi"}, request | {"mem": "1Gi"})
    assert too_much["status"] == "never"
    assert (enough["home"], enough["memory"]) == ([1], {"3": 1 << 30})


def test_a_range_of_cpus_skips_counts_that_the_shape_does_not_divide(berth):
    machine = {"numa": [{"socket": socket, "cores": 1, "threads": 2, "memory": "1Gi"} for socket in (0, 1)]}
    for shape in ("sockets", "numa-nodes"):
        (answer,) = berth.place(machine, {"cpus": "2-3", shape: 2})
        assert answer["status"] == "never"


def test_tasks_need_the_sum_of_their_rounded_up_shares(berth):
    """The first pass let a task have a page that an earlier one had rounded away, and the backtracking did not."""
    request = {"tasks": 2, "cores": 2, "numa-nodes": 2, "mem": 3 * PAGE, "policy": {"memory": "restricted"}}
    for pages, status in (((4, 3), "never"), ((3, 4), "never"), ((4, 4), "placed")):
        machine = {"numa": [{"cores": 2, "memory": count * PAGE} for count in pages]}
        assert berth.place(machine, request)[0]["status"] == status
