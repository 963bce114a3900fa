"""berth audit finds each planted violation, and nothing on a clean host."""

from guest.kernel import ORDINARY, findings, plant, start

JOB = "run --name job --cpu-list 2-3 --mem 32M"


def test_a_clean_host_has_no_findings(guest):
    start(guest, f"{JOB} --hugepages 2Mi=4", mib=16, huge_pages=4)
    start(guest, "run --tasks 2 --cores 1 --mem 32M --enforce cgroup", mib=8, tasks=2)
    guest.sh("berth alloc --name named --cores 1 --hugepages 2Mi=4")
    assert findings(guest, status=0) == []


def test_a_thread_outside_is_found_and_brought_back(guest):
    (job,) = start(guest, JOB)
    job.stop_keeper()
    guest.sh(f"taskset -apc 3-4 {job.pid}")
    assert findings(guest) == [("broken", "threads", "job")]
    assert findings(guest, "--repair", status=0) == [("repaired", "threads", "job")]
    assert job.cpus == {2, 3}


def test_a_task_on_another_tasks_cpus_is_outside(guest):
    first, second = start(guest, "run --name job --tasks 2 --cores 1", tasks=2)
    first.stop_keeper()
    guest.sh(f"taskset -pc {min(second.cpus)} {first.pid}")
    assert findings(guest) == [("broken", "threads", "job")]


def test_pages_on_the_wrong_node_are_found_and_moved(guest):
    (job,) = start(guest, JOB, mib=16, inside="numactl --membind=2")
    assert findings(guest) == [("broken", "pages", "job")]
    assert findings(guest, "--repair", status=0) == [("repaired", "pages", "job")]
    assert job.pages(ORDINARY) == {1: 4096}


def test_a_job_over_two_nodes_overdraws_one(guest):
    start(guest, "run --name job --cpu-list 2,6 --mem 64M", mib=48, inside="taskset -c 2")
    assert findings(guest) == [("broken", "overdraft", "job")]


def test_huge_pages_taken_behind_the_ledgers_back(guest):
    plant(guest, "stranger", "toucher 0 3")
    assert findings(guest) == [("broken", "hugepages", None)]


def test_a_stranger_on_granted_cores(guest):
    start(guest, JOB)
    plant(guest, "stranger", "taskset -c 3 toucher 0 0")
    assert findings(guest, status=0) == [("warning", "stranger", "job")]


def test_hardware_that_has_gone(guest):
    guest.sh("berth alloc --name kept --cpu-list 13; echo 0 >/sys/devices/system/cpu/cpu13/online")
    try:
        assert findings(guest) == [("broken", "hardware", "kept")]
    finally:
        guest.sh("echo 1 >/sys/devices/system/cpu/cpu13/online")


def test_another_users_job_is_said_to_be_unseen(guest):
    guest.sh("install -d -g team -m 775 /var/lib/berth")
    start(guest, JOB, user="user1")
    assert findings(guest, status=0, user="user2") == [("warning", "unseen", "job")]
