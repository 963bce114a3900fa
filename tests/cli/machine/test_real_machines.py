"""Real machines, as hwloc XML."""

import csv
import re
from collections import Counter
from random import Random
from xml.etree import ElementTree

import pytest

from support.program import SHARED, ids, needs_shared

pytestmark = needs_shared

REAL = SHARED / "machines" / "real"
# Without ../shared there is one row, so that each test shows as skipped.
SOURCES = (REAL / "SOURCES.tsv").read_text() if SHARED.is_dir() else "file\nshared"
FACTS = list(csv.DictReader(SOURCES.splitlines(), delimiter="\t"))
each_machine = pytest.mark.parametrize("facts", FACTS, ids=[facts["file"] for facts in FACTS])

# MCDRAM and GPU memory.
SPECIAL_NODES = {"knl-quadrant-flat.xml": {1}, "power9-lassen-gpu-nodes.xml": {252, 253, 254, 255}}


def machine(prefix):
    (path,) = REAL.glob(f"{prefix}*.xml")
    return path


def cores_in(path):
    """Each core's allowed CPUs, read without hwloc."""
    root = ElementTree.parse(path).getroot().find("object")
    allowed = int("".join(word[2:].zfill(8) for word in root.get("allowed_cpuset").split(",")), 16)
    cores = [
        sorted(
            cpu
            for pu in core.iter("object")
            if pu.get("type") == "PU" and allowed >> (cpu := int(pu.get("os_index"))) & 1
        )
        for core in root.iter("object")
        if core.get("type") == "Core"
    ]
    return sorted(core for core in cores if core)


@each_machine
def test_one_core_jobs_take_every_core_once(berth, facts):
    cores = cores_in(REAL / facts["file"])
    assert len(cores) == int(facts["cores"])
    *grants, last = berth.place(REAL / facts["file"], *[{"cores": 1, "mem": "1M"}] * (len(cores) + 1))
    assert sorted(sorted(ids(grant["cpus"])) for grant in grants) == cores
    assert last["status"] == "busy"


@each_machine
def test_ordinary_requests_get_all_dram_and_nothing_else(berth, facts):
    path, special = REAL / facts["file"], SPECIAL_NODES.get(facts["file"], set())
    nodes = berth.json("topo", "--machine", path)["numa"]
    assert {node["id"] for node in nodes if node["kind"] != "dram"} == special
    dram = {str(node["id"]): node["memory"]["free"] for node in nodes if node["id"] not in special}
    too_much, everything = berth.place(path, {"mem": sum(dram.values()) + 1}, {"mem": sum(dram.values())})
    assert too_much["status"] == "never"
    assert everything["memory"] == {node: amount for node, amount in dram.items() if amount}


@each_machine
def test_devices_are_those_recorded(berth, facts):
    kinds = Counter(device["kind"] for device in berth.json("topo", "--machine", REAL / facts["file"])["devices"])
    recorded = facts["nics/vfs/gpus"].replace("no PCI recorded", "0/0/0")
    assert f"{kinds['nic']}/{kinds['vf']}/{kinds['gpu']}" == recorded


@each_machine
def test_the_map_stays_readable(berth, facts):
    lines = berth.run("topo", "--machine", REAL / facts["file"]).stdout.splitlines()
    assert max(len(line) for line in lines if not line.startswith("ledger:")) <= 100
    assert len(lines) <= 75


def test_special_memory_goes_to_those_who_name_it(berth):
    hbm, more = berth.place(machine("knl"), *[{"mem": "12G", "mem-kind": "hbm", "policy": "single-numa-node"}] * 2)
    assert (hbm["home"], hbm["memory"], hbm["mem_nodes"]) == ([0], {"1": 12 << 30}, [1])
    assert more["status"] == "busy"
    assert list(berth.place(machine("power9"), {"mem": "1G", "mem-kind": "gpu"})[0]["memory"]) == ["252"]


def test_hybrid_cores(berth):
    requests = [{"cores": "1-", "core-kind": kind} for kind in ("efficiency", "performance")]
    assert [grant["cpus"] for grant in berth.place(machine("raptorlake"), *requests)] == ["12-19", "0-11"]
    assert len(ids(berth.place(machine("raptorlake"), {"cpus": 15})[0]["cpus"])) == 15


def test_dies_without_memory_are_nodes_under_the_kernels_ids(berth):
    nodes = berth.json("topo", "--machine", machine("threadripper"))["numa"]
    assert {node["id"]: node["cpus"] for node in nodes if not node["memory"]["total"]} == {
        1: "16-23,48-55",
        3: "24-31,56-63",
    }
    (strict,) = berth.place(machine("threadripper"), {"cores": "1-", "policy": {"memory": "restricted"}})
    assert strict["home"] == [0, 2]


def test_distances_follow_node_ids_not_tree_order(berth):
    matrix = ElementTree.parse(machine("xeon-snc2")).getroot().find("distances2")
    order = [int(word) for part in matrix.iter("indexes") for word in part.text.split()]
    values = [int(word) for part in matrix.iter("u64values") for word in part.text.split()]
    due = [[values[order.index(a) * 4 + order.index(b)] for b in range(4)] for a in range(4)]
    assert berth.json("topo", "--machine", machine("xeon-snc2"))["distances"] == due


def test_several_sockets_in_one_node(berth):
    shaped, one_socket = berth.place(
        machine("itanium"), {"sockets": 6, "cores-per-socket": 2}, {"cores": 3, "policy": {"cpu": "single-socket"}}
    )
    assert len(shaped["home"]) == 3
    assert one_socket["status"] == "never"


def test_recorded_huge_pages_are_not_ordinary_memory(berth):
    path = machine("xeon-2s-8gpu")
    totals = [int(size) for size in re.findall(r'local_memory="(\d+)"', path.read_text())]
    for node, total in zip(berth.json("topo", "--machine", path)["numa"], totals):
        assert node["hugepages"]["2Mi"]["total"] > 0
        assert node["memory"]["total"] + (node["hugepages"]["2Mi"]["total"] << 21) == total


def test_gpus_under_one_switch(berth):
    requests = [{"cores": 1, "devices": {"gpu": count}, "policy": "single-pcie-switch"} for count in (5, 4)]
    five, four = berth.place(machine("dgx2"), *requests)
    assert five["status"] == "never"
    assert [device["name"] for device in four["devices"]] == ["gpu0", "gpu1", "gpu2", "gpu3"]


@pytest.mark.parametrize(("prefix", "linked"), [("dgx2", 7), ("epyc-tioga", 3)])
def test_gpu_links(berth, prefix, linked):
    devices = berth.json("topo", "--machine", machine(prefix))["devices"]
    assert min(len(device["links"]) for device in devices if device["kind"] == "gpu") >= linked


@pytest.mark.parametrize(
    ("prefix", "variable", "info"), [("dgx2", "CUDA", "NVIDIAUUID"), ("epyc-tioga", "ROCR", "AMDUUID")]
)
def test_gpus_are_made_visible_by_uuid(berth, prefix, variable, info):
    request = ["--machine", machine(prefix), "--device", "gpu:gpu3=1"]
    (device,) = berth.json("plan", *request)["devices"]
    pci = ElementTree.parse(machine(prefix)).find(f".//object[@pci_busid='{device['pci']}']")
    uuid = pci.find(f".//info[@name='{info}']").get("value").removeprefix("GPU-")
    assert f"export {variable}_VISIBLE_DEVICES=GPU-{uuid}\n" in berth.run("plan", *request, "--format", "env").stdout


@pytest.mark.parametrize("prefix", ["itanium", "xeon-24numa"])
def test_wide_jobs_on_a_fragmented_machine_are_proven_best(berth, prefix):
    rng, events = Random(prefix), []
    for number in range(400):
        cores = rng.choice([1, 2, 3, rng.randint(1, 12), rng.randint(1, 96)])
        events.append(
            {"alloc": f"job{number}", "request": {"cores": cores, "mem": f"{cores * rng.choice([100, 1500])}M"}}
        )
        events.append({"release": f"job{max(number - rng.randint(0, 20), 0)}"})
        events.append({"release": f"job{number - 21}"})
    answers = berth.replay(machine(prefix), events)
    grants = [answer for answer in answers if answer["status"] == "placed"]
    assert max(len(grant["home"]) for grant in grants) >= 10
    assert all(grant["optimal"] for grant in grants)
    assert {answer["status"] for answer in answers} <= {"placed", "busy", "ok"}
