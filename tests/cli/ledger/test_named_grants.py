"""Named grants and drains, on described machines that may change under them."""

import copy

import pytest

from support.jobs import ONE_CPU, names
from support.program import ids

GIB = 1 << 30

LAB = {
    "name": "lab",
    "numa": [
        {"id": 0, "socket": 0, "cores": 4, "memory": "4Gi", "hugepages": {"1Gi": 4}},
        {"id": 1, "socket": 1, "cores": 4, "memory": "4Gi", "hugepages": {"1Gi": 4}},
    ],
    "devices": [
        {"name": "eth0", "kind": "nic", "numa": 0, "vfs": 2},
        {"name": "gpu0", "kind": "gpu", "numa": 0},
        {"name": "gpu1", "kind": "gpu", "numa": 0},
    ],
}


class Lab:
    """Commands on a machine that keeps its name, whatever a test does to its hardware."""

    def __init__(self, berth):
        self.berth = berth
        self.restore()

    def restore(self):
        self.machine = copy.deepcopy(LAB)

    def run(self, command, *arguments, **options):
        return self.berth.run(command, "--machine", self.machine, *arguments, **options)

    def json(self, command, *arguments, **options):
        return self.berth.json(command, "--machine", self.machine, *arguments, **options)

    def error(self, command, *arguments):
        return self.berth.error(command, "--machine", self.machine, *arguments)

    def alloc(self, name, flags, **options):
        return self.json("alloc", "--name", name, *flags.split(), **options)

    def names(self):
        return names(self.berth, "--machine", self.machine)

    def free_cpus(self):
        return ids(self.json("topo")["free_cpus"])

    def free_memory(self):
        return [node["memory"]["free"] for node in self.json("topo")["numa"]]

    def free_devices(self):
        return {device["name"] for device in self.json("topo")["devices"] if device["free"]}

    def problems(self):
        return {grant["name"]: grant["problems"] for grant in self.json("list")}


@pytest.fixture
def lab(berth):
    return Lab(berth)


def test_grant_holds_everything_until_it_is_released(lab):
    before = lab.json("topo")
    lab.alloc("a", "--cpu-list 0-1 --mem 1G --hugepages 1Gi=3 --device vf=1 --device gpu:gpu1=1")
    assert lab.free_cpus() == set(range(2, 8))
    assert lab.free_memory() == [3 * GIB, 4 * GIB]
    assert lab.free_devices() >= {"gpu0", "eth0v1"}
    for flags in ("--cpu-list 1", "--hugepages 1Gi=6", "--device gpu=2", "--device vf=2", "--mem 8G"):
        assert lab.alloc("b", flags, status=75)["status"] == "busy"
    assert lab.names() == ["a"]
    assert lab.run("release", "a").stdout == "released a\n"
    assert lab.json("topo") == before


def test_repeating_alloc_or_release_is_harmless(lab):
    grant = lab.alloc("a", "--cores 2 --mem 1G")
    lab.alloc("rest", "--cores 6")
    assert lab.alloc("a", "--cores 2 --mem 1G") == grant
    assert lab.alloc("a", "--mem 1024MiB --cores 2 --policy cpu=best-effort") == grant
    assert lab.json("release", "a") == lab.json("release", "a") == {"status": "ok"}
    assert "nothing to release" in lab.run("release", "a").stdout
    assert lab.names() == ["rest"]


@pytest.mark.parametrize("other", ["--cores 3", "--cores 2 --mem 1G", "--cores 2 --policy cpu=restricted", "--cpus 2"])
def test_same_name_with_another_request_is_an_error(lab, other):
    lab.alloc("a", "--cores 2")
    before = lab.json("list")
    assert "already granted, for another request" in lab.error("alloc", "--name", "a", *other.split())
    assert lab.json("list") == before


def test_list_gives_the_answers_in_order(lab):
    awkward = 'it\'s "é"; --'
    grants = [lab.alloc("z", "--tasks 2 --cores 1 --mem 1G"), lab.alloc(awkward, "--cores 1 --device gpu=1")]
    listed = lab.json("list")
    assert [{key: entry[key] for key in grant} for entry, grant in zip(listed, grants)] == grants
    assert [entry["kind"] for entry in listed] == ["named", "named"]
    assert awkward in lab.run("list").stdout.splitlines()[-1]


def test_plan_sees_grants_and_takes_nothing(lab):
    lab.alloc("a", "--cpu-list 0-6")
    assert lab.json("plan")["cpus"] == lab.json("plan")["cpus"] == "7"
    assert lab.names() == ["a"]


# ---- Drains ----


@pytest.mark.parametrize(
    ("target", "cpus", "memory"),
    [("host", "", [0, 0]), ("socket:1", "0-3", [4, 0]), ("numa:0", "4-7", [0, 4]), ("cpu:2-5", "0-1,6-7", [4, 4])],
)
def test_drain_and_resume(lab, target, cpus, memory):
    for _ in range(2):
        assert lab.json("drain", target) == {"status": "ok"}
        assert lab.free_cpus() == ids(cpus)
    assert lab.free_memory() == [size * GIB for size in memory]
    assert lab.alloc("a", "--cores 8", status=75)["status"] == "busy"
    assert "drained: " in lab.run("list").stdout
    for _ in range(2):
        assert lab.json("resume", target) == {"status": "ok"}
    assert lab.alloc("a", "--cores 8 --mem 8G")["cpus"] == "0-7"


def test_drain_leaves_grants_and_a_nodes_devices(lab):
    lab.alloc("a", "--cpu-list 0")
    lab.run("drain", "numa:0")
    assert lab.problems() == {"a": []}
    assert lab.alloc("b", "--cores 1 --device vf=1")["home"] == [1]
    lab.run("release", "a")
    assert 0 not in lab.free_cpus()


def test_narrow_resume_out_of_a_wider_drain(lab):
    lab.run("drain", "host")
    lab.run("drain", "device:eth0")
    lab.run("resume", "cpu:1")
    assert (lab.free_cpus(), lab.free_memory()) == ({1}, [0, 0])
    lab.run("resume", "numa:1")
    assert (lab.free_cpus(), lab.free_memory()) == (ids("1,4-7"), [0, 4 * GIB])
    lab.run("resume", "device:eth0v1")
    assert lab.free_devices() == {"eth0v1", "gpu0", "gpu1"}
    lab.run("resume", "host")
    assert lab.json("topo")["drained"] == {"cpus": "", "numa": [], "devices": []}


# ---- Changed hardware ----


def test_unplugged_cpu_is_reported_and_is_the_grants_when_it_returns(lab):
    lab.alloc("hit", "--cpu-list 6-7")
    lab.alloc("spared", "--cpu-list 0")
    lab.machine["numa"][1]["cores"] = 3
    assert lab.problems() == {"hit": ["CPU 7 is offline or gone"], "spared": []}
    assert "warning: grant hit: CPU 7" in lab.run("topo").stderr
    assert lab.alloc("rest", "--cores 1-")["cpus"] == "1-5"
    lab.restore()
    assert lab.free_cpus() == set()
    assert not any(lab.problems().values())


def test_unplugged_node_is_reported(lab):
    lab.alloc("wide", "--cpu-list 3-4 --mem 2G --hugepages 1Gi=2")
    del lab.machine["numa"][1]
    assert lab.problems() == {"wide": ["CPU 4 is offline or gone", "node 1, which gave memory, has gone"]}
    assert (lab.free_cpus(), lab.free_memory()) == (ids("0-2"), [3 * GIB])
    lab.run("release", "wide")
    assert (lab.free_cpus(), lab.free_memory()) == (ids("0-3"), [4 * GIB])


def test_unplugged_device_does_not_shift_the_others(lab):
    lab.alloc("first", "--cores 1 --device gpu:gpu0=1")
    lab.alloc("second", "--cores 1 --device gpu:gpu1=1")
    del lab.machine["devices"][1]
    assert lab.problems() == {"first": ["gpu gpu0 has gone"], "second": []}
    lab.run("release", "first")
    assert lab.alloc("third", "--cores 1 --device gpu=1", status=75)["status"] == "busy"


def test_drift_in_memory_matters_only_when_it_cuts_into_grants(lab):
    lab.alloc("full", "--cpu-list 0 --mem 4G")
    lab.alloc("half", "--cpu-list 4 --mem 2G")
    for node in lab.machine["numa"]:
        node["memory"] = "4092Mi"
    assert lab.problems() == {"full": ["node 0 now has 4Mi less memory than is granted on it"], "half": []}
    assert lab.free_memory() == [0, 2044 << 20]
    assert lab.alloc("new", "--cores 1 --mem 1G")["memory"] == {"1": GIB}


def test_lost_huge_pages_are_reported(lab):
    lab.alloc("a", "--cpu-list 0 --hugepages 1Gi=3")
    lab.machine["numa"][0]["hugepages"] = {"1Gi": 2}
    assert lab.problems() == {"a": ["node 0 now has 1Gi less in huge pages than is granted on it"]}
    for node in lab.machine["numa"]:
        del node["hugepages"]
    assert lab.problems() == {"a": ["the 1Gi pages of node 0 have gone"]}


def test_drain_outlasts_its_hardware(lab):
    for target in ("cpu:6-7", "device:gpu1"):
        lab.run("drain", target)
    del lab.machine["numa"][1], lab.machine["devices"][2]
    lab.run("resume", "cpu:6")
    lab.restore()
    assert lab.free_cpus() == ids("0-6")
    assert "gpu1" not in lab.free_devices()


# ---- One ledger, one machine ----

COMMANDS = [["list"], ["topo"], ["plan"], ["alloc", "--name", "b"], ["release", "a"], ["drain", "host"]]


def test_another_machine_is_refused(lab):
    lab.alloc("a", "--cores 1")
    before = lab.json("topo")
    lab.machine["name"] = "other"
    for command in COMMANDS:
        message = lab.error(*command, "--state", lab.berth.state)
        assert 'for the described machine "lab", not for the described machine "other"' in message
    lab.restore()
    assert lab.json("topo") == before


@pytest.mark.parametrize("first", ["live", "described"])
def test_described_never_mixes_with_live_even_under_its_name(berth, first):
    machines = {"live": [], "described": ["--machine", LAB | {"name": berth.json("topo")["name"]}]}
    own = machines.pop(first)
    (other,) = machines.values()
    berth.run("alloc", "--name", "a", *ONE_CPU, *own)
    for command in COMMANDS:
        assert f"is for the {first}" in berth.error(*command, *other, "--state", berth.state)
    assert names(berth, *own) == ["a"]


def test_only_looking_at_a_described_machine_passes_over_the_variable(lab):
    lab.berth.run("alloc", "--name", "a", *ONE_CPU)
    for command in ("topo", "plan"):
        assert "passing over BERTH_STATE" in lab.run(command).stderr
    assert lab.free_cpus() == set(range(8))
    assert "is for the live host" in lab.error("alloc", "--name", "b")
