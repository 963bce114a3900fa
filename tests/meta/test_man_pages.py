"""The man pages as man shows them, and the versions that the packages state."""

import re
import shutil
import subprocess
from functools import cache

import pytest

from support.program import BUILD, ROOT

# What each has of the manual: a file in docs/, and the title of a section unless it has the whole file.
PAGES = {
    "berth.1": [("reference/cli.md", title) for title in ("Exit status", "Answers", "Replay", "Audit", "Doctor")],
    "libberth.3": [],
    "berth-config.5": [("reference/files.md", "Site config")],
    "berth-machine.5": [("reference/files.md", "Machines"), ("reference/files.md", "Clusters")],
    "berth-request.5": [
        ("reference/requests.md", None),
        ("concepts.md", "Glossary"),
        ("concepts.md", "Policies by example"),
        ("concepts.md", "The order of placements"),
        ("concepts.md", "Refusals"),
    ],
    "berthd.8": [("reference/daemon.md", "berthd"), ("reference/daemon.md", "The ledger")],
    "berth-kube.8": [("reference/kubernetes.md", None)],
    "berth-slurm.8": [("guide/batch.md", "How berth works with Slurm")],
}

needs_groff = pytest.mark.skipif(not shutil.which("groff"), reason="groff is not installed")


@cache
def shown(page):
    command = ["groff", "-man", "-Tutf8", "-ww", "-P-cbou", "-rLL=80n", BUILD / "manual" / page]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", check=True)
    assert done.stderr == ""
    return done.stdout


def squeezed(text):
    return "".join(text.split())


def help_of(program):
    return subprocess.check_output([BUILD / program, "--help"], text=True)


@needs_groff
def test_every_command_has_all_its_help(berth):
    common, *parts = re.split(r"^   berth (\w+)$", shown("berth.1"), flags=re.MULTILINE)
    sections = dict(zip(parts[::2], parts[1::2]))
    assert list(sections) == re.findall(r"^  (\w+) ", help_of("berth").split("Examples:")[0], re.MULTILINE)
    for command, section in sections.items():
        for line in berth.run(command, "--help").stdout.removeprefix("Usage:").splitlines():
            assert line in ("Request:", "Options:") or squeezed(line) in squeezed(common + section), line


@needs_groff
@pytest.mark.parametrize("program", ["berthd", "berth-kube"])
def test_every_option_of_the_services(program):
    options = re.findall(r"^  --.*", help_of(program), re.MULTILINE)
    assert options
    assert [line for line in options if squeezed(line) not in squeezed(shown(f"{program}.8"))] == []


@needs_groff
def test_every_line_of_the_header():
    header = (ROOT / "include/berth/berth.h").read_text()
    code = header[header.index("typedef") : header.rindex("#ifdef")]
    page = squeezed(shown("libberth.3")).lower().replace("`", "")
    lines = [re.sub(r"^ ?/?\*/?|----|`", "", line) for line in code.splitlines()]
    assert [line for line in lines if squeezed(line.removesuffix("*/")).lower() not in page] == []


@needs_groff
@pytest.mark.parametrize("page", PAGES)
def test_markdown_is_converted_whole(page):
    text = shown(page)
    assert not re.search(r"```|\]\(|\|---|\*\*\w+\*\*", text)
    for name, title in PAGES[page]:
        source = (ROOT / "docs" / name).read_text().split("\n", 1)[1]
        if title:
            source = source.split(f"\n## {title}\n")[1].split("\n## ")[0]
        source = re.sub(r"\]\(.*?\)|```\w*|^\|.*\n\|---.*|^!\[.*", "", source, flags=re.M)
        assert set(re.findall(r"\w+", source.lower())) - set(re.findall(r"\w+", text.lower())) == set()


@needs_groff
def test_pages_from_one_file_have_only_their_own_sections():
    config, machine = shown("berth-config.5"), shown("berth-machine.5")
    assert ("isolate-memory" in config, "cores-per-l3" in config) == (True, False)
    assert ("isolate-memory" in machine, "cores-per-l3" in machine) == (False, True)


@needs_groff
def test_a_link_cites_the_man_page_that_has_its_target_or_else_the_file():
    text = squeezed(shown("berthd.8"))
    assert squeezed("site config [berth-config(5)]") in text
    assert squeezed("cgroup [docs/guide/host.md]") in text
    assert "[berthd(8)]" not in text


def test_the_packages_state_the_programs_version(berth):
    version = berth.run("--version").stdout.split()[1]
    assert (ROOT / "packaging/debian/changelog").read_text().startswith(f"berth ({version}) ")
    assert re.search(r"^Version: +(.*)", (ROOT / "packaging/berth.spec").read_text(), re.MULTILINE)[1] == version
