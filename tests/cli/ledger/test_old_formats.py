"""What earlier versions stored, in tests/data, keeps opening whole. Those files never change."""

import json
import re

import pytest

from support.jobs import database, names, sql
from support.program import ROOT, ids

DATA = ROOT / "tests" / "data"
MACHINE = ("--machine", DATA / "ledger-v1.yaml")
LEDGERS = sorted(path.stem for path in DATA.glob("ledger-*.sql"))


def restore(berth, name):
    berth.state.mkdir()
    with database(berth) as connection:
        connection.executescript((DATA / f"{name}.sql").read_text())


def layout(berth):
    tables = sql(berth, "SELECT sql FROM sqlite_master WHERE sql IS NOT NULL")
    return sql(berth, "PRAGMA user_version"), sorted(re.sub(r"\s", "", table) for (table,) in tables)


def test_every_format_has_a_fixture_and_the_last_is_todays(berth):
    berth.run("drain", "host", *MACHINE)
    today = layout(berth)
    fixtures = []
    for name in LEDGERS:
        berth.state.rename(berth.folder / f"before-{name}")
        restore(berth, name)
        fixtures.append(layout(berth))
    assert today in fixtures
    assert {version for ((version,),), _ in fixtures} == set(range(1, today[0][0][0] + 1))


@pytest.mark.parametrize("name", LEDGERS)
def test_every_field_of_every_grant_comes_back(berth, name):
    restore(berth, name)
    stored = [json.loads(answer) for (answer,) in sql(berth, "SELECT answer FROM grants WHERE command IS NULL")]
    for _ in ("as it was stored", "after a change"):
        listed = berth.json("list", *MACHINE)
        assert len(listed) == len(stored) > 0
        for grant, answer in zip(listed, stored):
            assert answer.items() <= grant.items()
            assert (grant["uid"], grant["since"], grant["problems"]) == (1000, "2026-01-01T00:00:00Z", [])
        berth.run("release", "none", *MACHINE)


def test_format_1_goes_on(berth):
    restore(berth, "ledger-v1")
    assert names(berth, *MACHINE) == ["upf", "pair", "sealed"]
    topology = berth.json("topo", *MACHINE)
    assert topology["drained"] == {"cpus": "14-15", "numa": [], "devices": ["gpu1"]}
    assert ids(topology["free_cpus"]) == ids("4-7,12-13")
    request = "--cpu-list 0-3 --mem 1G --mem-mode interleave --hugepages 1Gi=2 --device vf=1"
    assert berth.json("alloc", "--name", "upf", *request.split(), *MACHINE)["cpus"] == "0-3"
    assert berth.json("alloc", "--name", "new", "--cpus", "1-", *MACHINE)["cpus"] == "4-7,12-13"
    assert [job["name"] for job in berth.json("history", *MACHINE)] == ["job-4"]
    assert sql(berth, "PRAGMA journal_mode") == [("wal",)]


def test_format_1_keeps_its_history_and_what_others_hold(berth):
    restore(berth, "ledger-v1-counted")
    ((answer,),) = sql(berth, "SELECT answer FROM history")
    outcome = {"command": "./app 'an argument'", "ended": "2026-01-01T00:01:30Z", "exit_status": 3}
    job, waiter = berth.json("history", *MACHINE)
    assert (job["outcome"], waiter["name"], waiter["outcome"]) == ("failed", "late", "lost")
    assert (json.loads(answer) | outcome | {"peak_memory": 1 << 20}).items() <= job.items()
    assert berth.json("topo", *MACHINE)["drained"]["numa"] == [2]
    assert "is a pod" in berth.run("release", "default/du", *MACHINE, status=1).stderr
    request = "--cpu-list 8-9 --device vf=1 --time 1h"
    assert berth.json("alloc", "--name", "timed", *request.split(), *MACHINE)["expires"] == 4102444800
    assert sql(berth, "SELECT * FROM waiters") == []


def test_reading_format_1_leaves_it_so_and_the_first_change_migrates_it(berth):
    restore(berth, "ledger-v1")
    berth.run("list", *MACHINE)
    assert sql(berth, "PRAGMA user_version") == [(1,)]
    berth.run("release", "none", *MACHINE)
    migrated = layout(berth)
    berth.state.rename(berth.folder / "migrated")
    berth.run("drain", "host", *MACHINE)
    assert migrated == layout(berth)


def test_format_2_keeps_its_outcomes(berth):
    restore(berth, "ledger-v2")
    past = [(job["name"], job["status"], job["outcome"]) for job in berth.json("history", *MACHINE)]
    assert past == [("past", "placed", "out-of-memory"), ("late", "waiting", "lost")]


def test_config_of_version_0_1_still_rules(berth):
    site = (*MACHINE, "--config", DATA / "config-0.1.yaml")
    assert berth.run("topo", *site).stderr == ""
    assert 19 not in ids(berth.json("topo", *site)["free_cpus"])
    grant = berth.json("alloc", "--name", "a", "--cores", 1, "--mem", "1G", "--device", "vf=1", *site)
    assert (grant["devices"][0]["numa"], "expires" in grant) == ([1], True)
    assert berth.json("plan", "--cores", 1, "--device", "fpga=1", *site, status=69)["resource"] == "fpga"
