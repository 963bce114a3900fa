"""Where the ledger is, who may use it, and what becomes of its files."""

import contextlib
import os
import shutil
import stat
import subprocess
import tempfile
from pathlib import Path

import pytest

from support.jobs import CPUS, ONE_CPU, Jobs, database, names, needs_two_cpus, sql
from support.program import EXAMPLES, PROGRAM, Berth
from support.skips import machine_limit

EDGE = ("--machine", EXAMPLES / "edge.yaml")

needs_no_host_ledger = pytest.mark.skipif(
    os.path.lexists("/var/lib/berth"), reason=machine_limit("this host has a ledger")
)


def without(env, *keys):
    return {key: value for key, value in env.items() if key not in keys}


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


# ---- Which ledger ----


def assert_uses(berth, folder, scope, words, *arguments, env):
    name = f"in-{folder.name}"
    berth.run("alloc", "--name", name, *ONE_CPU, *arguments, env=env)
    assert (folder / "ledger.db").is_file()
    assert names(berth, *arguments, env=env) == [name]
    assert berth.json("topo", *arguments, env=env)["ledger"] == {"folder": str(folder), "scope": scope}
    for command in ("topo", "list"):
        assert f"ledger: {folder} ({words}" in berth.run(command, *arguments, env=env).stdout


def test_flag_comes_before_variable_and_variable_before_host(berth):
    host, flag = berth.folder / "host", berth.folder / "deep" / "flag"
    host.mkdir()
    env = berth.env | {"BERTH_CONFIG": berth.file({"ledger": str(host)})}
    assert_uses(berth, flag, "chosen", "chosen", "--state", flag, env=env)
    assert_uses(berth, berth.state, "chosen", "chosen", env=env)
    assert_uses(berth, host, "host", "the host's", env=env | {"BERTH_STATE": ""})
    assert not (berth.folder / ".local").exists()


@needs_no_host_ledger
def test_own_ledger_is_the_last_resort_and_private(berth, shim):
    env = without(shim.env(berth, var_tmp=berth.folder), "BERTH_STATE")
    words = "your own"
    name = f"host-{berth.json('topo')['name']}"
    own = berth.folder / ".local/state/berth" / name
    assert_uses(berth, own, "user", words, env=env)
    assert [path for path in [own, *own.iterdir()] if path.stat().st_mode & 0o077] == []
    berth.run("release", f"in-{name}", env=env)
    state = berth.folder / "xdg"
    assert_uses(berth, state / "berth" / name, "user", words, env=env | {"XDG_STATE_HOME": str(state)})


def test_described_machine_keeps_out_of_the_hosts_ledger(berth):
    host = berth.folder / "host"
    host.mkdir()
    env = without(berth.env, "BERTH_STATE") | {"BERTH_CONFIG": berth.file({"ledger": str(host)})}
    assert_uses(berth, berth.folder / ".local/state/berth/file-edge", "user", "your own", *EDGE, env=env)
    assert contents(host) == {}


def test_unreachable_host_ledger_is_an_error(berth):
    env = without(berth.env, "BERTH_STATE") | {"BERTH_CONFIG": berth.file({"ledger": str(berth.folder / "gone")})}
    for command in (["list"], ["topo"], ["plan"], ["alloc", "--name", "a"], ["run", "--", "touch", "started"]):
        assert "cannot reach the host's ledger" in berth.run(*command, env=env, status=1).stderr
    assert [path for path in berth.folder.iterdir() if path.suffix != ".json"] == []


@pytest.mark.parametrize("exists", [False, True], ids=["no folder", "empty folder"])
def test_reading_and_bad_input_create_nothing(berth, exists):
    if exists:
        berth.state.mkdir()
    for command in (["topo"], ["list"], ["plan", *ONE_CPU], ["release", "a"], ["resume", "host"]):
        berth.run(*command)
    for command in (
        ["alloc", "--name", "a", "--cores", "many"],
        ["alloc", "--name", ""],
        ["alloc", "--name", "two\nlines"],
        ["alloc"],
        ["run", "--name", "", "--", "true"],
        ["run", "--mem", "lots", "--", "true"],
        ["exec", "a", "--", "true"],
        ["drain", "everything"],
        ["drain", "numa:999"],
        ["drain", "device:none"],
    ):
        berth.error(*command)
        assert (contents(berth.state) == {}) if exists else not berth.state.exists(), command


def test_folder_that_is_a_file_is_bad_input(berth):
    path = berth.file("text")
    for command in (["list"], ["alloc", "--name", "a"]):
        assert "Not a directory" in berth.error(*command, "--state", path)


# ---- Several users ----

GROUP, ALICE, BOB, STRANGER = 61000, 61001, 61002, 61003


class Club(Berth):
    """A berth that other users can reach, and a ledger's folder that belongs to their group."""

    def __init__(self, folder):
        super().__init__(folder)
        self.program = shutil.copy(PROGRAM, folder)
        for path in (folder, *folder.iterdir()):
            path.chmod(0o755)
        self.state.mkdir()
        try:
            os.chown(self.state, 0, GROUP)
        except OSError:
            pytest.skip(machine_limit("needs root, to act as other users"))
        self.state.chmod(0o770)

    def command(self, *arguments):
        return [self.program, *super().command(*arguments)[1:]]


def as_user(uid):
    return {"user": uid, "group": uid, "extra_groups": [] if uid == STRANGER else [GROUP], "umask": 0o077}


@pytest.fixture
def club():
    if os.geteuid() != 0:
        pytest.skip(machine_limit("needs root, to act as other users"))
    # Not under pytest's folder, which is closed to others.
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        yield Club(Path(folder))


@pytest.mark.parametrize("mode", [0o770, 0o2770], ids=["plain", "setgid"])
def test_group_shares_a_ledger(club, mode):
    club.state.chmod(mode)
    club.run("alloc", "--name", "alices", "--cpus", len(CPUS), "--smt", "share", **as_user(ALICE))
    club.run("run", *ONE_CPU, "--", "true", status=75, **as_user(BOB))
    assert [grant["uid"] for grant in club.json("list", **as_user(BOB))] == [ALICE]
    club.run("release", "alices", **as_user(BOB))
    for user in (BOB, ALICE):
        assert club.run("run", *ONE_CPU, "--", "id", "-u", **as_user(user)).stdout == f"{user}\n"
    assert {(path.stat().st_gid, stat.S_IMODE(path.stat().st_mode)) for path in club.state.iterdir()} == {
        (GROUP, 0o660)
    }
    assert "Permission denied" in club.run("list", status=1, **as_user(STRANGER)).stderr


def test_folder_that_is_opened_to_the_group_later(club):
    os.chown(club.state, ALICE, GROUP)
    club.state.chmod(0o700)
    club.run("drain", "host", **as_user(ALICE))
    club.state.chmod(0o770)
    club.run("list", **as_user(ALICE))
    club.run("resume", "host", **as_user(BOB))
    assert club.json("topo")["drained"]["cpus"] == ""


def test_reader_does_not_lock_the_group_out_after_sqlite_removed_the_log(club):
    club.run("drain", "host", **as_user(ALICE))
    sql(club, "SELECT * FROM drains")
    assert not (club.state / "ledger.db-wal").exists()
    club.run("list", **as_user(ALICE))
    club.run("resume", "host", **as_user(BOB))
    assert club.json("topo")["drained"]["cpus"] == ""


def test_user_who_may_only_read(club):
    club.state.chmod(0o775)
    club.run("alloc", "--name", "a", *ONE_CPU, **as_user(ALICE))
    assert names(club, **as_user(STRANGER)) == ["a"]
    for command in (["release", "a"], ["drain", "host"], ["alloc", "--name", "b"]):
        assert "read-only for this user" in club.run(*command, status=1, **as_user(STRANGER)).stderr
    assert names(club) == ["a"]


def test_closed_host_ledger_is_no_reason_to_use_ones_own(club):
    env = without(club.env, "BERTH_STATE")
    config = club.file({"ledger": str(club.state)})
    os.chmod(config, 0o644)
    done = club.run("run", "--config", config, "--", "true", env=env, status=1, **as_user(STRANGER))
    assert "cannot reach the host's ledger" in done.stderr


@needs_no_host_ledger
def test_reading_makes_no_folder_for_a_user_without_a_home(club):
    folder = Path(f"/var/tmp/berth-{STRANGER}")
    if folder.exists():
        pytest.skip(machine_limit(f"{folder} exists"))
    try:
        done = club.run("list", env=without(club.env, "BERTH_STATE", "HOME"), **as_user(STRANGER))
        assert f"ledger: {folder}/" in done.stdout
        assert not folder.exists()
    finally:
        with contextlib.suppress(FileNotFoundError):
            folder.rmdir()


@needs_two_cpus
def test_another_users_daemon_keeps_its_grant_without_the_keeper(club):
    """Its lease is closed and its environment is not Bob's to read, so he goes by its owner and its CPUs."""
    script = "import os, sys\nif os.fork() == 0: os.close(100); print(os.getpid(), os.getppid(), flush=True); input()"
    python = shutil.which("python3", path="/usr/bin:/bin") or pytest.skip("needs a python3 that anyone may run")
    # A user of this test's own, so that no other test's process can pass for the job.
    owner = as_user(62000 + os.getpid() % 2000)
    with Jobs(club) as jobs:
        command = club.command("run", "--name", "daemon", *ONE_CPU, "--", python, "-IS", "-c", script)
        popen = jobs.popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, **owner)
        daemon = jobs.watch(int(popen.stdout.readline().split()[0]))
        assert popen.wait(30) == 0
        jobs.parent(daemon).kill()
        assert names(club, **as_user(BOB)) == ["daemon"]
        daemon.kill()
        assert names(club, **as_user(BOB)) == []


def test_link_in_place_of_the_database_is_not_followed(berth):
    berth.state.mkdir()
    (berth.state / "ledger.db").symlink_to(berth.folder / "elsewhere")
    assert str(berth.state) in berth.run("alloc", "--name", "a", *EDGE, status=1).stderr
    assert not (berth.folder / "elsewhere").exists()


# ---- Over time ----


@pytest.mark.parametrize("held_open", [False, True], ids=["alone", "beside a long job"])
def test_log_stays_bounded(berth, held_open):
    berth.run("run", *ONE_CPU, "--", "true")
    sizes = []
    with database(berth) as connection:
        if held_open:
            # As a keeper does: it has read the ledger, and keeps it open.
            connection.execute("SELECT * FROM grants").fetchall()
        for _ in range(40):
            berth.run("run", *ONE_CPU, "--", "true")
            sizes.append((berth.state / "ledger.db-wal").stat().st_size)
    assert max(sizes) < 600 << 10
    assert sizes != sorted(sizes), "the log was never cut back"
    assert (berth.state / "ledger.db").stat().st_size < 64 << 10
