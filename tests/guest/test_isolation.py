"""An isolated job has its cores to itself, and gives them back."""

import pytest

from guest.kernel import (
    ALL_CPUS,
    NO_CGROUPS,
    NO_SYSTEMD,
    Process,
    await_toucher,
    configure,
    enqueue,
    findings,
    interrupts,
    plant,
    serve,
    start,
)
from support.program import ids

FIRST, SECOND = "2-3", "6-7"
EFFECTIVE = "/sys/fs/cgroup/cpuset.cpus.effective"


class Host:
    """All that is not a job."""

    def __init__(self, guest):
        self.guest = guest
        self.old = plant(guest, "old")
        self.interrupts = interrupts(guest)

    def check_kept_off(self, *lists):
        cpus = set().union(*map(ids, lists))
        new = self.guest.sh("taskset -c 0-13 grep Cpus_allowed_list /proc/self/status").split()[1]
        assert self.old.cpus == Process(self.guest, 1).cpus == ids(new) == ALL_CPUS - cpus
        assert interrupts(self.guest) == {path: own - cpus or ALL_CPUS - cpus for path, own in self.interrupts.items()}

    def await_restored(self):
        self.guest.until(f"{NO_CGROUPS} && [ ! -e /run/berth/interrupts.json ] && grep -qx 0-13 {EFFECTIVE}")
        self.check_kept_off()


@pytest.fixture
def host(guest):
    """One interrupt is pinned to CPUs that are about to be isolated."""
    pinned = "$(dirname /proc/irq/*/ttyS0)/smp_affinity_list"
    before = guest.sh(f"cat {pinned}; echo {FIRST} >{pinned}").strip()
    yield Host(guest)
    guest.sh(f"echo {before} >{pinned}")


def isolate(guest, cpus, **options):
    return start(guest, f"run --name on-{cpus} --isolate --cpu-list {cpus} --mem 32M", **options)[0]


@pytest.mark.parametrize(
    ("outside", "order"), [("", (FIRST, SECOND)), (NO_SYSTEMD, (SECOND, FIRST))], ids=["scope", "own"]
)
def test_two_isolated_jobs_end_in_either_order(guest, host, outside, order):
    jobs = {cpus: isolate(guest, cpus, outside=outside) for cpus in (FIRST, SECOND)}
    host.check_kept_off(FIRST, SECOND)
    assert findings(guest, status=0) == []
    jobs[order[0]].kill()
    guest.until("[ $(pgrep -cx '.keeper.') = 1 ]")
    host.check_kept_off(order[1])
    assert jobs[order[1]].cpus == ids(order[1])
    jobs[order[1]].kill()
    host.await_restored()


@pytest.mark.parametrize("outside", ["", NO_SYSTEMD], ids=["scope", "own"])
def test_after_a_kill_the_next_use_of_the_ledger_undoes_it(guest, host, outside):
    job = isolate(guest, FIRST, outside=outside)
    job.kill_berth()
    host.check_kept_off(FIRST)
    job.kill()
    assert guest.sh(f"{outside} berth run --cpu-list {FIRST} -- grep Cpus_allowed_list /proc/self/status").split() == [
        "Cpus_allowed_list:",
        FIRST,
    ]
    host.await_restored()


def test_the_sites_setting_isolates_a_users_job_through_reloads_and_kills(guest, host):
    serve(guest, "isolate: true")
    (job,) = start(guest, f"run --cpu-list {FIRST}", user="user1", inside="taskset -c 0-13")
    host.check_kept_off(FIRST)
    guest.sh("systemctl daemon-reload; systemctl restart berthd")
    host.check_kept_off(FIRST)
    assert job.cpus == ids(FIRST)
    job.kill_berth()
    job.kill()
    host.await_restored()


@pytest.mark.parametrize("user", [None, "user1"], ids=["root", "berthd"])
def test_isolated_cpus_are_busy_and_a_waiter_gets_them(guest, host, user):
    (serve if user else configure)(guest, "isolate: true")
    (job,) = start(guest, f"run --cpu-list {FIRST}", user=user)
    assert guest.run(f"berth run --cpu-list {FIRST} -- true", user).status == 75
    enqueue(guest, "waiter", f"--cpu-list {FIRST}", user)
    job.kill()
    waiter = await_toucher(guest, "waiter")
    assert waiter.cpus == ids(FIRST)
    guest.until("[ $(pgrep -cx '.keeper.') = 1 ]")
    host.check_kept_off(FIRST)
    waiter.kill()
    host.await_restored()


def test_berthd_without_systemd_undoes_what_ended_while_it_was_dead(guest, host):
    def start_berthd():
        pid = guest.sh(f"{NO_SYSTEMD} berthd & echo $!").strip()
        guest.until("[ -S /run/berth/berthd.sock ] && berth list")
        return Process(guest, pid)

    berthd = start_berthd()
    try:
        job = isolate(guest, FIRST, user="user1")
        assert ".scope" not in job.cgroup
        job.kill_berth()
        berthd.kill()
        host.check_kept_off(FIRST)
        job.kill()
        berthd = start_berthd()
        host.await_restored()
    finally:
        guest.run(f"kill {berthd.pid}")
        berthd.await_end()


def test_other_jobs_keep_their_cpus_and_idle_siblings_are_isolated_too(guest, host):
    (bound,) = start(guest, "run --cpu-list 4-5")
    (locked,) = start(guest, "run --cpu-list 8-9 --enforce cgroup")
    guest.sh("berth alloc --name db --cores 1 --smt off")
    (first,) = start(guest, "exec db --isolate")
    (second,) = start(guest, "exec db")
    (cpu,) = second.cpus
    first.kill()
    host.check_kept_off(f"{cpu}-{cpu + 1}")
    assert (bound.cpus, locked.cpus) == ({4, 5}, {8, 9})
    second.kill()
    guest.until(f"[ ! -e /run/berth/interrupts.json ] && grep -qx 0-13 {EFFECTIVE}")
    host.check_kept_off()
    assert (bound.cpus, locked.cpus) == ({4, 5}, {8, 9})


def test_what_cannot_be_isolated_does_not_run_and_leaves_nothing(guest, host):
    refused = guest.run("berth run --isolate --cores 7 -- echo ran")
    assert (refused.status, refused.out, "no CPU" in refused.err) == (1, "", True)
    plant(guest, "rival", "systemd-run --quiet --scope --slice=-.slice -p AllowedCPUs=0-3 toucher 0 0")
    refused = guest.run(f"berth run --isolate --cpu-list {FIRST} -- echo ran")
    assert (refused.status, refused.out, "cannot isolate" in refused.err) == (1, "", True)
    host.await_restored()

    before = host.old.cgroup
    assert "cannot isolate" in guest.run(f"berth adopt {host.old.pid} --isolate --cpu-list {FIRST}").err
    assert host.old.cgroup == before
    host.await_restored()


def test_the_sites_setting_falls_back_where_the_kernel_would_refuse(guest, host):
    plant(guest, "rival", "systemd-run --quiet --scope --slice=-.slice -p AllowedCPUs=0-3 toucher 0 0")
    configure(guest, "isolate: true")
    fallen = guest.run(f"berth run --cpu-list {FIRST} -- cat /proc/self/cgroup {EFFECTIVE}")
    assert (fallen.status, fallen.out.endswith("/task-0\n0-13\n"), "not kept off" in fallen.err) == (0, True, True)


def test_audit_finds_and_repairs_a_broken_partition_and_a_stray_interrupt(guest, host):
    job = isolate(guest, FIRST)
    # Or it would move the interrupt away again by itself.
    job.stop_keeper()
    guest.sh(f"echo {FIRST} >$(dirname /proc/irq/*/ttyS0)/smp_affinity_list")
    assert findings(guest) == [("broken", "interrupts", "on-2-3")]
    assert findings(guest, "--repair", status=0) == [("repaired", "interrupts", "on-2-3")]
    host.check_kept_off(FIRST)
    guest.sh(f"echo member >{job.cgroup}/../../cpuset.cpus.partition")
    assert host.old.cpus == ALL_CPUS
    assert findings(guest) == [("broken", "isolation", "on-2-3")]
    assert findings(guest, "--repair", status=0) == [("repaired", "isolation", "on-2-3")]
    host.check_kept_off(FIRST)
    guest.sh("pkill -CONT -x '.keeper.'")
    job.kill()
    host.await_restored()


def test_isolation_outlasts_a_cpu_that_goes_offline(guest, host):
    job = isolate(guest, "12-13")
    guest.sh("echo 0 >/sys/devices/system/cpu/cpu13/online")
    try:
        assert findings(guest) == [("broken", "hardware", "on-12-13")]
    finally:
        guest.sh("echo 1 >/sys/devices/system/cpu/cpu13/online")
    host.check_kept_off("12-13")
    assert job.cpus == {12, 13}
    job.kill()
    host.await_restored()
