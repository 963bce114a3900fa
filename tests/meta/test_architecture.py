"""The order of the source folders and what the library promises of itself, held against the sources and the build.

The build enforces the order on symbols. These tests add what a linker cannot see.
"""

import ast
import re
import shutil
import subprocess

import pytest

from support.program import BUILD, ROOT

SOURCES = ROOT / "src"
LAYERS = dict(
    ast.literal_eval(re.search(r"^layers = (\[.*?^\])", (SOURCES / "meson.build").read_text(), re.M | re.S)[1])
)
MAY_USE = LAYERS | {"programs": list(LAYERS)}
# By how its headers start, the only folders that may see each outside library.
LIBRARIES = {
    "hwloc": ["model/machine/discover"],
    "sqlite3.h": ["ledger/store"],
    "yaml.h": ["util/doc"],
    "expat.h": ["util/doc", "model/machine/discover"],
    "systemd/": ["host/cgroup", "programs/berthd"],
    "slurm/": ["programs/slurm"],
    "curl/": ["programs/kube"],
    "microhttpd.h": ["programs/kube"],
    "nghttp2/": ["programs/kube/grpc"],
    "gnutls/": ["programs/kube"],
    "protobuf-c/": ["programs/kube"],
}
# It only passes calls on.
LOADER = "programs/berth/lazy_libraries.c"
IMPURE = re.compile(
    r"(__)?(f?open|read|write|f?printf|puts|stat|getenv|time|clock_gettime|rand|getrandom|file_.*|milliseconds_.*)(64)?"
)
IMPOLITE = re.compile(
    r"(__)?(printf|puts|putchar|perror|stdout|stderr|_?exit|abort|errx?|warnx?|setenv|putenv|strtok)(_chk)?"
)


def sources(folder=""):
    found = {str(path.relative_to(SOURCES)): path.read_text() for path in (SOURCES / folder).rglob("*.[ch]")}
    assert found
    return found


def includes(folder, pattern):
    """Each match, with a file that has it."""
    return {
        found: name
        for name, text in sources(folder).items()
        for found in re.findall(f"^#include {pattern}", text, re.M)
    }


def files_with(pattern):
    return {name for name, text in sources().items() if re.search(pattern, text, re.M)}


def outside(names, *folders):
    return sorted(name for name in names if not name.startswith(tuple(f"{folder}/" for folder in folders)))


def needed_by(*objects):
    """Each object with a symbol that it takes from elsewhere."""
    listed = subprocess.run(["nm", "-APu", *objects], capture_output=True, text=True, check=True)
    found = re.findall(r"^(\S+): (\S+) U", listed.stdout, re.M)
    assert found
    return found


def archive(layer):
    return BUILD / "src" / f"libberth-{layer}.a"


def test_the_top_folders_are_the_layers():
    assert sorted(path.name for path in SOURCES.iterdir() if path.is_dir()) == sorted(MAY_USE)
    assert len(MAY_USE) <= 9


@pytest.mark.parametrize("layer", MAY_USE)
def test_a_layer_includes_only_the_layers_below_it(layer):
    allowed = {layer, *MAY_USE[layer]}
    assert {used: path for used, path in includes(layer, r'"([\w.]+)/').items() if used not in allowed} == {}


def test_the_build_refuses_a_call_against_the_order(tmp_path):
    """Through the public header, where no include shows it."""
    for name in ("include", "src", "deploy"):
        shutil.copytree(ROOT / name, tmp_path / name)
    for name in ("meson.build", "meson_options.txt"):
        shutil.copy(ROOT / name, tmp_path)
    with (tmp_path / "src/util/version.c").open("a") as source:
        source.write("void upward(void);\nvoid upward(void) { berth_ledger_close(0); }\n")
    options = ["-Dbuildtype=plain", "-Dkube=disabled", "-Dslurm=disabled"]
    subprocess.run(["meson", "setup", "out", *options], cwd=tmp_path, capture_output=True, check=True)
    command = ["ninja", "-C", "out", "src/libberth-util-check.so"]
    built = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert built.returncode != 0
    assert re.search(r"undefined .*berth_ledger_close", built.stdout)


@pytest.mark.parametrize("start", LIBRARIES)
def test_an_outside_library_is_seen_only_by_its_folders(start):
    assert outside(files_with(f"^#include <{start}"), *LIBRARIES[start]) in ([], [LOADER])


def test_all_sql_is_in_the_store():
    with_sql = files_with(r'"(SELECT|INSERT|UPDATE|DELETE FROM|REPLACE INTO|PRAGMA|BEGIN) |\bsql_\w+\(|\bsqlite3_')
    assert with_sql
    assert outside(with_sql, "ledger/store") == [LOADER]
    assert outside(files_with('^#include "ledger/store/'), "ledger/store", "ledger/local") == ["ledger/ledger.c"]


def test_one_function_inserts_grants():
    assert outside(files_with(r"\bstore_insert_grant\("), "ledger/store") == ["ledger/local/allocate.c"]


@pytest.mark.parametrize("transport", ["programs/kube/client", "programs/kube/nri"])
def test_the_transports_of_kube_know_nothing_of_placing(transport):
    assert set(includes(transport, r'"(\w+)/')) <= {"util", "programs"}
    assert not set(includes(transport, r'"programs/kube/(\w+)/')) & {"agent", "extender"}


@pytest.mark.parametrize(
    ("objects", "calls"),
    [
        ("berth-kube.p/*kube_extender_*.o", {"berth_job_compile", "berth_state_place", "berth_state_book"}),
        ("src/programs/slurm/*.p/*.o", {"berth_job_compile", "berth_state_place", "berth_ledger_allocate"}),
    ],
)
def test_the_extender_and_the_slurm_plugins_place_and_book_through_the_public_api(objects, calls):
    used = {name for _, name in needed_by(*BUILD.glob(objects))}
    inner = re.compile(r"place|place_spec|decide\w*|queue_\w+|(usage|vacancy|state)_(un)?book|(local|store)_\w+")
    assert calls <= used
    assert sorted(filter(inner.fullmatch, used)) == []


def test_the_solver_reads_no_file_or_clock():
    pure = [(source, name) for source, name in needed_by(archive("solver"))]
    pure += [(source, name) for source, name in needed_by(archive("compat")) if "slurm_shape_" in source]
    assert any("slurm_shape_" in source for source, _ in pure)
    assert [(source, name) for source, name in pure if IMPURE.fullmatch(name)] == []


def test_the_library_never_prints_or_exits():
    assert [pair for pair in needed_by(*map(archive, LAYERS)) if IMPOLITE.fullmatch(pair[1])] == []


def test_the_library_keeps_no_mutable_globals():
    listed = subprocess.run(["objdump", "-t", *map(archive, LAYERS)], capture_output=True, text=True, check=True)
    objects = re.findall(r" O (\S+)\s+\S+ (?:\.hidden )?(\S+)", listed.stdout)
    assert objects
    writable = [name for section, name in objects if not section.startswith((".rodata", ".data.rel.ro"))]
    # The sanitizers keep their own state there.
    assert [name for name in writable if not name.startswith(("__odr_asan", "__unnamed_"))] == []
