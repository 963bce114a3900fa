"""The queue of submitted jobs: arrays, dependencies, retries, and the commands around them."""

import os
import pty
import resource
import stat
import subprocess

import pytest

from support.jobs import ONE_CPU, names, needs_two_cpus
from support.program import wait_until
from support.spool import WHOLE_HOST, kill, lines, outcomes, processes, qsub, session, states, submit, until_file

pytestmark = pytest.mark.usefixtures("nothing_stays")


def test_an_array_has_one_name_and_keeps_to_its_limit(berth, either_way):
    script = "mkdir alone && echo $BERTH_ARRAY_INDEX | tee -a ran && sleep 0.05 && rmdir alone"
    assert submit(berth, "sweep", script, "--array", "1-7:3,9%1").stdout == "sweep\n"
    berth.run("wait", "sweep")
    assert lines(berth) == berth.run("logs", "sweep").stdout.split() == ["1", "4", "7", "9"]
    assert berth.run("logs", "sweep[4]").stdout == (berth.folder / "berth-sweep_4.out").read_text() == "4\n"
    assert outcomes(berth, "--name", "sweep") == [(f"sweep[{index}]", "completed") for index in (1, 4, 7, 9)]


def test_queued_jobs_are_not_processes(berth):
    berth.run("alloc", "--name", "all", *WHOLE_HOST)
    answer = berth.json("submit", "--local", "--array", "1-20000", *ONE_CPU, "--", "true")
    wait_until(lambda: f"{answer['name']}[1]" in names(berth), "the first to wait")
    assert answer["jobs"] == 20000
    wait_until(lambda: len(processes(berth)) == 3, "only the dispatcher and one worker's two processes to be left")
    assert "19999 of its jobs are queued" in berth.run("list").stdout
    berth.run("cancel", answer["name"])
    assert "and 19990 more" in berth.run("wait", answer["name"], status=1).stderr


def test_a_job_gets_what_its_submitter_had_and_nobody_else_can_read_it(berth):
    berth.run("alloc", "--name", "all", *WHOLE_HOST)
    submit(berth, "first", "true", env=berth.env | {"FIRST": "1"}, umask=0o077)
    script = 'printf "%s|%s|%s|%s" "$SECRET" "$FIRST" "$(umask)" "$PWD" >ran'
    work = berth.folder / "work"
    work.mkdir()
    submit(berth, "second", script, env=berth.env | {"SECRET": "a\nb\udcff"}, umask=0o002, cwd=work)
    berth.run("release", "all")
    berth.run("wait", "first", "second")
    assert (work / "ran").read_bytes() == b"a\nb\xff||0002|" + bytes(work)
    (spool,) = berth.folder.glob(".local/state/berth/*.spool-*")
    assert not [path for path in (spool, *spool.iterdir()) if stat.S_IMODE(path.stat().st_mode) & 0o077]
    spool.chmod(0o777)
    assert "only you can write to" in berth.run("wait", "first", status=1).stderr
    spool.chmod(0o700)


def test_a_failure_cancels_the_rest_of_a_pipeline_with_the_reason(berth, either_way):
    submit(berth, "a", f"{until_file('go')}; echo a >>ran")
    submit(berth, "b", "echo b >>ran; exit 3", "--after", "a")
    submit(berth, "c", "echo c >>ran", "--after", "a", "--after", "b")
    submit(berth, "d", "echo d >>ran", "--after", "c")
    (berth.folder / "go").touch()
    assert berth.run("wait", "d", "a", "b", status=1).stderr.splitlines() == [
        "berth: d: cancelled: it waited for c to succeed, which can no longer happen",
        "berth: b: failed, with status 3",
    ]
    assert lines(berth) == ["a", "b"]
    assert outcomes(berth) == [("a", "completed"), ("b", "failed"), ("c", "cancelled"), ("d", "cancelled")]


@pytest.mark.parametrize(("status", "expected"), [(0, ["after", "any", "ok"]), (1, ["after", "any", "notok"])])
def test_qsubs_dependencies(berth, status, expected):
    first = qsub(berth, f"exit {status}", "-h")
    kinds = {"after": "after", "ok": "afterok", "notok": "afternotok", "any": "afterany"}
    later = [qsub(berth, f"echo {word} >>ran", "-W", f"depend={kind}:{first}") for word, kind in kinds.items()]
    assert (states(berth), lines(berth)) == (dict.fromkeys([first, *later], "H"), [])
    berth.run("qrls", first)
    berth.run("wait", *later, status=1)
    assert (sorted(lines(berth)), states(berth), states(berth, first[4:])) == (expected, {}, {first: "C"})


def test_a_job_can_wait_for_later_ones_and_for_a_part_of_an_array(berth):
    last = qsub(berth, "echo last >>ran", "-W", "depend=on:1")
    array = qsub(berth, "echo $PBS_ARRAYID >>ran; [ $PBS_ARRAYID != 1 ]", "-t", "1-2%1")
    qsub(berth, "echo middle >>ran", "-W", f"depend=afterokarray:{array}[][1],beforeok:{last}")
    berth.run("wait", last)
    assert lines(berth) == ["1", "2", "middle", "last"]


def test_a_start_time_a_hold_and_a_blocking_qsub(berth):
    berth.run("alloc", "--name", "all", *WHOLE_HOST)
    held = qsub(berth, "echo held >>ran")
    wait_until(lambda: "has none free" in berth.run("list").stdout, "it to wait")
    berth.run("qhold", held)
    late = qsub(berth, "echo late >>ran", "-a", "209901010000")
    berth.run("release", "all")
    soon = berth.run("submit", "--local", "--begin=now+1", "--smt", "share", "--", "true").stdout.strip()
    berth.run("wait", soon)
    qsub(berth, "exit 5", "-W", "block=true", status=5)
    assert (states(berth), lines(berth)) == ({held: "H", late: "H"}, [])
    berth.run("qdel", late)
    berth.run("qrls", held)
    berth.run("wait", held)
    assert lines(berth) == ["held"]


@pytest.mark.parametrize(("retries", "status", "log"), [(1, 1, "1\n2\n"), (5, 0, "1\n2\n3\n")])
def test_retries_go_on_in_the_same_log(berth, retries, status, log):
    submit(berth, "flaky", "echo >>tries; wc -l <tries; [ $(wc -l <tries) = 3 ]", "--retries", retries)
    berth.run("wait", "flaky", status=status)
    assert berth.run("logs", "flaky").stdout == log


def test_a_request_that_depends_on_the_host_gets_what_plan_shows(berth):
    request = ("--exclusive", "--ntasks=1", "--mem=0")
    berth.run("wait", berth.run("submit", "--local", *request, "--", "true").stdout.strip())
    (job,) = berth.json("history")
    plan = berth.json("plan", *request)
    assert (job["held"], job["memory"]) == (plan["held"], plan["memory"])


def test_no_log_is_overwritten(berth):
    for word in "one", "two":
        submit(berth, "same", f"echo {word}")
        berth.run("wait", "same")
    assert (lines(berth, "berth-same.out"), berth.run("logs", "same").stdout) == (["one", "two"], "two\n")


def test_logs_follow_a_job_to_its_end(berth):
    job = qsub(berth, f"echo early; {until_file('go')}; echo late; echo oh >&2")
    with berth.start("logs", "-f", job, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as follower:
        assert follower.stdout.readline() == "early\n"
        (berth.folder / "go").touch()
        assert (follower.communicate(timeout=30), follower.returncode) == (("late\n", "oh\n"), 0)


def test_a_cancelled_job_is_not_tried_again(berth, either_way):
    submit(berth, "sweep", "echo $BERTH_ARRAY_INDEX >>ran; sleep 600", "--array", "1-3%1", "--retries", 2)
    wait_until(lambda: lines(berth) == ["1"], "the first to run")
    assert "no job or waiter" in berth.error("cancel", "sweep", "typo")
    assert states(berth, "-t") == {"sweep[1]": "R", "sweep[2]": "Q", "sweep[3]": "Q"}
    berth.run("cancel", "sweep[2]", "sweep[1]")
    wait_until(lambda: lines(berth) == ["1", "3"], "the third to run")
    berth.run("cancel", "--all")
    berth.run("wait", "sweep", status=1)
    assert sorted(outcomes(berth)) == [(f"sweep[{index}]", "cancelled") for index in (1, 2, 3)]


@pytest.mark.parametrize(("retries", "ran", "outcome"), [(0, ["1", "2"], []), (1, ["1", "1", "2"], ["completed"])])
def test_the_queue_resumes_after_all_its_processes_were_killed(berth, either_way, retries, ran, outcome):
    script = "echo $BERTH_ARRAY_INDEX >>ran; [ -e go ] || exec sleep 600"
    submit(berth, "sweep", script, "--array", "1-2", "--retries", retries, request=WHOLE_HOST)
    wait_until(lambda: lines(berth) == ["1"] and "sweep[2]" in names(berth), "the first to run")
    kill(processes(berth))
    (berth.folder / "go").touch()
    berth.run("wait", "sweep", status=1 - retries)
    assert lines(berth) == ran
    assert [end for _, end in outcomes(berth, "--name", "sweep[1]")] == ["lost", *outcome]


def test_a_job_that_outlives_berths_processes_does_not_run_twice(berth):
    submit(berth, "job", f"echo $$ >>ran; {until_file('go')}", "--retries", 1)
    wait_until(lambda: lines(berth), "it to run")
    dispatchers = [pid for pid in processes(berth) if session(pid) not in (None, session(int(lines(berth)[0])))]
    kill(dispatchers)
    submit(berth, "next", "true", "--after", "job")
    (berth.folder / "go").touch()
    berth.run("wait", "next")
    assert (len(dispatchers), len(lines(berth))) == (1, 1)


@needs_two_cpus
def test_a_short_job_goes_ahead_where_it_delays_no_other(berth):
    berth.run("alloc", "--name", "db", *ONE_CPU, "--time", "1h")
    submit(berth, "big", "echo big >>ran", request=WHOLE_HOST)
    submit(berth, "endless", "echo endless >>ran")
    submit(berth, "short", "echo short >>ran", "--time", "1m")
    berth.run("wait", "short")
    berth.run("release", "db")
    berth.run("wait", "big", "endless")
    assert lines(berth) == ["short", "big", "endless"]


def test_a_job_gives_up_after_its_wait(berth):
    berth.run("alloc", "--name", "all", *WHOLE_HOST)
    submit(berth, "hasty", "true", "--wait=1s")
    assert "as long as --wait allows" in berth.run("wait", "hasty", status=1).stderr


def test_a_wait_on_a_terminal_shows_progress(berth):
    submit(berth, "sweep", f"[ $BERTH_ARRAY_INDEX = 1 ] || {until_file('go')}", "--array", "1-2")
    leader, follower = pty.openpty()
    with berth.start("wait", "sweep", stderr=follower) as waiter, open(leader, "rb", buffering=0) as terminal:
        os.close(follower)
        while b"sweep: 1 of 2 have ended" not in terminal.read(4096):
            continue
        (berth.folder / "go").touch()
        assert waiter.wait(30) == 0


def test_wait_and_history_know_the_jobs_of_berth_run_too(berth):
    berth.run("run", "--name", "plain", *ONE_CPU, "--", "false", status=1)
    assert "plain: failed, with status 1" in berth.run("wait", "plain", status=1).stderr
    matching = [("--since", "1h"), ("--until", "2099-01-01"), ("--user", os.getuid())]
    others = [("--since", "2099-01-01T10:00"), ("--until", "1h"), ("--user", "nobody-at-all")]
    assert [len(outcomes(berth, *options)) for options in matching + others] == [1, 1, 1, 0, 0, 0]
    assert "--since" in berth.error("history", "--since", "once")


def test_wait_means_the_job_that_has_the_name_now(berth):
    submit(berth, "same", "true")
    berth.run("wait", "same")
    script = f"{until_file('go')}; sleep 1.5; touch ran"
    with berth.start("run", "--name", "same", *ONE_CPU, "--", "sh", "-c", script):
        wait_until(lambda: names(berth) == ["same"], "the second to start")
        (berth.folder / "go").touch()
        berth.run("wait", "same")
        assert (berth.folder / "ran").exists()


@pytest.mark.parametrize("command", ["wait", "logs", "cancel", "qdel", "qstat", "qhold", "history --name"])
def test_a_name_that_matches_nothing_is_an_error(berth, command):
    submit(berth, "sweep", "true", "--array", "1-2")
    for name in "swee", "sweep[3]":
        assert name in berth.error(*command.split(), name)


def test_a_missing_command_is_told_of_at_once_unless_an_earlier_job_may_build_it(berth):
    assert "command not found" in berth.run("submit", "--local", *ONE_CPU, "--", "no-such", status=127).stderr
    submit(berth, "build", f"{until_file('go')}; cp /bin/true app")
    job = berth.run("submit", "--local", "--after", "build", *ONE_CPU, "--", "./app").stdout.strip()
    assert "is taken" in submit(berth, "build", "true", status=2).stderr
    (berth.folder / "go").touch()
    berth.run("wait", job)


def test_a_job_does_not_get_the_priority_and_limits_of_an_earlier_submitter(berth):
    def modest():
        os.nice(5)
        resource.setrlimit(resource.RLIMIT_NOFILE, (200, 200))

    script = "echo $(nice) $(ulimit -n) >>ran"
    berth.run("alloc", "--name", "all", *WHOLE_HOST)
    submit(berth, "first", script, preexec_fn=modest)
    submit(berth, "second", script, "--after", "first")
    berth.run("release", "all")
    berth.run("wait", "second")
    usual = os.nice(0), resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    assert [int(word) for word in lines(berth)] == [min(usual[0] + 5, 19), 200, *usual]
