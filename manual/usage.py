"""Reads what a program says of itself under --help."""

import re
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

OPTION = re.compile(r"  (--[a-z-]+)(?: (\S+))?\s*(.*)")


@dataclass
class Option:
    name: str
    value: str  # what it is called; empty for a switch
    help: str


@dataclass
class Command:
    name: str  # empty in a program without commands
    summary: str = ""
    usage: str = ""  # what follows the name
    description: str = ""
    request: list[Option] = field(default_factory=list)
    options: list[Option] = field(default_factory=list)
    examples: str = ""


@dataclass
class Program:
    name: str
    version: str
    commands: list[Command]


def ask(path: Path, *arguments: str) -> str:
    return subprocess.run([path, *arguments], stdout=subprocess.PIPE, text=True, check=True).stdout


def read_options(lines: list[str]) -> list[Option]:
    options = []
    for line in lines:
        if found := OPTION.fullmatch(line):
            options.append(Option(*found.groups("")))
        else:
            options[-1].help += " " + line.strip()
    return options


def read_command(text: str, name: str = "", summary: str = "") -> Command:
    usage, *paragraphs = text.rstrip("\n").split("\n\n")
    command = Command(name, summary, " ".join(usage.split()[3 if name else 2 :]))
    for paragraph in paragraphs:
        title, *lines = paragraph.splitlines()
        if title == "Request:":
            command.request += read_options(lines)
        elif title == "Options:":
            command.options += read_options(lines)
        elif title == "Examples:":
            command.examples = "\n".join(line[2:] for line in lines)
        elif OPTION.fullmatch(title):
            command.options += read_options([title, *lines])
        else:
            command.description += paragraph + "\n\n"
    return command


def read_program(path: Path) -> Program:
    """berth has a help text for each command, berth-kube one for all, and berthd no commands."""
    path = path.resolve()
    text = ask(path, "--help")
    if listed := re.search(r"^Commands:\n((?:.+\n)+)", text, re.MULTILINE):
        rows = [row.split(maxsplit=1) for row in listed[1].splitlines()]
        commands = [read_command(ask(path, name, "--help"), name, summary) for name, summary in rows]
    elif parts := re.findall(r"^([a-z]+): (.+)\n((?:  .+\n)+)", text, re.MULTILINE):
        commands = [
            Command(name, summary, "[OPTIONS]", options=read_options(rows.splitlines()))
            for name, summary, rows in parts
        ]
    else:
        commands = [read_command(text)]
    name, version = ask(path, "--version").split()
    return Program(name, version, commands)
