"""Jobs in the guest, as its kernel sees them."""

import re

from support.program import ids

NODE_CPUS = {0: ids("0-1"), 1: ids("2-5"), 2: ids("6-13")}
ORDINARY, HUGE = "100000000000", "200000000000"  # where the toucher maps each


class Process:
    def __init__(self, guest, pid):
        self.guest, self.pid = guest, pid

    @property
    def cpus(self):
        return ids(re.search(r"Cpus_allowed_list:\s*(\S+)", self.guest.sh(f"cat /proc/{self.pid}/status"))[1])

    @property
    def environment(self):
        return dict(
            entry.split("=", 1) for entry in self.guest.sh(f"cat /proc/{self.pid}/environ").split("\0") if entry
        )

    @property
    def cgroup(self):
        return "/sys/fs/cgroup" + self.guest.sh(f"cat /proc/{self.pid}/cgroup").strip().removeprefix("0::")

    def mapping(self, address):
        return self.guest.sh(f"grep ^{address} /proc/{self.pid}/numa_maps")

    def pages(self, address):
        """By node."""
        return {int(node): int(count) for node, count in re.findall(r" N(\d+)=(\d+)", self.mapping(address))}

    def kill(self):
        self.guest.sh(f"kill -9 {self.pid}; while [ -e /proc/{self.pid} ]; do sleep 0.1; done")


def start(guest, berth, mib=0, huge_pages=0, user=None, tasks=1, outside="", inside=""):
    """Leaves a toucher running under `berth` (such as "run --cores 1"), and returns its processes by rank.

    `outside` is a command that starts berth, and `inside` one that starts the toucher.
    """
    pids = guest.sh(
        f"""
        folder=$(mktemp -d /tmp/job-XXXXXX)
        {outside} berth {berth} -- sh -c "exec {inside} toucher {mib} {huge_pages} $folder/\\$BERTH_RANK" &
        until [ "$(cat $folder/* 2>/dev/null | wc -l)" = {tasks} ]; do kill -0 $!; sleep 0.1; done
        cat $folder/*
        """,
        user,
    )
    return [Process(guest, int(pid)) for pid in pids.split()]
