"""The C unit tests, and what the library promises about itself."""

import re
import subprocess

import pytest

from support.program import BUILD, ROOT


def output_of(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


@pytest.mark.parametrize("name", sorted(path.stem for path in (ROOT / "tests" / "unit").glob("test_*.c")))
def test_unit(name):
    done = subprocess.run([BUILD / "tests" / "unit" / name], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


def test_exports_are_the_header():
    declared = set(re.findall(r"\b(berth_\w+)\(", (ROOT / "include" / "berth" / "berth.h").read_text()))
    symbols = output_of("nm", "--dynamic", "--defined-only", BUILD / "libberth.so")
    assert set(re.findall(r" T (\w+)", symbols)) == declared


def test_never_prints_or_exits():
    used = set(re.findall(r" U (\w+)", output_of("nm", "--dynamic", BUILD / "libberth.so")))
    assert "malloc" in used
    assert not used & {"exit", "_exit", "abort", "stdout", "stderr", "printf", "puts", "perror", "setenv", "putenv"}


def test_keeps_no_mutable_globals():
    symbols = output_of("objdump", "--syms", BUILD / "libberth-internals.a")
    objects = re.findall(r" O (\S+)\s+\S+ (?:\.hidden )?(\S+)", symbols)
    assert objects
    writable = [name for section, name in objects if not section.startswith((".rodata", ".data.rel.ro"))]
    assert [name for name in writable if not name.startswith("__odr_asan")] == []


def test_the_program_uses_only_the_public_header():
    sources = "".join(path.read_text() for path in (ROOT / "src" / "cli").iterdir())
    assert {header.split("/")[0] for header in re.findall(r'#include "(.*)"', sources)} == {"cli"}
