"""The C unit tests, and what the library promises about itself."""

import re
import subprocess

import pytest

from support.program import BUILD, EXAMPLES, ROOT


def output_of(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


@pytest.mark.parametrize("name", sorted(path.stem for path in (ROOT / "tests" / "unit").rglob("test_*.c")))
def test_unit(name):
    done = subprocess.run([BUILD / "tests" / "unit" / name], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


def recorded_symbols():
    """As name@version. Programs are linked against these, so the list may only grow."""
    text = (ROOT / "packaging" / "debian" / "libberth0.symbols").read_text()
    return set(re.findall(r"^ (?!BERTH_)(\S+) ", text, re.MULTILINE))


def test_exports_are_the_recorded_ones():
    rows = [line.split() for line in output_of("nm", "--dynamic", "--defined-only", BUILD / "libberth.so").splitlines()]
    assert {name.replace("@@", "@") for _, kind, name in rows if kind != "A"} == recorded_symbols()
    assert "soname: [libberth.so.0]" in output_of("readelf", "--dynamic", BUILD / "libberth.so")


def test_the_header_declares_the_recorded_symbols():
    header = re.sub(r"/\*.*?\*/", "", (ROOT / "include" / "berth" / "berth.h").read_text(), flags=re.DOTALL)
    assert set(re.findall(r"\b(berth_\w+)\(", header)) == {symbol.split("@")[0] for symbol in recorded_symbols()}


def example(berth, name, *arguments, status=0):
    command = [BUILD / "examples" / name, *arguments]
    done = subprocess.run(command, env=berth.env, capture_output=True, text=True, check=False)
    assert done.returncode == status, done.stderr
    return done.stdout + done.stderr


def test_the_example_that_plans(berth):
    request = [EXAMPLES / "edge.yaml", "cpus", "8", "hugepages", "1Gi=32Gi", "device", "vf=1"]
    assert example(berth, "plan", *request).startswith("task 0: 8 CPUs on node 1, ens1f0v0\nnote: ")
    assert example(berth, "plan", *request, "policy", "single-numa-node", status=1).startswith("refused: ")
    assert '"cores"' in example(berth, "plan", *request, "coers", "1", status=1)


def test_the_example_that_counts(berth):
    counted = example(berth, "headroom", EXAMPLES / "edge.yaml", "cores", "3", "policy", "single-numa-node")
    assert counted.startswith("8 jobs fit")
    assert counted.endswith("edge has 4 of its 28 CPUs left\n")
    assert example(berth, "headroom", EXAMPLES / "edge.yaml", "cores", "{", status=1).startswith("headroom: ")


def test_the_example_that_binds_threads(berth):
    cpus = re.findall(r"runs on CPU (\d+)", example(berth, "threads"))
    assert cpus == [job["cpus"] for job in berth.json("history")] != []
    assert berth.json("list") == []
    assert example(berth, "threads", "8000", status=1).startswith("threads: ")
