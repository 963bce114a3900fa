"""Load balancing, irqbalance, wake-up latency and governors, for jobs on a host."""

import time

import pytest

from guest.kernel import (
    configure,
    findings,
    grants,
    interrupts,
    irqbalance_ban,
    power,
    serve,
    start,
    start_irqbalance,
    unbalanced_cpus,
)

USUAL = ["0", "performance"]


@pytest.fixture(autouse=True)
def _cpufreq(guest):
    guest.sh("modprobe -a acpi-cpufreq cpufreq_powersave")


def eventually(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.5)


@pytest.mark.parametrize("user", [None, "user1"], ids=["root", "berthd"])
def test_the_settings_are_made_checked_and_undone(guest, user):
    if user:
        serve(guest)
    (job,) = start(guest, "run --name job --cpu-list 2-3 --isolate --latency 10us --governor powersave", user=user)
    assert [power(guest, cpu) for cpu in (2, 3, 4)] == [["10", "powersave"], ["10", "powersave"], USUAL]
    assert (unbalanced_cpus(guest), grants(guest)["job"]["load_balancing"]) == ({2, 3}, False)
    assert findings(guest, status=0) == []

    job.stop_keeper()
    guest.sh(f"echo root >{job.cgroup}/../../cpuset.cpus.partition")
    guest.sh("echo 0 >/sys/devices/system/cpu/cpu3/power/pm_qos_resume_latency_us")
    assert sorted(findings(guest)) == [("broken", "isolation", "job"), ("broken", "power", "job")]
    findings(guest, "--repair", status=0)
    assert (unbalanced_cpus(guest), power(guest, 3)) == ({2, 3}, ["10", "powersave"])

    guest.sh("pkill -CONT -x '.keeper.'")
    job.kill()
    eventually(lambda: not grants(guest) and not unbalanced_cpus(guest))
    assert [power(guest, cpu) for cpu in (2, 3)] == [USUAL, USUAL]


def test_a_named_grant_keeps_its_cores_awake_until_it_is_released(guest):
    guest.sh("berth alloc --name db --cpu-list 4 --latency 0")
    assert power(guest, 4) == ["n/a", "performance"]
    guest.sh("berth release db")
    assert power(guest, 4) == USUAL


def test_a_setting_that_cannot_be_made_is_an_error_and_leaves_nothing(guest):
    done = guest.run("modprobe -r acpi-cpufreq; berth run --cpu-list 2 --latency 5 --governor powersave -- true")
    guest.sh("modprobe acpi-cpufreq")
    assert (done.status, "has no cpufreq driver" in done.err, power(guest, 2)) == (1, True, USUAL)
    done = guest.run("berth run --cpu-list 2 --latency 5 -- true", "user1")
    assert (done.status, "needs root or berthd" in done.err, grants(guest)) == (1, True, {})


def test_a_site_that_isolates_all_jobs_keeps_load_balancing(guest):
    configure(guest, "isolate: true")
    start(guest, "run --name job --cpu-list 2-3")
    assert (grants(guest)["job"]["isolated"], unbalanced_cpus(guest)) == (True, set())


def test_irqbalance_leaves_the_cores_out_also_after_a_restart(guest):
    before = interrupts(guest)
    start_irqbalance(guest)
    try:
        (job,) = start(guest, "run --cpu-list 0-5 --isolate")
        for _ in range(2):
            eventually(lambda: irqbalance_ban(guest) == {0, 1, 2, 3, 4, 5, 13} and guest.run("berth audit").status == 0)
            job.stop_keeper()
            guest.sh("sleep 3; berth audit; pkill -CONT -x '.keeper.'")
            start_irqbalance(guest)
        job.kill()
        eventually(lambda: irqbalance_ban(guest) == {13})
    finally:
        guest.sh("systemctl stop irqbalance")
        for path, cpus in before.items():
            guest.run(f"echo {sum(1 << cpu for cpu in cpus):x} >{path}")


def test_a_job_is_isolated_beside_a_cgroup_that_names_all_cpus_as_the_kubelets_does(guest):
    guest.sh("systemd-run --quiet --collect --unit all --slice pods sleep 600")
    guest.sh("systemctl set-property --runtime pods.slice AllowedCPUs=0-13")
    try:
        (job,) = start(guest, "run --cpu-list 2-3 --isolate")
        assert (job.cpus, unbalanced_cpus(guest), findings(guest, status=0)) == ({2, 3}, {2, 3}, [])
        assert guest.sh("cat /sys/fs/cgroup/pods.slice/cpuset.cpus.effective") == "0-1,4-13\n"
        assert not any({2, 3} & cpus for cpus in interrupts(guest).values())
        job.kill()
        eventually(lambda: not grants(guest) and not unbalanced_cpus(guest))
    finally:
        guest.sh("systemctl stop pods.slice; systemctl revert pods.slice")
