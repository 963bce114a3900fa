"""A refusal names the resource, gives the numbers, and suggests only what fits."""

import shlex

import pytest

from support.program import EXAMPLES

EDGE = ["--machine", EXAMPLES / "edge.yaml"]
RAN = ["--machine", EXAMPLES / "ran.yaml"]
FUNCTION = "--cpus 8 --hugepages 1Gi=32Gi --device vf=1"

NEVER = [
    (
        f"{FUNCTION} --policy single-numa-node",
        "vf",
        "node 0 has 4 of the 8 cores and 16Gi of the 32Gi of 1Gi huge pages; nodes 1-2 each have no vf",
        ["--policy vf=best-effort"],
    ),
    (
        "--cpus 8 --device vf=1 --policy restricted",
        "vf",
        "node 0 has 4 of the 8 cores",
        ["--policy cpu=best-effort", "--policy vf=best-effort", "--cpus 4"],
    ),
    ("--cores 30", "cpu", "edge has 28: node 0 has 4 cores; node 1 has 8 cores; node 2 has 16 cores", ["--cores 28"]),
    ("--numa-nodes 4", "cpu", "4 nodes with 1 core each, and edge has 3", ["--numa-nodes 3"]),
    ("--mem 13G", "memory", "needs 13Gi of memory, and edge has 12Gi", ["--mem 12Gi"]),
    ("--hugepages 2Mi=1", "hugepages", "2Mi of 2Mi huge pages, and edge has none", []),
    ("--device vf=9", "vf", "node 0 has 8 vf", ["--device vf=8"]),
    ("--device vf:ens1f9=1", "vf:ens1f9", 'no vf called "ens1f9"; did you mean "ens1f0"?', []),
    ("--near ib0", "near", 'no device called "ib0"', []),
    ("--cpu-list 27-29", "cpu", "CPUs 28-29 are offline or not on this host", []),
    (
        "--sockets 3 --cores-per-socket 5",
        "cpu",
        "3 sockets with 5 cores each, and edge has 2: socket 0 has 4",
        ["--cores-per-socket 4", "--sockets 2"],
    ),
    (
        "--cores 20 --policy single-socket",
        "cpu",
        "socket 2 has 16 of the 20 cores",
        ["--policy cpu=best-effort,memory=best-effort", "--cores 16"],
    ),
    (
        "--cores 4 --tasks 8 --policy cpu=single-numa-node",
        "tasks",
        "8 tasks are asked for, and there is room for at most 7",
        ["--cores 3", "--tasks 7"],
    ),
    ("--policy cpu=single-group", "cpu", "the site's config defines none", ["--policy cpu=best-effort"]),
    ("--core-kind efficiency", "cpu", "1 efficiency core, and edge has none", ["--core-kind performance"]),
    ("--mem 1G --mem-kind hbm", "memory", "1Gi of hbm memory", ["--mem-kind dram"]),
    ("--host-has sockets=2", "host", "sockets=2, and edge has 3", []),
    (
        "--cores 28 --mem 12G --policy memory=restricted",
        None,
        "no set of nodes meets memory=restricted, each giving memory in proportion",
        ["--policy memory=best-effort", "--cores 12", "--mem 7Gi"],
    ),
]


def check_suggestions(berth, request, answer):
    for change in answer["would_fit"]:
        assert berth.json("plan", *request, *shlex.split(change))["status"] == "placed"


@pytest.mark.parametrize(("flags", "resource", "numbers", "would_fit"), NEVER, ids=[case[0] for case in NEVER])
def test_never(berth, flags, resource, numbers, would_fit):
    request = [*EDGE, *flags.split()]
    answer = berth.json("plan", *request, status=69)
    assert (answer["status"], answer.get("resource"), answer["would_fit"]) == ("never", resource, would_fit)
    assert numbers in answer["reason"]
    check_suggestions(berth, request, answer)


@pytest.mark.parametrize(
    ("flags", "numbers", "change"),
    [
        ("--cores 10 --policy cpu=single-numa-node", "node 0 has 4 of the 10 cores free; node 1 has 9", "--cores 9"),
        ("--exclusive host", "ran has 2 other grants", "--exclusive none"),
        ("--exclusive numa", "where exclusive=numa finds no other job", "--exclusive none"),
        ("--cpus 27", "the job needs 14 cores, and ran has 13 free", "--smt share"),
        ("--cpu-list 2", "CPU 2 is held by other jobs", None),
    ],
)
def test_busy(berth, flags, numbers, change):
    berth.run("alloc", *RAN, "--name", "a", "--cpu-list", "2-31")
    berth.run("alloc", *RAN, "--name", "b", "--cpu-list", "42-60")
    answer = berth.json("plan", *RAN, *flags.split(), status=75)
    assert answer["status"] == "busy"
    assert numbers in answer["reason"]
    assert change in answer["would_fit"] if change else answer["would_fit"] == []
    check_suggestions(berth, [*RAN, *flags.split()], answer)


def test_drains_and_reserves_are_named(berth):
    assert "reserved: CPUs 0-1,40-41" in berth.run("plan", *RAN, "--cores", 40, status=69).stdout
    berth.run("drain", *RAN, "socket:1")
    assert "drained: CPUs 40-79, the memory of node 1" in berth.run("plan", *RAN, "--cores", 30, status=75).stdout


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--mem 9G", "has 7Gi after its reserve"),
        ("--cpus 20", "the 20 CPUs asked for take 10 whole cores"),
        ("--mem 70G --mem-kind cxl", "node 2 has 64Gi of cxl memory"),
        ("--cpu-list 8 --policy memory=restricted", "there is no memory on node 1"),
    ],
)
def test_causes_that_the_numbers_would_hide(berth, flags, words):
    nodes = [{"cores": 4, "threads": 2, "memory": memory} for memory in ("8G", 0)]
    machine = {"numa": [*nodes, {"kind": "cxl", "near": 1, "memory": "64G"}], "reserved": {"memory": "1G"}}
    assert words in berth.run("plan", "--machine", machine, *flags.split(), status=69).stdout


def test_a_gpu_job_is_offered_the_most_cores_that_fit(berth):
    machine = {"numa": [{"cores": 8, "memory": "8G"}], "devices": [{"name": "gpu0", "kind": "gpu", "numa": 0}]}
    events = [{"alloc": "a", "request": {}}, {"alloc": "b", "request": {"devices": {"gpu": 1}}}]
    assert berth.replay(machine, events, "--explain")[1]["would_fit"] == ["--cores 7"]


def test_nodes_of_which_the_same_is_true_share_a_clause(berth):
    answer = berth.json(
        "plan", "--machine", EXAMPLES / "smp.yaml", "--cores", 9, "--policy", "cpu=single-numa-node", status=69
    )
    assert answer["reason"].endswith("nodes 0-31 each have 8 of the 9 cores")


def test_replay_suggests_only_when_asked(berth):
    events = [{"alloc": "a", "request": {"cores": 30}}]
    assert "would_fit" not in berth.replay(EDGE[1], events)[0]
    assert berth.replay(EDGE[1], events, "--explain")[0]["would_fit"] == ["--cores 28"]
