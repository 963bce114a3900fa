"""Files as people save them, and one clear message for bad input."""

import json

import pytest

from support.program import EXAMPLES

EDGE = ["--machine", EXAMPLES / "edge.yaml"]
REQUEST = "cores: 8\nmem: 1536M\nhugepages:\n  1Gi: 32Gi\npolicy:\n  cpu: single-numa-node\n"
AS_JSON = {"cores": 8, "mem": "1.5G", "hugepages": {"1Gi": 32}, "policy": {"cpu": "single-numa-node"}}

SAVED = {
    "crlf": REQUEST.replace("\n", "\r\n").encode(),
    "cr": REQUEST.replace("\n", "\r").encode(),
    "bom": REQUEST.encode("utf-8-sig"),
    "utf-16": REQUEST.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be": ("\ufeff" + REQUEST).encode("utf-16-be"),
    "markers": f"# a job\n---\n{REQUEST}...\n---\n",
    "spelling": "{cores: '8', mem: 1.5 gib, hugepages: 1G=32 GB, policy: CPU=Single-NUMA-Node}",
    "json": json.dumps(AS_JSON),
    "json-tabs": "\t" + json.dumps(AS_JSON, indent="\t"),
    "json-floats": json.dumps(AS_JSON | {"cores": 8.0}),
    "merge": "<<: {cores: 1, mem: 1536M}\ncores: 8\nhugepages: {1Gi: 32}\npolicy: {cpu: single-numa-node}",
}


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_a_saved_file_gives_the_clean_files_result(berth, content):
    clean = berth.json("plan", *EDGE, "--request", berth.file(REQUEST))
    assert clean["memory"] == {"1": 1536 << 20}
    assert berth.json("plan", *EDGE, "--request", berth.file(content)) == clean


def test_a_request_on_standard_input(berth):
    assert berth.json("plan", *EDGE, "--request", "-", input=REQUEST)["cpus"] == "4-11"


@pytest.mark.parametrize(
    ("document", "flags", "same_as"),
    [
        ({"cores": 8, "mem": "1G"}, "--cpus 2", "--cpus 2 --mem 1G"),
        ({"sockets": 2, "cores-per-socket": 4}, "--cores 2", "--sockets 2 --cores 2"),
        ({"cores": 8}, "--sockets 2 --cores-per-socket 1", "--sockets 2 --cores 2"),
        ({"devices": {"vf": 2, "nic": 1}}, "--device vf=0", "--device nic=1"),
        ({"cores": 20, "policy": {"cpu": "single-socket"}}, "--policy best-effort", "--cores 20"),
        (
            {"hugepages": {"1Gi": 70}, "policy": {"hugepages": "restricted"}},
            "--policy memory=none",
            "--hugepages 1Gi=70 --policy hugepages=restricted",
        ),
        ({"smt": False}, "--cores 3 --cores=2", "--cores 2 --smt off"),
    ],
)
def test_flags_override_the_file(berth, document, flags, same_as):
    merged = berth.json("plan", *EDGE, *flags.split(), "--request", document, status=None)
    plain = berth.json("plan", *EDGE, *same_as.split(), status=None)
    assert merged | {"reason": None, "would_fit": None} == plain | {"reason": None, "would_fit": None}


BOMB = "a0: &a0 [x, x, x, x, x, x, x, x]\n" + "".join(f"a{i}: &a{i} [{f'*a{i - 1}, ' * 8}]\n" for i in range(1, 20))

BAD_FILES = [
    ("--request", "", ": the file is empty"),
    ("--request", "# nothing\n", ": the file is empty"),
    ("--request", "mem: 1G\ncoers: 2\n", ':2: coers: unknown key; did you mean "cores"?'),
    ("--request", "cores: 1\nmem: 1G\ncores: 2\n", ":3: cores: repeated key; it is also on line 1"),
    ("--request", '{"cores": 1,\n "cores": 2}', ":2: cores: repeated key"),
    ("--request", "cores:\n", ":1: cores: expected a whole number, or a range such as 4-8, 4- or 2,4-8, found nothing"),
    ("--request", "policy:\n  cpu: restrictd\n", ':2: policy.cpu: found "restrictd"; did you mean "restricted"?'),
    ("--request", "policy:\n\tcpu: none\n", ":2: not valid YAML or JSON"),
    ("--request", "tasks:\n  - cores: 1\n  - mem: lots\n", ":3: tasks.mem: expected a size"),
    ("--request", "devices: {vf: 1, VF: 2}", ':1: devices.VF: "vf" is given twice'),
    ("--machine", "numa: [{cores: 1, memory: 64}]", ":1: numa.memory: expected 0 or at least 4K"),
    ("--request", "tasks: []\n", ":1: tasks: expected a number, or a list of requests"),
    ("--request", "cores: 1\n---\ncores: 2\n", ":3: a second document"),
    ("--request", "- cores: 1\n", ":1: expected a map"),
    ("--request", b"cores: 1\n# caf\xe9\n", ":2: "),
    ("--request", b"\x7fELF\x02\x01\x00\x00", ": not a text file"),
    ("--request", "[" * 1000, ":1: nested more than 32 deep"),
    ("--request", BOMB, ":7: more than 1200000 values"),
    ("--machine", "numa:\n  - {cores: 2}\n", ':2: numa: the key "memory" is missing'),
    ("--machine", "numa:\n  - {id: 3, cores: 2, memory: 1G}\n  - {id: 3}\n", ":3: numa: node 3 is described twice"),
    ("--machine", "numa: [{cores: ['0-1', '1-2'], memory: 1G}]", ":1: numa.cores: CPU 1: already in another core"),
    ("--machine", "numa: [{cores: 0, memory: 1G}]", ":1: numa: expected at least one node with cores"),
    ("--machine", "numa: [{cores: 1, memory: 1G}]\ndistances: [[10, 20]]", ":2: distances: expected a row of 1"),
    ("--machine", "numa: [{cores: 1, memory: 1G}]\nreserved: {cpus: 4}", ":2: reserved.cpus: bad has no CPU 4"),
    ("--machine", "numa: [{cores: 1, memory: 1G}]\ndevices: [{name: a, kind: nic, numa: 2}]", ":2: devices.numa: "),
    ("--machine", "hosts: []", ":1: hosts: expected at least one host"),
    ("--config", "packing: balanse\n", ':1: packing: found "balanse"; did you mean "balance"?'),
    ("--config", "reserve: {cpus: 0}\n", ':1: reserve: unknown key; did you mean "reserved"?'),
    ("--config", "policy: {gpus: none}\n", ':1: policy.gpus: unknown resource "gpus"; did you mean "gpu"?'),
    ("--config", "groups: {a: 0-3}\n", ":1: groups.a: edge has no node 3"),
    ("--config", "locality: {eth9: 0}\n", ":1: locality.eth9: edge has no device called eth9"),
    ("--config", "device-kinds: {fpga: {vendor: xilinx}}\n", ":1: device-kinds.fpga.vendor: expected 4 hexadecimal"),
]


@pytest.mark.parametrize(("option", "content", "message"), BAD_FILES, ids=[case[2] for case in BAD_FILES])
def test_a_bad_file_is_named_with_its_line_and_key(berth, option, content, message):
    path = berth.file(content, "bad.yaml")
    assert berth.error("alloc", "--name", "a", *EDGE, option, path).startswith(f"berth: {path}{message}")
    assert not berth.state.exists()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("```yaml\ncores: 1\n```\n", "Markdown fence"),
        ("cores:\u00a01\nmem: 1G\n", "U+00A0"),
        ("policy:\n\tcpu: none\n", "not tabs"),
        ('// a job\n{"cores": 1}', "comments start with #"),
    ],
)
def test_a_syntax_error_names_its_likely_cause(berth, content, cause):
    assert cause in berth.error("plan", *EDGE, "--request", berth.file(content))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--cores 0", "--cores: expected a count from 1"),
        ("--cores -1", "--cores: expected a whole number"),
        ("--cores 99999999999999999999", "--cores: expected a whole number"),
        ("--cores 2 --cpus 2", "expected one of cores, cpus, slots and cpu-list"),
        ("--cores 5 --numa-nodes 2", "5 cores cannot be split evenly"),
        ("--cores 5 --sockets 2 --cores-per-socket 2", "2 sockets of 2 make 4 cores"),
        ("--cores 2 --smt share", "goes with cpus"),
        ("--cpu-list 0 --tasks 2", "two tasks list the same CPUs"),
        ("--mem 1,5G", "--mem: expected a size"),
        ("--mem-kind hbm", "needs an amount"),
        ("--mem-mode preferred --policy restricted", "which the memory policy restricted forbids"),
        ("--hugepages 1Gi=1536Mi", "not a whole number of 1Gi pages"),
        ("--hugepages 3Mi=1", "expected a huge page size"),
        ("--hugepages 1Gi", "expected SIZE=AMOUNT"),
        ("--device gpus=1", '--device: unknown device kind "gpus"; did you mean "gpu"?'),
        ("--device vf:=1", "expected KIND or KIND:NAME"),
        ("--policy memroy=none", 'did you mean "memory"?'),
        ("--device vf:ens1f0=1 --policy vf:ens1f1=restricted", '"vf:ens1f1" names no device'),
        ("--device vf=1 --policy vf:ens1f0v0=restricted", "vf:ens1f0v0 is only some of vf"),
        ("--policy cpu=local-first", "local-first is a policy for devices"),
        ("--policy cpu=none,cpu=spread", '"cpu" is given twice'),
        ("--host-has socket=2", 'did you mean "sockets"?'),
        ("--coers 2", "did you mean --cores?"),
        ("--cores", "--cores needs a value"),
        ("--format dokcer", 'did you mean "docker"?'),
        ("--request /nonexistent", "cannot read /nonexistent: No such file"),
        ("--request /", "cannot read /: Is a directory"),
        ("--request /dev/zero", "larger than 64 MiB"),
        ("stray", 'unexpected "stray"'),
    ],
)
def test_bad_flags(berth, flags, message):
    assert message in berth.error("plan", *EDGE, "--json", *flags.split())


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ("numa:7", "edge has no node 7; it has 0-2"),
        ("node:1", 'did you mean "numa"?'),
        ("socket", "expected host, socket:N"),
        ("cpu:", "expected CPU numbers"),
        ("device:ens1f", 'did you mean "ens1f0"?'),
    ],
)
def test_bad_drain_targets(berth, target, message):
    assert message in berth.error("drain", *EDGE, target)
    assert not berth.state.exists()


def test_users_text_cannot_drive_the_terminal(berth):
    assert "\\x1b[2J" in berth.error("plan", *EDGE, "--mem", "\033[2J")
    assert "\\x0a" in berth.error("alloc", *EDGE, "--name", "two\nlines")
    assert not berth.state.exists()


def test_replay_answers_a_malformed_line_and_goes_on(berth):
    lines = [
        b'\xef\xbb\xbf{"alloc": "a", "request": {"cores": 2}}\r',
        b"",
        b"{broken \xff",
        b'{"alloc": "b", "request": {"coers": 2}}',
        b'{"alloc": "a", "request": {"cores": 3}}',
        b'{"alloc": "a", "request": {"cores": "2"}}',
        b'{"release": "a", "drain": "host"}',
        b'{"drain": "numa:9"}',
        b"[]",
        b'{"release": "nobody"}',
    ]
    done = berth.run("replay", *EDGE, input=b"\n".join(lines), text=False, status=2)
    answers = [json.loads(line) for line in done.stdout.splitlines()]
    assert [answer["status"] for answer in answers] == ["placed", *["error"] * 3, "placed", *["error"] * 3, "ok"]
    assert answers[2]["reason"] == 'events:4: request.coers: unknown key; did you mean "cores"?'
    assert answers[4] == answers[0]


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-be"])
def test_replay_names_the_encoding_that_powershell_writes(berth, encoding):
    lines = '{"alloc": "café ਊ", "request": {}}\r\n{"release": "a"}\r\n'
    done = berth.run("replay", *EDGE, input=lines.encode(encoding), text=False, status=2)
    assert (done.stdout, done.stderr) == (b"", b"berth: the input is UTF-16, or is not text; save it as UTF-8\n")
