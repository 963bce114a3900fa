"""Short jobs of an array share a grant, which must change nothing that a user sees."""

import pytest

from support.jobs import names
from support.program import wait_until
from support.spool import kill, lines, outcomes, processes, states, submit, until_file

pytestmark = pytest.mark.usefixtures("nothing_stays")

JOBS = 60
ALL = [str(index) for index in range(1, JOBS + 1)]
NOTE = "echo $BERTH_ARRAY_INDEX >>ran"
# True in the first job that is the third of its batch, whose jobs have one token.
IS_CHOSEN = '[ ! -e chosen ] && echo >>"n$BERTH_TOKEN" && { read -r a; read -r a; read -r a; } <"n$BERTH_TOKEN"'


def submit_with_chosen(berth, action, *options):
    """Returns the index of a job in the middle of a batch, which does `action`. Under load that takes tries."""
    script = f"{NOTE}; if {IS_CHOSEN}; then echo $BERTH_ARRAY_INDEX >chosen; {action}; fi"
    for _ in range(20):
        (berth.folder / "ran").unlink(missing_ok=True)
        submit(berth, "sweep", script, "--array", f"1-{JOBS}%1", *options)
        wait_until(lambda: lines(berth, "chosen") or not states(berth), "a batch, or the array's end", seconds=120)
        if lines(berth, "chosen"):
            return int(lines(berth, "chosen")[0])
    raise AssertionError("no jobs shared a grant")


def last_outcomes(berth):
    return dict(outcomes(berth, "--name", "sweep"))


def test_each_job_has_its_own_name_log_status_and_history(berth, either_way):
    script = f"{NOTE}; echo $BERTH_NAME; exit $((BERTH_ARRAY_INDEX % 30 == 0))"
    submit(berth, "sweep", script, "--array", f"1-{JOBS}", "--retries", 1, "-o", "log%a")
    assert berth.run("wait", "sweep", status=1).stderr.splitlines() == [
        f"berth: sweep[{index}]: failed, with status 1" for index in (30, 60)
    ]
    tries = sorted([*range(1, JOBS + 1), 30, 60])
    assert sorted(map(int, lines(berth))) == tries
    assert berth.run("logs", "sweep").stdout.split() == [f"sweep[{index}]" for index in tries]
    expected = [(f"sweep[{index}]", "completed" if index % 30 else "failed") for index in tries]
    assert sorted(outcomes(berth)) == sorted(expected)


def test_a_long_job_in_a_batch_becomes_a_job_like_any_other(berth, either_way):
    chosen = submit_with_chosen(berth, "sleep 600")
    wait_until(lambda: f"sweep[{chosen}]" in names(berth), "the grant to pass to it")
    wait_until(lambda: list(states(berth, "-t").values()).count("R") == 1, "the others to be queued again")
    berth.run("cancel", f"sweep[{chosen}]")
    berth.run("wait", "sweep", status=1)
    assert lines(berth) == ALL
    assert [name for name, end in last_outcomes(berth).items() if end != "completed"] == [f"sweep[{chosen}]"]


def test_cancelling_a_claimed_job_spares_the_one_that_runs(berth):
    chosen = submit_with_chosen(berth, until_file("go"))
    berth.run("cancel", f"sweep[{chosen + 1}]", status=0 if chosen < JOBS else 2)
    (berth.folder / "go").touch()
    berth.run("wait", "sweep", status=int(chosen < JOBS))
    assert lines(berth) == [index for index in ALL if int(index) != chosen + 1]
    assert last_outcomes(berth)[f"sweep[{chosen}]"] == "completed"


def test_killing_all_in_the_middle_of_a_batch_loses_only_the_job_that_ran(berth):
    # The job stops its keeper, which therefore never dissolves the batch.
    chosen = submit_with_chosen(berth, "kill -STOP $(cut -d ' ' -f 4 /proc/$PPID/stat); : >stopped; kill -STOP $$")
    wait_until((berth.folder / "stopped").exists, "the keeper to be stopped")
    kill(processes(berth))
    assert berth.run("wait", "sweep", status=1).stderr.startswith(f"berth: sweep[{chosen}]: lost")
    assert lines(berth) == ALL
    assert last_outcomes(berth) == {f"sweep[{index}]": "lost" if int(index) == chosen else "completed" for index in ALL}


def test_a_job_that_leaves_a_process_keeps_the_grant_for_it(berth):
    chosen = submit_with_chosen(berth, f"({until_file('go')}) & :")
    wait_until(lambda: f"sweep[{chosen}]" in names(berth), "the grant to pass to it")
    assert lines(berth) == ALL[:chosen]
    (berth.folder / "go").touch()
    berth.run("wait", "sweep")
    assert lines(berth) == ALL
