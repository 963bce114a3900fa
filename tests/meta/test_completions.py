"""Presses Tab in a real bash and a real zsh."""

import os
import re
import shutil

import pytest

from support.program import EXAMPLES, Berth
from support.shell import BASH_COMPLETION, Shell

EDGE = EXAMPLES / "edge.yaml"
ODD_NAME = "odd $(touch${IFS}ran)"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    berth = Berth(tmp_path_factory.mktemp("shell"))
    (berth.folder / "folder").mkdir()
    berth.file("", "folio.yaml")
    berth.run("alloc", "--name", "database", "--cpus", 1)
    berth.run("alloc", "--name", ODD_NAME, "--machine", EDGE, "--state", "other")
    return berth


@pytest.fixture(scope="module", params=["bash", "zsh"])
def shell(request, site):
    if not (shutil.which("zsh") if request.param == "zsh" else os.path.exists(BASH_COMPLETION)):
        pytest.skip(f"completion in {request.param} is not installed")
    with Shell(request.param, site) as shell:
        yield shell


LINES = {
    "berth his": "berth history ",
    "berth help dra": "berth help drain ",
    "berth --ver": "berth --version ",
    "berth run --iso": "berth run --isolate ",
    "berth run --wait --smt sh": "berth run --wait --smt share ",
    "berth plan --smt=of": "berth plan --smt=off ",
    "berth plan --cores fol": "berth plan --cores fol",
    "berth plan --request foli": "berth plan --request folio.yaml ",
    "berth list --state fol": "berth list --state folder/",
    "berth plan --device gp": "berth plan --device gpu=",
    "berth plan --policy single-n": "berth plan --policy single-numa-node ",
    "berth plan --policy cpu=spread,me": "berth plan --policy cpu=spread,memory=",
    "berth plan --policy=cpu=spread,vf=be": "berth plan --policy=cpu=spread,vf=best-effort ",
    "berth plan --policy spread,vf=re": "berth plan --policy spread,vf=restricted ",
    "berth drain so": "berth drain socket:",
    "berth convert --to s": "berth convert --to slurm ",
    "berth export gr": "berth export gres.conf ",
    "berth release d": "berth release database ",
    "berth exec --quiet d": "berth exec --quiet database ",
    "berth exec database -- sha256s": "berth exec database -- sha256sum ",
    "berth run --cpus 1 sha256s": "berth run --cpus 1 sha256sum ",
    "berth run --device=vf:a=1 -- berth his": "berth run --device=vf:a=1 -- berth history ",
    "berth run --cpus 1 cat foli": "berth run --cpus 1 cat folio.yaml ",
    "berth run -- sleep --iso": "berth run -- sleep --iso",
    "berth submit --local foli": "berth submit --local folio.yaml ",
    "berth submit -- sha256s": "berth submit -- sha256sum ",
    "berth nonsense --st": "berth nonsense --st",
    "berthd --config foli": "berthd --config folio.yaml ",
    "berth-kube ag": "berth-kube agent ",
    "berth-kube agent --stan": "berth-kube agent --standalone ",
    "berth-kube scheduler --stan": "berth-kube scheduler --stan",
}


def test_lines(shell):
    assert {line: shell.type(f"{line}\t") for line in LINES} == LINES


def test_every_command_and_option_of_the_help(shell, site):
    commands = set(re.findall(r"^  (\w+) ", site.run("--help").stdout.split("Examples:")[0], re.MULTILINE))
    assert shell.matches("berth ") == commands
    for command in commands:
        options = set(re.findall(r"^  (--[\w-]+)", site.run(command, "--help").stdout, re.MULTILINE))
        assert shell.matches(f"berth {command} --") == options, command


@pytest.mark.parametrize(
    "line",
    [f"plan --{name}" for name in ["range", "smt", "core-kind", "mem-mode", "exclusive", "format"]]
    + ["topo --format", "audit --format", "run --enforce", "simulate --queue"],
)
def test_choices_are_those_that_berth_expects(shell, site, line):
    command, option = line.split()
    assert re.search(rf"^  {option}\b", site.run(command, "--help").stdout, re.MULTILINE)
    refusal = site.error(*line.split(), "0000", *(["true"] if line.startswith("run") else []))
    expected = set(re.split(r", | or | and ", re.search(r"expected (?:one of )?(.*)", refusal)[1]))
    assert shell.matches(f"berth {line} ") == expected


def test_policies_and_resources_are_those_that_berth_expects(shell, site):
    refusals = [site.error("plan", "--policy", policy) for policy in ["0000", "0000=none"]]
    expected = {word for refusal in refusals for word in re.split(r", | or ", refusal.split("expected ")[1].strip())}
    assert shell.matches("berth plan --policy ") == expected


def test_a_grants_name_stays_text(shell, site):
    line = shell.type(f"berth list --machine {EDGE} --state other o\t")
    assert not (site.folder / "ran").exists()
    assert line.split(" other ")[1].replace("\\", "") == f"{ODD_NAME} "
    assert "\\$\\(" in line
