"""Prints a program's completion for bash or zsh: a table from its --help, in the template for that shell."""

import argparse
import re
from pathlib import Path
from shlex import quote

from usage import Command, Option, Program, read_program

HERE = Path(__file__).resolve().parent

# A value is completed from a list of words, or from one of the sources that the templates know: @file, @folder,
# @grant, @process, @policy and @command. A word that ends in a colon or an equals sign is only a beginning.
OPTION_VALUES = {"FILE": "@file", "PATH": "@file", "DIR": "@folder"}
OPERANDS = {
    "FILE": "@file",
    "SCRIPT": "@file",
    "NAME": "@grant",
    "PID": "@process",
    "COMMAND": "@command",
    "TARGET": "host socket: numa: cpu: device:",
}
# Those whose help is no plain list. The tests hold these against what berth accepts.
CHOICES = {
    "--range": "most least",
    "--exclusive": "none l3 numa socket host",
    "--device": "nic= vf= gpu= nvme= accel=",
    "--policy": "@policy",
}
POLICIES = (
    "best-effort none local-first spread restricted"
    " single-numa-node single-socket single-l3 single-group single-pcie-switch"
)
RESOURCES = "cpu= memory= hugepages= near= nic= vf= gpu= nvme= accel="


def values(option: Option) -> str:
    if known := CHOICES.get(option.name) or OPTION_VALUES.get(option.value):
        return known
    listed = re.match(r"(\w+(?:, \w+)*),? or (\w+)", re.sub(r" \(.*?\)", "", option.help))
    return f"{listed[1].replace(',', '')} {listed[2]}" if listed and option.value != "N" else ""


def operands(command: Command) -> list[str]:
    """What the words that are no options stand for, in order."""
    usage = re.sub(r"\[?--[a-z-]+ [^] ]+\]?", "", command.usage).split(" | --")[0]
    words = [word.strip("[]") for word in usage.split()]
    found = [word.replace("|", " ") if "|" in word.strip("|") else OPERANDS.get(word) for word in words]
    return [source for source in found if source]


def bash_table(program: Program) -> list[str]:
    table = {"commands": " ".join(command.name for command in program.commands)}
    for command in program.commands:
        options = command.request + command.options
        table[f"{command.name} options"] = " ".join(option.name for option in options)
        table |= {f"{command.name} {option.name}": values(option) for option in options if option.value}
        table |= {f"{command.name} {place}": source for place, source in enumerate(operands(command))}
        if "-- COMMAND" in command.usage:
            table[f"{command.name} rest"] = "@command"
    return [f"[{quote(key)}]={quote(value)}" for key, value in table.items()]


def zsh_option(program: Program, option: Option) -> str:
    text = re.sub(r"[][:\\]", r"\\\g<0>", option.help)
    if not option.value:
        return f"{option.name}[{text}]"
    name = option.value.replace(":", r"\:")
    return f"*{option.name}=[{text}]:{name}:{zsh_action(program, values(option))}"


def zsh_action(program: Program, source: str) -> str:
    # A leading blank keeps _arguments from adding options of its own.
    return f" _{program.name}_offer {source}".replace(":", r"\:") if source else " "


def zsh_table(program: Program) -> list[str]:
    table = {"commands": [f"{command.name}:{command.summary}" for command in program.commands if command.name]}
    for command in program.commands:
        specs = [zsh_option(program, option) for option in command.request + command.options]
        for source in operands(command):
            specs.append("(-)*:::command:_normal" if source == "@command" else f": :{zsh_action(program, source)}")
        table[f"{command.name} options"] = specs
        if "| -- COMMAND" in command.usage:
            table[f"{command.name} rest"] = ["@command"]
    return [quote(key) + " " + quote("\n".join(rows)) for key, rows in table.items()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shell", choices=["bash", "zsh"])
    parser.add_argument("program", type=Path)
    given = parser.parse_args()

    program = read_program(given.program)
    table = bash_table(program) if given.shell == "bash" else zsh_table(program)
    text = (HERE / f"template.{given.shell}").read_text(encoding="utf-8")
    fills = {"PROGRAM": program.name, "POLICIES": POLICIES, "RESOURCES": RESOURCES, "# TABLE": "\n        ".join(table)}
    filled: str = re.sub("|".join(fills), lambda found: fills[found[0]], text)
    print(filled, end="")


if __name__ == "__main__":
    main()
