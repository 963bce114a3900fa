"""Fails the library's allocations in turn, each once and lastingly.

Each step then has to say that memory ran out, or give just what it gives with no fault. Nothing may crash or
leak, and the ledger has to be as before the step or as after it.

By default a seeded sample is failed. FAULT_STRIDE=1 fails them all, and PROPERTY_SEED takes another sample.
"""

import os
import random
import re
import shutil
import subprocess

import pytest

from faults.malloc_scenarios import BAD_INPUT, ENVIRONMENT, FILES, SCENARIOS, THROUGH_BERTHD
from support.program import BUILD, ROOT, is_sanitized
from support.skips import left_out
from support.tally import tally

WALKER = BUILD / "tests" / "faults" / "malloc" / "walk_allocations"
STRIDE = int(os.environ.get("FAULT_STRIDE", "97"))
# The walker looks for leaks after each run. Behind its malloc(), LeakSanitizer would blame the loader too.
OWN_LEAK_CHECK = {"ASAN_OPTIONS": "detect_leaks=0"}
# Where hwloc's plugins are installed, loading and unloading them leaves memory behind that is not berth's.
NO_PLUGINS = {"HWLOC_PLUGINS_PATH": "/nonexistent"}


def summarize(output):
    """The first complaint for each place of a failure, with its callers by name."""
    places = {}
    for complaint, addresses in re.findall(r"^wrong: (.*) @(.*)$", output, re.MULTILINE):
        places.setdefault(tuple(addresses.split()[:6]), complaint)
    lines = []
    for addresses, complaint in list(places.items())[:8]:
        if addresses and shutil.which("addr2line"):
            found = subprocess.run(["addr2line", "-fie", WALKER, *addresses], capture_output=True, text=True)
            addresses = found.stdout.splitlines()[::2]
        lines.append(f"{complaint}\n    {' < '.join(addresses)}")
    return "\n".join(lines)


@pytest.fixture
def walk(berth, record_property, request):
    def walk(shared, setup, steps):
        for name, content in FILES.items():
            (berth.folder / name).parent.mkdir(parents=True, exist_ok=True)
            berth.file(content, name)
        first = random.Random(os.environ.get("PROPERTY_SEED", "1") + request.node.name).randint(1, STRIDE)
        words = ["\t".join(map(str, step)) for step in (*shared, ["--"], *setup, ["--"], *steps)]
        done = subprocess.run(
            [WALKER, str(first), str(STRIDE), *words],
            env=berth.env | ENVIRONMENT | OWN_LEAK_CHECK | NO_PLUGINS,
            cwd=berth.folder,
            capture_output=True,
            errors="replace",
            start_new_session=True,
        )
        if done.returncode or done.stderr:
            pytest.fail(
                f"status {done.returncode}\n{summarize(done.stdout) or done.stdout}\n{done.stderr[:5000]}",
                pytrace=False,
            )
        tally(record_property, "failed allocations", int(re.search(r"(\d+) faults", done.stdout)[1]))
        return re.findall(r"^refused: .*", done.stdout, re.MULTILINE)

    return walk


@pytest.mark.parametrize("name", SCENARIOS)
def test_scenario(walk, name):
    if name in ("host", "xml") and is_sanitized():
        pytest.skip(left_out("behind the sanitizer, hwloc's allocations cannot be told from berth's"))
    assert walk(*SCENARIOS[name]) == []


@pytest.mark.parametrize("name", BAD_INPUT)
def test_bad_input(walk, name):
    assert walk(*BAD_INPUT[name])


def test_through_berthd(walk, daemon):
    assert walk(*THROUGH_BERTHD) == []


def test_every_call_that_can_fail_has_a_scenario():
    header = (ROOT / "include" / "berth" / "berth.h").read_text()
    calls = set(re.findall(r"^(?:berth_status |berth_\w+ \*)(berth_\w+)\(", header, re.MULTILINE))
    taken = {step[0] for parts in SCENARIOS.values() for step in parts[2]}
    source = (ROOT / "tests" / "faults" / "malloc" / "steps.c").read_text()
    bodies = re.findall(r"^STEP\((\w+)\)\n(.*?)^}", source, re.MULTILINE | re.DOTALL)
    taken.add("replace_oldest")
    bodies += re.findall(r"^static berth_status (replace_oldest)(.*?)^}", source, re.MULTILINE | re.DOTALL)
    walked = {call for name, body in bodies if name in taken for call in re.findall(r"berth_\w+", body)}
    assert calls - walked == {"berth_error_set", "berth_answer_status"}
