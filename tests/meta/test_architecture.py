"""The rules of docs/architecture.md, held against the sources and the built library."""

import re
import subprocess

import pytest

from support.program import BUILD, ROOT

SOURCES = ROOT / "src"
FOLDERS = sorted(path.name for path in SOURCES.iterdir() if path.is_dir())
# How the headers of each outside library start.
LIBRARIES = {
    "hwloc": "hwloc",
    "sqlite3.h": "SQLite",
    "yaml.h": "libyaml",
    "jansson.h": "Jansson",
    "expat.h": "Expat",
    "systemd/": "libsystemd",
    "slurm/": "Slurm",
    "curl/": "libcurl",
    "microhttpd.h": "libmicrohttpd",
    "gnutls/": "GnuTLS",
    "protobuf-c/": "protobuf-c",
}
IMPURE = re.compile(
    r"(__)?(f?open|read|write|f?printf|puts|stat|getenv|time|clock_gettime|rand|getrandom|file_.*)(64)?"
)
IMPOLITE = re.compile(r"(__)?(printf|puts|putchar|perror|stdout|stderr|exit|abort|errx?|warnx?|setenv|strtok)(_chk)?")


def table():
    """By folder, the words of its column "Uses"."""
    rows = re.findall(r"^\| `src/(\w+)/` \|.*\| (.*) \|$", (ROOT / "docs/architecture.md").read_text(), re.M)
    return {folder: set(re.findall(r"[\w-]+", uses)) for folder, uses in rows}


def folders_below(folder):
    direct = table()[folder] & set(FOLDERS)
    return direct.union(*map(folders_below, direct))


def includes(folder, pattern):
    """Each match, with a file that has it."""
    return {
        found: str(path.relative_to(ROOT))
        for path in (SOURCES / folder).rglob("*.[ch]")
        for found in re.findall(f"^#include {pattern}", path.read_text(), re.M)
    }


def symbols(start=""):
    """The object, name and kind of each symbol, in the library's objects whose names start so."""
    listed = subprocess.run(["nm", "-AP", BUILD / "libberth-internals.a"], capture_output=True, text=True, check=True)
    found = re.findall(rf"(src_{start}\S+\.o)\]?: (\S+) (\w)", listed.stdout)
    assert found
    return found


def test_every_folder_has_a_row():
    assert sorted(table()) == FOLDERS


@pytest.mark.parametrize("folder", FOLDERS)
def test_a_folder_uses_only_the_folders_below_it(folder):
    allowed = folders_below(folder) | {folder}
    assert {used: path for used, path in includes(folder, r'"([\w.]+)/').items() if used not in allowed} == {}


@pytest.mark.parametrize("folder", FOLDERS)
def test_a_library_is_seen_only_by_the_folders_that_name_it(folder):
    used = {
        LIBRARIES[start]: path
        for header, path in includes(folder, "<(.*)>").items()
        for start in LIBRARIES
        if header.startswith(start)
    }
    allowed = table()[folder] | ({"Jansson"} if "base" in folders_below(folder) else set())
    assert {library: path for library, path in used.items() if library not in allowed} == {}


@pytest.mark.parametrize("transport", ["kube/api", "kube/nri"])
def test_the_transports_of_kube_know_nothing_of_placing(transport):
    assert set(includes(transport, r'"(\w+)/')) <= {"base", "kube"}
    assert not set(includes(transport, r'"kube/(\w+)/')) & {"agent", "scheduler"}


def test_the_verifier_and_the_search_read_no_file_or_clock():
    called = symbols("place_") + symbols("shape_") + symbols("grant_verify")
    assert [(source, name) for source, name, kind in called if kind == "U" and IMPURE.fullmatch(name)] == []


def test_the_library_never_prints_or_exits():
    assert [(source, name) for source, name, kind in symbols() if kind == "U" and IMPOLITE.fullmatch(name)] == []


def test_the_library_keeps_no_mutable_globals():
    listed = subprocess.run(
        ["objdump", "-t", BUILD / "libberth-internals.a"], capture_output=True, text=True, check=True
    )
    objects = re.findall(r" O (\.\S+)\t\w+ (?:\.hidden )?(\S+)", listed.stdout)
    assert objects
    mutable = [name for section, name in objects if re.fullmatch(r"\.(bss|data)(?!\.rel\.ro).*", section)]
    # The sanitizers keep their own state there.
    assert [name for name in mutable if not name.startswith(("_", "."))] == []
