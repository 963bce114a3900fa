"""The live host, and hwloc XML with a sysfs tree beside it."""

import os
from pathlib import Path

import pytest

from support.program import ids
from support.sample_xml import GPU, PF, VF, XML

UUID = "GPU-5d2f3a9c-1111-2222-3333-444455556666"


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"{content}\n")


@pytest.fixture
def captured(berth):
    """The options for a two-node machine with huge pages, a VF and a GPU on node 1."""
    sysfs = berth.folder / "root" / "sys"
    pools = sysfs / "devices/system/node/node1/hugepages"
    write(pools / "hugepages-1048576kB/nr_hugepages", 4)
    write(pools / "hugepages-2048kB/nr_hugepages", 522)
    write(pools / "hugepages-2048kB/surplus_hugepages", 10)
    (sysfs / "bus/pci/devices" / VF).mkdir(parents=True)
    (sysfs / "bus/pci/devices" / VF / "physfn").symlink_to(f"../{PF}")
    write(sysfs.parent / "proc/driver/nvidia/gpus" / GPU / "information", f"Model: \t H100\nGPU UUID: \t {UUID}")
    return ["--machine", berth.file(XML, "captured.xml"), "--sysfs", sysfs]


def test_huge_pages_come_from_sysfs_and_out_of_ordinary_memory(berth, captured):
    nodes = berth.json("topo", *captured)["numa"]
    assert {size: pool["free"] for size, pool in nodes[1]["hugepages"].items()} == {"2Mi": 512, "1Gi": 4}
    assert [node["memory"]["free"] >> 30 for node in nodes] == [16, 11]


@pytest.mark.parametrize("name", ["ens1", PF, "81:00.0", VF])
def test_a_vf_is_found_by_its_parent_in_sysfs(berth, captured, name):
    grant = berth.json("plan", *captured, "--device", f"vf:{name}=1")
    assert [(device["pci"], device["local"]) for device in grant["devices"]] == [(VF, True)]
    assert grant["home"] == [1]


def test_without_sysfs_an_unknown_vf_is_a_nic(berth, captured):
    assert [device["kind"] for device in berth.json("topo", *captured[:2])["devices"]] == ["nic", "nic", "gpu"]


def test_a_gpu_is_named_by_uuid_where_its_driver_tells_it(berth, captured):
    request = ["--device", "gpu=1", "--format", "env"]
    assert f"CUDA_VISIBLE_DEVICES={UUID}\n" in berth.run("plan", *captured, *request).stdout
    by_number = berth.run("plan", *captured[:2], *request).stdout
    assert "CUDA_VISIBLE_DEVICES=0\n" in by_number
    assert "CUDA_DEVICE_ORDER=PCI_BUS_ID\n" in by_number


@pytest.mark.parametrize("rule", [{"vendor": "10ee"}, {"class": "ff", "product": "0x5000"}, [{"names": "0000:84:*"}]])
def test_a_site_names_its_own_kind_of_device(berth, captured, rule):
    config = {"device-kinds": {"fpga": rule}, "policy": {"fpga": "restricted"}}
    grant = berth.json("plan", *captured, "--config", config, "--device", "fpga=1")
    assert [device["pci"] for device in grant["devices"]] == ["0000:84:00.0"]
    assert berth.json("plan", *captured, "--config", config, "--device", "fpga=1", "--cpu-list", 0, status=69)


def test_a_gpu_under_a_sites_kind_is_still_made_visible(berth, captured):
    config = {"device-kinds": {"h100": {"vendor": "10de"}}}
    assert UUID in berth.run("plan", *captured, "--config", config, "--device", "h100=1", "--format", "env").stdout


def test_a_corrected_locality_takes_the_vfs_along(berth, captured):
    assert berth.json("plan", *captured, "--config", {"locality": {"ens1": 0}}, "--device", "vf=1")["home"] == [0]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_xml_as_windows_saves_it(berth, captured, encoding):
    clean = berth.json("topo", *captured)
    berth.file(XML.replace("\n", "\r\n").encode(encoding), "captured.xml")
    assert berth.json("topo", *captured) == clean


@pytest.mark.parametrize(
    ("content", "cause"),
    [(XML[:600], "cut short"), ("<html></html>", "not a topology"), (XML.replace('"2.0"', '"9.0"'), "version 2")],
    ids=["truncated", "other", "newer"],
)
def test_bad_xml(berth, content, cause):
    assert cause in berth.error("topo", "--machine", berth.file(content, "bad.xml"))


def test_a_missing_file_in_hwlocs_variable_does_not_mean_this_host(berth):
    assert "HWLOC_XMLFILE" in berth.error("topo", env=berth.env | {"HWLOC_XMLFILE": "/nonexistent.xml"})


def test_the_live_host_is_what_the_kernel_says(berth):
    host = berth.json("topo")
    assert host["live"]
    assert ids(host["cpus"]) == ids(Path("/sys/devices/system/cpu/online").read_text().strip())
    assert ids(host["allowed_cpus"]) == os.sched_getaffinity(0)
    for core in (core for node in host["numa"] for core in node["cores"]):
        siblings = Path(f"/sys/devices/system/cpu/cpu{min(ids(core['cpus']))}/topology/thread_siblings_list")
        assert ids(core["cpus"]) == ids(siblings.read_text().strip())


def test_the_live_host_keeps_a_reserve_unless_the_site_says_otherwise(berth):
    def reserves(*arguments):
        nodes = berth.json("topo", *arguments)["numa"]
        return [
            node["memory"]["total"] - node["memory"]["free"]
            for node in nodes
            if node["cpus"] and node["memory"]["free"]
        ]

    assert all(0 < reserve <= 8 << 30 for reserve in reserves())
    assert set(reserves("--config", {"reserved": {"memory": 0}})) == {0}


def test_a_config_that_names_absent_hardware_only_warns_on_the_live_host(berth):
    assert "has no CPU 8000" in berth.run("topo", "--config", {"reserved": {"cpus": 8000}}).stderr
