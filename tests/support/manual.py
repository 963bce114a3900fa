"""The code blocks of the README and the docs, so that tests run what the reader is shown."""

import re
from dataclasses import dataclass

from support.program import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]

# The suite that runs each block of shell, by its page and a word that only it has there.
SUITES = {
    "here": [
        ("simulate", "berth simulate"),
        ("batch", "#BERTH"),
        ("pictures", "edge.svg"),
    ],
    "guest": [
        ("README", "berth drain"),
        ("shared-host", "berth doctor"),
        ("shared-host", "systemctl"),
        ("shared-host", "berth exec"),
        ("shared-host", "berth history"),
        ("berthd", "systemctl"),
        ("ledger", "chgrp"),
        ("submit", "#PBS -l"),
    ],
    "slurm": [
        ("README", "berth qsub"),
        ("batch-site", "berth qsub"),
        ("submit", "berth qsub"),
        ("slurm", "sbatch"),
    ],
    "slurm guest": [
        ("batch-site", "berth export"),
        ("slurm", "berth drain"),
    ],
    "install": [
        ("README", "./dev demo"),
        ("install", "./dev package"),
        ("install", "meson install"),
        ("install", "rpmbuild"),
        ("install", "examples/plan.c"),
    ],
    # kube/real/test_guide.py accounts for each line of these pages, and names the few that nothing runs.
    "kube": [
        ("kubernetes", "stop kubelet"),
        ("kubernetes", "podman build"),
        ("kubernetes", "apply -k"),
        ("kubernetes", "du.yaml"),
    ],
}

# Takes the place of the reader's own programs, and records where it was allowed to run.
STAND_IN = """#!/bin/sh
echo "${0##*/} $BERTH_CPUS $(sed -n 's/^Cpus_allowed_list:.//p' /proc/self/status)" >>"$(dirname "$0")/ran"
"""


@dataclass(frozen=True)
class Block:
    page: str
    line: int
    language: str
    text: str

    def __str__(self):
        return f"{self.page}.md:{self.line}"


def blocks(*languages):
    found = []
    for path in PAGES:
        page = path.read_text()
        for match in re.finditer(r"^( *)```(\w*)\n(.*?)^\1```$", page, re.M | re.S):
            text = re.sub(f"(?m)^{match[1]}", "", match[3])
            found.append(Block(path.stem, page.count("\n", 0, match.start()) + 1, match[2], text))
    return [block for block in found if block.language in languages]


def shown(page, word, language="sh"):
    """The one block of the page that has the word."""
    (block,) = (block for block in blocks(language) if block.page == page and word in block.text)
    return block


def scripts_of(suite):
    return [shown(page, word) for page, word in SUITES[suite]]
