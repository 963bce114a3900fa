"""How ./dev test system shares out its suites, with stand-ins for them."""

import re
import subprocess

import pytest

from support.program import ROOT

SCRIPT = """
. tools/system.sh
for suite in $system_suites; do eval "run_$suite() { true; }"; done
run_guest() { $GUEST; echo went on; }
run_system
"""


@pytest.mark.parametrize(("command", "status"), [("true", 0), ("false", 1)])
def test_every_suite_runs_and_one_failure_fails_all(command, status):
    done = subprocess.run(["sh", "-euc", f"GUEST={command}{SCRIPT}"], cwd=ROOT, capture_output=True, text=True)
    verdicts = dict(re.findall(r"^dev: (\w+) (\w+) in", done.stdout, re.M))
    assert (done.returncode, "went on" in done.stdout) == (status, not status)
    assert verdicts.pop("guest") == ("FAILED" if status else "passed")
    assert list(verdicts.values()) == ["passed"] * 7
