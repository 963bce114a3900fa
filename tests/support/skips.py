"""Turns skips into failures where BERTH_REQUIRE says that nothing should be missing. .ci/run sets it.

It is a list of words. With "shared", a skip for the lack of ../shared fails. With "tools", any other skip fails,
unless its reason comes from machine_limit() or left_out(). A plain pytest.skip() therefore counts as a missing tool.
skip() in tools/setup.sh does the same for the suites that are shell scripts.
"""

import os

import pytest

NO_SHARED = "../shared is not here"
MACHINE_LIMIT, LEFT_OUT = "not on this machine: ", "left out: "


def machine_limit(reason):
    """For what no package would mend: the hardware, the kernel, the user's privileges or the host's own files."""
    return MACHINE_LIMIT + reason


def left_out(reason):
    """For a test that this kind of run does without, and another kind runs."""
    return LEFT_OUT + reason


def required():
    return set(os.environ.get("BERTH_REQUIRE", "").split())


def fail_if_required(report):
    if not report.skipped or hasattr(report, "wasxfail"):
        return
    reason = report.longrepr[2].removeprefix("Skipped: ")
    missing = "shared" if reason == NO_SHARED else "tools"
    if missing in required() and not reason.startswith((MACHINE_LIMIT, LEFT_OUT)):
        report.outcome = "failed"
        report.longrepr = f"skipped, but BERTH_REQUIRE has {missing}: {reason}"


def pytest_configure():
    if unknown := required() - {"tools", "shared"}:
        raise pytest.UsageError(f"BERTH_REQUIRE has {' '.join(sorted(unknown))}; expected tools or shared")


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    fail_if_required((yield).get_result())


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_make_collect_report():
    fail_if_required((yield).get_result())
