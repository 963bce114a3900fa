"""Two ordinary users with no flag, config or daemon: with their own systemd, and without."""

import json

import pytest

from guest.kernel import await_toucher, grants, in_session, plant, start
from guest.machine import NIC
from support.program import ids

SHOW_CPUS = r"sed -n 's/^Cpus_allowed_list:\s*//p' /proc/self/status"


@pytest.fixture(params=["without a manager", "with a manager"])
def as_user(request, guest):
    """Runs a script as a user."""
    if request.param == "without a manager":
        return lambda user, script: guest.run(script, user)
    return lambda user, script: guest.run(in_session(user, script))


def test_two_users_get_other_cpus_and_devices_and_cannot_interfere(guest):
    first, second = (
        start(guest, "run --name job --cores 1 --device vf=1", user=user)[0] for user in ("user1", "user2")
    )
    both = [first.cpus, second.cpus]
    assert not both[0] & both[1]
    assert first.environment["BERTH_PCI"] != second.environment["BERTH_PCI"]
    assert sorted(grant["user"] for grant in guest.json("berth list --json", "user1")) == ["user1", "user2"]
    guest.sh("berth cancel job; berth cancel job", "user2")
    guest.run("for file in /var/tmp/berth-grant-*; do rm -f $file; echo >$file; done", "user2")
    first.kill_berth()
    assert first.is_alive
    assert guest.run(f"berth plan --cpu-list {min(first.cpus)}", "user2").status == 75
    first.kill()
    guest.sh(f"berth plan --cpu-list {min(both[0])},{min(both[1])}; ! berth list | grep user1", "user2")


def test_a_forged_file_is_its_owners_word_and_locks_stop_nobody(guest):
    guest.sh("berth alloc --name db --cpu-list 0", "user1")
    guest.sh("cd /var/tmp; for file in berth-grant-*; do cp $file ${file}x; done", "user2")
    plant(guest, "locks", "flock /var/tmp flock /var/tmp/berth-grant-*x toucher 0 0", "user2")
    guest.sh("berth release db; berth run --cpu-list 2 -- true", "user1")
    assert [grant["user"] for grant in guest.json("berth list --json", "user1")] == ["user2"]


def test_hidden_processes_count_as_running(guest):
    (job,) = start(guest, "run --cpu-list 0", user="user1")
    hidden = (
        "unshare --mount sh -c 'mount -t proc -o hidepid=2 proc /proc; runuser -u user2 -- berth plan --cpu-list 0'"
    )
    assert (guest.run(hidden).status, job.is_alive) == (75, True)


def test_a_job_past_its_memory_ends_and_is_told_why(as_user):
    done = as_user("user1", "berth run --name job --mem 64M -- toucher 400 0 /tmp/job-hog")
    assert (done.status, "berth: job is out of memory" in done.err) == (137, True), done
    assert json.loads(as_user("user1", "berth history --json").out)[-1]["outcome"] == "out-of-memory"


def test_the_users_manager_gives_the_limit_to_the_kernel(guest):
    show = "cd /sys/fs/cgroup$(cut -d: -f3 /proc/self/cgroup); cat memory.max memory.oom.group"
    assert guest.sh(in_session("user1", f"berth run --mem 64M -- sh -c '{show}'")).split() == [str(64 << 20), "1"]
    assert "berth" not in guest.sh(
        in_session("user1", "berth run --mem 64M --enforce affinity -- cat /proc/self/cgroup")
    )
    cached = "berth run --mem 64M -- dd if=/dev/zero of=large bs=1M count=150; status=$?; rm large; exit $status"
    guest.sh(in_session("user1", cached))


def test_a_successor_leaves_the_scope_and_outlives_the_login(guest):
    submit = "berth submit --local --name next --cores 1 -- toucher 100 0 /tmp/job-next"
    guest.sh(in_session("user1", f"cd /tmp; berth run --cores 1 --mem 64M -- {submit}"))
    successor = await_toucher(guest, "next")
    guest.sh("rm /tmp/berth-next.out")
    # logind stops a user's manager 10 seconds after the last session has ended.
    guest.sh("sleep 14")
    assert (successor.is_alive, list(grants(guest, "user1"))) == (True, ["next"])


def test_root_in_a_session_gets_a_cgroup_and_in_a_service_stays_there(guest):
    run = "berth run --json --cores 1 -- true"
    assert json.loads(guest.sh(in_session("root", run)))["enforcement"] == "cgroup"
    assert guest.json(run)["enforcement"] == "affinity"


def test_openmp_has_all_the_jobs_cpus(as_user):
    program = 'import ctypes,os; print(ctypes.CDLL("libgomp.so.1").omp_get_max_threads(), len(os.sched_getaffinity(0)))'
    assert as_user("user1", f"berth run --cpus 3 -- python3 -c '{program}'").out.split() == ["3", "3"]


@pytest.mark.parametrize("mpirun", ["mpirun.openmpi", "mpirun.mpich -np 4"])
def test_mpi_starts_inside_a_grant_with_smt_beside_another_users_job(guest, as_user, mpirun):
    guest.sh("berth alloc --name first --cpu-list 0-3", "user2")
    done = as_user(
        "user1", f"berth run --cpu-list 8-11 --mem 500M -- {mpirun} {SHOW_CPUS} && berth run --cpu-list 8-11 -- true"
    )
    ranks = [ids(line) for line in done.out.splitlines()]
    assert (done.status, len(ranks)) == (0, 4), done
    assert all(cpus <= ids("8-11") for cpus in ranks)


def test_a_nic_is_named_to_ucx_and_nccl_once_it_can_carry_traffic(guest):
    name = guest.sh(f"ls {NIC}/net").strip()
    show = f"berth run --near {name} -- sh -c 'echo $BERTH_NICS/$UCX_NET_DEVICES/$NCCL_SOCKET_IFNAME'"
    assert guest.sh(show, "user1") == f"{name}//\n"
    try:
        guest.sh(f"ip address add 192.0.2.1/24 dev {name}; ip link set {name} up")
        guest.until(f"grep -qx up /sys/class/net/{name}/operstate")
        assert guest.sh(show, "user1") == f"{name}/{name}/={name}\n"
        assert guest.sh(f"UCX_NET_DEVICES=all {show}", "user1") == f"{name}/all/={name}\n"
    finally:
        guest.sh(f"ip link set {name} down; ip address flush dev {name}")
