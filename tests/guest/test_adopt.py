"""berth adopt moves a running process, with its threads, pages and children."""

import pytest

from guest.kernel import ALL_CPUS, NO_CGROUPS, NO_SYSTEMD, ORDINARY, await_toucher, findings, grants, plant, serve

REQUEST = "--name job --cpu-list 6-7 --mem 64M"


@pytest.mark.parametrize(
    ("berth", "user", "served", "locked"),
    [
        ("berth adopt", "user1", False, False),
        ("berth adopt --enforce cgroup", None, False, True),
        (f"{NO_SYSTEMD} berth adopt --enforce cgroup", None, False, True),
        ("berth adopt", "user1", True, True),
    ],
    ids=["affinity", "scope", "own", "berthd"],
)
def test_a_family_moves_and_its_grant_ends_with_it(guest, berth, user, served, locked):
    if served:
        serve(guest)
    parent = plant(guest, "parent", """taskset -c 0 sh -c 'toucher 4 0 /tmp/job-child & exec toucher 8 0 "$0"'""", user)
    child = await_toucher(guest, "child")
    assert (parent.pages(ORDINARY), child.pages(ORDINARY)) == ({0: 2048}, {0: 1024})
    guest.sh(f"{berth} {parent.pid} {REQUEST}", user)
    assert parent.cpus == child.cpus == {6, 7}
    assert (parent.pages(ORDINARY), child.pages(ORDINARY)) == ({2: 2048}, {2: 1024})
    assert findings(guest, status=0, user=user) == []
    assert "already runs" in guest.run(f"{berth} {child.pid} --cores 1", user).err
    # The keeper would bring it back.
    guest.sh("pkill -STOP -x '.keeper.' || true")
    guest.sh(f"taskset -apc 0-13 {child.pid}", user)
    assert child.cpus == ({6, 7} if locked else ALL_CPUS)
    guest.sh("pkill -CONT -x '.keeper.' || true")

    parent.kill()
    assert list(grants(guest, user)) == ["job"]
    child.kill()
    guest.sh(f"berth run {REQUEST} -- true", user)
    guest.until(NO_CGROUPS)


def test_berthd_isolates_an_adopted_process_and_holds_it_to_its_time(guest):
    serve(guest)
    process = plant(guest, "process", "env --ignore-signal=TERM toucher 0 0", "user1")
    adopt = f"berth adopt {process.pid} {REQUEST} --isolate --time 1 >/dev/null"
    effective = "/sys/fs/cgroup/cpuset.cpus.effective"
    assert guest.sh(f"{adopt}; cat {effective}", "user1").strip() == "0-5,8-13"
    process.await_end()
    guest.until(f"{NO_CGROUPS} && [ ! -e /run/berth/interrupts.json ] && grep -qx 0-13 {effective}")
