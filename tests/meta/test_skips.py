"""BERTH_REQUIRE, from .ci/run to each kind of suite."""

import os
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from support.program import ROOT

TESTS = """
import pytest
from support.skips import NO_SHARED, left_out, machine_limit

@pytest.fixture
def compiler(): pytest.skip("needs a compiler")

def test_tool_in_a_fixture(compiler): pass
def test_tool_in_the_body(): pytest.skip("needs zsh")
@pytest.mark.skipif(True, reason="needs groff")
def test_tool_in_a_mark(): pass
def test_shared(): pytest.skip(NO_SHARED)
def test_machine(): pytest.skip(machine_limit("needs two CPUs"))
def test_left_out(): pytest.skip(left_out("needs LIMITS_ALL=1"))
"""
TOOLS = {"test_tool_in_a_fixture", "test_tool_in_the_body", "test_tool_in_a_mark", "test_tool_at_import"}


def run(command, require, cwd=ROOT):
    env = os.environ | {"BERTH_REQUIRE": require, "PYTHONPATH": str(ROOT / "tests")}
    return subprocess.run(command, env=env, cwd=cwd, capture_output=True, text=True, check=False)


def run_pytest(folder, require):
    """With the real conftest.py."""
    shutil.copy(ROOT / "tests" / "conftest.py", folder)
    (folder / "test_some.py").write_text(TESTS)
    (folder / "test_tool_at_import.py").write_text("import pytest\npytest.importorskip('no_such_module')\n")
    options = ["--continue-on-collection-errors", "--junitxml=report.xml", f"--basetemp={folder / 'tmp'}"]
    return run([sys.executable, "-m", "pytest", *options], require, folder)


@pytest.mark.parametrize(
    ("require", "failures"), [("", set()), ("tools", TOOLS), ("tools shared", TOOLS | {"test_shared"})]
)
def test_pytest_fails_only_the_skips_for_what_is_required(tmp_path, require, failures):
    done = run_pytest(tmp_path, require)
    cases = list(ElementTree.parse(tmp_path / "report.xml").iter("testcase"))
    assert len(cases) == 7
    assert {case.get("name") for case in cases if case.find("skipped") is None} == failures
    assert done.returncode == bool(failures), done.stdout


def test_a_misspelt_word_is_an_error(tmp_path):
    assert "BERTH_REQUIRE has tool; expected" in run_pytest(tmp_path, "tool").stderr


@pytest.mark.parametrize(
    ("require", "kind", "status"),
    [("", "tools", 0), ("tools", "tools", 1), ("tools", "shared", 0), ("tools shared", "shared", 1)]
    + [("tools shared", "machine", 0)],
)
def test_a_script_fails_only_the_skips_for_what_is_required(require, kind, status):
    done = run(["sh", "-euc", f". tools/setup.sh; skip {kind} 'a check'"], require)
    assert (done.returncode, done.stdout) == (status, "" if status else "SKIPPED: a check\n")


@pytest.mark.parametrize("suite", ["slurm", "install"])
def test_it_reaches_the_suites_that_run_as_root(tmp_path, suite):
    """Like sudo, the stand-in for as_root clears the environment."""
    reporter = tmp_path / "tests" / "install" / "run.sh"
    reporter.parent.mkdir(parents=True)
    reporter.write_text('#!/bin/sh\necho "$BERTH_REQUIRE"\n')
    reporter.chmod(0o755)
    script = f"""
        . "$0/tools/test.sh"
        as_root() {{ env -i "$@"; }}
        make_guest() {{ true; }}
        folder=build BERTH_GUEST=guest python=tests/install/run.sh
        run_{suite}
    """
    assert run(["sh", "-euc", script, ROOT], "tools shared", tmp_path).stdout == "tools shared\n"


@pytest.mark.parametrize(("has_shared", "required"), [(False, "tools"), (True, "tools shared")])
def test_ci_requires_shared_only_where_it_is(tmp_path, has_shared, required):
    clone = tmp_path / "berth"
    shutil.copytree(ROOT / ".ci", clone / ".ci")
    (clone / "dev").write_text('#!/bin/sh\necho "$BERTH_REQUIRE"\n')
    (clone / "dev").chmod(0o755)
    if has_shared:
        (tmp_path / "shared").mkdir()
    assert set(run([clone / ".ci" / "run"], "").stdout.splitlines()) == {required}
