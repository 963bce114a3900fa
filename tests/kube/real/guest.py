"""The NUMA guest as the one Node of a cluster, with a real kubelet and runtime."""

import contextlib
import json
import re
import shlex
import shutil
import sys
import time
from pathlib import Path

from guest.kernel import HUGE, ORDINARY
from guest.machine import PATIENCE_SECONDS, Guest
from kube.real import guide
from kube.real.control_plane import NAMESPACE, SERVICE_ADDRESS, ControlPlane
from kube.real.runtimes import FOLDER, RUNTIME
from support.program import BUILD, ROOT, ids

HERE = Path(__file__).resolve().parent
NODE = "guest"
NODE_ADDRESS = "10.96.0.15"
VF = "example.com/fronthaul"
WORKLOAD_IMAGE, AGENT_IMAGE = "localhost/workload:test", "localhost/berth:test"
# Not on node 0, which then has room for a pod beside its NIC.
RESERVED_CPUS = "12-13"
CONTROLLERS = (
    "daemonset,deployment,replicaset,garbagecollector,resource-claim-controller,serviceaccount,root-ca-cert-publisher"
)
# One thread emulates all CPUs, so a service that uses many only waits for itself.
ONE_CPU = "AllowedCPUs=13"
# Memory is plentiful here, and collecting garbage is emulated too.
LAZY_COLLECTOR = "Environment=GOGC=400"
# A workload is its container's first process, which SIGTERM does not end, so each would wait out its grace period.
WORKLOAD_CONFIG = {"Entrypoint": ["sleep", "inf"], "StopSignal": "SIGKILL"}
PODS = "/api/v1/namespaces/default/pods"

KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "cgroupDriver": "systemd",
    "containerRuntimeEndpoint": f"unix://{RUNTIME.socket}",
    "reservedSystemCPUs": RESERVED_CPUS,
    # With no threshold to watch, the kubelet does not gather every container's statistics each ten seconds.
    "evictionHard": {"memory.available": "0%"},
    "systemReserved": {"memory": "100Mi"},
    # A new Node's VFs show only at the next update.
    "nodeStatusUpdateFrequency": "4s",
    "nodeStatusReportFrequency": "5m",
    "enableServer": False,
    "authentication": {"webhook": {"enabled": False}},
    "authorization": {"mode": "AlwaysAllow"},
    "makeIPTablesUtilChains": False,
    "localStorageCapacityIsolation": False,
    "runtimeRequestTimeout": "10m",
}


def import_image(name, config, *programs):
    return shlex.join(["/kube/import_image.sh", name, json.dumps(config | {"Env": ["PATH=/usr/bin"]}), *programs])


AT_EACH_BOOT = f"""
mkdir -p /kube
mount -t 9p -o trans=virtio,version=9p2000.L,msize=512000,ro,cache=loose kube /kube
echo 127.0.0.1 localhost {NODE} >/etc/hosts
rm -f /etc/resolv.conf
touch /etc/resolv.conf
modprobe -a virtio_net overlay
udevadm settle
cable=$(ls /sys/bus/virtio/drivers/virtio_net/virtio*/net)
ip address add {NODE_ADDRESS}/24 dev $cable
ip link set $cable up
"""

# As the runtimes' own units, this leaves the containers running when it stops.
SET_UP = f"""
[ ! -d /kube/runtime ] || install /kube/runtime/* /usr/local/bin/
{RUNTIME.set_up}
printf '%s\\n' '[Service]' Type=notify Delegate=yes KillMode=process OOMScoreAdjust=-999 TimeoutSec=infinity \\
    {ONE_CPU} {LAZY_COLLECTOR} "ExecStart=$(command -v {RUNTIME.service})" \\
    >/etc/systemd/system/{RUNTIME.service}.service
systemctl daemon-reload
systemctl start {RUNTIME.service}
{import_image(WORKLOAD_IMAGE, WORKLOAD_CONFIG, "/usr/bin/busybox", "/usr/local/bin/toucher")}
"""


def qemu_options(share, port):
    """A folder, and a NIC that reaches only the API server, at the address where pods look for it."""
    relay = shlex.join([sys.executable, "-IS", str(HERE / "guest_relay.py"), str(port)])
    network = f"user,id=cluster,restrict=on,ipv6=off,net=10.96.0.0/24,guestfwd=tcp:{SERVICE_ADDRESS}:443-cmd:{relay}"
    return [
        *("-netdev", network, "-device", "virtio-net-pci,bus=pcie.0,netdev=cluster,romfile="),
        *("-fsdev", f"local,id=kube,path={share},security_model=none,readonly=on"),
        *("-device", "virtio-9p-pci,bus=pcie.0,fsdev=kube,mount_tag=kube"),
    ]


def container_status(pod):
    return pod["status"].get("containerStatuses", [{}])[0]


def is_running(pod):
    return "running" in container_status(pod).get("state", {})


class Container:
    """A pod's container, seen from inside. Its first process is a toucher."""

    def __init__(self, guest, pod, index=0):
        self.guest, self.pod = guest, pod
        self.name = pod["metadata"]["name"]
        self.id = pod["status"]["containerStatuses"][index]["containerID"].split("://")[1]
        self.locate = f"""
            read pid <{RUNTIME.pid_file.format(self.id)} || [ "$pid" ]
            read line </proc/$pid/cgroup
            cgroup=/sys/fs/cgroup${{line#0::}}
        """

    def run(self, script):
        """In its cgroup, namespaces and environment, as `runc exec` would, which is slow under emulation."""
        return self.guest.run(
            f"""{self.locate}
            echo $$ >$cgroup/cgroup.procs
            exec env -i $(tr '\\0' ' ' </proc/$pid/environ) \\
                /usr/bin/nsenter --target $pid --mount --pid --root --wd sh -ec {shlex.quote(script)}
            """
        )

    def look(self):
        """The CPUs that it gets when it asks for all, its memory nodes, where its pages are, and its VFs' nodes."""
        result = self.run(
            """
            until [ -s /tmp/touched ]; do sleep 0.2; done
            taskset -c 0-13 cat /proc/self/status
            cat /proc/1/status /proc/1/numa_maps
            for vf in $PCIDEVICE_EXAMPLE_COM_FRONTHAUL; do echo vf $vf $(cat /sys/bus/pci/devices/$vf/numa_node); done
            """
        )
        assert result.status == 0, result

        def allowed(what):
            return set().union(*map(ids, re.findall(rf"^{what}_allowed_list:\s+(\S+)", result.out, re.M)))

        def pages(address):
            mapping = "".join(re.findall(rf"^{address} .*", result.out, re.M))
            return {int(node): int(count) for node, count in re.findall(r" N(\d+)=(\d+)", mapping)}

        return {
            "cpus": allowed("Cpus"),
            "mems": allowed("Mems"),
            "memory": set(pages(ORDINARY)),
            "huge_pages": pages(HUGE),
            "vfs": {address: int(node) for address, node in re.findall(r"^vf (\S+) (\d+)", result.out, re.M)},
        }

    @property
    def cgroup(self):
        return self.guest.sh(f"{self.locate} echo $cgroup").strip()

    @property
    def quotas(self):
        """Of the container and of its pod."""
        return self.guest.sh(f"{self.locate} cd $cgroup; cut -d ' ' -f 1 cpu.max ../cpu.max").split()


class Cluster:
    def __init__(self, plane, guest, share):
        self.plane, self.guest, self.share = plane, guest, share

    def until(self, condition, what, pause=0.25):
        """Returns the condition's first true value. The limit only ends a test that has failed."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not (value := condition()):
            assert time.monotonic() < deadline, f"gave up waiting for {what}\n{self.describe()}"
            time.sleep(pause)
        return value

    def until_in_guest(self, condition, what):
        """For a condition that takes the guest's time from what is being waited for."""
        return self.until(condition, what, pause=1)

    def describe(self):
        logs = self.guest.run(
            "grep -v filesystem /var/log/kubelet.log | tail; tail -n 20 /var/log/pods/berth-*/*/*.log"
        ).out
        return self.plane.kubectl("get", "pods,events", "--all-namespaces") + logs

    # ---- The Node ----

    def start_kubelet(self, vfs=4, **settings):
        """As if the Node were new."""
        self.delete()
        self.guest.sh(
            f"""
            if systemctl --quiet is-active kubelet; then
                {guide.block("sh", "systemctl stop kubelet")}
                systemctl stop device-plugin || true
                rm -r /var/lib/kubelet/device-plugins
            fi
            echo {shlex.quote(json.dumps(KUBELET | settings))} >/etc/kubelet.json
            """
        )
        self.plane.kubectl("delete", "node", NODE, "--ignore-not-found")
        self.run_kubelet()
        self.await_vfs(vfs)

    def await_vfs(self, count):
        self.until(lambda: self.node().get("status", {}).get("allocatable", {}).get(VF) == str(count), f"{count} VFs")

    def restart_runtime(self):
        self.guest.sh(f"systemctl restart {RUNTIME.service}")

    def reboot(self):
        self.guest.sh("sync")
        self.guest.lose_power()
        self.guest.sh(f"{AT_EACH_BOOT} systemctl start {RUNTIME.service}")
        self.run_kubelet()

    def run_kubelet(self):
        self.guest.sh(
            f"""
            systemd-run --quiet --collect --unit kubelet -p StandardOutput=append:/var/log/kubelet.log \\
                -p {ONE_CPU} -p {LAZY_COLLECTOR} /kube/kubelet --config /etc/kubelet.json \\
                --kubeconfig /kube/kubelet.kubeconfig --node-ip {NODE_ADDRESS} --housekeeping-interval 1m
            """
        )
        self.run_python("device-plugin", "-m support.device_plugin /var/lib/kubelet/device-plugins")

    def run_python(self, unit, arguments):
        self.guest.sh(f"systemd-run --quiet --collect --unit {unit} -E PYTHONPATH=/kube python3 {arguments}")

    def node(self):
        return next(iter(self.plane.call("GET", "/api/v1/nodes")["items"]), {})

    # ---- The agent ----

    def deploy_agent(self):
        """The shipped DaemonSet, with an image of the program under test. As in the guide, the runtime restarts."""
        self.guest.sh("install /host/berth-gate-static /tmp/berth-gate")
        self.guest.sh(import_image(AGENT_IMAGE, {}, "/host/berth-kube", "/tmp/berth-gate"))
        # The kubelet probes readiness as soon as this passes, and otherwise only each ten seconds.
        ready = {"host": "127.0.0.1", "port": 10281, "path": "/readyz"}
        probe = {"httpGet": ready, "periodSeconds": 1, "failureThreshold": PATIENCE_SECONDS}
        agent = {"name": "agent", "image": AGENT_IMAGE, "imagePullPolicy": "Never", "startupProbe": probe}
        self.patch_agent({"containers": [agent], "nodeSelector": {"kubernetes.io/os": "linux"}})
        self.until(lambda: "restart the container runtime" in self.published().get("unready", ""), "the agent to start")
        self.guest.sh(guide.command("systemctl restart containerd").replace("containerd", RUNTIME.service))
        self.await_agent()

    def published(self):
        return json.loads(self.node()["metadata"].get("annotations", {}).get("berth/grants", "{}"))

    def patch_agent(self, spec):
        patch = json.dumps({"spec": {"template": {"spec": spec}}})
        self.plane.kubectl("patch", "--namespace", NAMESPACE, "daemonset/berth-agent", "--patch", patch)

    def pods_of(self, component):
        selector = f"app.kubernetes.io/component={component}"
        return self.plane.call("GET", f"/api/v1/namespaces/{NAMESPACE}/pods?labelSelector={selector}")["items"]

    def agents(self):
        return self.pods_of("agent")

    def await_ready(self, component, restarts=0):
        def is_ready(status):
            return status.get("ready") and status["restartCount"] >= restarts

        self.until(lambda: any(is_ready(container_status(pod)) for pod in self.pods_of(component)), f"the {component}")

    def await_agent(self, restarts=0):
        self.await_ready("agent", restarts)

    def remove_agent(self):
        self.patch_agent({"nodeSelector": {"kubernetes.io/os": "none"}})
        self.until(lambda: not self.agents(), "the agent to go")

    def resume_agent(self):
        self.patch_agent({"nodeSelector": {"kubernetes.io/os": "linux"}})
        self.await_agent()

    # ---- Pods ----

    def pod(self, name):
        return self.plane.call("GET", f"{PODS}/{name}")

    def pods(self, app=None):
        return self.plane.call("GET", f"{PODS}?labelSelector=app={app}" if app else PODS)["items"]

    def events(self, name):
        path = f"/api/v1/namespaces/default/events?fieldSelector=involvedObject.uid={self.pod(name)['metadata']['uid']}"
        return self.plane.call("GET", path)["items"]

    def running(self, app, count=1):
        """The containers of an app, once that many run."""

        def all_of_them():
            pods = list(filter(is_running, self.pods(app)))
            return len(pods) == count and pods

        return [Container(self.guest, pod) for pod in self.until(all_of_them, f"{count} of {app} to run")]

    def await_refusal(self, name, words):
        """The scheduler's first reason may rest on an earlier state of the Node."""

        def is_refused():
            conditions = self.pod(name)["status"].get("conditions", [])
            return any(each.get("reason") == "Unschedulable" and words in each["message"] for each in conditions)

        self.until(is_refused, f"the scheduler to refuse {name} with {words!r}")

    def why_waiting(self, name):
        """The runtime's reason not to create the pod's container."""

        def reason():
            waiting = container_status(self.pod(name)).get("state", {}).get("waiting", {})
            return waiting.get("reason") == "CreateContainerError" and waiting["message"]

        return self.until(reason, f"the runtime to refuse {name}")

    def delete(self, *apps):
        """Without names, all."""
        which = f"--selector=app in ({','.join(apps)})" if apps else "--all"
        self.plane.kubectl("delete", "deployments,pods", which, "--wait=false")
        self.until(lambda: not any(self.pods(app) for app in apps or [None]), "pods to go")


def prepare(cluster):
    """The control plane as in a real cluster, but berth's scheduler runs on the host, where it is not emulated."""
    plane = cluster.plane
    plane.install()
    plane.kubectl("delete", "--namespace", NAMESPACE, "deployment/berth-scheduler")
    cluster.remove_agent()
    daemons = plane.call("GET", f"/apis/apps/v1/namespaces/{NAMESPACE}/daemonsets/berth-agent")
    (site,) = (
        each["configMap"]["name"] for each in daemons["spec"]["template"]["spec"]["volumes"] if "configMap" in each
    )
    config = json.dumps({"reserved": {"cpus": RESERVED_CPUS}})
    plane.call("PATCH", f"/api/v1/namespaces/{NAMESPACE}/configmaps/{site}", {"data": {"config.yaml": config}})

    alone = (f"--kubeconfig={plane.admin}", "--secure-port=0", "--leader-elect=false", plane.feature_gates)
    plane.spawn("stock-scheduler", plane.programs / "kube-scheduler", *alone)
    plane.spawn(
        "controllers",
        plane.programs / "kube-controller-manager",
        *alone,
        f"--controllers={CONTROLLERS}",
        f"--root-ca-file={plane.ca}",
    )
    plane.until(lambda: plane.succeeds("GET", "/api/v1/namespaces/default/serviceaccounts/default"), "the controllers")
    shutil.copy(plane.kubeconfig("kubelet", plane.admin_token, f"{SERVICE_ADDRESS}:443"), cluster.share)


@contextlib.contextmanager
def open_cluster(programs, image, folder, hardware=(), features=""):
    """The runtime runs, and no kubelet yet. `hardware` are more options for QEMU."""
    share = folder / "share"
    shutil.copytree(HERE / "guest_files", share)
    shutil.copy(programs / "kubelet", share)
    if FOLDER:
        shutil.copytree(FOLDER, share / "runtime")
    for name in ("nri_model.py", "nri_probe.py"):
        shutil.copy(ROOT / "tests" / "support" / name, share)
    (share / "support").mkdir()
    for name in ("nri_model.py", "device_plugin.py"):
        shutil.copy(ROOT / "tests" / "support" / name, share / "support")
    plane = ControlPlane(programs, folder, with_controllers=True, features=features)
    try:
        with Guest(image, BUILD, folder, [*qemu_options(share, plane.port), *hardware]) as guest, plane:
            cluster = Cluster(plane, guest, share)
            prepare(cluster)
            guest.await_boot()
            guest.sh(AT_EACH_BOOT + SET_UP)
            yield cluster
    finally:
        shutil.rmtree(share)
