"""A command loads only the libraries that it calls."""

import re

from support.jobs import ONE_CPU

ON_DEMAND = {"expat", "hwloc", "sqlite3", "yaml"}


def loaded(berth, *arguments):
    berth.env["LD_DEBUG"] = "libs"
    return ON_DEMAND & set(re.findall(r"calling init: .*/lib([a-z]+3?)[-.]", berth.run(*arguments).stderr))


def test_the_start_loads_none(berth):
    assert loaded(berth, "--version") == set()


def test_a_run_with_a_cached_topology_loads_only_sqlite(berth):
    del berth.env["BERTH_CONFIG"]
    run = ("run", *ONE_CPU, "--", "true")
    # Other tests use the cache too, and any hardware event ends it.
    assert any(loaded(berth, *run) == {"sqlite3"} for _ in range(10))


def test_a_client_of_berthd_does_not_load_sqlite(berth, daemon):
    assert "sqlite3" not in loaded(berth, "run", *ONE_CPU, "--", "true")
