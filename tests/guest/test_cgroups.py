"""--enforce cgroup, read back from the guest kernel's own files."""

import pytest

from guest.kernel import HUGE, LEFTOVERS, NO_CGROUPS, NO_SYSTEMD, NODE_CPUS, ORDINARY, grants, serve, start

CONFINED = "run --enforce cgroup --cpu-list 2-3 --mem 32M"
DELEGATED = "systemd-run --quiet --wait --expand-environment=no --collect --uid user1 -p Delegate=yes"

each_subtree = pytest.mark.parametrize("outside", ["", DELEGATED, NO_SYSTEMD], ids=["scope", "delegated", "own"])


def start_confined(guest, outside="", **options):
    # A unit's user has to be able to write where the toucher reports.
    return start(guest, CONFINED, outside=f"chmod 777 $folder; {outside}", **options)[0]


@each_subtree
def test_a_job_that_widens_its_affinity_stays_in(guest, outside):
    job = start_confined(guest, outside, mib=4, inside="taskset -c 0-13 numactl --interleave=all")
    assert job.cpus == {2, 3}
    assert job.pages(ORDINARY) == {1: 1024}
    assert guest.sh(f"cd {job.cgroup}; cat cpuset.cpus cpuset.mems memory.max").split() == ["2-3", "1", str(32 << 20)]
    job.kill()
    guest.until(NO_CGROUPS)


def test_a_job_cannot_bind_its_memory_to_another_node(guest):
    escape = "--cpu-list 2-3 --mem 32M -- numactl --all --membind=2 toucher 4 0"
    assert guest.run(f"berth run {escape}").status == 0
    assert "set_mempolicy" in guest.run(f"berth run --enforce cgroup {escape}").err


def test_without_a_cgroup_the_keeper_ends_a_job_over_its_memory(guest):
    done = guest.run("berth run --name job --cpus 1 --mem 32M -- toucher 64 0 /tmp/job-greedy", "user1")
    assert (done.status, "job is out of memory" in done.err) == (137, True)


def test_without_a_cgroup_the_keeper_brings_a_thread_back(guest):
    (job,) = start(guest, "run --cpu-list 2-3", user="user1", inside="taskset -c 0-13")
    guest.until(f"grep -qx 'Cpus_allowed_list:.2-3' /proc/{job.pid}/status")
    assert guest.sh(LEFTOVERS) == ""
    assert [grant["enforcement"] for grant in guest.json("berth list --json", "user1")] == ["affinity"]


def test_a_job_over_its_memory_is_stopped_and_its_neighbour_is_not(guest):
    neighbour = start_confined(guest, mib=16)
    greedy = "berth run --enforce cgroup --cpu-list 4-5 --mem 32M -- toucher"
    assert guest.run(f"{greedy} 16 0").status == 0
    assert guest.run(f"{greedy} 64 0").status == 128 + 9
    survivor = "berth run --enforce cgroup --cpu-list 4-5 --mem 32M -- sh -c 'toucher 64 0; sleep 9; echo went on'"
    assert guest.run(survivor).out == ""
    assert neighbour.pages(ORDINARY) == {1: 4096}
    assert [grant["enforcement"] for grant in guest.json("berth list --json")] == ["cgroup"]


def test_the_peak_is_that_of_all_the_jobs_processes(guest):
    both = "sh -c 'toucher 24 0 /tmp/job-a & until [ -s /tmp/job-a ]; do sleep 0.1; done; toucher 24 0; kill $!; wait'"
    guest.sh(f"berth run --enforce cgroup -- {both}")
    assert 48 << 20 < guest.json("berth history --json")[0]["peak_memory"] < 64 << 20


def test_each_task_has_its_own_cgroup(guest):
    request = "run --enforce cgroup --tasks 2 --cores 2 --mem 32M --hugepages 2Mi=4 --near vf"
    request += " --policy single-numa-node,near=best-effort"
    tasks = start(guest, request, mib=4, huge_pages=4, tasks=2, inside="numactl --interleave=all")
    for task, home in zip(tasks, (1, 2)):
        assert task.cpus <= NODE_CPUS[home]
        assert (task.pages(ORDINARY), task.pages(HUGE)) == ({home: 1024}, {home: 4})


def test_huge_pages_are_limited_or_berth_says_that_they_are_not(guest):
    job = "berth run --enforce cgroup --hugepages 2Mi=4 -- toucher 0"
    assert [guest.run(f"{NO_SYSTEMD} {job} {pages}").status for pages in (4, 5)] == [0, 1]
    under_systemd = guest.run(f"{job} 5")
    assert (under_systemd.status == 0) == ("huge pages is not limited" in under_systemd.err)


def test_a_reload_of_systemd_changes_nothing(guest):
    job = start_confined(guest)
    settings = f"cd {job.cgroup}; cat cgroup.procs cpuset.cpus.effective cpuset.mems.effective memory.max"
    before = guest.sh(settings)
    guest.sh("systemctl daemon-reload")
    assert guest.sh(settings) == before


@pytest.mark.parametrize("outside", ["", NO_SYSTEMD], ids=["scope", "own"])
def test_killing_berth_leaves_the_job_confined_and_no_cgroup_after_it(guest, outside):
    job = start_confined(guest, outside)
    job.kill_berth()
    next_job = f"{outside} berth run --enforce cgroup --cpu-list 2 -- true"
    assert guest.run(next_job).status == 75
    assert guest.sh(f"cat {job.cgroup}/cpuset.cpus.effective").strip() == "2-3"
    job.kill()
    guest.sh(next_job)
    guest.until(NO_CGROUPS)


def test_the_flag_fails_where_the_sites_setting_falls_back(guest):
    refused = guest.run("berth run --enforce cgroup -- echo ran", "user1")
    assert (refused.status, refused.out, "no cgroup is delegated" in refused.err) == (1, "", True)
    guest.sh("mkdir /etc/berth; echo 'enforce: cgroup' >/etc/berth/config.yaml")
    fallen = guest.run("berth run --json -- true", "user1")
    assert ('"enforcement": "affinity"' in fallen.out, "no cgroup is delegated" in fallen.err) == (True, True)
    assert guest.json("berth run --json -- true")["enforcement"] == "cgroup"


def test_a_host_without_cgroup_v2_is_told_why(guest):
    hidden = "unshare --mount sh -ec 'mount -t tmpfs none /sys/fs/cgroup; berth run --enforce cgroup -- true'"
    assert "cgroup v2 is not mounted" in guest.run(hidden).err


@pytest.mark.parametrize("served", [False, True], ids=["root", "berthd"])
def test_commands_in_a_named_grant_share_its_cgroup_and_keep_it(guest, served):
    user = "user1" if served else None
    if served:
        serve(guest)
    guest.sh("berth alloc --name db --cpu-list 2-3 --mem 32M", user)
    (first,) = start(guest, "exec db" if served else "exec db --enforce cgroup", mib=8, user=user)
    (second,) = start(guest, "exec db", mib=8, user=user, inside="taskset -c 0-13")
    assert first.cgroup == second.cgroup
    limit, used = map(int, second.settings("memory.max", "memory.current"))
    assert 16 << 20 < used <= limit == 32 << 20
    first.kill()
    assert second.cpus == {2, 3}
    second.kill()
    guest.until(NO_CGROUPS)
    (third,) = start(guest, "exec db --enforce cgroup", user=user)
    assert third.settings("cpuset.cpus.effective") == ["2-3"]
    guest.sh("berth release db", user)
    assert (third.is_alive, grants(guest)["db"]["leftovers"]) == (True, True)
    guest.sh("berth cancel db", user)
    assert (third.is_alive, grants(guest)) == (False, {})
    guest.until(NO_CGROUPS)
