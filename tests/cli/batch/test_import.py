"""berth import. tests/slurm/ holds it against a real Slurm."""

import pytest
import yaml

from support.batch import cpus_by_host
from support.sample_site import LAYOUT, NODES, SINFO, SLURM_CONF


def summary(text):
    """Each entry as name: (sockets, cores of each, threads, memory of each, partitions, properties)."""
    found = {}
    for entry in yaml.safe_load(text)["hosts"]:
        nodes = entry["machine"]["numa"]
        shape = (len(nodes), nodes[0]["cores"], nodes[0].get("threads", 1), nodes[0]["memory"])
        found[entry["name"]] = (*shape, entry.get("partitions"), entry.get("properties"))
    return found


SLURM_HOSTS = {
    "small[01-02]": (2, 4, 1, "12Gi", ["all"], None),
    "gpu1": (2, 8, 2, "12Gi", ["all", "fast"], ["ib", "avx2"]),
    "smp": (8, 8, 1, "128Gi", ["all", "fast"], None),
}


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_slurm_conf(berth, line_end):
    berth.file("NodeName=smp Boards=4 SocketsPerBoard=2 CoresPerSocket=8 RealMemory=1048576", "more.conf")
    done = berth.run("import", berth.file(SLURM_CONF.replace("\n", line_end)))
    assert summary(done.stdout) == SLURM_HOSTS
    assert "bandwidth" in done.stderr
    assert "FUTURE" in done.stderr
    plan = ("plan", "--machine", berth.file(done.stdout), "--gres=gpu:a100:2")
    assert berth.json(*plan, "--mem=22G")["host"] == "gpu1"
    assert berth.json(*plan, "--mem=23G", status=69)["status"] == "never"


@pytest.mark.parametrize("separator", [" ", " |"])
def test_sinfo(berth, separator):
    assert summary(berth.run("import", "-", input=SINFO.replace(" ", separator)).stdout) == SLURM_HOSTS


SITE = """SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
DefMemPerCPU=500
NodeName=box Sockets=2 CoresPerSocket=4 ThreadsPerCore=2 RealMemory=64001 MemSpecLimit=1001 Gres=gpu:3
NodeName=spare CPUs=4 Sockets=1 CoresPerSocket=4 ThreadsPerCore=2 RealMemory=8000 State=DRAIN
PartitionName=first Nodes=spare Default=YES
PartitionName=main Nodes=box Default=YES MaxMemPerCPU=4000
PartitionName=whole Nodes=box OverSubscribe=EXCLUSIVE DefMemPerNode=2000 State=DOWN
"""


def test_the_settings_and_states_of_a_site_are_kept(berth):
    cluster = yaml.safe_load(text := berth.run("import", berth.file(SITE, "slurm.conf")).stdout)
    assert cluster["partitions"] == {
        "first": {"allocates": "cpus", "mem-per-cpu": "500Mi"},
        "main": {"default": True, "allocates": "cpus", "mem-per-cpu": "500Mi", "max-mem-per-cpu": "4000Mi"},
        "whole": {"state": "down", "allocates": "hosts", "mem-per-host": "2000Mi"},
    }
    assert [(host.get("state"), host.get("counts")) for host in cluster["hosts"]] == [(None, None), ("drain", "cores")]
    plan = ("plan", "--machine", berth.file(text))
    assert sum(berth.json(*plan, "-n1", "--mem=0")["memory"].values()) == 63000 << 20
    assert berth.json(*plan, "--cores", "1")["host"] == "box"
    assert [berth.json(*plan, "-p", name, status=75)["status"] for name in ("first", "whole")] == ["busy"] * 2


@pytest.mark.parametrize(("near", "far"), [("Cores=0-3", "Cores=4-7"), ("CPUs=0-3", "CPUs=8-15")])
def test_gres_conf_tells_the_types_and_places_of_gpus(berth, near, far):
    gres = f"Name=gpu Type=a100 File=/dev/nvidia[0-1] {far}\nNodeName=box Name=gpu Type=t4 File=/dev/nvidia2 {near}\n"
    assert "import the slurm.conf beside it" in berth.error("import", berth.file(gres, "gres.conf"))
    text = berth.run("import", berth.file(SITE, "slurm.conf")).stdout
    devices = yaml.safe_load(text)["hosts"][0]["machine"]["devices"]
    assert [(each["model"], int(each["numa"])) for each in devices] == [("a100", 1), ("a100", 1), ("t4", 0)]
    assert berth.json("plan", "--machine", berth.file(text), "--gres=gpu:a100:1")["home"] == [1]


def test_one_stated_weight_gives_the_others_slurms_default(berth):
    done = berth.run("import", berth.file("NodeName=a CPUs=2 Weight=5\nNodeName=b CPUs=64\n"))
    assert berth.json("plan", "--machine", berth.file(done.stdout))["host"] == "b"


def test_torques_pseudo_nodes_become_one_host(berth):
    done = berth.run("import", berth.file(NODES), "--layout", "smp=" + berth.file(LAYOUT))
    assert done.stderr == "berth: warning: fill in the memory, which is not stated, of small[01-02]\n"
    assert summary(done.stdout) == {"small[01-02]": (1, 8, 1, 0, None, ["ib"]), "smp": (4, 8, 1, "32Gi", None, None)}
    plan = ("plan", "--machine", berth.file(done.stdout))
    assert cpus_by_host(berth.json(*plan, "-l", "nodes=1:ppn=20")) == {"smp": 20}
    assert berth.json(*plan, "--cores", "16", "--policy", "cpu=single-group")["home"] in ([0, 1], [2, 3])
    assert berth.json(*plan, "--cores", "17", "--policy", "cpu=single-group", status=69)["status"] == "never"


def test_unequal_boards(berth):
    done = berth.run("import", berth.file("uv np=12 num_node_boards=2 numa_board_str=4,8\n"))
    assert [node["cores"] for node in yaml.safe_load(done.stdout)["hosts"][0]["machine"]["numa"]] == [4, 8]


@pytest.mark.parametrize("layout", [LAYOUT, "cpus=0-15 mem=0-1\ncpus=16-31 mem=2-3\n"])
def test_a_layout_alone_gives_the_groups_of_a_config(berth, layout):
    assert yaml.safe_load(berth.run("import", berth.file(layout)).stdout) == {
        "groups": {"board0": "0-1", "board1": "2-3"}
    }


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("NodeName=a Sockets=two", 'site:1: Sockets: expected a whole number from 1, found "two"'),
        ("NodeName=a\n\nNodeName=a", "site:3: a is listed twice"),
        ("NodeName=a[1-", "site:1: expected names of hosts"),
        ("NodeName=a CPUs=5 Sockets=2 CoresPerSocket=4", "CPUs=5 is not the number"),
        ("NodeName=a Sockets=8000 CoresPerSocket=8000", "at most 8192 CPUs"),
        ('NodeName=a Features="ib', "a quote is not closed"),
        ("NodeName=a\nPartitionName=p Nodes=b", "partition p has b, which no NodeName defines"),
        ("Include site", "more than 8 files deep"),
        ("NODELIST NODES\na 1", "the hosts' shapes are missing"),
        ("NODELIST S:C:T MEMORY\na[1-2] 2:4+:1 100", "stands for unlike hosts"),
        ("NODELIST S:C:T MEMORY\na 2:4:1", "site:2: the column MEMORY is missing"),
        ("a npp=4", 'did you mean "np"'),
        ("a np=9 num_node_boards=2", "does not lie evenly"),
        ("a np=8 num_node_boards=2 numa_board_str=4,5", "expected 2 counts that make np=8"),
        ("nodes=0\nnodes=0-1", "site:2: node 0 is on an earlier line too"),
        ("# nothing", "found no hosts"),
    ],
)
def test_a_fault_is_named(berth, content, message):
    assert message in berth.error("import", berth.file(content, "site"))


@pytest.mark.parametrize(
    ("host", "layout", "message"),
    [
        ("uv", LAYOUT, "there is no host uv"),
        ("smp", "nodes=0", "a line for each board"),
        ("smp", "nodes=0-2", "evenly"),
    ],
)
def test_a_layout_has_to_suit_its_host(berth, host, layout, message):
    assert message in berth.error("import", berth.file(NODES), "--layout", f"{host}={berth.file(layout)}")


@pytest.mark.parametrize(("layout", "memory"), [("nodes=0-1 memsize=8gb", "4Gi"), ("nodes=0-1", "1Gi")])
def test_a_layouts_memory_replaces_what_was_stated(berth, layout, memory):
    site = berth.file("NodeName=a CPUs=4 RealMemory=2048")
    assert summary(berth.run("import", site, "--layout", f"a={berth.file(layout)}").stdout)["a"][3] == memory
