"""No job within its grant is killed for another's use of a node."""

import pytest

from guest.kernel import HUGE, ORDINARY, serve, start

STRICT = "run --name strict --cpu-list 1 --policy single-numa-node"
ON_NODE_0 = "taskset -c 0"
# Each puts 600 MiB on node 0 by first touch, and has booked less there.
OVERDRAWERS = {
    "wide": "--cpu-list 0,2 --mem 640M",
    "unbound": "--cpu-list 0,2 --mem 640M --policy memory=none",
    "no amount": "--cpu-list 0",
}


def oom_kills(guest):
    return int(guest.sh("grep oom_kill /proc/vmstat").split()[1])


@pytest.mark.parametrize(
    ("kind", "served"), [("wide", False), ("unbound", False), ("no amount", False), ("wide", True)]
)
def test_an_earlier_jobs_surplus_moves_away(guest, kind, served):
    if served:
        serve(guest)
    kills = oom_kills(guest)
    (other,) = start(guest, f"run {OVERDRAWERS[kind]}", mib=600, user="user1", inside=ON_NODE_0)
    assert other.pages(ORDINARY)[0] > 500 * 256
    # Node 0 is smaller in the boots that put the kernel there.
    booked = min(guest.json("berth topo --json", "user2")["numa"][0]["memory"]["free"] >> 20, 330)
    (strict,) = start(guest, f"{STRICT} --mem {booked}M", mib=booked - 15, user="user2")
    assert (other.is_alive, strict.pages(ORDINARY), oom_kills(guest)) == (True, {0: (booked - 15) * 256}, kills)
    # numa_maps leaves out a page that is on the move, and the score is raised until all have arrived.
    guest.until(f"grep -qx 0 /proc/{other.pid}/oom_score_adj")
    assert sum(other.pages(ORDINARY).values()) == 600 * 256


def test_a_later_job_stays_off_a_booking_that_is_not_used_yet(guest):
    kills = oom_kills(guest)
    guest.sh("berth alloc --name strict --cpu-list 1 --policy single-numa-node --mem 330M", "user2")
    (other,) = start(guest, f"run {OVERDRAWERS['wide']}", mib=600, user="user1", inside=ON_NODE_0)
    (strict,) = start(guest, "exec strict", mib=315, user="user2")
    assert (other.is_alive, strict.is_alive, oom_kills(guest)) == (True, True, kills)


def test_pages_stay_where_they_are_while_no_booking_is_at_risk(guest):
    start(guest, f"{STRICT} --mem 200M", mib=190, user="user2")
    (other,) = start(guest, "run --cpu-list 0", mib=250, user="user1")
    guest.sh("sleep 4")
    assert other.pages(ORDINARY) == {0: 250 * 256}


def test_an_overdrawer_that_cannot_move_is_the_one_to_go(guest):
    (strict,) = start(guest, f"{STRICT} --mem 520M", mib=500, user="user2")
    done = guest.run("berth run --cpu-list 0 --policy single-numa-node -- toucher 450 0", "user1")
    assert (done.status, strict.is_alive) == (137, True)
    assert guest.json("berth history --json", "user1")[-1]["outcome"] == "out-of-memory"


def test_huge_pages_move_too(guest):
    (other,) = start(guest, "run --cpu-list 0,2 --hugepages 2Mi=60", huge_pages=60, user="user1", inside=ON_NODE_0)
    assert other.pages(HUGE) == {0: 60}
    (strict,) = start(guest, f"{STRICT} --hugepages 2Mi=34", huge_pages=34, user="user2")
    assert (strict.pages(HUGE), other.pages(HUGE)) == ({0: 34}, {0: 30, 1: 30})


def test_a_job_that_takes_huge_pages_booked_by_another_is_ended(guest):
    (thief,) = start(guest, "run --cpu-list 0 --mem 64M --policy single-numa-node", huge_pages=40, user="user1")
    (strict,) = start(guest, f"{STRICT} --hugepages 2Mi=34", huge_pages=34, user="user2")
    assert (strict.pages(HUGE), thief.is_alive) == ({0: 34}, False)
