"""The files and commands that the Kubernetes pages show."""

import re

from support.program import ROOT

PAGES = [ROOT / "docs/guide/kubernetes.md", ROOT / "docs/reference/kubernetes.md"]
TEXT = "\n".join(page.read_text() for page in PAGES)
FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)
PROGRAMS = ("berth", "berth-kube", "helm", "kubectl", "oc", "podman", "./dev")


def blocks(language):
    return [content for kind, content in FENCED.findall(TEXT) if kind == language]


def block(language, words):
    """The one block that has these words."""
    (found,) = (content for content in blocks(language) if words in content)
    return found


def files():
    """The blocks that start with their file's name, as a comment."""
    return dict(found.groups() for each in blocks("yaml") if (found := re.match(r"# (\S+)\n(.*)", each, re.DOTALL)))


def commands():
    """Those in blocks, and those within the text."""
    lines = [line for each in blocks("sh") for line in each.splitlines()]
    lines += [line[2:] for each in blocks("console") for line in each.splitlines() if line.startswith("$ ")]
    spans = re.findall(r"`([^`\n]+)`", FENCED.sub("", TEXT))
    return set(lines) | {span for span in spans if " " in span and span.split()[0] in (*PROGRAMS, "rm")}


def command(start):
    """The one command that starts so."""
    (found,) = (each for each in commands() if each.startswith(start))
    return found
