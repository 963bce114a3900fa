"""Jobs in the guest, as its kernel sees them."""

import json
import re
import shlex

from guest.machine import until
from support.program import ids

NODE_CPUS = {0: ids("0-1"), 1: ids("2-5"), 2: ids("6-13")}
ORDINARY, HUGE = "100000000000", "200000000000"  # where the toucher maps each
ALL_CPUS = ids("0-13")
# berth knows systemd by this folder.
NO_SYSTEMD = """unshare --mount sh -ec 'mount -t tmpfs none /run/systemd; exec "$@"' sh"""
LEFTOVERS = "find /sys/fs/cgroup -maxdepth 4 -name 'job-*' -o -name 'berth-*'"
NO_CGROUPS = f'[ -z "$({LEFTOVERS})" ]'


class Process:
    def __init__(self, guest, pid):
        self.guest, self.pid = guest, pid

    @property
    def cpus(self):
        """Where any of its threads may run."""
        lists = self.guest.sh(f"grep -h Cpus_allowed_list /proc/{self.pid}/task/*/status").split()[1::2]
        return set().union(*map(ids, lists))

    @property
    def is_alive(self):
        return self.guest.run(f"[ -e /proc/{self.pid}/exe ]").status == 0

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

    def settings(self, *files):
        """Of its cgroup."""
        return self.guest.sh(f"cd {self.cgroup}; cat {' '.join(files)}").split()

    def await_end(self):
        self.guest.until(f"[ ! -e /proc/{self.pid} ]")

    def kill(self):
        self.guest.sh(f"kill -9 {self.pid}")
        self.await_end()

    def stop_keeper(self):
        """So that it does not bring back a thread that strays."""
        # Stopped while it has this lock, it would block berth audit --repair.
        self.guest.sh(
            f"""
            keeper=$(ps -o ppid= -p {self.pid})
            lock=/run/berth/interrupts.lock
            if [ -e $lock ]; then exec 9<$lock; flock 9; fi
            kill -STOP $keeper
            {until("ps -o stat= -p $keeper | grep -q ^T")}
            """
        )

    def kill_berth(self):
        """Both the front and the keeper that started it."""
        self.guest.sh(f"keeper=$(ps -o ppid= -p {self.pid}); kill -9 $(ps -o ppid= -p $keeper) $keeper")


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


def await_toucher(guest, name):
    """The one that reports to /tmp/job-NAME."""
    return Process(guest, int(guest.sh(f"{until(f'[ -s /tmp/job-{name} ]')}; cat /tmp/job-{name}")))


def plant(guest, name, command="toucher 0 0", user=None):
    """Leaves a toucher running, by default outside any job."""
    guest.sh(f"{command} /tmp/job-{name} &", user)
    return await_toucher(guest, name)


def enqueue(guest, name, request, user=None):
    """Leaves a toucher waiting for its turn."""
    guest.sh(f"berth run --wait --name {name} {request} -- toucher 0 0 /tmp/job-{name} &", user)
    guest.until(f"berth list | grep -qw {name}")


def grants(guest, user=None):
    return {grant["name"]: grant for grant in guest.json("berth list --json", user)}


def findings(guest, options="", status=1, user=None):
    result = guest.run(f"berth audit --json {options}", user)
    assert result.status == status, result
    return [(finding["verdict"], finding["kind"], finding["grant"]) for finding in json.loads(result.out)]


def interrupts(guest):
    """The CPUs of each that can be moved, and of new ones."""
    lines = guest.sh("grep . $(find /proc/irq -name '*smp_affinity' -perm -u+w)").split()
    masks = dict(line.split(":") for line in lines)
    return {path: {cpu for cpu in ALL_CPUS if int(mask, 16) >> cpu & 1} for path, mask in masks.items()}


def configure(guest, config):
    guest.sh(f"mkdir -p /etc/berth; echo '{config}' >/etc/berth/config.yaml")


def serve(guest, config="{}"):
    """Opens berthd's socket, so that the first call starts it."""
    configure(guest, config)
    guest.sh("systemctl start berthd.socket")


def kill_berthd(guest):
    """systemd starts it again."""
    guest.sh("systemctl kill --signal KILL berthd.service")


def in_session(user, script):
    """Shell that logs the user in, which starts that user's systemd."""
    return f"runuser -l {user} -c {shlex.quote(script)}"


def power(guest, cpu):
    """Its limit on latency and its governor."""
    files = "power/pm_qos_resume_latency_us cpufreq/scaling_governor"
    return guest.sh(f"cd /sys/devices/system/cpu/cpu{cpu}; cat {files}").split()


def unbalanced_cpus(guest):
    return ids(guest.sh("cat /sys/fs/cgroup/cpuset.cpus.isolated").strip())


def start_irqbalance(guest):
    """It leaves CPU 13 out by itself, and balances each second."""
    guest.sh(
        f"""
        printf '%s\\n' IRQBALANCE_BANNED_CPULIST=13 IRQBALANCE_ARGS=--interval=1 >/etc/default/irqbalance
        systemctl restart irqbalance
        {until("ls /run/irqbalance/*.sock")}
        """
    )


def irqbalance_ban(guest):
    ask = """if True:
        import glob, socket
        daemon = socket.socket(socket.AF_UNIX)
        daemon.connect(*glob.glob("/run/irqbalance/*.sock"))
        daemon.send(b"setup")
        print(daemon.recv(4096).split()[-1].decode())
    """
    mask = int(guest.sh(f"python3 -IS -c {shlex.quote(ask)}").replace(",", ""), 16)
    return {cpu for cpu in ALL_CPUS if mask >> cpu & 1}
