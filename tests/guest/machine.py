"""The NUMA guest: a QEMU machine, by default with three unequal nodes, driven through an agent on a serial port.

It proves placement, never speed.
"""

import json
import shlex
import socket
import subprocess
from dataclasses import dataclass

from guest import acpi


@dataclass(frozen=True)
class Node:
    cores: int  # of two threads each
    memory_mib: int
    huge_pages: int  # of 2 MiB


UNEQUAL = (Node(1, 1024, 64), Node(2, 2048, 128), Node(4, 3072, 256))
NIC = "/sys/bus/pci/devices/0000:81:00.0"  # on node 0
GPUS = ("0000:00:10.0", "0000:00:11.0")  # virtio, which has a render node too, and Bochs
CPU = "Nehalem"
PATIENCE_SECONDS = 600

SET_UP = f"""
mkdir -p /host
mount -t 9p -o trans=virtio,version=9p2000.L,msize=512000,ro host /host
install /host/berth /host/tests/guest/toucher /usr/local/bin/
install /host/berthd /usr/local/sbin/
install -m 644 /host/berthd.socket /host/berthd.service /etc/systemd/system/
modprobe -a igb igbvf
echo 4 >{NIC}/sriov_numvfs
udevadm settle
"""


def numa_options(nodes):
    """-smp describes only equal sockets, so it starts one core and the others are plugged in as devices."""
    most = max(node.cores for node in nodes)
    options = ["-m", f"{sum(node.memory_mib for node in nodes)}M"]
    options += ["-smp", f"2,sockets={len(nodes)},cores={most},threads=2,maxcpus={len(nodes) * most * 2}"]
    for node, size in enumerate(nodes):
        options += ["-object", f"memory-backend-ram,id=ram{node},size={size.memory_mib}M"]
        options += ["-numa", f"node,nodeid={node},memdev=ram{node}", "-numa", f"cpu,node-id={node},socket-id={node}"]
        for core in range(1 if node == 0 else 0, size.cores):
            for thread in (0, 1):
                options += ["-device", f"{CPU}-x86_64-cpu,socket-id={node},core-id={core},thread-id={thread}"]
    for one, other, distance in ((0, 1, 16), (1, 2, 22), (0, 2, 32)):
        if other < len(nodes):
            options += ["-numa", f"dist,src={one},dst={other},val={distance}"]
    return options


def qemu_command(image, build, folder, nodes):
    libraries = image / "qemu/usr/lib/x86_64-linux-gnu"
    pages = ",".join(f"{node}:{size.huge_pages}" for node, size in enumerate(nodes))
    kernel_line = (
        "root=/dev/vda rw console=ttyS0 quiet mitigations=off nowatchdog cryptomgr.notests no_timer_check "
        f"tsc=reliable hugepagesz=2M hugepages={pages} systemd.unit=test.target intel_iommu=on iommu=pt "
        # The tests that need the GPUs or cpufreq load their drivers, so that no boot waits for them.
        "modprobe.blacklist=bochs,virtio_gpu,acpi_cpufreq drm_kms_helper.fbdev_emulation=0 "
        "cpufreq.default_governor=performance"
    )
    (folder / "ssdt").write_bytes(acpi.frequencies(len(nodes) * max(node.cores for node in nodes) * 2))
    return [
        *(libraries / "ld-linux-x86-64.so.2", "--library-path", libraries, image / "qemu/usr/bin/qemu-system-x86_64"),
        *("-L", image / "qemu/usr/share/qemu", "-L", image / "qemu/usr/share/seabios"),
        *("-nodefaults", "-no-user-config", "-display", "none", "-serial", f"file:{folder}/console.log"),
        # With a thread for each of its CPUs on a small host, the guest's kernel sometimes stalls.
        *("-machine", "q35,sata=off,smbus=off,i8042=off", "-accel", "tcg,thread=single", "-cpu", CPU),
        *numa_options(nodes),
        *("-acpitable", f"sig=SSDT,data={folder}/ssdt"),
        *("-device", "intel-iommu,intremap=off"),
        *("-device", "virtio-gpu-pci,bus=pcie.0,addr=10.0", "-device", "bochs-display,bus=pcie.0,addr=11.0,romfile="),
        *("-device", "pxb-pcie,id=expander,bus=pcie.0,bus_nr=128,numa_node=0"),
        *("-device", "pcie-root-port,id=nic-port,bus=expander,chassis=1"),
        *("-netdev", "user,id=wire,restrict=on", "-device", "igb,bus=nic-port,netdev=wire,romfile="),
        *("-drive", f"file={image}/root.img,format=raw,if=none,id=root,snapshot=on"),
        *("-device", "virtio-blk-pci,drive=root,bus=pcie.0,num-queues=1"),
        *("-fsdev", f"local,id=host,path={build},security_model=none,readonly=on"),
        *("-device", "virtio-9p-pci,bus=pcie.0,fsdev=host,mount_tag=host"),
        *("-device", "virtio-serial-pci,bus=pcie.0,max_ports=2", "-device", "virtserialport,chardev=agent,name=agent"),
        *("-kernel", image / "vmlinuz", "-initrd", image / "initrd", "-append", kernel_line),
    ]


def until(condition):
    """Shell that waits for a condition, and fails if it seems never to come."""
    give_up = f"echo never true: {shlex.quote(condition)} >&2; exit 1"
    return f"turns=0; until {condition}; do [ $((turns += 1)) -lt 900 ] || {{ {give_up}; }}; sleep 0.1; done"


@dataclass
class Result:
    status: int
    out: str
    err: str


class Guest:
    def __init__(self, image, build, folder, more_options=(), nodes=UNEQUAL):
        self.console = folder / "console.log"
        near, far = socket.socketpair()
        with far:
            self.qemu = subprocess.Popen(
                [
                    *qemu_command(image, build, folder, nodes),
                    *more_options,
                    "-chardev",
                    f"socket,id=agent,fd={far.fileno()}",
                ],
                pass_fds=[far.fileno()],
                stdin=subprocess.DEVNULL,
                env={"QEMU_MODULE_DIR": str(image / "qemu/usr/lib/x86_64-linux-gnu/qemu"), "TMPDIR": str(folder)},
            )
        near.settimeout(PATIENCE_SECONDS)
        self.port = near.makefile("rwb")
        near.close()

    def send(self, script):
        self.port.write(json.dumps(script).encode() + b"\n")
        self.port.flush()

    def receive(self):
        line = self.port.readline()
        assert line, f"the guest has gone; see {self.console}"
        return json.loads(line)

    def await_boot(self):
        assert self.receive() == "ready"
        self.sh(SET_UP)

    def run(self, script, user=None):
        self.send(f"exec runuser -u {user} -- sh -ec {shlex.quote(script)}" if user else script)
        return Result(**self.receive())

    def sh(self, script, user=None):
        """The output of a script that has to succeed."""
        result = self.run(script, user)
        assert result.status == 0, f"exit {result.status}: {result.err}{result.out}"
        return result.out

    def until(self, condition):
        self.sh(until(condition))

    def json(self, script, user=None):
        return json.loads(self.sh(script, user))

    def lose_power(self):
        """Resets the machine without a sync, and waits for it to come back."""
        self.send("echo b >/proc/sysrq-trigger")
        self.await_boot()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.qemu.kill()
        self.qemu.wait()
        self.port.close()
