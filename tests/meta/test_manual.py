"""The README and the docs, held against the program. support/manual.py says which suite runs which command."""

import gzip
import json
import os
import re
import shutil
import subprocess

import pytest

from support.batch import meaning
from support.manual import PAGES, SUITES, blocks, scripts_of, shown
from support.program import BUILD, EXAMPLES, ROOT

# What each block of YAML is, by its page. The kube suite applies those of Kubernetes' own.
READERS = {
    "requests": "plan --machine examples/machines/edge.yaml --request",
    "machines": "topo --machine",
    "clusters": "topo --machine",
    "simulate": "simulate --jobs 20 --machine host.json --mix",
    **dict.fromkeys(["config", "berthd", "shared-host", "batch-site"], "topo --machine host.json --config"),
}
HOST = {
    "numa": [{"cores": 16, "memory": "4Gi"}] * 3,
    "devices": [{"name": "ens1f0", "kind": "nic"}, {"name": "gpu0", "kind": "gpu"}],
}
TRACE = "".join(
    f"{job} {30 * job} 0 60 {cpus} -1 -1 {cpus} 60 -1 1{' -1' * 7}\n" for job, cpus in enumerate((4, 16), 1)
)


@pytest.fixture
def shell(berth):
    """Runs a script in a folder that has the files which the docs speak of."""
    (berth.folder / "examples").symlink_to(ROOT / "examples")
    berth.file(HOST, "host.json")
    for name in "small.yaml", "smp.yaml":
        shutil.copy(EXAMPLES / name, berth.folder)
    berth.file(gzip.compress(TRACE.encode()), "jobs.swf.gz")
    env = berth.env | {"PATH": f"{BUILD}:{os.environ['PATH']}"}

    def run(script, check=True):
        options = {"env": env, "cwd": berth.folder, "stdin": subprocess.DEVNULL, "text": True, "timeout": 120}
        done = subprocess.run(["sh", "-ec", script], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, **options)
        assert not check or done.returncode == 0, done.stdout
        return done.stdout

    return run


def test_some_suite_runs_each_block_of_shell():
    claimed = [str(block) for suite in SUITES for block in scripts_of(suite)]
    assert sorted(claimed) == sorted(map(str, blocks("sh")))


@pytest.mark.parametrize("block", blocks("console"), ids=str)
def test_a_session_shows_what_berth_prints(shell, block):
    steps = re.findall(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", block.text, re.M)
    assert steps
    assert [shell(command, check=False) for command, _ in steps] == [output for _, output in steps]


@pytest.mark.parametrize("block", [block for block in blocks("yaml") if block.page in READERS], ids=str)
def test_berth_reads_each_file_that_is_shown(berth, shell, block):
    berth.file(block.text.replace("smp.xml", "smp.yaml").replace("operators", "0").replace("batch:", "root:"), "shown")
    assert "warning" not in shell(f"berth {READERS[block.page]} shown")


def test_the_simulations_run(berth, shell):
    assert "model:first-fit" in shell(shown("simulate", "berth simulate").text)
    assert "restricted" in (berth.folder / "report.html").read_text()


def test_the_directives_are_read(berth):
    request = meaning(berth, ["--request", berth.file(shown("batch", "#BERTH").text, "job.pbs")])
    assert (request["cores"], request["policy"]["memory"]) == ("12", "restricted")


def test_the_events_are_replayed(berth):
    events = [json.loads(line) for line in shown("commands", '"alloc"', "json").text.splitlines()]
    assert len(berth.replay(EXAMPLES / "edge.yaml", events)) == len(events)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", re.sub(r"(?ms)^ *```.*?^ *```", "", page.read_text()), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_link_leads_somewhere(page):
    broken = []
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", page.read_text()):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert broken == []


def test_the_readme_lists_each_page():
    assert set(re.findall(r"^\| \[.*?\]\(docs/(.*?)\)", PAGES[0].read_text(), re.M)) == {
        path.name for path in PAGES[1:]
    }
