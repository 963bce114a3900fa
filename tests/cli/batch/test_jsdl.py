"""JSDL documents as requests."""

import os
import subprocess

import pytest

from support.batch import CAMPUS, cpus_by_host, meaning, request
from support.program import ROOT, SHARED, needs_shared

EXAMPLES = sorted((ROOT / "examples" / "batch").glob("*.jsdl"))
SPACES = """xmlns="http://schemas.ggf.org/jsdl/2005/11/jsdl" xmlns:b="urn:berth:jsdl:1"
    xmlns:p="http://schemas.ggf.org/jsdl/2005/11/jsdl-posix" xmlns:h="http://schemas.ggf.org/jsdl/2006/07/jsdl-hpcpa"
    xmlns:s="http://schemas.ogf.org/jsdl/2007/02/jsdl-spmd" """.replace("\n", "")


def document(resources="", application="", prologue=""):
    return (
        f"{prologue}<JobDefinition {SPACES}><JobDescription>\n<Resources>{resources}</Resources>\n"
        f"<Application>{application}</Application></JobDescription></JobDefinition>"
    )


def tag(name, content):
    return f"<{name}>{content}</{name.split()[0]}>"


def each(content):
    return tag("IndividualCPUCount", content)


def exactly(name, value):
    return tag(name, tag("Exact", value))


@pytest.mark.parametrize(
    ("content", "cores"),
    [
        (tag("Exact", "4.0"), "4"),
        (" 4 ", "4"),
        (tag("exact", "4"), "4"),
        (tag('Exact epsilon="1.5"', "4"), "3-5"),
        (tag("LowerBoundedRange", "2.5"), "3-"),
        (tag('LowerBoundedRange exclusiveBound="true"', "2"), "3-"),
        (tag('UpperBoundedRange exclusiveBound="True"', "4"), "1-3"),
        (tag("Exact", "2") + tag("Range", tag("UpperBound", "8") + tag("LowerBound", "6")), "2,6-8"),
        (tag("UpperBoundedRange", "2") + tag("LowerBoundedRange", "8"), "1-2,8-"),
    ],
)
def test_a_range_gets_the_least_that_suffices(berth, content, cores):
    found = meaning(berth, ["--request", berth.file(document(each(content)))])
    assert found == {"cores": cores, "smt": "off"} | ({} if cores.isdigit() else {"range": "least"})


@pytest.mark.parametrize(
    ("resources", "expected"),
    [
        (exactly("IndividualCPUCount", 2), {"small01": 2}),
        (exactly("IndividualCPUCount", 2) + tag("b:HostHas", "cpus=16"), {"medium01": 2}),
        (exactly("TotalCPUCount", 12), {"medium01": 12}),
        (exactly("TotalCPUCount", 270), {"small01": 8, "small02": 8, "medium01": 16, "medium02": 16, "smp": 222}),
        (exactly("TotalCPUCount", 8) + exactly("IndividualCPUCount", 4), {"small01": 4, "small02": 4}),
        (exactly("TotalCPUCount", 5) + exactly("TotalResourceCount", 2), {"small01": 3, "small02": 2}),
        (exactly("IndividualPhysicalMemory", "6.4E10"), {"medium01": 1}),
        (tag("CandidateHosts", tag("HostName", "smp") + tag("HostName", "medium02")), {"medium02": 1}),
    ],
)
def test_a_count_is_the_size_of_the_allocation(berth, resources, expected):
    answer = berth.json("plan", "--machine", CAMPUS, "--request", berth.file(document(resources)))
    assert cpus_by_host(answer) == expected


def test_exclusive_execution_and_berths_own_elements(berth):
    resources = tag("ExclusiveExecution", "true") + exactly("IndividualCPUCount", 4) + tag("b:NumaNodes", 2)
    found = meaning(berth, ["--request", berth.file(document(resources + tag("b:Policy", "memory=restricted")))])
    assert found == request("cores: 4, smt: off, numa-nodes: 2, exclusive: host, policy: {memory: restricted}")


@pytest.mark.parametrize(("kind", "prefix"), [("p:POSIXApplication", "p"), ("h:HPCProfileApplication", "h")])
def test_an_application_keeps_its_words_apart(berth, kind, prefix):
    arguments = ["%s|", "a b", "", "$(touch hit)", "it's"]
    application = tag(f"{prefix}:Executable", "printf") + "".join(tag(f"{prefix}:Argument", word) for word in arguments)
    script = berth.run(
        "convert", "--to", "slurm", "--request", berth.file(document(application=tag(kind, application)))
    )
    done = subprocess.run(["sh", "-c", script.stdout], cwd=berth.folder, capture_output=True, text=True, check=True)
    assert done.stdout == "a b||$(touch hit)|it's|"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (document(each(tag("Exact", "2.5"))), ":2: IndividualCPUCount: matches no whole number"),
        (document(each(tag("Exact", "four"))), 'expected a number, found "four"'),
        (document(each(tag("Exact", "NaN"))), 'expected a number, found "NaN"'),
        (document(each(tag("Exakt", "4"))), 'did you mean "Exact"'),
        (document(each(tag("Range", tag("LowerBound", "1")))), "expected one LowerBound and one UpperBound"),
        (document(each("2") + each("3")), "is given twice"),
        (document(each("4") + exactly("TotalCPUCount", 6)), "no number of hosts and CPUs meets all the counts"),
        (document(exactly("IndividualCPUSpeed", 3e9)), "IndividualCPUSpeed: would bear on the choice of hosts"),
        (document(tag("b:Sokets", "2")), 'did you mean "sockets"'),
        (document(application=tag("POSIXApplication", "")), "in its namespace"),
        ("<JobDefinition/>", "expected JSDL: a JobDefinition in the namespace"),
        (document(tag("ExclusiveExecution", "true") * 2), "ExclusiveExecution: is given twice"),
        (document(application=tag("p:POSIXApplication", tag("p:Executable", "a") * 2)), "Executable: is given twice"),
        ("\n\n" + document(each("x")), ":4: IndividualCPUCount"),
        (document()[:-5], ":3: not valid XML"),
    ],
    ids=lambda value: value[:40] if not value.startswith("<") else "",
)
def test_a_fault_is_named(berth, content, message):
    assert message in berth.error("plan", "--machine", CAMPUS, "--request", berth.file(content))


@pytest.mark.parametrize(
    "prologue",
    [
        '<!DOCTYPE a [<!ENTITY n SYSTEM "file://{}">]>',
        '<!DOCTYPE a SYSTEM "{}">',
        '<!DOCTYPE a [<!ENTITY % p SYSTEM "{}">%p;]>',
    ],
)
def test_no_external_entity_is_opened(berth, prologue):
    """Opening a FIFO without a writer never returns."""
    os.mkfifo(berth.folder / "fifo")
    content = document(each("&n;"), prologue=prologue.format(berth.folder / "fifo"))
    assert "DOCTYPE" in berth.error("plan", "--machine", CAMPUS, "--request", berth.file(content), timeout=30)


def test_the_examples_are_placed(berth):
    placed = {path.name: cpus_by_host(berth.json("plan", "--machine", CAMPUS, "--request", path)) for path in EXAMPLES}
    assert placed == {"mpi.jsdl": {"medium01": 16, "medium02": 16}, "shape.jsdl": {"small01": 8}}


@needs_shared
@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.name)
def test_the_examples_are_valid(berth, example):
    spaces = {
        "jsdl": "http://schemas.ggf.org/jsdl/2005/11/jsdl",
        "jsdl-posix": "http://schemas.ggf.org/jsdl/2005/11/jsdl-posix",
        "jsdl-spmd": "http://schemas.ogf.org/jsdl/2007/02/jsdl-spmd",
    }
    imports = "".join(
        f'<import namespace="{uri}" schemaLocation="{SHARED}/samples/xsd/{name}.xsd"/>' for name, uri in spaces.items()
    )
    schema = berth.file(f'<schema xmlns="http://www.w3.org/2001/XMLSchema">{imports}</schema>')

    def is_valid(content):
        command = ["xmllint", "--nonet", "--noout", "--schema", schema, berth.file(content)]
        return subprocess.run(command, capture_output=True, check=False).returncode == 0

    assert is_valid(example.read_text())
    assert not is_valid(example.read_text().replace("posix:Executable", "posix:Program"))


@needs_shared
@pytest.mark.parametrize(
    ("name", "outcome"),
    [
        ("arc-stage", {"small01": 1}),
        ("genesis-ls", {"small01": 1}),
        ("genesis-mybcast", {"small01": 4, "small02": 4}),
        ("genesis-malformed", ":11: not valid XML: mismatched tag"),
        ("genesis-sweep-mpi", ":74: Sweep: is not supported"),
    ],
)
def test_real_documents(berth, name, outcome):
    arguments = ("--machine", CAMPUS, "--request", SHARED / "samples" / "jsdl" / f"{name}.jsdl")
    if isinstance(outcome, str):
        assert outcome in berth.error("plan", *arguments)
    else:
        assert cpus_by_host(berth.json("plan", *arguments)) == outcome
