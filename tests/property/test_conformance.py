"""The acceptance checks that come with the contract."""

import subprocess
import sys

import pytest

from support.program import PROGRAM, SHARED, needs_shared

pytestmark = needs_shared


def check(berth, script, *arguments):
    command = [sys.executable, SHARED / "conformance" / script, PROGRAM, *arguments]
    done = subprocess.run(command, capture_output=True, text=True, env=berth.env, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("cases", ["one-host.json", "cluster.json"])
def test_worked_cases(berth, cases):
    check(berth, "cases", SHARED / "cases" / cases)


def test_exhaustive_search_on_random_machines(berth):
    check(berth, "check", "--seed", "1", "--machines", "25")


def test_planted_jobs_get_their_known_best(berth):
    check(berth, "planted", "--seed", "1", "--rounds", "10")
