"""berthd under its own units, serving users who have no privileges."""

from guest.kernel import (
    ALL_CPUS,
    HUGE,
    NO_CGROUPS,
    ORDINARY,
    await_toucher,
    enqueue,
    findings,
    grants,
    kill_berthd,
    plant,
    serve,
    start,
)

JOB = "run --name job --cpu-list 2-3 --mem 32M"
# Keeps more connections than a user may have: silent ones, half a line, nonsense and real calls.
FLOOD = """
import itertools, socket, time
held = []
lines = [b"", b"{", b"nonsense\\n", b'{"version": 1, "call": "snapshot"}\\n']
for turn in itertools.count():
    client = socket.socket(socket.AF_UNIX)
    held = held[-199:] + [client]
    try:
        client.connect("/run/berth/berthd.sock")
        client.send(lines[turn % 4])
    except OSError:
        pass
    if turn == 200:
        open("/tmp/job-flooding", "w").close()
    if turn > 200:
        time.sleep(0.05)
"""


def test_the_first_call_starts_berthd_and_the_job_is_the_callers_and_locked_in(guest):
    guest.sh("cd /sys/fs/cgroup; [ ! -d berth ] || rmdir berth; echo -hugetlb >cgroup.subtree_control")
    serve(guest)
    assert guest.run("pgrep -x berthd").status == 1
    escapes = "taskset -c 0-13 env MBIND=2"
    (job,) = start(guest, f"{JOB} --hugepages 2Mi=4", 4, 4, "user1", outside="cd /home; MINE=yes", inside=escapes)
    assert guest.sh("stat -c '%U %a' /var/lib/berth; pgrep -x berthd").startswith("root 700\n")
    assert guest.sh(f"stat -c %U:%G /proc/{job.pid}; readlink /proc/{job.pid}/cwd").split() == ["user1:user1", "/home"]
    assert job.environment["MINE"] == "yes"
    assert (job.cpus, job.pages(ORDINARY), job.pages(HUGE)) == ({2, 3}, {1: 1024}, {1: 4})
    limits = job.settings("cpuset.cpus", "cpuset.mems", "memory.max", "hugetlb.2MB.max")
    assert limits == ["2-3", "1", str(32 << 20), str(8 << 20)]
    assert guest.sh(f"find {job.cgroup}/../.. -writable", "user1") == ""
    assert "only root" in guest.run("berth run --enforce affinity -- true", "user1").err

    greedy = "berth run --cpu-list 4-5 --mem 32M --hugepages 2Mi=4 -- toucher"
    assert [guest.run(f"{greedy} {use}", "user2").status for use in ("16 4", "64 0", "0 5")] == [0, 128 + 9, 1]
    assert job.pages(ORDINARY) == {1: 1024}
    assert findings(guest, status=0, user="user2") == []


def test_users_who_ask_at_once_never_share_a_core(guest):
    serve(guest)
    names = [f"{user}-{number}" for number in range(3) for user in ("user1", "user2")]
    run = "runuser -u ${name%-*} -- berth run --cores 1 -- taskset -c 0-13 toucher 0 0 /tmp/job-$name"
    guest.sh(f"for name in {' '.join(names)}; do {run} & done")
    cpus = [await_toucher(guest, name).cpus for name in names]
    assert [(min(core) % 2, len(core), max(core) - min(core)) for core in cpus] == [(0, 2, 1)] * 6
    assert len(set().union(*cpus)) == 12
    assert guest.run("berth run --cores 2 -- true", "user2").status == 75


def test_a_user_commands_only_what_is_theirs(guest):
    serve(guest, "berthd: {admins: staff}")
    (job,) = start(guest, JOB, user="user1")
    loose = plant(guest, "loose", user="user1")
    guest.sh("berth alloc --name named --cpu-list 4-5", "user1")
    enqueue(guest, "waiter", "--cpu-list 2-3", "user1")
    before = job.cgroup, loose.cgroup
    for command, reason in {
        "release named": "another user",
        "release job": "another user",
        "cancel job": "another user",
        "cancel waiter": "another user",
        "exec named -- touch /tmp/job-intruder": "another user",
        "exec job -- touch /tmp/job-intruder": "another user",
        f"adopt {job.pid} --cores 1": "not yours",
        f"adopt {loose.pid} --cores 1": "not yours",
        "drain socket:2": "only root and the group staff",
    }.items():
        result = guest.run(f"berth {command}", "user2")
        assert (result.status, reason in result.err) == (1, True), (command, result)
    assert (job.cgroup, loose.cgroup, job.cpus, loose.cpus) == (*before, {2, 3}, ALL_CPUS)
    assert guest.run("[ -e /tmp/job-intruder ]").status == 1

    guest.sh("setpriv --reuid nobody --regid nogroup --groups staff berth drain socket:2")
    assert guest.run("berth resume socket:2", "user2").status == 1
    assert start(guest, "run --cpus 1-", user="user2")[0].cpus == {0, 1}
    guest.sh("berth cancel job", "user1")
    assert not job.is_alive
    assert await_toucher(guest, "waiter").cpus == {2, 3}


def test_berthd_itself_refuses_to_move_another_users_process(guest):
    """berth checks this before it calls, so the calls here are made as another client would make them."""
    serve(guest)
    loose = plant(guest, "loose", user="user1")
    (job,) = start(guest, JOB, user="user2")
    before = loose.cgroup
    script = f"""
import json, socket
for call in ("adopt", "confine"):
    client = socket.socket(socket.AF_UNIX)
    client.connect("/run/berth/berthd.sock")
    words = dict(name="job", token="{job.cgroup.split("/")[-2].removeprefix("job-")}", pid={loose.pid})
    words.update(version=1, call=call, pids=[{loose.pid}], adopts=False, joined=False, isolated=False)
    client.send(json.dumps(words).encode() + b"\\n")
    print(json.load(client.makefile())["error"])
"""
    errors = guest.sh(f"python3 -S <<'END'{script}END", "user2").splitlines()
    assert errors == [f"process {loose.pid} is not yours"] * 2
    assert (loose.cgroup, loose.cpus, job.cpus) == (before, ALL_CPUS, {2, 3})


def test_caps_hold_one_user_and_not_the_other(guest):
    serve(guest, "berthd: {user-caps: {user1: {cpus: 4}}}")
    assert guest.run("berth run --cores 3 -- true", "user1").status == 69
    assert len(start(guest, "run --cores 1-", user="user1")[0].cpus) == 4
    assert guest.run("berth run --cores 1 -- true", "user1").status == 75
    assert len(start(guest, "run --cores 1-", user="user2")[0].cpus) == 10


def test_one_users_flood_does_not_stop_another(guest):
    serve(guest)
    guest.sh("berth list")
    flooder = guest.sh(f"python3 -S <<'END' &{FLOOD}END\necho $!", "user2").strip()
    try:
        guest.until("[ -e /tmp/job-flooding ]")
        (job,) = start(guest, JOB, user="user1")
        assert job.settings("cpuset.cpus.effective") == ["2-3"]
    finally:
        guest.sh(f"kill {flooder}")


def test_a_large_job_behind_a_stream_of_small_ones_starts(guest):
    """Each small job ends only after the next has asked, so without the queue the machine is never empty."""
    serve(guest)
    first, second = (start(guest, "run --cores 1", user="user2")[0] for _ in range(2))
    enqueue(guest, "large", "--cores 7", "user1")
    for running, following in ((first, "third"), (second, "fourth")):
        enqueue(guest, following, "--cores 1", "user2")
        running.kill()
    large = await_toucher(guest, "large")
    assert large.cpus == ALL_CPUS
    assert guest.sh("pgrep -x toucher").split() == [str(large.pid)]
    large.kill()
    assert len(await_toucher(guest, "third").cpus | await_toucher(guest, "fourth").cpus) == 4


def test_reloads_restarts_and_kills_disturb_no_job_and_leave_nothing(guest):
    serve(guest)
    (job,) = start(guest, f"{JOB} --hugepages 2Mi=4", user="user1")
    enqueue(guest, "waiter", "--cpu-list 2-3", "user2")
    files = "cgroup.procs", "cpuset.cpus.effective", "cpuset.mems.effective", "memory.max", "hugetlb.2MB.max"
    before = job.settings(*files)
    guest.sh("systemctl daemon-reload; systemctl restart berthd")
    job.kill_berth()
    kill_berthd(guest)
    assert guest.run("berth run --cpu-list 2 -- true", "user2").status == 75
    assert job.settings(*files) == before
    assert guest.sh("pgrep -x toucher").split() == [str(job.pid)]

    job.kill()
    waiter = await_toucher(guest, "waiter")
    assert waiter.settings("cpuset.cpus.effective") == ["2-3"]
    waiter.kill_berth()
    guest.sh(f"systemctl kill --signal KILL berthd.service; kill -9 {waiter.pid}")
    guest.until(NO_CGROUPS)
    assert grants(guest) == {}
    assert start(guest, "run --cores 7", user="user1")[0].cpus == ALL_CPUS


def test_a_cpu_that_goes_offline_under_a_job_stays_its_own(guest):
    serve(guest)
    (job,) = start(guest, "run --name job --cpu-list 12-13", user="user1")
    guest.sh("echo 0 >/sys/devices/system/cpu/cpu13/online")
    try:
        assert job.settings("cpuset.cpus.effective") == ["12"]
        assert findings(guest) == [("broken", "hardware", "job")]
        (other,) = start(guest, "run --cpus 1-", user="user2")
        assert other.cpus == ALL_CPUS - {12, 13}
    finally:
        guest.sh("echo 1 >/sys/devices/system/cpu/cpu13/online")
    assert (job.cpus, other.cpus) == ({12, 13}, ALL_CPUS - {12, 13})
    guest.sh(f"kill -9 {job.pid} {other.pid}")
    guest.until(NO_CGROUPS)
    assert grants(guest) == {}


def test_a_time_limit_and_cancel_end_what_would_stay(guest):
    """Both at once, since each has a grace to sit through."""
    serve(guest)
    deaf = "env -i --ignore-signal=TERM /usr/local/bin/toucher 0 0"
    unkept = """sh -c 'kill -9 $PPID; exec "$@"' sh"""
    overdue = plant(guest, "overdue", f"berth run --cores 1 --time 10 -- {unkept} {deaf}", "user1")
    runaway = plant(guest, "runaway", f"berth run --name job --cores 1 -- {unkept} setsid --fork {deaf}", "user2")
    guest.sh("berth cancel job", "user2")
    assert not runaway.is_alive
    overdue.await_end()
    guest.until(NO_CGROUPS)
    assert grants(guest) == {}
