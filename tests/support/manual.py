"""The code blocks of the README and the docs, so that tests run what the reader is shown."""

import re
from dataclasses import dataclass

from support.program import ROOT

PAGES = [*(ROOT / f"{name}.md" for name in ("README", "HACKING", "CHANGELOG")), *sorted((ROOT / "docs").rglob("*.md"))]

# The suite that runs each block of shell, by its page and a word that only it has there.
SUITES = {
    "here": [
        ("README", "--mem 1G -- ./app"),
        ("guide/planning", "berth simulate"),
        ("reference/requests", "#BERTH"),
        ("guide/host", "edge.svg"),
        ("guide/queue", "--array"),
    ],
    "guest": [
        ("README", "berth drain"),
        ("guide/host", "for i in"),
        ("guide/host", "berth doctor"),
        ("guide/host", "systemctl"),
        ("guide/host", "berth exec"),
        ("guide/host", "berth history"),
        ("reference/daemon", "systemctl"),
        ("guide/host", "chgrp"),
        ("guide/batch", "#PBS -l"),
        ("guide/parallel", "--launch mpi"),
        ("guide/services", "--format systemd"),
    ],
    "slurm": [
        ("README", "berth qsub"),
        ("guide/batch", "sbatch -c 4"),
        ("guide/batch", "job.sbatch"),
        ("guide/batch", "sbatch -p radio"),
    ],
    "slurm guest": [
        ("guide/batch", "berth export machine"),
        ("guide/batch", "berth drain"),
    ],
    "install": [
        ("README", "./dev demo"),
        ("install", "./dev package"),
        ("install", "meson install"),
        ("install", "rpmbuild"),
        ("library", "examples/plan.c"),
    ],
    # kube/real/test_guide.py accounts for each line of these pages, and names the few that nothing runs.
    "kube": [
        ("guide/kubernetes", "stop kubelet"),
        ("guide/kubernetes", "podman build"),
        ("guide/kubernetes", "helm upgrade"),
        ("guide/kubernetes", "apply -k"),
        ("guide/kubernetes", "restart containerd"),
        ("guide/kubernetes", "rollout status"),
        ("guide/kubernetes", "du.yaml"),
    ],
}

# Takes the place of the reader's own programs, and records where it was allowed to run.
STAND_IN = """#!/bin/sh
echo "${0##*/} $BERTH_CPUS $(sed -n 's/^Cpus_allowed_list:.//p' /proc/self/status)" >>"$(dirname "$0")/ran"
"""


@dataclass(frozen=True)
class Block:
    page: str  # its path from docs/, or from the root, without .md
    section: str  # the title of the last heading of level 2 before it
    line: int
    language: str
    text: str

    def __str__(self):
        return f"{self.page}.md:{self.line}"


def blocks(*languages):
    found = []
    for path in PAGES:
        name = str(path.relative_to(ROOT).with_suffix("")).removeprefix("docs/")
        page = path.read_text()
        for match in re.finditer(r"^( *)```(\w*)\n(.*?)^\1```$", page, re.M | re.S):
            before = page[: match.start()]
            section = ["", *re.findall(r"^## (.*)", before, re.M)][-1]
            text = re.sub(f"(?m)^{match[1]}", "", match[3])
            found.append(Block(name, section, before.count("\n") + 1, match[2], text))
    return [block for block in found if block.language in languages]


def yaml_in(page, section=None):
    """The blocks of YAML on a page, or in one section of it. There has to be one."""
    found = [block for block in blocks("yaml") if block.page == page and section in (None, block.section)]
    assert found, (page, section)
    return found


def shown(page, word, language="sh"):
    """The one block of the page that has the word."""
    (block,) = (block for block in blocks(language) if block.page == page and word in block.text)
    return block


def scripts_of(suite):
    return [shown(page, word) for page, word in SUITES[suite]]
