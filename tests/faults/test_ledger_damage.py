"""A ledger that is damaged, too new, read-only or out of room is reported, and is never replaced."""

import os
import random
import shutil
import sqlite3
import subprocess
from pathlib import Path

import pytest

from support.jobs import ONE_CPU, database, names, sql
from support.program import EXAMPLES, wait_until
from support.skips import machine_limit
from support.tally import tally

EDGE = ("--machine", EXAMPLES / "edge.yaml")
CHANGES = (["alloc", "--name", "b"], ["release", "a"], ["drain", "host"])
SECTORS = 20 * int(os.environ.get("PROPERTY_ROUNDS", "1"))


def stored(folder):
    """SQLite makes an index and an empty log just to read."""
    paths = [path for path in folder.iterdir() if path.name != "ledger.db-shm"]
    files = {path.name: (path.stat().st_ino, path.stat().st_mode, path.read_bytes()) for path in paths}
    return files.pop("ledger.db-wal", [b""])[-1], files


def assert_refuses(berth, commands, message, **options):
    for command in commands:
        done = berth.run(*command, *EDGE, status=1, **options)
        assert message in done.stderr
        assert str(berth.state) in done.stderr
        assert (done.stdout, done.stderr.count("\n")) == ("", 1)


def hold(berth):
    berth.run("alloc", "--name", "a", *EDGE)
    berth.run("drain", "numa:1", *EDGE)


# ---- Damage ----


def make_text(berth):
    (berth.state / "ledger.db").write_text("These are notes, and no database.\n" * 100)


def make_foreign(berth):
    sql(berth, "CREATE TABLE recipes (name TEXT)")


def make_foreign_with_version(berth):
    make_foreign(berth)
    sql(berth, "PRAGMA user_version = 1")


def edited(statement):
    def make(berth):
        hold(berth)
        # Or else alloc would read nothing but that.
        sql(berth, "UPDATE grants SET footprint = NULL")
        sql(berth, statement)

    return make


def rewritten(name, change, folded=False):
    """`change` gives the file's new bytes, or None to remove it."""

    def make(berth):
        hold(berth)
        if folded:
            sql(berth, "PRAGMA wal_checkpoint(TRUNCATE)")
        path = berth.state / name
        content = change(path.read_bytes())
        path.unlink() if content is None else path.write_bytes(content)

    return make


def overwrite_from(start):
    return lambda content: content[:start].ljust(len(content), b"\xa5")


DAMAGE = {
    "text": (make_text, "is damaged"),
    "overwritten": (rewritten("ledger.db", overwrite_from(4096), folded=True), "is damaged"),
    "cut at a page": (rewritten("ledger.db", lambda content: content[:8192], folded=True), "is damaged"),
    "cut in a page": (rewritten("ledger.db", lambda content: content[:-100], folded=True), "has been cut short"),
    "emptied": (rewritten("ledger.db", lambda content: b""), "ledger.db has been emptied"),
    "emptied with no log": (rewritten("ledger.db", lambda content: b"", folded=True), "ledger.db has been emptied"),
    "removed": (rewritten("ledger.db", lambda content: None), "ledger.db is missing"),
    "log removed": (rewritten("ledger.db-wal", lambda content: None), "it has lost its last 3 of 3 changes"),
    "log cut": (rewritten("ledger.db-wal", lambda content: content[:-100]), "it has lost its last 1 of 3 changes"),
    "log overwritten": (rewritten("ledger.db-wal", overwrite_from(5000)), "it has lost its last"),
    "table": (edited("DROP TABLE drains"), "is damaged: no such table"),
    "grant": (edited("UPDATE grants SET answer = '{\"cpus\": 1'"), "is damaged: cannot read a grant"),
    "name": (edited("UPDATE grants SET name = 'other'"), "is damaged: cannot read a grant"),
    "digit": (
        edited("UPDATE grants SET answer = json_set(answer, '$.held', '5')"),
        "is damaged: a grant does not match its checksum",
    ),
    "owner": (edited("UPDATE grants SET uid = uid + 1"), "is damaged: a grant does not match its checksum"),
    "drained digit": (edited("UPDATE drains SET cpus = '5-11'"), "is damaged: cannot read the drains"),
    "drains": (edited("UPDATE drains SET cpus = 'some'"), "is damaged: cannot read the drains"),
    "no version": (edited("PRAGMA user_version = 0"), "is damaged: it has no version"),
    "foreign": (make_foreign, "not a berth ledger"),
    "foreign with version": (make_foreign_with_version, "not a berth ledger"),
    "newer": (edited("PRAGMA user_version = 99"), "in format 99, from a newer berth"),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_unusable_database_is_reported_and_left_alone(berth, damage):
    make, message = DAMAGE[damage]
    berth.state.mkdir(0o755)
    make(berth)
    if not (berth.state / "leases").exists():
        (berth.state / "ledger.db").chmod(0o600)
    before = stored(berth.state)
    assert_refuses(berth, (["list"], *CHANGES), message)
    assert stored(berth.state) == before


def test_damaged_history_names_the_ledger(berth):
    berth.run("run", *ONE_CPU, "--", "true")
    wait_until(lambda: sql(berth, "SELECT * FROM history"), "the job to be recorded")
    sql(berth, "UPDATE history SET answer = '['")
    assert f"the ledger in {berth.state} is damaged" in berth.run("history", status=1).stderr


def test_removing_the_count_accepts_what_is_left(berth):
    DAMAGE["log cut"][0](berth)
    assert "remove ledger.db-count" in berth.run("list", *EDGE, status=1).stderr
    (berth.state / "ledger.db-count").unlink()
    berth.run("alloc", "--name", "b", *EDGE)
    assert names(berth, *EDGE) == ["a", "b"]


def test_backup_is_restored_into_an_empty_folder(berth):
    hold(berth)
    with database(berth) as source:
        source.backup(copy := sqlite3.connect(berth.folder / "backup.db"))
        copy.close()
    berth.run("release", "a", *EDGE)
    berth.state.rename(berth.folder / "away")
    berth.state.mkdir()
    shutil.copy(berth.folder / "backup.db", berth.state / "ledger.db")
    berth.run("alloc", "--name", "b", *EDGE)
    assert names(berth, *EDGE) == ["a", "b"]


@pytest.mark.parametrize("name", ["ledger.db", "ledger.db-wal"])
def test_lost_sector_is_reported_or_harmless(berth, record_property, name):
    """SQLite's pages have no checksum, so one changed byte can pass for data. A sector of other bytes must not."""
    hold(berth)
    if name == "ledger.db":
        sql(berth, "PRAGMA wal_checkpoint(TRUNCATE)")
    whole = berth.run("topo", "--json", *EDGE).stdout
    start = shutil.copytree(berth.state, berth.folder / "start")
    content = (start / name).read_bytes()
    sectors = [at for at in range(0, len(content), 512) if any(content[at : at + 512])]
    cases = [(at, filler) for at in sectors for filler in (b"\0", b"\xa5")]
    cases = random.Random(os.environ.get("PROPERTY_SEED", "1")).sample(cases, min(len(cases), SECTORS))
    statuses = set()
    for at, filler in cases:
        shutil.copytree(start, berth.state, dirs_exist_ok=True)
        (berth.state / name).write_bytes((content[:at] + filler * 512 + content[at + 512 :])[: len(content)])
        done = berth.run("topo", "--json", *EDGE, status=None)
        assert (done.returncode, done.stdout) in {(0, whole), (1, "")}, (at, filler, done.stderr)
        assert done.returncode == 0 or f"the ledger in {berth.state} is damaged" in done.stderr, (at, filler)
        statuses.add(done.returncode)
    assert 1 in statuses
    tally(record_property, "lost sectors of a ledger", len(cases))


# ---- berthd ----


@pytest.mark.parametrize(
    ("statement", "message"),
    [("PRAGMA user_version = 99", "from a newer berth"), ("DROP TABLE waiters", "stop berthd and restore it")],
)
def test_berthd_tells_callers_and_does_not_start_again(berth, daemon, statement, message):
    berth.run("alloc", "--name", "a", *ONE_CPU)
    sql(berth, statement)
    for command in (["list"], *CHANGES):
        assert message in berth.run(*command, status=1).stderr
    daemon.stop()
    assert message in daemon.refusal(status=1)
    assert sql(berth, "SELECT name FROM grants") == [("a",)]


def test_berthd_checks_every_page_when_it_starts(berth, daemon):
    daemon.stop()
    ((page,),) = sql(berth, "SELECT rootpage FROM sqlite_master WHERE name = 'history'")
    with (berth.state / "ledger.db").open("r+b") as file:
        file.seek((page - 1) * 4096)
        file.write(b"\xa5" * 4096)
    before = stored(berth.state)
    assert "is damaged" in daemon.refusal(status=1)
    assert stored(berth.state) == before


def test_reaper_outlasts_a_ledger_that_it_cannot_use(berth, daemon, jobs):
    job = jobs.start()
    [(version,)] = sql(berth, "PRAGMA user_version")
    sql(berth, "PRAGMA user_version = 99")
    for process in (job.keeper, job.task):
        process.kill()
    wait_until(lambda: "from a newer berth" in daemon.log.read_text(), "the reaper to complain")
    sql(berth, f"PRAGMA user_version = {version}")
    wait_until(lambda: sql(berth, "SELECT * FROM grants") == [], "the reaper to reclaim the job")


# ---- Real file systems, in namespaces of the test's own ----


class Disk:
    """A small tmpfs in place of the ledger's folder. From here on, `berth` runs where that is mounted."""

    def __init__(self, berth, jobs):
        berth.state.mkdir()
        script = 'mount -t tmpfs -o size=512k none "$0" && echo mounted && read nothing'
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        holder = jobs.popen(["unshare", "-Urm", "sh", "-c", script, berth.state], **pipes)
        if not holder.stdout.readline():
            pytest.skip(machine_limit("needs user namespaces"))
        self.state = berth.state
        self.folder = Path(f"/proc/{holder.pid}/root{berth.state}")
        self.enter = ["nsenter", "-U", "-m", "--preserve-credentials", "-t", str(holder.pid)]
        plain = berth.command
        berth.command = lambda *arguments: [*self.enter, *plain(*arguments)]

    def remount(self, option):
        subprocess.run([*self.enter, "mount", "-o", f"remount,bind,{option}", self.state], check=True)

    def fill(self, spare):
        room = os.statvfs(self.folder)
        (self.folder / "filler").write_bytes(bytes(max(room.f_bavail * room.f_frsize - spare, 0)))

    def clear(self):
        (self.folder / "filler").unlink()


@pytest.fixture
def disk(berth, jobs):
    return Disk(berth, jobs)


def test_full_disk_loses_nothing(berth, disk):
    hold(berth)
    disk.fill(spare=0)
    assert_refuses(berth, CHANGES, "is full; free some space")
    assert names(berth, *EDGE) == ["a"]
    disk.clear()
    berth.run("alloc", "--name", "b", *EDGE)
    assert names(berth, *EDGE) == ["a", "b"]


@pytest.mark.parametrize("spare_kib", [0, 4, 16, 40, 64])
def test_disk_too_full_for_a_new_ledger(berth, disk, spare_kib):
    disk.fill(spare_kib << 10)
    assert_refuses(berth, CHANGES[:1], "is full; free some space")
    disk.clear()
    berth.run("alloc", "--name", "a", *EDGE)
    assert names(berth, *EDGE) == ["a"]


def test_read_only_file_system(berth, disk):
    hold(berth)
    disk.remount("ro")
    before = stored(disk.folder)
    assert_refuses(berth, CHANGES, "is on a read-only file system")
    assert names(berth, *EDGE) == ["a"]
    assert stored(disk.folder) == before
    disk.remount("rw")
    berth.run("release", "a", *EDGE)
    assert names(berth, *EDGE) == []


def test_files_that_their_owner_made_read_only_stay_so(berth):
    hold(berth)
    if os.geteuid() == 0:
        plain = berth.command
        berth.command = lambda *arguments: ["setpriv", "--bounding-set", "-all", *plain(*arguments)]
    for path in berth.state.iterdir():
        path.chmod(0o400)
    before = stored(berth.state)
    assert_refuses(berth, CHANGES, "is read-only for this user")
    assert names(berth, *EDGE) == ["a"]
    assert stored(berth.state) == before
