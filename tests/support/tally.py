"""Adds up the faults that tests say they injected, and prints the sums after the run."""

import collections


def tally(record_property, kind, count):
    assert count > 0, f"no {kind}"
    record_property("faults", (kind, count))


def pytest_terminal_summary(terminalreporter):
    sums = collections.Counter()
    for report in terminalreporter.stats.get("passed", []):
        for name, value in report.user_properties:
            if name == "faults":
                sums[value[0]] += value[1]
    for kind, count in sorted(sums.items()):
        terminalreporter.write_line(f"injected: {count:,} {kind}")
