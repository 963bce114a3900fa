"""What berth doctor prescribes clears what it finds, on a real kernel."""

from guest.kernel import interrupts
from guest.machine import UNEQUAL
from support.program import ids

POOL = "/sys/devices/system/node/node1/hugepages/hugepages-2048kB/nr_hugepages"
CONTROL = "/sys/fs/cgroup/cgroup.subtree_control"
BALANCING = "/proc/sys/kernel/numa_balancing"
LEAVE_A_DEAD_SOCKET = """python3 -ISc 'import _socket as s; s.socket(s.AF_UNIX).bind("/run/berth/berthd.sock")'"""

# A cgroup cannot withdraw a controller while a child passes it on.
WITHDRAW_HUGETLB = """
for cgroup in $(find /sys/fs/cgroup -depth -type d); do
    ! grep -sqw hugetlb $cgroup/cgroup.subtree_control || echo -hugetlb >$cgroup/cgroup.subtree_control
done
"""
SAVE = f"""
cat {BALANCING} >/tmp/balancing
cat {CONTROL} >/tmp/control
grep . $(find /proc/irq -name smp_affinity -perm -u+w) >/tmp/affinities
"""
RESTORE = f"""
systemctl disable berthd.socket berthd.service
rm -f /etc/sysctl.d/60-berth.conf
cat /tmp/balancing >{BALANCING}
echo {UNEQUAL[1].huge_pages} >{POOL}
while IFS=: read -r file mask; do echo $mask >$file; done </tmp/affinities
{WITHDRAW_HUGETLB}
! grep -qw hugetlb /tmp/control || echo +hugetlb >{CONTROL}
"""


def ailments(guest, user=None):
    return {one["check"]: one for one in guest.json("berth doctor --json", user) if one["verdict"] != "ok"}


def mend(guest, found, *checks):
    nodes = "".join(f"NODE{number}=2\n" for number in range(1, 10))
    guest.sh(nodes + "\n".join(command for check in checks for command in found[check]["fix"]))


def test_the_fixes_clear_the_findings(guest):
    guest.sh(SAVE)
    try:
        guest.sh(f"echo 1 >{BALANCING}; echo 0 >{POOL}\n{WITHDRAW_HUGETLB}")
        found = ailments(guest)
        assert set(found) == {"delegation", "hugetlb", "hugepages", "balancing", "locality"}
        assert ailments(guest, "user1") == found

        # berthd.service would turn the controller on too, so it comes second.
        mend(guest, found, "hugetlb", "hugepages", "balancing", "locality")
        assert set(ailments(guest)) == {"delegation"}
        assert guest.sh(f"cat {POOL} {BALANCING}").split() == [str(UNEQUAL[0].huge_pages), "0"]
        mend(guest, found, "delegation")
        assert guest.json("berth run --json --cores 1 -- true", "user1")["enforcement"] == "cgroup"

        grant = guest.json("berth alloc --json --name job --cpu-list 12-13 --device gpu=1")
        assert [(device["numa"], device["local"]) for device in grant["devices"]] == [([2], True)]
        found = ailments(guest, "user1")
        assert set(found) == {"interrupts"}
        mend(guest, found, "interrupts")
        assert ailments(guest) == {}
        assert [path for path, cpus in interrupts(guest).items() if cpus & ids("12-13")] == [
            "/proc/irq/default_smp_affinity"
        ]

        guest.sh(f"systemctl stop berthd.socket berthd.service; {LEAVE_A_DEAD_SOCKET}")
        found = ailments(guest)
        assert "cannot reach berthd" in found["delegation"]["reason"]
        mend(guest, found, "delegation")
        assert ailments(guest) == {}
    finally:
        guest.sh(RESTORE)
