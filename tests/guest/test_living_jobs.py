"""Resizing and moving running jobs, seen in the kernel's own files; and a service under systemd."""

import re

import pytest

from guest.kernel import Process, await_toucher, configure, enqueue, grants, in_session, serve, start
from support.manual import shown
from support.program import ids

MIB = 96
STRICT = "--mem 256M --policy single-numa-node"
SERVICE = """
import os, socket
assert os.environ["LISTEN_PID"] == str(os.getpid())
notify = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
notify.sendto(b"READY=1", os.environ["NOTIFY_SOCKET"].replace("@", "\\0", 1))
listener = socket.socket(fileno=3)
while True:
    with listener.accept()[0] as client:
        client.sendall(b"%d" % os.getpid())
"""


@pytest.fixture(params=["root", "user", "berthd"])
def user(request, guest):
    """Root has a cgroup, a user alone has affinity, and berthd gives that user a cgroup."""
    if request.param == "berthd":
        serve(guest)
    elif request.param == "root":
        configure(guest, "{enforce: cgroup}")
    return None if request.param == "root" else "user1"


def anonymous_mib(guest, process):
    """By node, where there is more than a little."""
    found = {}
    for line in guest.sh(f"grep -v file= /proc/{process.pid}/numa_maps").splitlines():
        for node, pages in re.findall(r" N(\d+)=(\d+)", line):
            found[int(node)] = found.get(int(node), 0) + int(pages) / 256
    return {node: round(mib / MIB) * MIB for node, mib in found.items() if mib > 8}


def test_a_resize_moves_threads_and_pages(guest, user):
    (job,) = start(guest, f"run --name job --cores 1 --on numa:1 {STRICT}", mib=MIB, user=user)
    old = job.cpus
    assert anonymous_mib(guest, job) == {1: MIB}
    grown = guest.json("berth resize job --json --cores 2 --mem 512M", user)
    assert old < job.cpus == ids(grown["cpus"])
    moved = guest.json("berth resize job --json --cores 3 --on numa:2", user)
    assert (job.cpus, anonymous_mib(guest, job)) == (ids(moved["cpus"]), {2: MIB})
    if moved["enforcement"] == "cgroup":
        assert job.settings("cpuset.cpus", "cpuset.mems", "memory.max") == [moved["cpus"], "2", str(512 << 20)]
    refusal = guest.run("berth resize job --mem 32M", user)
    assert refusal.status == 75 and job.is_alive
    (seen,) = guest.json("berth top --json", user)
    assert seen["memory_on_home"] > MIB << 20 > 8 * seen["memory_off_home"]


def test_a_rebalance_makes_room_pages_and_all(guest, user):
    guest.sh("berth alloc --name fence --on numa:1 --cores 2", user)
    (job,) = start(guest, f"run --name job --movable --cores 2 {STRICT}", mib=MIB, user=user)
    guest.sh("berth release fence", user)
    assert anonymous_mib(guest, job) == {2: MIB}
    enqueue(guest, "big", f"--cores 4 --on numa:2 {STRICT}", user)
    (move,) = guest.json("berth rebalance --json", user)
    assert (move["name"], move["to"]["home"], move["makes_room_for"]) == ("job", [1], "big")
    assert (job.cpus, anonymous_mib(guest, job)) == (ids(move["to"]["cpus"]), {1: MIB})
    assert not await_toucher(guest, "big").cpus & job.cpus


def test_berthd_rebalances_by_itself(guest):
    serve(guest, "{berthd: {rebalance: true}}")
    guest.sh("berth alloc --name fence --on numa:1 --cores 2")
    (job,) = start(guest, f"run --name job --movable --cores 2 {STRICT}", mib=MIB, user="user1")
    guest.sh("berth release fence")
    guest.sh(f"berth run --wait --name big --cores 4 {STRICT} -- toucher 0 0 /tmp/job-big &", "user2")
    await_toucher(guest, "big")
    guest.until(f"! grep -v file= /proc/{job.pid}/numa_maps | grep -q ' N2=[0-9][0-9][0-9][0-9]'")
    assert (grants(guest)["job"]["home"], anonymous_mib(guest, job)) == ([1], {1: MIB})


def test_a_resize_that_is_killed_after_its_commit_is_finished_by_the_keeper(guest):
    (job,) = start(guest, f"run --name job --enforce cgroup --cores 1 --on numa:1 {STRICT}", mib=MIB)
    # A pipe in the place of the cgroup's file holds the resize up right after its commit.
    guest.sh(
        f"""
        mkfifo /tmp/job-pipe
        unshare -m sh -c 'mount --bind /tmp/job-pipe {job.cgroup}/cpuset.cpus
            exec berth resize job --cores 3 --on numa:2' &
        until berth list job | grep -q 'node 2'; do sleep 0.1; done
        grep -qx 1 {job.cgroup}/cpuset.mems
        kill -9 $!
        """
    )
    guest.until(f"grep -qx 2 {job.cgroup}/cpuset.mems")
    assert job.cpus == ids(grants(guest)["job"]["cpus"])
    assert anonymous_mib(guest, job) == {2: MIB}


def test_an_isolated_job_takes_its_isolation_along(guest):
    (job,) = start(guest, "run --name job --cores 1 --on numa:1 --isolate --latency 5")
    old = job.cpus
    new = ids(guest.json("berth resize job --json --cores 2 --on numa:2")["cpus"])
    assert job.cpus == new
    assert old <= Process(guest, 1).cpus and not new & Process(guest, 1).cpus
    latency = "cat /sys/devices/system/cpu/cpu{}/power/pm_qos_resume_latency_us"
    assert [guest.sh(latency.format(min(cpus))).strip() for cpus in (old, new)] == ["0", "5"]


def test_the_limit_of_a_users_own_scope_follows(guest):
    guest.sh(in_session("user1", "berth run --name job --mem 128M -- toucher 8 0 /tmp/job-scoped") + " &")
    job = await_toucher(guest, "scoped")
    guest.sh(in_session("user1", "berth resize job --mem 512M; systemctl --user daemon-reload"))
    assert job.settings("memory.max") == [str(512 << 20)]


def test_users_without_berthd_see_each_others_resizes(guest):
    guest.sh("berth alloc --name db --cores 1 --on numa:2", "user1")
    guest.sh("berth resize db --cores 4", "user1")
    assert guest.run("berth plan --on numa:2", "user2").status == 75
    guest.sh("berth resize db --cores 1", "user1")
    assert guest.json("berth plan --json --cores 3 --apart db:numa", "user2")["home"] == [0, 1]
    assert guest.json("berth plan --json --cores 3 --with db:numa", "user2")["home"] == [2]


@pytest.fixture
def units(guest):
    yield
    guest.sh("systemctl stop 'db.*'; rm -rf /run/systemd/system/db.* /etc/systemd/system/db.*; systemctl daemon-reload")


@pytest.mark.parametrize("served", [False, True])
def test_a_service_with_notify_and_socket_activation(guest, units, served):
    (serve if served else configure)(guest, "{}")
    unit = shown("guide/services", "Type=notify", "ini").text.replace("User=postgres\n", "")
    unit = re.sub(r"-- /usr/lib/postgresql.*", "-- python3 /tmp/job-service.py", unit)
    unit = unit.replace("/usr/bin/berth", guest.sh("command -v berth").strip())
    unit = re.sub(r"--cores .*", "--cores 2 --on numa:2 --mem 256M", unit)
    guest.sh(
        f"cat >/tmp/job-service.py <<'END'\n{SERVICE}\nEND\ncat >/run/systemd/system/db.service <<'END'\n{unit}\nEND"
    )
    guest.sh("printf '[Socket]\\nListenStream=/run/db.sock\\n' >/run/systemd/system/db.socket; systemctl daemon-reload")
    client = "import socket; s = socket.socket(socket.AF_UNIX); s.connect('/run/db.sock'); print(s.recv(9).decode())"
    service = Process(guest, int(guest.sh(f'systemctl start db.socket; python3 -c "{client}"')))
    guest.until("systemctl -q is-active db.service")
    assert int(guest.sh("systemctl show --value -p MainPID db.service")) == service.pid
    assert service.cgroup.endswith("/db.service")
    assert service.cpus == ids(grants(guest)["db"]["cpus"])
    assert ids(guest.json("berth resize db --json --cores 3")["cpus"]) == service.cpus
    guest.sh("systemctl stop db.socket db.service")
    assert guest.sh("systemctl show --value -p Result db.service").strip() == "success"
    assert not grants(guest)


def test_a_drop_in_confines_a_service(guest, units):
    guest.sh("printf '[Service]\\nType=exec\\nExecStart=/bin/sleep 600\\n' >/etc/systemd/system/db.service")
    guest.sh(
        re.sub(r"--cores .*", "--cores 2 --mem 256M --on numa:2", shown("guide/services", "--format systemd").text)
    )
    service = Process(guest, int(guest.sh("systemctl show --value -p MainPID db.service")))
    assert service.cpus == ids(grants(guest)["db"]["cpus"])
    assert service.settings("cpuset.mems.effective", "memory.max") == ["2", str(256 << 20)]
    assert service.environment["BERTH_NAME"] == "db"
