"""Each limit of docs/reference/files.md from both sides, in 1 GiB of address space.

Inputs are made by fixtures, so the `call` lines of `--durations` are berth's own times. The largest take seconds
together, and run only with LIMITS_ALL=1.
"""

import json
import os
import resource
import subprocess

import pytest

from support.program import EXAMPLES, is_sanitized
from support.skips import left_out

MIB = 1 << 20
NODE = {"cores": 1, "memory": "1G"}
large = pytest.mark.skipif(not os.environ.get("LIMITS_ALL"), reason=left_out("the largest inputs need LIMITS_ALL=1"))


def confine():
    resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))


def confined():
    """AddressSanitizer reserves terabytes before the program starts."""
    return {} if is_sanitized() else {"preexec_fn": confine}


def pod(extra):
    """A pod's other keys are passed over, so they can hold anything."""
    return f"kind: Pod\nspec: {{containers: [{{name: a}}]}}\nx: {extra}\n"


def containers(count, limits=None):
    each = {"resources": {"limits": limits or {}}}
    return {"kind": "Pod", "spec": {"containers": [each | {"name": f"c{i}"} for i in range(count)]}}


def names(count, pattern="n{}"):
    return [pattern.format(i) for i in range(count)]


def nested(depth, inner=""):
    return "[" * depth + inner + "]" * depth


def repeated(anchored, count):
    return f"[&a {anchored}{', *a' * count}]"


def laughs():
    return pod("[&a0 [x, x]" + "".join(f", &a{i} [*a{i - 1}, *a{i - 1}]" for i in range(1, 64)) + "]")


def flow_map(count):
    return "{" + ", ".join(names(count, "key{}: 1")) + "}"


def machine(nodes=1, **keys):
    return {"numa": [NODE] * nodes} | keys


def nics(count, **keys):
    return [{"name": name, "kind": "nic"} | keys for name in names(count)]


def gpus(count):
    return [{"name": name, "kind": "gpu", "numa": 0} for name in names(count)]


def cluster(*entries):
    return {"hosts": [{"name": name, "machine": model} for name, model in entries]}


def unlike_hosts(count, nodes=1, cores=1, **keys):
    def model(number):
        return {"numa": [{"cores": cores, "memory": f"{number + 1}M"}] * nodes} | keys

    return cluster(*((f"h{number}", model(number)) for number in range(count)))


def widest_machine():
    """All the limits of a machine at once, but for the matrix."""
    return {
        "numa": [{"cores": 8, "memory": "1G", "socket": i // 2} for i in range(1024)],
        "l3": list(range(8192)),
        "devices": [{"name": f"n{i}", "kind": "nic", "numa": i, "vfs": 15} for i in range(1024)],
    }


def full_matrix():
    return machine(1024, distances=[[10 if i == j else 20 + (i ^ j) % 7 for j in range(1024)] for i in range(1024)])


def localities(count):
    spans = [f"{low}-{high}" for low in range(64) for high in range(low, 64)]
    return machine(64, devices=[device | {"numa": span} for device, span in zip(nics(count), spans)])


def bitmap(first, count=1):
    bits = ((1 << count) - 1) << first
    words = [bits >> shift & 0xFFFFFFFF for shift in range(0, bits.bit_length(), 32)]
    return ",".join(f"0x{word:08x}" if word else "" if i else "0x0" for i, word in reversed(list(enumerate(words))))


def element(kind, index, cpus, nodes, inner="", more=""):
    sets = f'cpuset="{cpus}" complete_cpuset="{cpus}" nodeset="{nodes}" complete_nodeset="{nodes}"'
    return f'<object type="{kind}" os_index="{index}" {sets}{more}>{inner}</object>\n'


def xml(nodes=1, cpus=1, inner="", after="", before=""):
    """`cpus` is for each node."""

    def package(node):
        own, span = bitmap(node), bitmap(node * cpus, cpus)
        threads = "".join(element("PU", cpu, bitmap(cpu), own) for cpu in range(node * cpus, (node + 1) * cpus))
        memory = element("NUMANode", node, span, own, more=' local_memory="1073741824"')
        return element("Package", node, span, own, memory + threads)

    every = bitmap(0, nodes * cpus), bitmap(0, nodes)
    allowed = f' allowed_cpuset="{every[0]}" allowed_nodeset="{every[1]}"'
    root = element("Machine", 0, *every, "".join(map(package, range(nodes))) + inner, allowed)
    return f'<?xml version="1.0"?>\n{before}<topology version="2.0">{root}{after}</topology>\n'


def pci(count):
    def device(i):
        address = f"0000:{i >> 8:02x}:{i >> 3 & 31:02x}.{i & 7}"
        return (
            f'<object type="PCIDev" pci_busid="{address}" pci_type="0200 [8086:1572] [0000:0000] 00">'
            f'<object type="OSDev" name="eth{i}" osdev_type="2"/></object>'
        )

    buses = ("".join(map(device, range(first, min(first + 256, count)))) for first in range(0, count, 256))
    bridge = '<object type="Bridge" bridge_type="0-1" depth="0" bridge_pci="0000:[00-ff]">{}</object>'
    return "".join(map(bridge.format, buses))


def misc(depth, inner=""):
    return '<object type="Misc">' * depth + inner + "</object>" * depth


ENTITIES = '<!DOCTYPE topology [<!ENTITY a0 "ha">{}]>'.format(
    "".join(f'<!ENTITY a{i} "{f"&a{i - 1};" * 10}">' for i in range(1, 10))
)


def case(name, option, make, message=None, *marks):
    return pytest.param((option, make), message, id=name, marks=marks)


def requests(*cases):
    return [case(name, "--request", *rest) for name, *rest in cases]


def machines(*cases):
    return [case(name, "--machine", *rest) for name, *rest in cases]


def configs(*cases):
    return [case(name, "--config", *rest) for name, *rest in cases]


def rules(count):
    return {"device-kinds": {"fpga": [{"names": name} for name in names(count)]}}


def kinds(count):
    return {"device-kinds": {name: {"vendor": "10ee"} for name in names(count)}}


PAST = [
    *requests(
        ("file", lambda: "#" * (64 * MIB + 1), "larger than 64 MiB", large),
        ("document", lambda: pod("a" * 16 * MIB), "larger than 16 MiB"),
        ("nesting", lambda: pod(nested(33)), "nested more than 32 deep"),
        ("nesting-unclosed", lambda: "[" * MIB, "nested more than 32 deep"),
        ("nesting-json", lambda: "\t" + nested(MIB // 4), "nested more than 32 deep"),
        ("nesting-by-aliases", lambda: pod(f"[&a {nested(20)}, {nested(20, '*a')}]"), "nested more than 32 deep"),
        ("values", lambda: pod("[" + "0," * 1_200_000 + "]"), "more than 1200000 values", large),
        ("values-in-maps", lambda: pod("[" + (flow_map(1024) + ",") * 1172 + "]"), "more than 1200000 values", large),
        ("values-json", lambda: "\t[" + "{}," * (5 * MIB) + "{}]", "more than 1200000 values"),
        ("laughs", laughs, "more than 1200000 values, with its aliases expanded"),
        ("merges", lambda: pod(f"[&a {flow_map(1024)}{', {<<: *a}' * 1200}]"), "more than 1200000 values", large),
        ("aliased-text", lambda: pod(repeated("a" * MIB, 16)), "larger than 16 MiB, with its aliases expanded"),
        ("anchors", lambda: pod(f"[{', '.join(names(1025, '&a{} x'))}]"), "more than 1024 anchors"),
        ("keys", lambda: pod(flow_map(1025)), "more than 1024 keys"),
        ("keys-by-merging", lambda: pod(f"{{<<: {flow_map(1024)}, more: 1}}"), "more than 1024 keys"),
        ("names", lambda: {"partition": names(1025)}, "more than 1024 names"),
        ("host-names", lambda: {"host-has": {"name": names(65537)}}, "more than 65536 names"),
        ("host-patterns", lambda: {"host-has": {"name": names(1025, "n{}*")}}, "more than 1024 names with a wildcard"),
        ("name", lambda: {"partition": "a" * 256}, "1 to 255 bytes"),
        ("tasks", lambda: {"tasks": 8193}, "from 1 to 8192"),
        ("tasks-listed", lambda: {"tasks": [{}] * 8193}, "at most 8192 entries"),
        ("tasks-in-all", lambda: {"tasks": [{"tasks": 8192}] * 8192}, "more than 8192 tasks"),
        ("tasks-x-defaults", lambda: {"cores": "1," * 9999 + "1", "tasks": [{}] * 8192}, "larger than 16 MiB"),
        ("count", lambda: {"cores": 1_000_001}, "from 1 to 1000000"),
        ("count-as-shape", lambda: {"sockets": 1001, "cores-per-socket": 1000}, "more than 1000000 cores"),
        ("range", lambda: {"cores": list(range(1, 67, 2))}, "more than 32 parts"),
        ("cpu-list", lambda: {"cpu-list": "0-99999999999"}, "below 8192"),
        ("size", lambda: {"mem": "1025T"}, "at most 1P"),
        ("selectors", lambda: {"devices": names(33, "vf:n{}")}, "more than 32 device selectors"),
        ("policies", lambda: {"policy": ["cpu=none"] * 257}, "more than 256 policies"),
        ("page-sizes", lambda: {"hugepages": {f"{2 << i}M": 1 for i in range(8)}}, "more than 7 sizes"),
        ("containers", lambda: containers(129), "at most 128 entries"),
        ("pod-resources", lambda: containers(1, dict.fromkeys(names(23, "a/{}"), 1)), "up to 24 resources"),
    ),
    *machines(
        ("cpus", lambda: {"numa": [NODE | {"cores": 4097, "threads": 2}]}, "at most 8192 CPUs"),
        ("threads", lambda: {"numa": [NODE | {"threads": 65}]}, "from 1 to 64"),
        ("nodes", lambda: machine(1025), "at most 1024 entries"),
        ("devices", lambda: machine(devices=nics(16385)), "at most 16384 entries"),
        ("devices-x-vfs", lambda: machine(devices=nics(1000, vfs=16000)), "at most 16384 devices"),
        ("localities", lambda: localities(2049), "at most 2048 different sets of nodes"),
        ("kinds", lambda: machine(devices=[{"name": n, "kind": n} for n in names(252)]), "more than 256 kinds"),
        ("linked", lambda: machine(devices=gpus(129), links=[names(129)]), "2 to 128 linked GPUs"),
        ("links", lambda: machine(devices=gpus(128), links=[names(128)] * 65), "at most 524288 pairs"),
        ("gpus-with-links", lambda: machine(devices=gpus(1025), links=[names(2)]), "at most 1024 GPUs"),
        ("hosts", lambda: cluster(("a[1-65537]", machine())), "at most 65536 hosts"),
        ("hosts-in-all", lambda: cluster(("a[1-65536]", machine()), ("b", machine())), "at most 65536 hosts", large),
        ("hostlist", lambda: cluster(("[1-99999999999]" * 9, machine())), "at most 65536 hosts"),
        ("hosts-x-nodes", lambda: cluster(("a[1-65536]", machine(17))), "at most 1048576 nodes"),
        ("hosts-x-devices", lambda: cluster(("a[1-65536]", machine(devices=nics(1, vfs=256)))), "16777216 devices"),
        ("machines", lambda: unlike_hosts(65536), "may take 128 MiB", large),
        ("machines-x-cpus", lambda: unlike_hosts(1000, cores=8192), "may take 128 MiB", large),
        ("machines-x-nodes", lambda: unlike_hosts(20, nodes=1024), "may take 128 MiB", large),
        ("machines-x-vfs", lambda: unlike_hosts(1000, devices=nics(1, vfs=16383)), "may take 128 MiB", large),
        ("xml-nesting", lambda: xml(inner=misc(100_000)), "nested more than 64 deep"),
        ("xml-entities", lambda: xml(before=ENTITIES, inner='<info name="a" value="&a9;"/>'), "expands no entities"),
        ("xml-elements", lambda: xml(inner="<info/>" * 500_000), "at most 500000 XML elements", large),
        ("xml-objects", lambda: xml(inner=misc(1, misc(1) * 1024) * 128), "at most 131072 objects", large),
        ("xml-children", lambda: xml(inner=misc(1) * 16384), "at most 16384 objects under one parent"),
        ("xml-cpus", lambda: xml(inner=element("PU", 1, "0x2", "0x1") * 8192), "at most 8192 CPUs"),
        ("xml-cpu-number", lambda: xml(inner=element("PU", 4_000_000_000, "0x2", "0x1")), "below 8192"),
        ("xml-cpuset", lambda: xml(inner=element("Core", 1, bitmap(10_000), "0x1")), "below 8192"),
        ("xml-endless-cpuset", lambda: xml(inner=element("Core", 1, "0xf...f", "0x1")), "below 8192"),
        ("xml-nodes", lambda: xml(1025), "at most 1024 nodes"),
        ("xml-devices", lambda: xml(inner=pci(16385)), "at most 16384 devices"),
        ("xml-matrix", lambda: xml(after='<distances2 type="PU" nbobjs="60000" kind="5"/>'), "at most 1024 rows"),
        ("xml-matrices", lambda: xml(after='<distances2 nbobjs="2"/>' * 65), "at most 64 matrices"),
    ),
    *configs(
        ("rules", lambda: rules(1025), "more than 1024 rules"),
        ("site-kinds", lambda: kinds(252), "more than 256 kinds"),
    ),
]

WITHIN = [
    *requests(
        ("document", lambda: pod("a" * (16 * MIB - 100)), None, large),
        ("nesting", lambda: pod(nested(32))),
        ("values", lambda: pod("[" + "0," * 1_199_900 + "]"), None, large),
        ("aliased-text", lambda: pod(repeated("a" * MIB, 14))),
        ("anchors", lambda: pod(f"[{', '.join(names(1024, '&a{} x'))}]")),
        ("keys", lambda: pod(flow_map(1024))),
        ("names", lambda: {"host-has": {"name": [*names(1024, "n{}*"), *names(64511), "EDGE"]}}),
        ("range", lambda: {"cores": list(range(1, 65, 2))}),
        ("open-range", lambda: {"cores": "1-99999999999"}),
        ("long-cpu-list", lambda: {"cpu-list": "0-7," * 250_000 + "0"}),
        ("policies", lambda: {"policy": ["cpu=none"] * 256}),
        ("containers", lambda: containers(128, dict.fromkeys(names(22, "a/{}"), 1))),
    ),
    *machines(
        ("cpus", lambda: {"numa": [NODE | {"cores": 128, "threads": 64}]}),
        ("devices-x-vfs", lambda: machine(devices=nics(128, vfs=127))),
        ("devices", lambda: machine(devices=[n | {"parent": "n0", "switch": n["name"]} for n in nics(16384)])),
        ("localities", lambda: localities(2048)),
        ("links", lambda: machine(devices=gpus(1024), links=[names(128)] * 64)),
        ("all-at-once", widest_machine, None, large),
        ("matrix", full_matrix, None, large),
        ("hosts", lambda: cluster(("a[1-65536]", machine(16, devices=nics(1, vfs=255)))), None, large),
        ("hosts-written-out", lambda: cluster(*((name, machine()) for name in names(65536))), None, large),
        ("machines", lambda: unlike_hosts(5000, nodes=2, cores=32), None, large),
        ("xml-nesting", lambda: xml(inner=misc(62))),
        ("xml-children", lambda: xml(inner=misc(1) * 16383), None, large),
        ("xml-cpus-and-nodes", lambda: xml(1024, 8), None, large),
        ("xml-devices", lambda: xml(2, inner=pci(16384)), None, large),
    ),
    *configs(("rules", lambda: rules(1024)), ("site-kinds", lambda: kinds(251))),
]


@pytest.fixture
def arguments(request, berth):
    option, make = request.param
    is_sanitized()
    yield ["plan", "--json", "--machine", EXAMPLES / "edge.yaml", option, berth.file(make(), "input")]
    (berth.folder / "input").unlink()


@pytest.mark.parametrize(("arguments", "message"), PAST, indirect=["arguments"])
def test_past_a_limit_the_refusal_names_it(berth, arguments, message):
    assert message in berth.error(*arguments, **confined())


@pytest.mark.parametrize(("arguments", "_"), WITHIN, indirect=["arguments"])
def test_within_a_limit_a_job_is_placed(berth, arguments, _):
    assert json.loads(berth.run(*arguments, **confined()).stdout)["status"] == "placed"


@large
@pytest.mark.parametrize("tasks", [8192, [{"mem": "1M"}] * 8192], ids=["copies", "listed"])
def test_the_most_tasks_are_placed(berth, tasks):
    host = {"numa": [{"cores": 512, "memory": "1G"}] * 16}
    assert len(berth.json("plan", "--machine", host, "--request", {"tasks": tasks}, **confined())["tasks"]) == 8192


@large
def test_the_most_hosts_are_drained_by_one_event(berth):
    events = '{"drain": "a[1-65535]"}\n{"alloc": "a", "request": {}}\n'
    done = berth.run("replay", "--machine", cluster(("a[1-65536]", machine())), input=events, **confined())
    assert json.loads(done.stdout.splitlines()[1])["host"] == "a65536"


def test_a_machine_is_loaded_once_under_any_of_its_names(berth):
    """Fifteen copies of it would be past the limit."""
    berth.file(machine(1024), "wide.json")
    hosts = cluster(*((f"h{i}", "./" * i + "wide.json") for i in range(20)))
    assert berth.json("plan", "--machine", hosts, **confined())["host"] == "h0"


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (["plan", "--request", "-"], "standard input: larger than 64 MiB"),
        pytest.param(["plan", "--machine", "/dev/stdin"], "larger than 64 MiB", marks=large),
        pytest.param(["plan", "--config", "-"], "larger than 64 MiB", marks=large),
        (["replay"], "a line is longer than 16 MiB"),
    ],
)
def test_a_pipe_that_never_ends(berth, command, message):
    with subprocess.Popen(["cat", "/dev/zero"], stdout=subprocess.PIPE) as source:
        assert message in berth.error(*command, stdin=source.stdout, **confined())
