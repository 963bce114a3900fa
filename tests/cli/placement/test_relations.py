"""on, with, apart and exclusive l3; and choosing a GPU."""

import subprocess

import pytest

from support.daemon import queue
from support.program import ids

NODE = {"cores": 8, "cores-per-l3": 4, "memory": "16Gi"}
TWO_SOCKETS = {"numa": [{"id": 0, "socket": 0, **NODE}, {"id": 1, "socket": 1, **NODE}]}
GPUS = {
    **TWO_SOCKETS,
    "devices": [
        {"name": "gpu0", "kind": "gpu", "numa": 0, "model": "Tesla T4", "memory": "16Gi"},
        {"name": "gpu1", "kind": "gpu", "numa": 1, "model": "NVIDIA A100-SXM4-80GB", "memory": "80Gi"},
    ],
}
# The management library's calls, for one GPU of 48 GiB.
MOCK_NVML = """
#include <string.h>
int nvmlInit_v2(void) { return 0; }
int nvmlShutdown(void) { return 0; }
int nvmlDeviceGetHandleByPciBusId_v2(const char *pci, void **device) { return strcmp(pci, "0000:01:00.0"); }
int nvmlDeviceGetMemoryInfo(void *device, unsigned long long *memory) { *memory = 48ULL << 30; return 0; }
"""
XML = """<?xml version="1.0"?><topology version="2.0">
<object type="Machine" {sets} allowed_cpuset="0x3" allowed_nodeset="0x1" gp_index="1">
<object type="NUMANode" os_index="0" {sets} local_memory="8589934592" gp_index="2"/>
<object type="PU" os_index="0" {first} gp_index="3"/><object type="PU" os_index="1" {second} gp_index="4"/>
<object type="Bridge" bridge_type="0-1" depth="0" bridge_pci="0000:[00-02]" gp_index="5">
<object type="PCIDev" pci_busid="0000:01:00.0" pci_type="0302 [10de:20b5] [10de:1533] a1" gp_index="6"/>
<object type="PCIDev" pci_busid="0000:02:00.0" pci_type="0302 [10de:20b5] [10de:1533] a1" gp_index="7"/>
</object></object></topology>
""".format(
    **{
        key: f'cpuset="{mask}" complete_cpuset="{mask}" nodeset="0x1" complete_nodeset="0x1"'
        for key, mask in (("sets", "0x3"), ("first", "0x1"), ("second", "0x2"))
    }
)


@pytest.fixture
def on(berth):
    return "--machine", berth.file(TWO_SOCKETS)


def test_each_relation_decides_where_the_cpus_lie(berth, on):
    def cpus(*request):
        return berth.json("plan", *on, "--cores", 2, *request)["cpus"]

    assert berth.json("alloc", *on, "--name", "db:1", "--cores", 2, "--on", "socket:1")["cpus"] == "8-9"
    assert cpus("--with", "db:1:l3") == "10-11"
    assert cpus("--with", "db:1:socket", "--apart", "db:1:l3") == "12-13"
    assert cpus("--apart", "db:1:numa") == "0-1"


def test_refusals_name_the_relation(berth, on):
    berth.run("alloc", *on, "--name", "db", "--cores", 2)
    never = berth.json("plan", *on, "--cores", 3, "--with", "db:l3", status=69)
    assert never["reason"].startswith("with db:l3 leaves only CPUs 2-3")
    assert "--cores 2" in never["would_fit"]
    assert "apart db:socket" in berth.json("plan", *on, "--cores", 9, "--apart", "db:socket", status=75)["reason"]
    assert "on numa:7 leaves no CPU" in berth.json("plan", *on, "--on", "numa:7", status=69)["reason"]


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (["--apart", "bd:l3"], 'no grant called "bd"'),
        (["--with", "db"], "db:socket"),
        (["--on", "1"], "numa:LIST"),
        (["--with", "db:l3", "--apart", "db:l3"], "both"),
        (["--gpu-mem", "1G"], "needs a GPU"),
    ],
)
def test_bad_relations(berth, on, flags, complaint):
    assert complaint in berth.error("plan", *on, *flags)


def test_exclusive_l3_holds_only_the_cpus(berth, on):
    berth.run("alloc", *on, "--name", "other", "--cores", 1)
    grant = berth.json("alloc", *on, "--name", "quiet", "--cores", 1, "--exclusive", "l3")
    assert (grant["held"], grant.get("held_nodes")) == ("4-7", None)
    assert berth.json("plan", *on, "--on", "numa:0", "--cores", 3, "--mem", "16G")["cpus"] == "1-3"


def test_a_waiter_learns_that_its_anchor_has_gone(berth, jobs, on):
    berth.run("alloc", *on, "--name", "db", "--cores", 2, "--on", "numa:0")
    berth.run("alloc", *on, "--name", "rest", "--cores", 6, "--on", "numa:0")
    near = queue(jobs, "alloc", "near", *on, "--with", "db:numa")
    far = queue(jobs, "alloc", "far", *on, "--cores", 10, "--apart", "db:numa")
    berth.run("release", *on, "db")
    assert (near.wait(30), far.wait(30)) == (69, 0)


def test_in_a_cluster_with_means_the_same_host(berth):
    cluster = {"hosts": [{"name": "n[1-2]", "machine": TWO_SOCKETS}]}
    events = [
        {"alloc": "a", "request": {"cores": 2, "host-has": "name=n2"}},
        {"alloc": "b", "request": {"cores": 2, "with": "a:l3"}},
        {"resize": "b", "request": {"cores": 1}},
        {"alloc": "c", "request": {"cores": 16, "apart": "a:socket"}},
    ]
    assert [(answer["host"], answer["cpus"]) for answer in berth.replay(cluster, events)] == [
        ("n2", "0-1"),
        ("n2", "2-3"),
        ("n2", "2"),
        ("n1", "0-15"),
    ]


def test_a_gpu_by_model_or_memory(berth):
    on = "--machine", berth.file(GPUS)
    for request in (["--device", "gpu:a100=1"], ["--device", "gpu=1", "--gpu-mem", "40G"]):
        grant = berth.json("plan", *on, *request)
        assert (grant["devices"][0]["name"], ids(grant["cpus"])) == ("gpu1", set(range(8, 16)))
    refusal = berth.json("plan", *on, "--device", "gpu=1", "--gpu-mem", "90G", status=69)
    assert refusal["reason"].startswith("gpu-mem asks for 90Gi, and the largest gpu has 80Gi")
    assert "--gpu-mem 80Gi" in refusal["would_fit"]
    assert "NVIDIA A100-SXM4-80GB  80Gi    gpu1" in berth.run("topo", *on).stdout


def test_the_driver_tells_the_model_and_that_mig_splits_a_gpu(berth):
    driver = berth.folder / "root/proc/driver/nvidia"
    (berth.folder / "root/sys").mkdir(parents=True)
    for minor in (0, 1):
        (driver / f"capabilities/gpu{minor}/mig").mkdir(parents=True)
        (folder := driver / f"gpus/0000:0{minor + 1}:00.0").mkdir(parents=True)
        (folder / "information").write_text(f"Model: \t\t NVIDIA A100 80GB PCIe\nDevice Minor: \t {minor}\n")
    (driver / "capabilities/gpu0/mig/gi1").mkdir()
    on = "--machine", berth.file(XML, "gpus.xml"), "--sysfs", berth.folder / "root/sys"
    assert berth.json("plan", *on, "--device", "gpu:a100=1")["devices"][0]["name"] == "gpu1"
    refusal = berth.json("plan", *on, "--device", "gpu=2", status=69)
    assert "split by MIG, and so granted to no job: gpu0" in refusal["reason"]
    assert "gpu0 (split by MIG, and not granted)" in berth.run("topo", *on).stdout


def test_a_mock_of_nvidias_library_tells_the_memory(berth):
    source = berth.file(MOCK_NVML, "nvml.c")
    subprocess.run(["cc", "-shared", "-fPIC", "-o", berth.folder / "libnvidia-ml.so.1", source], check=True)
    env = berth.env | {"LD_LIBRARY_PATH": str(berth.folder)}
    topology = berth.json("topo", "--machine", berth.file(XML, "gpus.xml"), "--sysfs", "/sys", env=env)
    assert [device["memory"] for device in topology["devices"]] == [48 << 30, None]
