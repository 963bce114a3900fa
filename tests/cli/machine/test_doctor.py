"""berth doctor on made-up hosts. tests/guest runs its fixes on a real kernel."""

import json
import os
import re
import shutil
import subprocess

import pytest

from support.program import EXAMPLES

NODES = [{"socket": node, "cores": 4, "memory": "8G", "hugepages": {"2Mi": 64}} for node in (0, 1)]
POOL = "/sys/devices/system/node/node{}/hugepages/hugepages-{}kB/nr_hugepages"
CGROUP = "/sys/fs/cgroup"
SOCKET = "/nonexistent/berthd.sock"
BALANCING = "/proc/sys/kernel/numa_balancing"
KUBELET_CONFIG = """kind: KubeletConfiguration
cpuManagerPolicy: static
cpuManagerPolicyOptions:
  full-pcpus-only: "true"
reservedSystemCPUs: "0"
memoryManagerPolicy: Static
evictionHard:
  memory.available: 100Mi
"""


class Host:
    """At first it has nothing to mend."""

    def __init__(self, berth):
        self.berth = berth
        berth.env["BERTH_CONFIG"] = berth.file({"berthd": {"socket": SOCKET}})
        self.root = berth.folder / "copy[1]"
        self.machine = {"name": "host", "numa": NODES}
        self.write("/run/systemd/system/unit", "")
        self.write(SOCKET, "")
        self.write(BALANCING, 0)
        for name in ("controllers", "subtree_control"):
            self.write(f"{CGROUP}/cgroup.{name}", "cpuset cpu memory hugetlb")
        for size, pages in ((64, 0), (2048, 64), (1048576, 0)):
            self.write(f"/sys/kernel/mm/hugepages/hugepages-{size}kB/nr_hugepages", 2 * pages)
            for node in (0, 1):
                self.write(POOL.format(node, size), pages)
        self.start(1, "init")

    def path(self, name):
        return self.root / name.lstrip("/")

    def write(self, name, content):
        self.path(name).parent.mkdir(parents=True, exist_ok=True)
        self.path(name).write_text(f"{content}\n")

    def start(self, pid, *words, uid=0):
        self.write(f"/proc/{pid}/comm", words[0])
        self.write(f"/proc/{pid}/status", f"Name:\t{words[0]}\nUid:\t{uid}\t{uid}\t{uid}\t{uid}")
        self.path(f"/proc/{pid}/cmdline").write_text("".join(f"{word}\0" for word in words))

    def options(self):
        return ["--machine", self.machine, "--root", self.root]

    def findings(self, status=0):
        return self.berth.json("doctor", *self.options(), status=status)

    def finding(self, check, verdict):
        found = self.findings(status=int(verdict == "conflict"))
        assert [(one["check"], one["verdict"]) for one in found if one["verdict"] != "ok"] == (
            [] if verdict == "ok" else [(check, verdict)]
        )
        return next(one for one in found if (one["check"], one["verdict"]) == (check, verdict))

    def mend(self, finding, status=0, **variables):
        """Runs the fix on the copy, with no tool that could reach this host. Returns the calls of the others."""
        tools = self.berth.folder / "tools"
        tools.mkdir(exist_ok=True)
        for tool in {"sed", "rm", "mkdir"} - set(os.listdir(tools)):
            (tools / tool).symlink_to(shutil.which(tool))
        stubs = "".join(f'{tool}() {{ echo {tool} "$@"; }}\n' for tool in ("systemctl", "update-grub"))
        script = stubs + re.sub(r"(?<=[ >'])/(?=(proc|sys|etc|var)/)", "./", "\n".join(finding["fix"]))
        options = {"cwd": self.root, "env": {"PATH": str(tools)} | variables, "capture_output": True, "text": True}
        done = subprocess.run([shutil.which("bash"), "--norc", "-ec", script], check=False, **options)
        assert bool(done.returncode) == bool(status), done.stderr
        return done.stdout.splitlines()


@pytest.fixture
def host(berth):
    return Host(berth)


def test_a_sound_host(host):
    checks = ["cgroup", "delegation", "hugetlb", "hugepages", "balancing", "locality", "interrupts", "kubelet", "slurm"]
    found = host.findings()
    assert [(one["check"], one["verdict"], one["fix"]) for one in found] == [(check, "ok", []) for check in checks]
    assert not host.berth.state.exists()


def test_the_text_has_all_that_json_has(host):
    host.write(BALANCING, 1)
    host.write(POOL.format(1, 2048), 0)
    due = []
    for one in host.findings():
        due.append(f"{one['verdict']:9}{one['check']:12}{one['reason']}")
        due += [f"    # {one['advice']}"] * bool(one["advice"]) + [f"    {command}" for command in one["fix"]]
    assert host.berth.run("doctor", *host.options()).stdout.splitlines()[:-2] == due


def test_cgroup_v1_needs_another_kernel_command_line(host):
    host.path(f"{CGROUP}/cgroup.controllers").unlink()
    assert host.finding("cgroup", "warning")["fix"] == [f"mount -t cgroup2 none {CGROUP}"]
    host.write(f"{CGROUP}/cpuset/cgroup.procs", 1)
    found = host.finding("cgroup", "warning")
    assert "cgroup v1" in found["reason"]
    assert "systemd.unified_cgroup_hierarchy=1" in found["advice"]
    assert found["fix"] == []
    host.write("/usr/sbin/update-grub", "")
    host.write("/etc/default/grub", 'GRUB_CMDLINE_LINUX_DEFAULT="quiet"')
    assert host.mend(host.finding("cgroup", "warning")) == ["update-grub"]
    line = host.mend({"fix": [". /etc/default/grub", "echo $GRUB_CMDLINE_LINUX_DEFAULT"]})
    assert line == ["quiet systemd.unified_cgroup_hierarchy=1 cgroup_no_v1=all"]
    host.write("/usr/sbin/grubby", "")
    assert host.finding("cgroup", "warning")["fix"][0].startswith("grubby --update-kernel=ALL --args=")


def test_a_missing_controller_is_traced_to_its_cause(host):
    host.write(f"{CGROUP}/cgroup.controllers", "cpuset cpu")
    found = host.finding("cgroup", "warning")
    assert "the memory controller" in found["reason"]
    assert "container" in found["advice"]
    host.write("/proc/cgroups", "cpuset\t0\t1\t1\nmemory\t4\t9\t1")
    assert "cgroup_no_v1=all" in host.finding("cgroup", "warning")["advice"]
    host.write("/proc/cmdline", "quiet cgroup_disable=memory")
    host.write("/usr/sbin/update-grub", "")
    host.write("/etc/default/grub", 'GRUB_CMDLINE_LINUX="quiet cgroup_disable=memory"')
    host.mend(host.finding("cgroup", "warning"))
    assert host.path("/etc/default/grub").read_text() == 'GRUB_CMDLINE_LINUX="quiet "\n'


def test_users_need_berthd(host):
    host.path(SOCKET).unlink()
    assert host.finding("delegation", "warning")["fix"] == ["systemctl enable --now berthd.socket berthd.service"]
    shutil.rmtree(host.path("/run/systemd"))
    assert host.finding("delegation", "warning")["fix"] == ["setsid --fork berthd"]
    host.start(7, "berth-kube", "agent")
    assert "delegation" not in [one["check"] for one in host.findings()]


def test_a_berthd_that_is_told_to_use_affinity(host):
    host.berth.env["BERTH_CONFIG"] = host.berth.file({"berthd": {"socket": SOCKET}, "enforce": "affinity"})
    assert "enforce: affinity" in host.finding("delegation", "warning")["advice"]


def test_the_hugetlb_controller(host):
    host.write(f"{CGROUP}/cgroup.subtree_control", "cpuset memory")
    assert host.finding("hugetlb", "warning")["fix"] == [f"echo +hugetlb >{CGROUP}/cgroup.subtree_control"]
    shutil.rmtree(host.path("/run/systemd"))
    host.finding("hugetlb", "ok")
    host.write(f"{CGROUP}/cgroup.controllers", "cpuset memory")
    assert "no hugetlb controller" in host.finding("hugetlb", "warning")["reason"]


@pytest.mark.parametrize(
    ("pages", "reason", "mended"),
    [
        ({(1, 2048): 0}, "2Mi pages on node 0 but none on node 1", "each node has 64 pages of 2Mi"),
        ({(0, 2048): 0, (1, 2048): 0}, "no node with CPUs has huge pages", "each node has 512 pages of 2Mi"),
        ({(1, 1048576): 6}, "1Gi pages on node 1 but none on node 0", "each node has 2 to 6 pages of 1Gi"),
    ],
)
def test_nodes_without_huge_pages(host, pages, reason, mended):
    for pool, count in pages.items():
        host.write(POOL.format(*pool), count)
    found = host.finding("hugepages", "warning")
    assert reason in found["reason"]
    host.mend(found)
    host.finding("hugepages", "ok")
    assert mended in [one["reason"] for one in host.findings()]


def test_a_node_without_cpus_needs_no_huge_pages(host):
    host.machine["numa"] = [*NODES, {"kind": "cxl", "near": 1, "memory": "8G"}]
    host.write(POOL.format(2, 2048), 0)
    host.finding("hugepages", "ok")


def test_numa_balancing(host):
    host.write(BALANCING, 1)
    host.path("/etc/sysctl.d").mkdir(parents=True)
    host.mend(host.finding("balancing", "warning"))
    host.finding("balancing", "ok")
    assert host.path("/etc/sysctl.d/60-berth.conf").read_text() == "kernel.numa_balancing=0\n"
    host.write(BALANCING, 1)
    host.machine["numa"] = NODES[:1]
    assert "one node" in host.finding("balancing", "ok")["reason"]


def test_devices_of_unknown_locality(host):
    odd = 'it\'s $(echo x) "y": z'
    host.machine["devices"] = [
        {"name": "gpu0", "kind": "gpu", "numa": 0},
        {"name": "ens1", "kind": "nic", "pci": "0000:81:00.0", "vfs": 2},
        {"name": odd, "kind": "fpga"},
    ]
    found = host.finding("locality", "warning")
    assert f"no node for ens1, {odd}, so" in found["reason"]
    assert found["fix"] == [], "nothing can be added to the end of JSON"
    config = f"# The site.\nberthd: {{socket: {SOCKET}}}"
    host.berth.file(config, "config.yaml")
    host.berth.env["BERTH_CONFIG"] = "config.yaml"
    found = host.finding("locality", "warning")
    found["fix"].insert(0, "cd ..")
    host.mend(found, status=1, NODE1="1")
    assert (host.berth.folder / "config.yaml").read_text() == config
    host.mend(found, NODE1="1", NODE2="0")
    host.finding("locality", "ok")
    nodes = {device["name"]: device["numa"] for device in host.berth.json("topo", *host.options()[:2])["devices"]}
    assert nodes == {"gpu0": [0], "ens1": [1], "ens1v0": [1], "ens1v1": [1], odd: [0]}


def test_interrupts_on_granted_cores(host):
    def affinities():
        return {number: host.path(f"/proc/irq/{number}/smp_affinity_list").read_text().strip() for number in before}

    host.berth.run("alloc", "--machine", host.machine, "--name", "job", "--cpu-list", "2-3")
    host.finding("interrupts", "unknown")
    before = {1: "0-7", 9: "0-3", 10: "2", 11: "4-7", 12: "3"}
    for number, cpus in before.items():
        host.write(f"/proc/irq/{number}/smp_affinity_list", cpus)
    host.path("/proc/irq/12/smp_affinity_list").chmod(0o444)
    host.start(7, "irqbalance")
    found = host.finding("interrupts", "warning")
    assert found["reason"] == "3 movable interrupts may run on granted CPUs 2-3"
    assert affinities() == before
    assert host.mend(found) == ["systemctl stop irqbalance.service"]
    assert affinities() == {1: "0-1,4-7", 9: "0-1", 10: "0-1,4-7", 11: "4-7", 12: "3"}
    host.finding("interrupts", "ok")
    host.berth.run("alloc", "--machine", host.machine, "--name", "rest", "--cores", 6)
    assert host.finding("interrupts", "warning")["fix"] == []


def test_a_kubelet_that_pins(host):
    host.start(7, "kubelet", "--config", "/etc/kube config.yaml", "--root-dir=/var/k8s")
    host.write("/etc/kube config.yaml", KUBELET_CONFIG)
    host.write("/var/k8s/cpu_manager_state", json.dumps({"policyName": "none"}))
    assert host.finding("kubelet", "ok")["reason"] == "the kubelet pins no pods"
    host.write("/var/k8s/cpu_manager_state", '{"policyName":"static","defaultCpuSet":"0-7"}')
    host.write("/var/k8s/memory_manager_state", '{"policyName":"Static"}')
    found = host.finding("kubelet", "conflict")
    assert "CPUs and memory" in found["reason"]
    assert host.mend(found) == ["systemctl stop kubelet.service", "systemctl start kubelet.service"]
    assert host.path("/etc/kube config.yaml").read_text() == (
        'kind: KubeletConfiguration\nreservedSystemCPUs: "0"\nevictionHard:\n  memory.available: 100Mi\n\n'
    )
    host.finding("kubelet", "ok")


def test_a_kubelet_that_cannot_be_mended_in_its_file(host):
    host.write("/var/lib/kubelet/cpu_manager_state", '{"policyName":"static"}')
    assert "no kubelet is seen" in host.finding("kubelet", "warning")["reason"]
    host.write("/etc/kubelet.yaml", KUBELET_CONFIG)
    host.start(7, "kubelet", "--config=/etc/kubelet.yaml", "--cpu-manager-policy", "static")
    found = host.finding("kubelet", "conflict")
    assert "to none" in found["advice"]
    assert [command.split()[0] for command in found["fix"]] == ["rm"]


def test_a_users_process_cannot_pose_as_a_service(host):
    host.start(7, "kubelet", "--root-dir=/home/user", uid=1000)
    host.start(8, "slurmd", uid=1000)
    host.write("/home/user/cpu_manager_state", '{"policyName":"static"}')
    assert host.finding("kubelet", "ok")["reason"] == "no kubelet runs"


def test_what_cannot_be_read_is_not_called_sound(host):
    host.path("/var/lib/kubelet/cpu_manager_state").mkdir(parents=True)
    assert "cannot read /var/lib/kubelet/cpu_manager_state" in host.finding("kubelet", "unknown")["reason"]
    shutil.rmtree(host.path("/var"))
    shutil.rmtree(host.path("/proc/1"))
    assert [one["check"] for one in host.findings() if one["verdict"] == "unknown"] == ["kubelet", "slurm"]


@pytest.mark.parametrize(
    ("setting", "stack"),
    [("", "/etc/slurm/plugstack.conf"), ("PlugStackConfig=/etc/stack # ours", "/etc/stack")],
)
def test_a_slurm_that_pins(host, setting, stack):
    host.start(7, "slurmd", "-D")
    host.write("/etc/slurm/slurm.conf", "#TaskPlugin=task/affinity\nTaskPlugin=task/none")
    assert host.finding("slurm", "warning")["fix"] == ["systemctl disable --now slurmd.service"]
    host.write("/etc/slurm/slurm.conf", f"taskplugin=task/cgroup,task/affinity\n{setting}")
    host.write("/usr/lib/x86_64-linux-gnu/berth/spank_berth.so", "")
    for _ in range(2):
        assert host.mend(host.finding("slurm", "conflict")) == ["systemctl restart slurmd.service"]
    assert host.path(stack).read_text() == "\nrequired /usr/lib/x86_64-linux-gnu/berth/spank_berth.so\n"
    host.write("/var/lib/berth/slurm-host", "")
    assert "Slurm alone" in host.finding("slurm", "ok")["reason"]


def test_a_host_that_has_left_slurm(host):
    host.write("/var/lib/berth/slurm-host", "")
    host.mend(host.finding("slurm", "warning"))
    host.finding("slurm", "ok")


def test_words_from_the_host_stay_text(host):
    host.start(7, "kubelet", "--root-dir=/var/\033[2J;x")
    host.write("/var/\033[2J;x/cpu_manager_state", '{"policyName":"static"}')
    text = host.berth.run("doctor", *host.options(), status=1).stdout
    assert "\033" not in text
    assert "rm -f '/var/\\x1b[2J;x/cpu_manager_state'" in text


def test_this_host(berth, either_way):
    berth.run("alloc", "--name", "job", "--cpus", 1, "--smt", "share")
    done = berth.run("doctor", "--json", status=None)
    found = {one["check"]: one for one in json.loads(done.stdout)}
    assert done.returncode == any(one["verdict"] == "conflict" for one in found.values())
    assert {"binding", "cgroup", "hugepages", "balancing", "locality", "kubelet", "slurm"} <= set(found)
    assert re.search("granted CPU|does not show", found["interrupts"]["reason"])


def test_what_cannot_be_examined(host):
    berth = host.berth
    assert "add --root" in berth.error("doctor", "--machine", host.machine)
    assert "needs --machine" in berth.error("doctor", "--root", host.root)
    assert "expected proc and sys in nowhere" in berth.error("doctor", "--machine", host.machine, "--root", "nowhere")
    assert "cluster" in berth.error("doctor", "--machine", EXAMPLES / "campus.yaml", "--root", host.root)


@pytest.fixture
def node(host):
    """A host that is set up as the guide to Kubernetes says."""
    host.start(10, "kubelet", "--config=/etc/kubelet.yaml")
    host.start(11, "containerd")
    host.start(12, "99-berth-gate")
    host.write("/etc/kubelet.yaml", 'topologyManagerPolicy: none\nreservedSystemCPUs: "0,1"')
    host.write("/etc/containerd/config.toml", "  disable_hugetlb_controller = false")
    host.write("/var/run/nri/nri.sock", "")
    host.write("/opt/nri/plugins/99-berth-gate", "")
    return host


def test_a_runtime_without_its_settings(node):
    node.finding("runtime", "ok")
    node.write("/etc/containerd/config.toml", "# disable_hugetlb_controller = false")
    assert "disable_hugetlb_controller = false" in node.finding("runtime", "warning")["advice"]
    node.start(11, "crio")
    assert "infra_ctr_cpuset" in node.finding("runtime", "warning")["advice"]
    node.write("/etc/crio/crio.conf.d/99-berth.conf", 'infra_ctr_cpuset = "0-1"')
    node.finding("runtime", "ok")
    node.path("/var/run/nri/nri.sock").unlink()
    assert "enable_nri" in node.finding("runtime", "warning")["advice"]


def test_a_gate_that_does_not_run(node):
    shutil.rmtree(node.path("/proc/12"))
    assert node.finding("gate", "warning")["fix"] == ["systemctl restart containerd.service"]
    node.path("/opt/nri/plugins/99-berth-gate").unlink()
    assert "has not installed" in node.finding("gate", "warning")["reason"]


def test_a_kubelet_whose_settings_differ_from_berths(node):
    node.berth.env["BERTH_CONFIG"] = node.berth.file({"berthd": {"socket": SOCKET}, "reserved": {"cpus": "0-1"}})
    node.finding("reserved", "ok")
    node.write("/etc/kubelet.yaml", '{"topologyManagerPolicy": "restricted", "reservedSystemCPUs": "0-1"}')
    node.finding("topology", "warning")
    node.start(10, "kubelet", "--reserved-cpus=2")
    assert '"0-1"' in node.finding("reserved", "warning")["advice"]
