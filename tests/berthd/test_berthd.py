"""berthd as one user sees it. What takes several users or cgroups is tested in the guest."""

import contextlib
import json
import os
import re
import signal
import socket
import subprocess

import pytest

from support.daemon import ALL_CPUS, FIRST_CPU, LAST_CPU, queue, waiters
from support.jobs import CPUS, ONE_CPU, edit_grants, names, needs_two_cpus, sql
from support.program import EXAMPLES, Berth, ids, wait_until

LIST = {"call": "snapshot"}


def recorded(berth):
    """The grants in the ledger's file. Unlike a command, this does not wake berthd."""
    return [name for (name,) in sql(berth, "SELECT name FROM grants")]


# ---- The same as without it ----

SCRIPT = [
    ["topo"],
    ["plan", *ONE_CPU, "--mem", "16M"],
    ["plan", "--json", "--cpus", 4000],
    ["plan", "--cpus", "many"],
    ["plan", *ONE_CPU, "--host-has", "name=\udcff"],
    ["plan", "--json", "--request", {"tasks": [{"cpus": 1, "smt": "share", "mem": "16M"}]}],
    ["plan", "-n", 1, "-C", "this|that"],
    ["alloc", "--json", "--name", "dé b", *FIRST_CPU, "--mem", "16M", "--time", "1h"],
    ["alloc", "--name", "dé b", *FIRST_CPU, "--mem", "16M", "--time", "1h", "--format", "numactl"],
    ["alloc", "--name", "dé b", *ALL_CPUS],
    ["alloc", "--name", "\udcff", *ONE_CPU],
    ["alloc", "--name", "late", *ALL_CPUS, "--wait=0.5s"],
    ["run", *FIRST_CPU, "--", "true"],
    ["list", "--json"],
    ["list", "dé b", "--format", "env"],
    ["list", "dé c"],
    ["list", "\udcff"],
    ["exec", "dé b", "--", "sh", "-c", "env | grep -E '^(BERTH_(NAME|CPUS|MEM)|OMP_)' | sort; exit 3"],
    ["exec", "nothing", "--", "true"],
    ["cancel", "dé b"],
    ["cancel", "nothing"],
    ["metrics"],
    ["release", "dé b"],
    ["release", "dé b"],
    ["drain", "host"],
    ["drain", "numa:4000"],
    ["drain", "\udcff"],
    ["topo", "--json"],
    ["plan", *ONE_CPU],
    ["resume", "host"],
    ["audit", "--json"],
    ["run", "--json", *ONE_CPU, "--", "sh", "-c", "exit 4", "\udcff\n"],
    ["run", *ONE_CPU, "--", "/no/such/program"],
    ["run", *ONE_CPU, "--enforce", "affinity", "--isolate", "--", "true"],
    ["history", "--json"],
]


def test_every_command_answers_as_it_does_directly(berth, daemon):
    (berth.folder / "direct").mkdir()
    direct = Berth(berth.folder / "direct")

    def outcome(program, command):
        done = program.run(*command, status=None)
        text = re.sub(rf"{re.escape(str(program.state))}( \(.*?\))?", "LEDGER", f"{done.stdout}|{done.stderr}")
        text = re.sub(
            r'"(scope|since|ended|expires|peak_memory|cpu_time|efficiency)": ("[^"]*"|[\d.e-]+|null)', r"\1", text
        )
        return command, done.returncode, re.sub(r"\d\d:\d\d(:\d\d)?", "TIME", text)

    for command in SCRIPT:
        assert outcome(berth, command) == outcome(direct, command)
    assert "through berthd" in berth.run("list").stdout


def test_a_job_runs_as_its_caller_would(berth, daemon):
    script = (
        'echo "$MARK"; pwd -P; umask; cat; grep Cpus_allowed_list /proc/self/status | cut -f2; echo oops >&2; exit 7'
    )
    options = {"env": berth.env | {"MARK": "mine"}, "input": "typed\n", "umask": 0o27, "status": 7}
    done = berth.run("run", *LAST_CPU, "--", "sh", "-c", script, **options)
    assert done.stdout.splitlines() == ["mine", str(berth.folder.resolve()), "0027", "typed", str(CPUS[-1])]
    assert done.stderr == "oops\n"
    assert (names(berth), berth.json("history")[0]["exit_status"]) == ([], 7)


def test_a_command_line_may_be_longer_than_a_call(berth, daemon):
    words = ['"é' * 30_000] * 12
    assert berth.run("run", *ONE_CPU, "--", "sh", "-c", "echo $#", "sh", *words).stdout == "12\n"
    assert berth.json("history")[0]["command"].startswith("sh -c ")


@needs_two_cpus
def test_each_task_is_bound(berth, daemon, jobs):
    job = jobs.start("run", *ONE_CPU, "--tasks", 2, tasks=2)
    assert [task.cpus() for task in job.tasks] == [ids(task["cpus"]) for task in berth.json("list")[0]["tasks"]]


def test_request_files_are_read_by_the_caller(berth, daemon):
    berth.file(f"cpu-list: {CPUS[-1]}\nmem: 16Mi\n", "request.yaml")
    answer = berth.json("alloc", "--name", "file", "--request", "request.yaml", "--mem", "32Mi")
    assert (ids(answer["cpus"]), sum(answer["memory"].values())) == ({CPUS[-1]}, 32 << 20)
    assert berth.json("plan", "--request", "-", input=f"cpu-list: {CPUS[-1]}\n", status=75)["status"] == "busy"
    assert "bad.yaml:2" in berth.error("plan", "--request", berth.file("cpus: 1\nmme: 1G\n", "bad.yaml"))


@needs_two_cpus
def test_the_callers_affinity_narrows_its_request(berth, daemon):
    narrow = {"preexec_fn": lambda: os.sched_setaffinity(0, CPUS[-1:])}
    every = ["--cpus", "1-", "--smt", "share"]
    assert berth.json("plan", *FIRST_CPU, status=69, **narrow)["status"] == "never"
    assert ids(berth.json("run", *every, "--", "true", **narrow)["cpus"]) == {CPUS[-1]}
    assert ids(berth.json("plan", *every)["cpus"]) == set(CPUS)


@needs_two_cpus
def test_its_config_rules_over_the_callers(berth, idle_daemon):
    idle_daemon.configure(reserved={"cpus": str(CPUS[0])}, time="1h")
    idle_daemon.start()
    idle_daemon.configure(reserved={"cpus": str(CPUS[-1])}, ledger=str(berth.folder / "elsewhere"))
    berth.run("plan", *FIRST_CPU, status=69)
    answer = berth.json("run", *LAST_CPU, "--", "true")
    assert (ids(answer["cpus"]), "expires" in answer) == ({CPUS[-1]}, True)
    topology = berth.json("topo")
    assert (topology["ledger"]["folder"], topology["reserved_cpus"]) == (str(berth.state), str(CPUS[0]))


def test_a_snapshot_has_no_tokens_and_no_caps(berth, idle_daemon, jobs):
    idle_daemon.configure({"user-caps": {"4321": {"cpus": 77}}}, time="1h")
    idle_daemon.start()
    berth.run("alloc", "--name", "all", *ALL_CPUS)
    queue(jobs, "alloc", "late", *ONE_CPU)
    snapshot = idle_daemon.call(LIST)["snapshot"]
    tokens = [token for (token,) in sql(berth, "SELECT token FROM grants UNION SELECT token FROM waiters")]
    assert (len(tokens), len(snapshot["grants"]), len(snapshot["waiters"])) == (2, 1, 1)
    assert [token for token in tokens if token in json.dumps(snapshot)] == []
    assert snapshot["site"] == {"time": "1h"}


# ---- Which ledger ----


def test_the_order_in_which_the_ledger_is_found(berth, daemon):
    def ledger(*arguments, **variables):
        return re.search("ledger: (.*)", berth.run("list", *arguments, env=berth.env | variables).stdout)[1]

    flag, variable = str(berth.folder / "flag"), str(berth.folder / "variable")
    assert ledger("--state", flag, BERTH_STATE=variable).startswith(f"{flag} (chosen")
    assert ledger(BERTH_STATE=variable).startswith(f"{variable} (chosen")
    assert "your own" in ledger("--machine", EXAMPLES / "small.yaml")
    assert ledger() == f"{berth.state} (the host's, through berthd)"
    berth.run("alloc", "--name", "kept", *ONE_CPU)
    daemon.stop()
    assert (ledger(), names(berth)) == (f"{berth.state} (the host's)", ["kept"])


def test_a_ledger_out_of_reach_is_an_error_and_no_other_is_used(berth, daemon):
    daemon.stop(signal.SIGKILL)
    command = ["run", *ONE_CPU, "--", "touch", "ran"]
    assert f"cannot reach berthd at {daemon.socket}" in berth.run(*command, status=1).stderr
    daemon.socket.unlink()
    daemon.configure(ledger=str(berth.folder / "missing"))
    assert "cannot reach the host's ledger" in berth.run(*command, status=1).stderr
    assert not any((berth.folder / name).exists() for name in ("ran", "missing", ".local"))
    assert sql(berth, "SELECT * FROM history") == []


# ---- Waiting, cancelling and time limits ----


def test_waiters_start_in_order(berth, daemon, jobs):
    berth.run("alloc", "--name", "holder", *ALL_CPUS)
    order = list("cab")
    line = [queue(jobs, "run", name, *ALL_CPUS, "--", "true") for name in order]
    assert waiters(berth) == order
    berth.run("release", "holder")
    assert [process.wait(20) for process in line] == [0, 0, 0]
    assert [past["name"] for past in berth.json("history")] == order


def test_a_waiter_wakes_when_a_drain_is_lifted(berth, daemon, jobs):
    berth.run("drain", "host")
    waiter = queue(jobs, "alloc", "waiter", *ONE_CPU)
    berth.run("resume", "host")
    assert waiter.wait(20) == 0


def test_a_waiter_wakes_when_a_killed_job_is_gone(berth, daemon, jobs):
    job = jobs.start("run", "--name", "job", *ALL_CPUS)
    waiter = queue(jobs, "alloc", "waiter", *ONE_CPU)
    job.front.kill()
    job.keeper.kill()
    assert (names(berth), waiters(berth)) == (["job", "waiter"], ["waiter"])
    job.task.kill()
    assert waiter.wait(20) == 0


def test_an_orphan_keeps_the_grant_of_a_killed_job(berth, daemon, jobs):
    job = jobs.start("run", "--name", "job", *ONE_CPU)
    job.task.ask("spawn(setsid=True, close=True)")
    orphan = jobs.meet()
    for process in (job.front, job.keeper, job.task):
        process.kill()
    assert names(berth) == ["job"]
    orphan.kill()
    wait_until(lambda: not recorded(berth), "berthd to reclaim the grant")


@needs_two_cpus
@pytest.mark.parametrize("ending", ["cancel", "kill"])
@pytest.mark.parametrize("command", ["alloc", "run"])
def test_a_waiter_that_goes_lets_the_next_one_in(berth, daemon, jobs, command, ending):
    berth.run("alloc", "--name", "holder", *FIRST_CPU)
    large = queue(jobs, command, "large", *ALL_CPUS, *(["--", "true"] if command == "run" else []))
    small = queue(jobs, "alloc", "small", *LAST_CPU)
    if ending == "kill":
        large.kill()
    else:
        berth.run("cancel", "large")
        assert "cancelled" in large.communicate(timeout=20)[1]
        assert large.returncode == 1
    assert small.wait(20) == 0
    assert names(berth) == ["holder", "small"]


def test_cancel_ends_a_job_and_its_orphans(berth, daemon, jobs):
    job = jobs.start("run", "--name", "job", *ONE_CPU)
    job.task.ask("spawn(setsid=True, close=True, clear=True)")
    orphan = jobs.meet()
    assert berth.run("cancel", "job").stdout == "cancelled job\n"
    assert job.task.ends(0) and orphan.ends(0)
    assert (job.wait(), names(berth)) == (128 + signal.SIGTERM, [])
    wait_until(lambda: berth.json("history")[0]["exit_status"] == 128 + signal.SIGTERM, "the keeper to report")


def test_a_time_limit_ends_a_job(berth, daemon):
    done = berth.run("run", *ONE_CPU, "--time", "0.1s", "--", "sleep", 600, status=128 + signal.SIGTERM)
    assert "time limit" in done.stderr


def test_it_ends_an_overdue_job_whose_keeper_was_killed(berth, daemon, jobs):
    job = jobs.start("run", "--name", "job", *ONE_CPU, "--time", "1h")
    job.keeper.kill()
    edit_grants(berth, "answer = json_set(answer, '$.expires', 1)")
    berth.run("list")
    assert job.task.ends()
    wait_until(lambda: not recorded(berth), "berthd to reclaim the grant")


def test_a_stopped_keeper_does_not_prolong_its_job(berth, daemon, jobs):
    job = jobs.start("run", "--name", "job", *ONE_CPU, "--time", "1h")
    job.keeper.stop()
    edit_grants(berth, "answer = json_set(answer, '$.expires', 1)")
    berth.run("list")
    wait_until(lambda: not recorded(berth), "berthd to reclaim the grant")
    assert job.task.ends()


def apply(daemon, name, cpus, ticket=None):
    request = {"flags": [["cpu-list", str(cpus)], ["wait", "forever"]]}
    return daemon.call({"call": "apply", "name": name, "flags": 0, "request": request} | (ticket or {}))


def test_a_waiter_that_missed_its_answer_gets_the_same_grant(berth, daemon):
    berth.run("alloc", "--name", "first", *FIRST_CPU)
    ticket = {"ticket": apply(daemon, "second", CPUS[0])["details"]}
    berth.run("release", "first")
    lost, again = (apply(daemon, "second", CPUS[0], ticket) for _ in range(2))
    assert (again["answer"]["status"], again["token"]) == ("placed", lost["token"])


@needs_two_cpus
def test_a_ticket_holds_no_place_for_another_request(berth, daemon):
    berth.run("alloc", "--name", "all", *ALL_CPUS)
    ticket = {"ticket": apply(daemon, "early", CPUS[0])["details"]}
    apply(daemon, "late", CPUS[-1])
    apply(daemon, "early", CPUS[-1], ticket)
    assert waiters(berth) == ["late", "early"]


def test_a_waiter_is_withdrawn_only_by_its_token(berth, daemon):
    berth.run("alloc", "--name", "first", *FIRST_CPU)
    token = apply(daemon, "second", CPUS[0])["details"]["token"]
    assert not daemon.call({"call": "release", "name": "second", "token": "0"})["flag"]
    assert waiters(berth) == ["second"]
    assert daemon.call({"call": "release", "name": "second", "token": token})["flag"]
    assert waiters(berth) == []


def test_looking_at_a_grant_gives_no_token(berth, daemon):
    berth.run("alloc", "--name", "grant", *ONE_CPU)
    assert daemon.call({"call": "find", "name": "grant"})["token"] is None


def test_it_ends_what_runs_in_a_named_grant_that_expires(berth, daemon, jobs):
    berth.run("alloc", "--name", "grant", *ONE_CPU, "--time", "1h")
    command = jobs.start("exec", "grant")
    edit_grants(berth, "answer = json_set(answer, '$.expires', 1)")
    berth.run("list")
    assert (command.wait(), names(berth)) == (128 + signal.SIGKILL, [])


# ---- Named grants ----


def test_cancel_ends_the_commands_in_a_named_grant_and_leaves_the_grant(berth, either_way, jobs):
    berth.run("alloc", "--name", "grant", *ONE_CPU)
    commands = [jobs.start("exec", "grant") for _ in range(2)]
    berth.run("cancel", "grant")
    assert [command.wait() for command in commands] == [128 + signal.SIGTERM] * 2
    assert names(berth) == ["grant"]
    assert "nothing runs" in berth.error("cancel", "grant")


@needs_two_cpus
def test_audit_repairs_a_command_in_a_named_grant(berth, either_way, jobs):
    def findings(*arguments, status):
        found = berth.json("audit", *arguments, status=status)
        return [(each["verdict"], each["kind"], each["grant"]) for each in found if each["verdict"] != "warning"]

    berth.run("alloc", "--name", "grant", *LAST_CPU)
    job = jobs.start("exec", "grant")
    task = job.task
    assert findings(status=0) == []
    job.keeper.stop()  # or it would repair the fault first
    task.ask(f"os.sched_setaffinity(0, {CPUS})")
    assert findings(status=1) == [("broken", "threads", "grant")]
    assert findings("--repair", status=0) == [("repaired", "threads", "grant")]
    assert task.cpus() == {CPUS[-1]}


# ---- Starting and stopping ----


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_restart_disturbs_neither_jobs_nor_waiters(berth, daemon, jobs, number):
    job = jobs.start("run", "--name", "job", *ALL_CPUS)
    line = [queue(jobs, "run", name, *ALL_CPUS, "--", "true") for name in "ba"]
    daemon.stop(number)
    assert daemon.socket.exists() == (number == signal.SIGKILL)
    daemon.start()
    assert (names(berth), job.task.ask("1 + 1")) == (["job", "b", "a"], 2)
    job.task.exit(5)
    assert [process.wait(20) for process in (job.popen, *line)] == [5, 0, 0]
    assert [(past["name"], past["exit_status"]) for past in berth.json("history")] == [("job", 5), ("b", 0), ("a", 0)]


def test_waiters_keep_their_order_through_a_long_absence(berth, daemon, jobs):
    job = jobs.start("run", *ALL_CPUS)
    first, second = (queue(jobs, "alloc", name, *ALL_CPUS) for name in ("first", "second"))
    daemon.stop()
    jobs.watch(first.pid).stop()
    for process in (job.front, job.keeper, job.task):
        process.kill()
    sql(berth, "UPDATE waiters SET looked_at = looked_at - 3600 * 1000")
    daemon.start()
    wait_until(lambda: "kept for first" in berth.run("list").stdout or second.poll() is not None, "the second to look")
    first.send_signal(signal.SIGCONT)
    assert waiters(berth)[-1] == "second"
    assert first.wait(20) == 0


def test_a_job_may_end_and_a_waiter_wait_on_while_it_stays_away(berth, daemon, jobs):
    job = jobs.start("run", *ALL_CPUS)
    waiter = queue(jobs, "alloc", "waiter", *ONE_CPU)
    daemon.stop(signal.SIGKILL)
    # The bell makes the waiter call, and so it has tried for as long as the job's keeper.
    daemon.socket.with_suffix(".sock.bell").write_text("")
    job.task.exit(5)
    assert job.wait() == 5
    daemon.start()
    assert (waiter.wait(20), names(berth)) == (0, ["waiter"])


def test_socket_activation(berth, idle_daemon, jobs):
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(idle_daemon.socket))
        listener.listen()
        for name in "ab":
            early = jobs.popen(berth.command("run", "--name", name, *ONE_CPU, "--", "true"))
            idle_daemon.start(listener)
            assert early.wait(20) == 0
            idle_daemon.stop()
            assert idle_daemon.socket.is_socket()
    assert len(sql(berth, "SELECT * FROM history")) == 2


def test_it_refuses_a_socket_where_berth_would_not_look(idle_daemon):
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(idle_daemon.socket.with_name("other")))
        listener.listen()
        assert idle_daemon.start(listener).process.wait(20) == 2
    assert "where berth will look" in idle_daemon.log.read_text()


def test_a_second_berthd_leaves_the_first_alone(berth, daemon):
    assert "another berthd listens" in daemon.refusal(status=1)
    assert "through berthd" in berth.run("list").stdout


def test_it_does_not_replace_a_file_with_its_socket(idle_daemon):
    idle_daemon.socket.write_text("precious")
    assert "cannot listen" in idle_daemon.refusal(status=1)
    assert idle_daemon.socket.read_text() == "precious"


@pytest.mark.parametrize(
    ("service", "complaint"),
    [
        ({"sockett": "/a"}, "sockett"),
        ({"socket": "relative"}, "absolute path"),
        ({"socket": "/" + "x" * 107}, "107 bytes"),
        ({"admins": "no-such-group-here"}, "no such group"),
        ({"caps": 4}, "caps"),
        ({"caps": {"cores": 4}}, "cores"),
        ({"caps": {"cpus": -1}}, "cpus"),
        ({"caps": {"memory": "lots"}}, "memory"),
        ({"caps": {"devices": {"gpus": 1}}}, "unknown kind of device"),
        ({"user-caps": ["batch"]}, "user-caps"),
        ({"user-caps": {"batch": {"waiters": "few"}}}, "waiters"),
    ],
)
def test_bad_settings(berth, idle_daemon, service, complaint):
    message = idle_daemon.refusal("--config", berth.file(idle_daemon.config(service)), status=2)
    assert complaint in message and message.count("\n") == 1
    assert not idle_daemon.socket.exists() and not berth.state.exists()


# ---- Clients that misbehave ----


def serves(berth):
    return berth.run("run", *ONE_CPU, "--", "echo", "served").stdout == "served\n"


def test_slow_and_hasty_clients_hold_up_nobody(berth, daemon):
    line = json.dumps({"version": 1} | LIST).encode() + b"\n"
    slow = [daemon.connect() for _ in range(20)]
    for link in slow[1:]:
        link.sendall(line[:9])
    for _ in range(8):
        with daemon.connect() as hasty:
            hasty.sendall(line)
    assert serves(berth)
    slow[1].sendall(line[9:])
    with slow[1].makefile() as replies:
        assert json.load(replies)["status"] == 0


def test_clients_that_never_read_hold_up_nobody(berth, daemon):
    assert serves(berth)
    # A history of over 1 MiB is more than a socket takes unread.
    copy = "INSERT INTO history (token, uid, started, ended, answer, command)"
    copy += " SELECT hex(randomblob(8)), uid, started, ended, answer, hex(zeroblob(400)) FROM history"
    for _ in range(11):
        sql(berth, copy)
    deaf = [daemon.connect() for _ in range(3)]
    for link in deaf:
        link.sendall(b'{"version": 1, "call": "past-jobs"}\n')
    for link in deaf:
        wait_until(lambda link=link: len(link.recv(2, socket.MSG_PEEK)) == 2, "the reply to start")
    assert serves(berth)
    with deaf[0].makefile() as replies:
        assert len(json.load(replies)["jobs"]) >= 2048


def test_a_command_waits_out_its_users_flood(berth, daemon, jobs):
    flood = [daemon.connect() for _ in range(100)]
    assert flood[-1].recv(1) == b""
    command = jobs.popen(berth.command("alloc", "--name", "patient", *ONE_CPU), stdout=subprocess.DEVNULL)
    for link in flood:
        with link, contextlib.suppress(OSError):
            link.sendall(b"x\n" * 1000)
    assert (command.wait(30), names(berth)) == (0, ["patient"])


def test_malformed_calls_are_refused(berth, daemon):
    lines = [b"\n", b"\xff\0\n", b"[]\n", b"{\n", b"[" * 100_000 + b"\n", b'{"version": 1, "version": 1}\n']
    padded = json.dumps({"version": 1, "padding": "x" * (1 << 20)} | LIST).encode()
    for line in (*lines, padded + b"\n", padded * 3):
        assert "expected a line with a JSON object" in daemon.call(line)["error"]
    assert "version 1 of its protocol" in daemon.call(LIST | {"version": 2})["error"]
    assert "has no call" in daemon.call({"call": "é" * 5000})["error"]
    assert serves(berth)


def test_longest_call(berth, daemon):
    line = json.dumps({"version": 1} | LIST).encode().ljust((1 << 20) - 1) + b"\n"
    assert "snapshot" in daemon.call(line)
    assert "of at most 1048576 bytes" in daemon.call(b" " + line)["error"]
    request = {"cpu-list": ",".join([str(CPUS[0])] * 600_000)}
    assert "berthd takes requests of up to 1048576 bytes" in berth.error("plan", "--request", request)


def test_wrongly_typed_calls_are_refused(berth, daemon, jobs):
    job = jobs.start("run", "--name", "job", *ONE_CPU)
    own = {"name": "job", "token": job.task.ask("os.environ['BERTH_TOKEN']")}
    confine = own | {"call": "confine", "pids": [job.task.pid], "adopts": False, "joined": False, "isolated": False}
    apply = {"call": "apply", "name": "new", "flags": 0, "request": {}}
    requests = [None, [], {"flags": [1]}, {"flags": [["cpus", 1]]}, {"flags": [["nothing", "1"]]}]
    requests += [{"document": document} for document in (1, [], {"cpus": {}}, {"tasks": [[]]}, {"mem": 1e300})]
    calls = [{}, {"call": 1}, *({"call": "plan", "flags": 0, "request": request} for request in requests)]
    calls += [
        {"call": name, "name": 1, "target": 1} for name in ("find", "join", "cancel", "release", "drain", "finish")
    ]
    calls += [{"call": "findings", "repair": repair} for repair in (None, 1, "yes")]
    calls += [{"call": "release", "name": "job", "token": 1}, own | {"call": "release"}]
    calls += [
        apply | change
        for change in ({"name": 1}, {"name": ""}, {"flags": "0"}, {"flags": 1 << 16}, {"ticket": 1}, {"command": 1})
    ]
    calls += [confine | {"pids": pids} for pids in (None, [], ["1"], [0], [-1], [job.task.pid - (1 << 32)])]
    calls += [confine | {"token": "0"}, own | {"call": "adopt", "pid": 0}, own | {"call": "adopt", "pid": "1"}]
    assert [call for call in calls if not daemon.call(call).get("error")] == []
    assert names(berth) == ["job"]
    job.task.exit()
    assert (job.wait(), serves(berth)) == (0, True)
