"""Writes text, and the Markdown that docs/ uses, with the macros of man(7). Each function gives whole lines."""

import re
from collections.abc import Callable

INLINE = re.compile(r"`(.+?)`|\*\*(.+?)\*\*|(!?)\[([^]]+)\]\(([^)]*)\)")
BLOCK = re.compile(r"^( *)```.*\n((?:.*\n)*?) *```\n|(?:(?! *```).+\n)+", re.MULTILINE)
ITEM = re.compile(r"^ *(-|\d+\.) ", re.MULTILINE)
# Left alone, groff would typeset these, and a command could not be copied from the page.
PLAIN = {"\\": r"\e", "-": r"\-", "'": r"\(aq", "`": r"\(ga", '"': r"\(dq", "^": r"\(ha", "~": r"\(ti"}


def escape(text: str) -> str:
    return "".join(PLAIN.get(letter, letter if letter.isascii() else rf"\[u{ord(letter):04X}]") for letter in text)


def bold(text: str) -> str:
    return rf"\fB{escape(text)}\fR"


def lines(escaped: str) -> str:
    """A line that starts with a dot would be taken for a macro."""
    return "".join((r"\&" if line[:1] == "." else "") + line + "\n" for line in escaped.splitlines())


def section(title: str) -> str:
    return f".SH {escape(title.upper())}\n"


def subsection(title: str) -> str:
    return f".SS {escape(title)}\n"


def paragraph(escaped: str) -> str:
    return ".PP\n" + lines(escaped)


def item(tag: str, escaped: str, indent: int = 4) -> str:
    return f".TP {indent}\n" + lines(tag) + lines(escaped or r"\&")


def verbatim(text: str) -> str:
    return ".PP\n.RS 4\n.EX\n" + lines(escape(text)) + ".EE\n.RE\n"


def page(name: str, purpose: str, version: str, date: str, body: str) -> str:
    """`name` is such as berth.1."""
    title, number = name.rsplit(".", 1)
    head = f'.TH {escape(title.upper())} {number} {date} "berth {version}" "berth manual"\n'
    # No hyphenation, which would split flags and keys.
    head += ".ad l\n.nr HY 0\n.nh\n"
    text = head + section("Name") + lines(escape(f"{title} - {purpose}")) + body
    return re.sub(r"^(\.S[HS] .*\n)\.PP\n", r"\1", text, flags=re.MULTILINE)


class Markdown:
    """`cite` gives what to say after a link with this target, if anything."""

    def __init__(self, cite: Callable[[str], str]) -> None:
        self.cite = cite

    def inline(self, text: str) -> str:
        written, end = "", 0
        for found in INLINE.finditer(text):
            code, strong, picture, label, target = found.groups()
            written += escape(text[end : found.start()])
            if code or strong:
                written += bold(code or strong)
            elif not picture:
                written += self.inline(label) + self.cite(target)
            end = found.end()
        return written + escape(text[end:])

    def prose(self, text: str) -> str:
        return self.inline(" ".join(text.split()))

    def table(self, text: str) -> str:
        """As a list, since these tables are far wider than a terminal."""
        rows = [re.split(r"(?<!\\)\|", row.strip())[1:-1] for row in text.splitlines()]
        heads, _, *body = [[self.prose(cell.replace(r"\|", "|")) for cell in row] for row in rows]
        written = ""
        for tag, *cells in body:
            labelled = [
                rf"\fI{head}:\fR {cell}" if len(cells) > 1 and head != "Meaning" else cell
                for head, cell in zip(heads[1:], cells)
                if cell
            ]
            written += ".TP 4\n" + lines(tag) + ".br\n".join(map(lines, labelled or [r"\&"]))
        return written

    def items(self, text: str) -> str:
        lead, *parts = ITEM.split(text)
        written = paragraph(self.prose(lead)) if lead else ""
        for mark, words in zip(parts[::2], parts[1::2]):
            written += (r".IP \(bu 3" if mark == "-" else f".IP {mark} 3") + "\n" + lines(self.prose(words))
        return written

    def convert(self, text: str) -> str:
        written = ""
        for found in BLOCK.finditer(text):
            block, margin, code = found.group(0, 1, 2)
            if code is not None:
                written += verbatim("\n".join(line[len(margin) :] for line in code.splitlines()))
            elif block.startswith("#"):
                marks, title = block.strip().replace("`", "").split(" ", 1)
                written += subsection(title) if len(marks) > 2 else section(title)
            elif block.lstrip().startswith("|"):
                written += self.table(block)
            elif not block.startswith(("![", "<")):
                written += self.items(block)
        return written
