"""Prints a man page. Its words come from --help, docs/ and berth.h, so that each is kept in one place."""

import argparse
import os
import posixpath
import re
import textwrap
import time
from functools import cache, partial
from pathlib import Path

import roff
from usage import Command, Option, Program, read_program

ROOT = Path(__file__).resolve().parent.parent

# Each page's purpose, and the parts of docs/ that it takes in: a whole file, or FILE#ANCHOR for a section of level 2.
PAGES: dict[str, tuple[str, list[str]]] = {
    "berth.1": ("give each job its own cores, NUMA memory, huge pages and devices", ["reference/cli.md"]),
    "libberth.3": ("the C library of the berth resource allocator", []),
    "berth-config.5": ("a site's settings for berth", ["reference/files.md#site-config"]),
    "berth-machine.5": (
        "how berth reads a host, and how to describe one",
        ["reference/files.md#machines", "reference/files.md#clusters"],
    ),
    "berth-request.5": (
        "what a job asks of berth, and the policies that place it",
        [
            "reference/requests.md",
            "concepts.md#glossary",
            "concepts.md#the-example-machine",
            "concepts.md#policies-by-example",
            "concepts.md#the-order-of-placements",
            "concepts.md#refusals",
        ],
    ),
    "berthd.8": (
        "serve berth's ledger to all users of a host",
        ["reference/daemon.md#berthd", "reference/daemon.md#the-ledger"],
    ),
    "berth-kube.8": ("berth's agent and scheduler extender for Kubernetes", ["reference/kubernetes.md"]),
    "berth-slurm.8": ("berth's SPANK and job_submit plugins for Slurm", ["guide/batch.md#how-berth-works-with-slurm"]),
}


def reference(page: str) -> str:
    name, number = page.rsplit(".", 1)
    return f"{roff.bold(name)}({number})"


def anchors(text: str) -> list[str]:
    """Those of its headings below the title, in order."""
    titles = re.findall(r"^##+ (.*)", text, re.MULTILINE)
    return [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]


@cache
def markdown_of(part: str) -> str:
    name, _, anchor = part.partition("#")
    text = (ROOT / "docs" / name).read_text(encoding="utf-8")
    if not anchor:
        return text
    (section,) = (each for each in re.split(r"^(?=## )", text, flags=re.MULTILINE) if anchors(each)[:1] == [anchor])
    return section


def page_with(name: str, anchor: str) -> str:
    """The man page with this heading of a file in docs/, or with no anchor the whole file; empty if none does."""
    for page, (_, parts) in PAGES.items():
        for part in parts:
            if part == name or (part.startswith(f"{name}#") and anchor in anchors(markdown_of(part))):
                return page
    return ""


def citation(page: str, source: str, link: str) -> str:
    """What to say after a link in the file `source`, since a man page cannot follow it."""
    path, _, anchor = link.partition("#")
    name = posixpath.normpath(posixpath.join(posixpath.dirname(source), path)) if path else source
    target = page_with(name, anchor)
    if target == page:
        return ""
    return f" [{reference(target) if target else roff.escape(posixpath.normpath('docs/' + name))}]"


def documents(page: str) -> str:
    written = ""
    for position, part in enumerate(PAGES[page][1]):
        title, text = markdown_of(part).split("\n", 1)
        if page == "berth.1":
            # This page has a fuller account of each command.
            title, text = "# Behaviour", re.sub(r"^\| Command \| Does \|\n(?:\|.*\n)+", "", text, flags=re.MULTILINE)
        elif position == 0:
            title = "# Details" if page in ("berthd.8", "berth-kube.8") else "# Description"
            # A section that is the page's subject gives the page its own sections.
            text = re.sub(r"^###", "##", text, flags=re.MULTILINE) if "#" in part else text
        written += roff.Markdown(partial(citation, page, part.partition("#")[0])).convert(f"{title}\n{text}")
    return written


def option_list(options: list[Option]) -> str:
    return "".join(
        roff.item(
            roff.bold(option.name) + (rf" \fI{roff.escape(option.value)}\fR" if option.value else ""),
            roff.escape(option.help),
        )
        for option in options
    )


def description(command: Command) -> str:
    text = command.description or f"{command.summary[:1].upper()}{command.summary[1:]}."
    return "".join(
        roff.verbatim(textwrap.dedent(part)) if part[0] == " " else roff.paragraph(roff.escape(part))
        for part in re.findall(r"(?:^ .*\n?)+|(?:^\S.*\n?)+", text, re.MULTILINE)
    )


def synopsis(program: Program, command: Command) -> str:
    return roff.paragraph(roff.bold(f"{program.name} {command.name}".strip()) + " " + roff.escape(command.usage))


def program_sections(program: Program) -> str:
    first = program.commands[0]
    if not first.name:
        parts = {"Synopsis": synopsis(program, first), "Description": description(first)}
        parts["Options"] = option_list(first.options)
        return "".join(roff.section(title) + text for title, text in parts.items())

    request = max((command.request for command in program.commands), key=len)
    written = roff.section("Synopsis") + synopsis(program, Command("", usage="COMMAND [OPTIONS]"))
    written += roff.section("Description")
    written += "".join(roff.item(roff.bold(each.name), roff.escape(each.summary), 10) for each in program.commands)
    if request:
        written += roff.section("Request")
        written += roff.paragraph(f"These flags make up a REQUEST. {reference('berth-request.5')} has them in full.")
        written += option_list(request)
    written += roff.section("Commands")
    for command in program.commands:
        written += roff.subsection(f"{program.name} {command.name}") + synopsis(program, command)
        written += description(command) + option_list(command.options)
        written += roff.paragraph("Examples:") + roff.verbatim(command.examples) if command.examples else ""
    return written


def comment_text(comment: str) -> str:
    """As Markdown, in which indented lines are code."""
    text = re.sub(r"^(/\*| \*/| \*) ?|\*/$", "", comment.strip(), flags=re.MULTILINE).strip() + "\n"
    return re.sub(r"(?:^    .*\n)+(?=\n)", lambda code: f"```\n{textwrap.dedent(code[0])}```\n", text, flags=re.M)


def library_sections() -> str:
    """The header, with its comments as prose above the declarations that they belong to."""
    header = (ROOT / "include/berth/berth.h").read_text(encoding="utf-8").split("\n", 1)[1]
    header = re.sub(r"^#ifdef __cplusplus\n.*\n|^#(?!define BERTH_ALLOC).*\n", "", header, flags=re.MULTILINE)
    markdown = roff.Markdown(lambda target: "")
    written = roff.section("Synopsis")
    written += roff.verbatim("#include <berth/berth.h>\n\ncc app.c $(pkg-config --cflags --libs berth)")
    written += roff.section("Description")
    for position, part in enumerate(re.split(r"(^/\*.*?\*/\n)", header, flags=re.MULTILINE | re.DOTALL)):
        if title := re.fullmatch(r"/\* ---- (.*) ---- \*/\n", part):
            written += roff.section(title[1])
        elif position % 2:
            written += markdown.convert(comment_text(part))
        elif part.strip():
            written += roff.verbatim(part.strip())
    return written


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("page", choices=PAGES)
    parser.add_argument("version")
    parser.add_argument("docdir", help="where the rest of the manual is installed")
    parser.add_argument("program", nargs="?", type=Path)
    given = parser.parse_args()

    body = program_sections(read_program(given.program)) if given.program else ""
    body += library_sections() if given.page == "libberth.3" else documents(given.page)
    body += roff.section("See also")
    body += roff.paragraph(",\n".join(reference(page) for page in PAGES if page != given.page))
    body += roff.paragraph(rf"The whole manual, with examples, is in \fI{roff.escape(given.docdir)}\fR.")
    date = time.strftime("%Y-%m-%d", time.gmtime(int(os.environ.get("SOURCE_DATE_EPOCH", time.time()))))
    print(roff.page(given.page, PAGES[given.page][0], given.version, date, body), end="")


if __name__ == "__main__":
    main()
