"""Signals and the terminal reach a job as if its command ran alone."""

import contextlib
import fcntl
import os
import re
import select
import shlex
import shutil
import signal
import subprocess
import termios

import pytest

from support.jobs import ONE_CPU, database, default_signals, names, needs_two_cpus, status_fields
from support.program import wait_until

# Signals are read lowest first, so when this one has come through berth, so have all before it.
MARKER = int(signal.SIGRTMIN) + 2
QUEUED = int(signal.SIGRTMIN) + 1


def hold(job, number):
    for task in job.tasks:
        task.ask(f"hold({int(number)}, {MARKER})")


def take(task, number):
    return task.ask(f"take({int(number)})")


def assert_no_more(job, number):
    job.front.signal(MARKER)
    for task in job.tasks:
        assert take(task, MARKER)
        assert not task.ask(f"take({int(number)}, 0)")


@contextlib.contextmanager
def delayed(process):
    """Holds back what berth would pass on, so that a second signal cannot merge with the first."""
    process.stop()
    yield
    process.signal(signal.SIGCONT)


SIGNALS = [signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGUSR1, signal.SIGWINCH, QUEUED]


@pytest.mark.parametrize("tasks", [1, pytest.param(2, marks=needs_two_cpus)])
def test_each_signal_arrives_once(jobs, tasks):
    job = jobs.start("run", *ONE_CPU, "--tasks", tasks, tasks=tasks)
    for number in SIGNALS:
        hold(job, number)
        with delayed(job.front):
            os.killpg(job.front.pid, number)
            assert all(take(task, number) for task in job.tasks)
        assert_no_more(job, number)
        job.front.signal(number)
        assert all(take(task, number) for task in job.tasks)
        assert_no_more(job, number)


def test_queued_signals_to_the_group_keep_their_count(jobs):
    job = jobs.start()
    hold(job, QUEUED)
    with delayed(job.front):
        for _ in range(3):
            os.killpg(job.front.pid, QUEUED)
            assert take(job.task, QUEUED)
    assert_no_more(job, QUEUED)


def test_group_signal_reaches_a_command_that_made_its_own_group(jobs):
    job = jobs.start()
    job.task.ask("os.setpgid(0, 0)")
    hold(job, signal.SIGTERM)
    os.killpg(job.front.pid, signal.SIGTERM)
    assert take(job.task, signal.SIGTERM)
    assert_no_more(job, signal.SIGTERM)


@pytest.mark.parametrize("to_group", [False, True])
def test_fatal_signal_ends_the_job_and_frees_the_grant(berth, jobs, to_group):
    job = jobs.start()
    (os.killpg if to_group else os.kill)(job.front.pid, signal.SIGTERM)
    assert job.wait() == 128 + signal.SIGTERM
    assert names(berth) == []


def test_signals_still_arrive_without_the_keeper(jobs):
    job = jobs.start()
    job.keeper.kill()
    wait_until(lambda: not os.path.exists(f"/proc/{job.keeper.pid}"), "the keeper to be reaped")
    job.front.signal(signal.SIGTERM)
    assert job.wait() == 128 + signal.SIGTERM


@pytest.mark.parametrize("changed", [False, True])
def test_mask_and_ignored_signals_are_inherited(berth, changed):
    def prepare():
        default_signals()
        if changed:
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1, signal.SIGTERM, QUEUED])
            for number in (signal.SIGHUP, signal.SIGINT, signal.SIGPIPE, signal.SIGCHLD, signal.SIGTSTP):
                signal.signal(number, signal.SIG_IGN)

    command = ["cat", "/proc/self/status"]
    alone = status_fields(subprocess.check_output(command, preexec_fn=prepare, text=True))
    inside = status_fields(berth.run("run", *ONE_CPU, "--", *command, preexec_fn=prepare).stdout)
    assert bool(int(alone["SigBlk"], 16)) == changed
    for key in ("SigBlk", "SigIgn", "SigPnd", "ShdPnd"):
        assert inside[key] == alone[key], key


# ---- While berth waits for the ledger ----


@contextlib.contextmanager
def locked_ledger(berth):
    berth.run("run", *ONE_CPU, "--", "true")
    with database(berth) as connection:
        connection.execute("BEGIN IMMEDIATE")
        yield


def waiting_keeper(jobs, front):
    (keeper,) = wait_until(lambda: jobs.children(front), "the keeper")
    wait_until(lambda: "leases" in keeper.open_files(), "the keeper to open the ledger")
    return keeper


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL], ids=["TERM", "KILL"])
@pytest.mark.parametrize("to_group", [False, True])
def test_signal_before_the_start_keeps_the_command_from_starting(berth, jobs, number, to_group):
    with locked_ledger(berth):
        popen = jobs.popen(berth.command("run", *ONE_CPU, "--", "touch", "started"))
        keeper = waiting_keeper(jobs, popen.pid)
        (os.killpg if to_group else os.kill)(popen.pid, number)
        assert popen.wait(30) == (-number if number == signal.SIGKILL else 128 + number)
    assert keeper.ends()
    assert not (berth.folder / "started").exists()
    assert names(berth) == []


# ---- On a terminal ----


class Terminal:
    """A pseudo-terminal, with `command` as the leader of its session."""

    def __init__(self, jobs, command):
        def prepare():
            default_signals()
            fcntl.ioctl(0, termios.TIOCSCTTY, 0)

        master, slave = os.openpty()
        self.master = jobs.enter_context(open(master, "r+b", buffering=0))  # noqa: SIM115
        env = jobs.berth.env | {"TERM": "dumb", "LC_ALL": "C", "PS1": "ready> ", "HISTFILE": "", "PROMPT_COMMAND": ""}
        self.popen = jobs.popen(command, stdin=slave, stdout=slave, stderr=slave, preexec_fn=prepare, env=env)
        self.unread = ""
        os.close(slave)

    def type(self, keys):
        self.master.write(keys.encode())

    def expect(self, pattern):
        while not (match := re.search(pattern, self.unread, re.DOTALL)):
            assert select.select([self.master], [], [], 30)[0], f"no {pattern!r} in {self.unread!r}"
            self.unread += self.master.read(4096).decode()
        self.unread = self.unread[match.end() :]
        return match

    def foreground(self):
        return os.tcgetpgrp(self.master.fileno())

    def last_status(self):
        self.expect("ready> ")
        self.type("echo status=$?\n")
        return int(self.expect(r"status=(\d+)\s").group(1))


@pytest.fixture
def shell(jobs):
    if not shutil.which("bash"):
        pytest.skip("needs bash")
    terminal = Terminal(jobs, ["bash", "--norc", "--noprofile", "--noediting", "-i", "-b"])
    terminal.expect("ready> ")
    return terminal


def command_line(jobs):
    return shlex.join(jobs.berth.command("run", *ONE_CPU, "--", *jobs.puppet))


def start_in(shell, jobs, line="{}"):
    shell.type(line.format(command_line(jobs)) + "\n")
    return jobs.gather(None)


def start_as_leader(jobs):
    terminal = Terminal(jobs, shlex.split(command_line(jobs)))
    return terminal, jobs.gather(terminal.popen)


def wait_for_waking(job):
    """berth has to let a stop signal through in order to stop, and hears the next only once it blocks it again."""
    stops = sum(1 << (number - 1) for number in (signal.SIGTSTP, signal.SIGTTIN))
    wait_until(lambda: int(job.front.status("SigBlk"), 16) & stops == stops, "berth to go on")
    wait_until(lambda: not job.task.is_stopped(), "the task to go on")


def resume(shell, job):
    shell.type("fg\n")
    wait_for_waking(job)
    assert shell.foreground() == job.front.pid


@pytest.mark.parametrize(("key", "number"), [("\x03", signal.SIGINT), ("\x1c", signal.SIGQUIT)], ids=["INT", "QUIT"])
def test_key_arrives_once(jobs, key, number):
    terminal, job = start_as_leader(jobs)
    hold(job, number)
    with delayed(job.front):
        terminal.type(key)
        assert take(job.task, number)
    assert_no_more(job, number)
    job.task.exit(4)
    assert job.wait() == 4


def test_ctrl_c_ends_a_shell_loop(berth, jobs, shell):
    start_in(shell, jobs, "for round in 1 2; do {}; touch went-on; done")
    shell.type("\x03")
    assert shell.last_status() == 130
    assert not (berth.folder / "went-on").exists()
    assert names(berth) == []


def test_ctrl_c_reaches_a_command_that_made_its_own_group(jobs, shell):
    """timeout(1) does so. Alone it would lead the foreground group already, and stay in it with its children."""
    job = start_in(shell, jobs)
    job.task.ask("os.setpgid(0, 0) or spawn()")
    child = jobs.meet()
    shell.type("\x03")
    assert shell.last_status() == 130
    assert child.ends()


def test_ctrl_z_and_fg(berth, jobs, shell):
    job = start_in(shell, jobs)
    for _ in range(20):
        shell.type("\x1a")
        shell.expect("Stopped.*ready> ")
        assert job.task.is_stopped()
        resume(shell, job)
    assert len(names(berth)) == 1
    job.task.tell("input()")
    shell.type("typed\n")
    assert job.task.answer() == "typed"
    job.task.exit(5)
    assert shell.last_status() == 5


def test_stop_and_continue_sent_to_berth_alone(jobs, shell):
    job = start_in(shell, jobs, "{} &")
    for _ in range(3):
        job.front.signal(signal.SIGTSTP)
        wait_until(lambda: job.task.is_stopped() and job.front.is_stopped(), "both to stop")
        job.front.signal(signal.SIGCONT)
        wait_for_waking(job)
        job.task.signal(signal.SIGSTOP)
        wait_until(job.front.is_stopped, "berth to stop with the task")
        job.task.signal(signal.SIGCONT)
        wait_for_waking(job)


def test_ctrl_z_that_the_command_catches_stops_nothing(jobs, shell):
    job = start_in(shell, jobs)
    hold(job, signal.SIGTSTP)
    shell.type("\x1a")
    assert take(job.task, signal.SIGTSTP)
    job.task.exit(5)
    assert shell.last_status() == 5


def test_ctrl_z_before_the_start_gives_the_terminal_back(berth, jobs, shell):
    with locked_ledger(berth):
        shell.type(command_line(jobs) + "\n")
        wait_until(lambda: shell.foreground() != shell.popen.pid, "berth to start")
        jobs.watch(shell.foreground())
        waiting_keeper(jobs, shell.foreground())
        shell.type("\x1a")
        shell.expect(r"\^Z")
    shell.expect("Stopped.*ready> ")
    shell.type("fg\n")
    jobs.meet().exit(5)
    assert shell.last_status() == 5


def test_reading_in_the_background_stops_the_job_each_time(jobs, shell):
    job = start_in(shell, jobs, "{} &")
    job.task.tell("input()")
    shell.expect("Stopped")
    # The keeper misses that the task went on, as it may on a busy host, and sees only that it is stopped again.
    switches = job.task.status("voluntary_ctxt_switches")
    with delayed(job.keeper):
        job.front.signal(signal.SIGCONT)
        job.task.signal(signal.SIGCONT)
        wait_until(lambda: job.task.status("voluntary_ctxt_switches") != switches, "the task to read again")
        wait_until(job.task.is_stopped, "the task to stop again")
    wait_until(job.front.is_stopped, "berth to stop again")


def test_background_job_reads_after_fg(jobs, shell):
    job = start_in(shell, jobs, "{} &")
    job.task.tell("input()")
    shell.expect("Stopped")
    resume(shell, job)
    shell.type("typed\n")
    assert job.task.answer() == "typed"


# LeakSanitizer stops an exiting process, and waits for ever if the SIGCONT of a hangup cancels that.
NO_LEAK_CHECK = "detect_leaks=0"


def test_hangup_reaches_a_job_that_leads_the_session(berth, jobs):
    berth.env["ASAN_OPTIONS"] = NO_LEAK_CHECK
    terminal, job = start_as_leader(jobs)
    terminal.master.close()
    assert job.wait() == 128 + signal.SIGHUP
    assert names(berth) == []


def test_hangup_reaches_a_job_under_a_shell(berth, jobs, shell):
    job = start_in(shell, jobs, f"ASAN_OPTIONS={NO_LEAK_CHECK} {{}}")
    shell.master.close()
    assert job.task.ends()
    assert job.keeper.ends()
    assert names(berth) == []
