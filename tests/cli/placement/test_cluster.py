"""Clusters in plan, topo and replay."""

import itertools
import os
import random

import pytest

from support.batch import CAMPUS, cpus_by_host, words
from support.program import ids


def flat_host(name, cores, **more):
    return {"name": name, "machine": {"numa": [{"cores": cores, "memory": "8Gi"}]}} | more


def hosts_of(answers):
    return [answer.get("host") or answer["status"] for answer in answers]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("-l nodes=1:ppn=4", {"small01": 4}),
        ("-l nodes=1:ppn=12", {"medium01": 12}),
        ("-l nodes=1:ppn=40", {"smp": 40}),
        ("-l nodes=1:ppn=2:ib", {"medium01": 2}),
        ("-l nodes=1,partition=smp", {"smp": 1}),
        ("-l nodes=2:ppn=8", {"small01": 8, "small02": 8}),
        ("-l nodes=3:ppn=40", {"smp": 120}),
        ("-l procs=40,partition=commodity", {"small01": 8, "small02": 8, "medium01": 16, "medium02": 8}),
        ("-N3 -n7", {"small01": 5, "small02": 1, "medium01": 1}),
        ("--cores 4-", {"smp": 256}),
    ],
)
def test_one_request_runs_wherever_it_fits(berth, line, expected):
    assert cpus_by_host(berth.json("plan", "--machine", CAMPUS, *words(line))) == expected


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("--cores 300", "none of 5 hosts can hold it; "),
        ("-l procs=400", "room for 304 of its 400 cores"),
        ("-l nodes=2:ppn=2:fast", "the property fast"),
        ("-l nodes=1:fast", "the property fast"),
        ("-N6", "it needs 6 hosts, and 5 of campus can take its share"),
    ],
)
def test_a_refusal_says_why(berth, line, reason):
    answer = berth.json("plan", "--machine", CAMPUS, *words(line), status=69)
    assert reason in answer["reason"]


def test_a_job_moves_to_the_large_machine_and_back(berth):
    job = {"cores": 12}
    events = [{"alloc": name, "request": job} for name in "abc"] + [{"release": "b"}, {"alloc": "d", "request": job}]
    assert hosts_of(berth.replay(CAMPUS, events)) == ["medium01", "medium02", "smp", "ok", "medium02"]


def test_a_job_over_several_hosts_holds_and_frees_all_its_parts(berth):
    wide = {"cores": 8, "tasks": 2, "hosts": 2, "host-has": {"cores": 8}}
    one = {"cores": 1, "host-has": {"cores": 8}}
    events = [
        {"alloc": "a", "request": wide},
        {"alloc": "b", "request": one},
        {"release": "a"},
        {"alloc": "c", "request": wide},
    ]
    answers = berth.replay(CAMPUS, events)
    assert [answer["status"] for answer in answers] == ["placed", "busy", "ok", "placed"]
    assert (answers[0]["host"], "cpus" in answers[0]) == (None, False)


def test_a_drain_names_its_host(berth):
    job = {"cores": 4, "host-has": {"cores": 8}}
    events = [
        {"drain": "small01/socket:0"},
        {"drain": "small02/host"},
        *({"alloc": name, "request": job} for name in "ab"),
    ]
    answers = berth.replay(CAMPUS, [*events, {"resume": "small02/host"}, {"alloc": "c", "request": job}])
    assert hosts_of(answers[2:]) == ["small01", "busy", "ok", "small02"]
    assert answers[2]["cpus"] == "4-7"
    for target in "socket:0", "nosuch/host", "smp/socket:99":
        assert berth.replay(CAMPUS, [{"drain": target}], status=2)[0]["status"] == "error"


def test_weight_comes_before_size(berth):
    cluster = {"hosts": [flat_host("small", 2, weight=9), flat_host("large", 8, weight=1)]}
    assert hosts_of(berth.place(cluster, {"cores": 1})) == ["large"]


def test_a_large_machine_is_one_host_in_each_listing(berth):
    hosts = berth.json("topo", "--machine", CAMPUS)["hosts"]
    assert [len(host["numa"]) for host in hosts] == [2, 2, 2, 2, 32]
    assert berth.run("topo", "--machine", CAMPUS).stdout.splitlines()[-1].split()[:4] == ["smp", "32", "32", "256"]


def test_a_cluster_has_no_ledger(berth):
    assert "cluster" in berth.error("alloc", "--name", "a", "--machine", CAMPUS)


@pytest.mark.parametrize(
    ("hosts", "message"),
    [
        ([flat_host("a[1-2]", 1), flat_host("a2", 1)], "two hosts are called a2"),
        ([flat_host("a[2-1]", 1)], "a list such as node[01-40]"),
        ([flat_host("a[1-999][1-999]", 1)], "at most 65536 hosts"),
        ([{"name": "a", "machine": "missing.yaml"}], "missing.yaml"),
        ([{"name": "a", "machine": "self.json"}], "describes a cluster; expected one machine"),
        ([flat_host("a", 1, groups={"g": "3"})], "the machine has no node 3"),
    ],
)
def test_a_bad_cluster(berth, hosts, message):
    assert message in berth.error("topo", "--machine", berth.file({"hosts": hosts}, "self.json"))


def can_share_out(sizes, free, hosts, per_host):
    """Tries every way to put the tasks on the hosts."""
    for choice in itertools.product(free, repeat=len(sizes)):
        used = set(choice)
        if (
            len(used) in hosts
            and all(choice.count(host) in per_host for host in used)
            and all(sum(size for size, at in zip(sizes, choice) if at == host) <= free[host] for host in used)
        ):
            return True
    return False


def random_job(generator):
    """The sizes of its tasks, the numbers of hosts and of tasks on each that will do, and its request."""
    sizes = sorted(generator.choice([1, 2, 3, 5]) for _ in range(generator.randint(2, 5)))
    least = generator.randint(1, min(3, len(sizes)))
    hosts = range(least, generator.randint(least, 4) + 1)
    per_host = range(1, generator.randint(-(-len(sizes) // hosts[-1]), 5) + 1)
    request = {
        "tasks": [{"cores": size, "tasks": len(list(same))} for size, same in itertools.groupby(sizes)],
        "hosts": f"{hosts[0]}-{hosts[-1]}",
        "tasks-per-host": f"1-{per_host[-1]}",
    }
    return sizes, hosts, per_host, request


@pytest.mark.parametrize("turn", range(8))
def test_tasks_are_refused_only_if_no_way_to_share_them_out_exists(berth, turn):
    generator = random.Random(f"{os.environ.get('PROPERTY_SEED', 1)}/{turn}")
    cores = {f"h{number}": generator.choice([2, 4, 6, 8, 12]) for number in range(4)}
    cluster = {"hosts": [flat_host(name, count) for name, count in cores.items()]}
    jobs = [random_job(generator) for _ in range(30)]
    events = []
    for number, job in enumerate(jobs):
        events += [{"release": f"job{number - 2}"}, {"alloc": f"job{number}", "request": job[-1]}]
    held = {}
    for number, ((sizes, hosts, per_host, _), answer) in enumerate(zip(jobs, berth.replay(cluster, events)[1::2])):
        held.pop(number - 2, None)
        taken = [pair for pairs in held.values() for pair in pairs]
        free = {name: count - sum(host == name for host, _ in taken) for name, count in cores.items()}
        fits = [can_share_out(sizes, room, hosts, per_host) for room in (free, cores)]
        assert answer["status"] == ("placed" if fits[0] else "busy" if fits[1] else "never")
        if fits[0]:
            used = [task["host"] for task in answer["tasks"]]
            held[number] = [(task["host"], cpu) for task in answer["tasks"] for cpu in ids(task["cpus"])]
            assert [len(ids(task["cpus"])) for task in answer["tasks"]] == sizes
            assert len({*taken, *held[number]}) == len(taken) + sum(sizes)
            assert all(used.count(host) in per_host for host in used)
            assert len(set(used)) == max(count for count in hosts if can_share_out(sizes, free, [count], per_host))
