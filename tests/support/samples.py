"""One document of each kind that berth reads, and a command whose output shows how it was read."""

import copy

import yaml

from support.program import EXAMPLES, ROOT

EDGE = EXAMPLES / "edge.yaml"
PODS = ROOT / "examples" / "pods"

REQUEST = {
    "cores": 8,
    "mem": "1.5G",
    "hugepages": {"1Gi": "32Gi"},
    "devices": {"vf": 1},
    "near": ["ens1f0"],
    "smt": "off",
    "host-has": {"sockets": 3, "memory": "100G-", "name": "ed*"},
    "policy": {"cpu": "single-numa-node", "memory": "single-numa-node", "vf": "best-effort"},
}
MACHINE = {
    "name": "big",
    "arch": "x86_64",
    "numa": [
        {"id": 0, "socket": 0, "cores": 4, "threads": 2, "memory": "4.5Gi", "hugepages": {"2Mi": 2048}},
        {"id": 1, "socket": 1, "cores": 8, "threads": 2, "cores-per-l3": 4, "memory": 4294967296},
        {"id": 2, "kind": "cxl", "near": 1, "memory": "64Gi"},
    ],
    "distances": [[10, 21, 30], [21, 10, 14], [30, 14, 10]],
    "devices": [
        {"name": "ens1f0", "kind": "nic", "numa": 0, "vfs": 2, "pci": "0000:81:00.0", "aliases": ["front"]},
        {"name": "gpu0", "kind": "gpu", "numa": [0, 1], "switch": "a"},
        {"name": "gpu1", "kind": "gpu", "numa": 1, "switch": "a"},
    ],
    "links": [["gpu0", "gpu1"]],
    "groups": {"front": "0-1"},
    "resources": {"example.com/fronthaul": "vf:ens1f0"},
    "partitions": ["batch"],
    "reserved": {"cpus": "0-1,10", "memory": "1Gi"},
}
CLUSTER = {
    "name": "campus",
    "hosts": [
        {"name": "small[01-02]", "machine": str(EXAMPLES / "small.yaml"), "partitions": ["batch"], "weight": 2000},
        {"name": "big", "machine": {"numa": [{"cores": 4, "memory": "8G"}]}, "properties": ["ib"], "weight": 1500},
    ],
}
CONFIG = {
    "reserved": {"cpus": 0, "memory": "1.5Gi"},
    "policy": {"memory": "restricted"},
    "groups": {"front": "0-1"},
    "device-kinds": {"fpga": {"names": "ens1f0v7"}},
    "locality": {"ens1f0": 1},
    "packing": "balance",
    "partitions": ["batch"],
    "kubernetes": {"resources": {"example.com/fronthaul": "vf:ens1f0"}},
    "berthd": {"socket": "/nonexistent/berthd.sock", "user-caps": {"nobody": {"cpus": 1024}}},
}
POD = yaml.safe_load((PODS / "edge.yaml").read_text())

# The file's path goes last.
SAMPLES = {
    "request": (REQUEST, ["plan", "--json", "--machine", EDGE, "--request"]),
    "machine": (MACHINE, ["topo", "--json", "--machine"]),
    "cluster": (CLUSTER, ["topo", "--json", "--machine"]),
    "config": (CONFIG, ["topo", "--json", "--machine", EDGE, "--config"]),
    "pod": (POD, ["plan", "--json", "--machine", EDGE, "--config", PODS / "site.yaml", "--request"]),
}

REMOVED = object()


def changed(document, path, value):
    """A copy with this value at the end of a path of keys and indices."""
    holder = result = copy.deepcopy(document)
    for step in path[:-1]:
        holder = holder[step]
    if value is REMOVED:
        del holder[path[-1]]
    else:
        holder[path[-1]] = value
    return result
