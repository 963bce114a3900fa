"""alloc and release read only the footprints of idle named grants, and answer as if they had read all."""

import random

import pytest

from support.jobs import ONE_CPU, database, needs_two_cpus, sql

NODE = {"cores": 8, "threads": 2, "memory": "8Gi", "hugepages": {"1Gi": 2}}
MACHINE = {"name": "host", "numa": [NODE] * 3, "devices": [{"name": "gpu0", "kind": "gpu", "numa": 1}]}


def change(berth, statement):
    with database(berth) as connection:
        connection.execute(statement)
        connection.commit()


def random_command(rng):
    name = f"g{rng.randrange(12)}"
    if rng.random() < 0.3:
        return ["release", name]
    extras = [
        ["--hugepages", "1Gi=1"],
        ["--tasks", 2],
        ["--device", "gpu=1"],
        ["--exclusive", "numa"],
        ["--apart", "g0"],
    ]
    size = ["--cpus", rng.randint(1, 9), "--mem", rng.randrange(1 << 31)]
    return ["alloc", "--name", name, *size, *(rng.choice(extras) if rng.random() < 0.4 else [])]


@pytest.mark.parametrize("seed", range(3))
def test_the_answers_are_those_of_a_ledger_without_footprints(berth, seed):
    def answers(forgets):
        rng = random.Random(seed)
        machine = berth.file(MACHINE, "machine.json")
        berth.run("alloc", "--machine", machine, "--name", "first", "--cpus", 1)
        for _ in range(60):
            if forgets:
                change(berth, "UPDATE grants SET footprint = NULL")
            done = berth.run(*random_command(rng), "--machine", machine, status=None)
            yield done.returncode, done.stdout, done.stderr
        assert forgets or sql(berth, "SELECT 1 FROM grants WHERE footprint NOT NULL")
        change(berth, "DELETE FROM grants")

    summed = list(answers(forgets=False))
    assert {0, 75} <= {status for status, _, _ in summed}
    assert list(answers(forgets=True)) == summed


def test_only_the_footprint_is_read_and_a_damaged_one_is_passed_over(berth):
    def alloc(name, **options):
        return berth.json("alloc", "--machine", MACHINE, "--name", name, "--cpu-list", "0-1", **options)

    alloc("a")
    change(berth, "UPDATE grants SET footprint = replace(footprint, ' 0-1', ' 2-3')")
    alloc("b", status=75)
    change(berth, "UPDATE grants SET footprint = replace(footprint, ' 2-3', ' 0-1'), answer = 'junk'")
    alloc("b", status=75)
    assert "is damaged" in berth.run("list", "--machine", MACHINE, status=1).stderr


def test_a_grant_that_no_longer_holds_is_still_named(berth):
    berth.run("alloc", "--machine", MACHINE, "--name", "old", "--on", "numa:2", "--cpus", 2)
    smaller = MACHINE | {"numa": [NODE] * 2}
    assert "grant old: CPUs" in berth.run("alloc", "--machine", smaller, "--name", "new", "--cpus", 1).stderr


@needs_two_cpus
def test_a_job_does_not_get_the_name_of_a_summed_grant(berth):
    berth.run("alloc", "--name", "job-2", *ONE_CPU)
    assert berth.run("run", *ONE_CPU, "--", "printenv", "BERTH_NAME").stdout == "job-3\n"


def test_a_job_with_the_token_of_an_idle_grant_is_a_step_of_it(berth):
    berth.run("alloc", "--name", "a", *ONE_CPU)
    ((berth.env["BERTH_TOKEN"],),) = sql(berth, "SELECT token FROM grants")
    assert berth.run("run", *ONE_CPU, "--", "printenv", "BERTH_NAME").stdout.startswith("a.")
