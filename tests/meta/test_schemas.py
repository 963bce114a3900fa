"""The schemas against the readers, and against what berth prints."""

import json
import re

import jsonschema
import pytest
import yaml

from support.manual import yaml_in
from support.program import EXAMPLES, ROOT, files_in, shared_files
from support.samples import CLUSTER, CONFIG, EDGE, MACHINE, POD, PODS, REMOVED, REQUEST, changed

SCHEMAS = {path.name.split(".")[0]: json.loads(path.read_text()) for path in (ROOT / "schemas").glob("*.json")}
VALIDATORS = {name: jsonschema.Draft7Validator(schema) for name, schema in SCHEMAS.items()}
OPTIONS = {"request": "--request", "machine": "--machine", "config": "--config"}

# Where the keys of each map are defined, a document that has such a map, and the path to it.
SMALL = {"numa": [{"cores": 2, "memory": "1G"}, {"kind": "cxl", "memory": "1G"}]}
MAPS = {
    "request": ("request", "", {}, []),
    "task": ("request", "definitions/task", {"tasks": [{}]}, ["tasks", 0]),
    "host-has": ("request", "definitions/host-has", {"host-has": {}}, ["host-has"]),
    "machine": ("machine", "definitions/machine", SMALL, []),
    "node": ("machine", "definitions/node", SMALL, ["numa", 0]),
    "device": ("machine", "definitions/device", SMALL | {"devices": [{"name": "a", "kind": "nic"}]}, ["devices", 0]),
    "reserved": ("machine", "definitions/reserved", SMALL | {"reserved": {}}, ["reserved"]),
    "cluster": ("machine", "definitions/cluster", {"hosts": [{"name": "a", "machine": SMALL}]}, []),
    "hosts": ("machine", "definitions/hosts", {"hosts": [{"name": "a", "machine": SMALL}]}, ["hosts", 0]),
    "config": ("config", "", {}, []),
    "rule": ("config", "definitions/rule", {"device-kinds": {"a": {"names": "a"}}}, ["device-kinds", "a"]),
    "berthd": ("config", "properties/berthd", {"berthd": {}}, ["berthd"]),
    "caps": ("config", "definitions/caps", {"berthd": {"caps": {}}}, ["berthd", "caps"]),
    "submit": ("config", "properties/submit", {"submit": {}}, ["submit"]),
    "kubernetes": ("config", "properties/kubernetes", {"kubernetes": {}}, ["kubernetes"]),
}
WHOLE_JOB = {
    "hosts",
    "tasks-per-host",
    "exclusive-tasks",
    "partition",
    "time",
    "wait",
    "prefer-for",
    "latency",
    "governor",
    "on",
    "with",
    "apart",
    "movable",
    "spread-tasks",
}
VALUES = [None, True, -1, 0, 1, 1.5, 10**10, "", "2", "0-1", "1.5G", "/no such", [], [1], {}, {"a": 1}]

# The faults that only berth finds, as docs/reference/files.md lists them.
BEYOND_THE_SCHEMAS = {
    "values that must agree": (
        r"goes with|needs an? (amount|GPU)|cannot be shared out|has no effect|cannot be split|leaves out|"
        r"node 1 is described twice|expected \d+ rows|only a node without CPUs|a node with CPUs has dram|"
        r"at least one node with cores|expected the names of 2 to|expected at least one of vendor"
    ),
    "what a name refers to": r"unknown (device kind|resource|kind of device)|has no |expected some of|cannot read",
    "the inside of a string": r"expected (a count from 1|at least 1|more than 0|a huge page size)",
    "the text itself": r'hexadecimal digits, found "\d"',
    "sizes of pages": r"expected 0 or at least 4K",
}


def definition(schema, pointer):
    for step in filter(None, pointer.split("/")):
        schema = schema[step]
    return schema


def complaints(berth, kind, documents):
    """What berth finds wrong with each document, or None."""
    if kind == "request":
        answers = berth.replay(
            EDGE, [{"alloc": str(i), "request": each} for i, each in enumerate(documents)], status=None
        )
        return [answer["reason"] if answer["status"] == "error" else None for answer in answers]
    runs = [
        berth.run("topo", "--machine", EDGE, OPTIONS[kind], berth.file(each, "a"), status=None) for each in documents
    ]
    assert {done.returncode for done in runs} <= {0, 2}
    return [done.stderr if done.returncode else None for done in runs]


def disagreements(berth, kind, documents):
    found = []
    for document, complaint in zip(documents, complaints(berth, kind, documents), strict=True):
        excused = complaint and any(re.search(pattern, complaint) for pattern in BEYOND_THE_SCHEMAS.values())
        if not excused and VALIDATORS[kind].is_valid(document) == bool(complaint):
            found.append(f"{json.dumps(document)}: {complaint or 'only the schema refuses it'}")
    return found


def words(schema, part):
    """The choices, default and examples that a part of a schema offers."""
    if "$ref" in part:
        return words(schema, definition(schema, part["$ref"][1:]))
    inner = [word for each in part.get("anyOf", []) + part.get("allOf", []) for word in words(schema, each)]
    return inner + part.get("enum", []) + part.get("examples", []) + ([part["default"]] if "default" in part else [])


@pytest.mark.parametrize("schema", SCHEMAS.values(), ids=SCHEMAS)
def test_a_schema_is_well_formed_and_shares_its_definitions(schema):
    jsonschema.Draft7Validator.check_schema(schema)
    for other in SCHEMAS.values():
        for name in schema["definitions"].keys() & other["definitions"].keys():
            assert schema["definitions"][name] == other["definitions"][name], name


@pytest.mark.parametrize(("kind", "pointer", "document", "path"), MAPS.values(), ids=MAPS)
def test_schema_and_reader_know_the_same_keys(berth, kind, pointer, document, path):
    stray = changed(document, [*path, "zzzzzz"], 1)
    listed = re.split(r", | or ", complaints(berth, kind, [stray])[0].strip().rpartition("; expected ")[2])
    keys = set(definition(SCHEMAS[kind], pointer)["properties"])
    assert set(listed) == keys | (WHOLE_JOB if pointer.endswith("task") else set())
    assert not VALIDATORS[kind].is_valid(stray)


@pytest.mark.parametrize(("kind", "pointer", "document", "path"), MAPS.values(), ids=MAPS)
def test_schema_and_reader_judge_each_value_alike(berth, kind, pointer, document, path):
    part = definition(SCHEMAS[kind], pointer)
    documents = [document] + [changed(document, [*path, key], REMOVED) for key in part.get("required", [])]
    for key, inner in part["properties"].items():
        offered = words(SCHEMAS[kind], inner)
        shouted = [word.upper() for word in offered[:1] if isinstance(word, str)]
        documents += [changed(document, [*path, key], value) for value in VALUES + offered + shouted]
    found = disagreements(berth, kind, documents)
    assert not found, "\n".join(found)


def test_the_examples_are_valid():
    for path in files_in(EXAMPLES, "*.yaml"):
        VALIDATORS["machine"].validate(yaml.safe_load(path.read_text()))
    VALIDATORS["config"].validate(yaml.safe_load((PODS / "site.yaml").read_text()))
    for kind, document in [("request", REQUEST), ("machine", MACHINE), ("machine", CLUSTER), ("config", CONFIG)]:
        VALIDATORS[kind].validate(document)


@pytest.mark.parametrize(
    ("page", "section", "kind"),
    [
        ("reference/requests", None, "request"),
        ("reference/files", "Machines", "machine"),
        ("reference/files", "Clusters", "machine"),
        ("reference/files", "Site config", "config"),
    ],
)
def test_what_the_manual_shows_is_valid(page, section, kind):
    for block in yaml_in(page, section):
        VALIDATORS[kind].validate(yaml.safe_load(block.text))


def test_what_berth_writes_is_valid(berth):
    VALIDATORS["machine"].validate(yaml.safe_load(berth.run("export", "machine", "--machine", MACHINE).stdout))
    converted = berth.run("convert", "--to", "berth", "--machine", EDGE, "--request", REQUEST)
    VALIDATORS["request"].validate(yaml.safe_load(converted.stdout))


@pytest.mark.parametrize("path", shared_files("machines/real/xeon-2s*.xml"))
def test_real_machines_export_as_valid_descriptions(berth, path):
    VALIDATORS["machine"].validate(yaml.safe_load(berth.run("export", "machine", "--machine", path).stdout))


def closed_answers():
    """The published schema allows for later fields. This one finds those that it does not describe."""
    schema = json.loads(json.dumps(SCHEMAS["answer"]))
    for part in schema["definitions"].values():
        if "properties" in part:
            part["additionalProperties"] = False
    return jsonschema.Draft7Validator(schema)


def test_real_answers_are_valid(berth):
    edge = ["--machine", EDGE]
    loose = changed(MACHINE, ["devices", 0, "numa"], None)
    answers = [
        berth.json("plan", *edge, "--request", REQUEST),
        berth.json("plan", *edge, "--tasks", "2", "--mem", "1G", "--exclusive", "host"),
        berth.json("plan", *edge, "--cores", "99", status=69),
        berth.json("plan", *edge, "--config", PODS / "site.yaml", "--request", POD),
        berth.json("plan", "--machine", loose, "--device", "vf=1,gpu=1"),
        berth.json("plan", "--machine", CLUSTER, "--tasks", "3", "--hosts", "3"),
        berth.json("alloc", *edge, "--name", "a", "--cores", "28", "--time", "1h"),
        berth.json("alloc", *edge, "--name", "b", status=75),
        berth.json("list", *edge),
        berth.json("release", *edge, "a"),
        berth.json("drain", *edge, "host"),
        berth.json("resume", *edge, "host"),
        *berth.replay(EDGE, [{"alloc": "a", "request": {}}, {"release": "a"}, {"alloc": 1}], status=2),
    ]
    berth.env["BERTH_STATE"] += "-live"
    answers += [berth.json("run", "--cpus", "1", "--", "true"), berth.json("history")]
    assert len(answers[-1]) == 1
    validator = closed_answers()
    for answer in answers:
        validator.validate(answer)
    for key in ["status", "cpus", "notes"]:
        assert not VALIDATORS["answer"].is_valid(changed(answers[0], [key], REMOVED))
        assert not VALIDATORS["answer"].is_valid(changed(answers[0], [key], "four"))
