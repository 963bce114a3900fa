"""A real berth-kube agent between models of its runtime and of the API server. The test plays the kubelet."""

import contextlib
import itertools
import json
import re
import signal
import subprocess
import tempfile
import urllib.error
import urllib.request
import uuid
from pathlib import Path

from support.api_model import ApiModel, Call, Handler
from support.nri_model import Container, Runtime, Sandbox
from support.program import BUILD, ids, wait_until

NODE = "worker"
STRICT = "cpu=single-numa-node,memory=single-numa-node"

# CPUs 0-3 and 4-9. CPU 0 stays in the shared pool.
MACHINE = {
    "name": NODE,
    "numa": [
        {"id": 0, "socket": 0, "cores": 4, "memory": "8Gi", "hugepages": {"1Gi": 4}},
        {"id": 1, "socket": 1, "cores": 6, "memory": "8Gi", "hugepages": {"1Gi": 6}},
    ],
    "devices": [
        {"name": "west", "kind": "nic", "numa": 0, "vfs": 2},
        {"name": "east", "kind": "nic", "numa": 1, "vfs": 2},
    ],
}
NODE_CPUS = {"0": ids("0-3"), "1": ids("4-9")}
ALL_CPUS = ids("0-9")


def container(name="app", cpus=None, pages=0, devices=None, sidecar=False, mib=64):
    """Guaranteed if it has `cpus`. The pages are of 1Gi."""
    limits = {"memory": f"{mib}Mi"} | (devices or {})
    limits |= {"cpu": str(cpus)} if cpus else {}
    limits |= {"hugepages-1Gi": f"{pages}Gi"} if pages else {}
    spec = {"name": name, "resources": {"limits": limits, "requests": dict(limits)}}
    return spec | ({"restartPolicy": "Always"} if sidecar else {})


def pod(name, *containers, init=(), wishes=None, **single):
    annotations = {f"berth/{key}": value for key, value in (wishes or {}).items()}
    metadata = {"name": name, "namespace": "ran", "uid": str(uuid.uuid4()), "annotations": annotations}
    spec = {"nodeName": NODE, "initContainers": list(init), "containers": list(containers) or [container(**single)]}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec, "status": {"phase": "Pending"}}


def name_of(pod):
    return pod["metadata"]["name"]


def specs_of(pod):
    return {spec["name"]: spec for spec in pod["spec"]["initContainers"] + pod["spec"]["containers"]}


def cgroup_of(pod):
    """As the kubelet's systemd driver names it."""
    guaranteed = all("cpu" in spec["resources"]["limits"] for spec in specs_of(pod).values())
    return f"kubepods{'' if guaranteed else '-burstable'}-pod{pod['metadata']['uid'].replace('-', '_')}.slice"


class AgentHandler(Handler):
    def read_call(self):
        if "/nodes/" in self.path:
            return Call(
                "publish", {}, self.headers, json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            ), None
        call, subject = super().read_call()
        if "fieldSelector" in call.query and call.verb != "dra":
            assert call.query["fieldSelector"].startswith(f"spec.nodeName={NODE},")
        return call, subject


class AgentApi(ApiModel):
    """The API server of a cluster of one host, which also takes that Node's annotations."""

    def __init__(self):
        super().__init__()
        self.server.RequestHandlerClass = AgentHandler
        self.node_annotations = {}

    def kubeconfig(self):
        return {
            "current-context": "model",
            "contexts": [{"name": "model", "context": {"cluster": "model", "user": "model"}}],
            "clusters": [{"name": "model", "cluster": {"server": self.url}}],
            "users": [{"name": "model", "user": {}}],
        }

    def act(self, call, subject):
        if call.verb == "publish":
            self.node_annotations |= call.body["metadata"]["annotations"]
            return 200, {"metadata": {"name": NODE, "annotations": self.node_annotations}}
        return super().act(call, subject)

    def sync(self):
        with self.changed:
            self.version += 1
            version, self.frozen = self.version, False

        def caught_up():
            self.end_watches()
            return any(int(call.query["resourceVersion"]) >= version for call in self.calls("watch pods"))

        wait_until(caught_up, "the watch to catch up")

    def published(self, key):
        return json.loads(wait_until(lambda: self.node_annotations.get(f"berth/{key}"), "the Node's annotations"))

    def events_of(self, pod):
        events = [call.body for call in self.calls("event")]
        return [event for event in events if event["involvedObject"]["uid"] == pod["metadata"]["uid"]]

    def event_of(self, pod, reason):
        return wait_until(lambda: [each for each in self.events_of(pod) if each["reason"] == reason], reason)[0]

    def placement(self, pod):
        def annotation():
            return self.get("pods", name_of(pod))["metadata"]["annotations"].get("berth/placement")

        return json.loads(wait_until(annotation, "the placement"))


class Host(contextlib.ExitStack):
    """With no `api` the agent is standalone. On leaving, it checks that the agent ends cleanly."""

    def __init__(self, berth, api=None):
        super().__init__()
        self.berth, self.api = berth, api
        self.machine = berth.file(MACHINE)
        self.kubelet, self.cgroups = berth.folder / "kubelet", berth.folder / "cgroup"
        (self.kubelet / "device-plugins").mkdir(parents=True)
        self.cgroups.mkdir()
        self.log = berth.folder / "agent.log"
        # pytest's folders are too long for a socket's address.
        self.runtime = Runtime(Path(self.enter_context(tempfile.TemporaryDirectory(dir="/tmp"))) / "nri.sock")
        self.process = None
        self.serials = itertools.count()
        self.records = {"RegisteredDevices": {}, "PodDeviceEntries": []}
        self.callback(self.runtime.close)
        self.callback(self.stop_agent)

    # ---- The agent ----

    def site(self, **keys):
        return self.berth.file({"berthd": {"socket": "/nonexistent/berthd.sock"}} | keys)

    def configure(self, **keys):
        self.berth.env["BERTH_CONFIG"] = self.site(**keys)

    def launch(self, *options):
        command = [BUILD / "berth-kube", "agent", "--node", NODE, "--machine", self.machine, "--status", "127.0.0.1:0"]
        command += ["--nri-socket", self.runtime.path, "--kubelet-dir", self.kubelet]
        command += ["--cgroups", self.cgroups, "--state", self.berth.state, *options]
        command += ["--kubeconfig", self.berth.file(self.api.kubeconfig())] if self.api else ["--standalone"]
        with self.log.open("w") as log:
            self.process = subprocess.Popen(command, env=self.berth.env, stdin=subprocess.DEVNULL, stderr=log)

    def start(self):
        self.launch()
        self.runtime.connect()
        return self

    def stop_agent(self, how=signal.SIGTERM):
        if self.process:
            process, self.process = self.process, None
            process.send_signal(how)
            try:
                assert process.wait(60) == (0 if how == signal.SIGTERM else -how), self.log.read_text()
            finally:
                process.kill()
        # The agent may have connected again before it ended.
        self.runtime.close()
        self.runtime.listen()

    def kill_agent(self):
        self.stop_agent(signal.SIGKILL)

    def get(self, path):
        """The status and the text."""
        address = wait_until(lambda: re.search(r"status at (\S+)\n", self.log.read_text()), "the status server")[1]
        try:
            reply = urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
                f"http://{address}{path}", None, 30
            )
        except urllib.error.HTTPError as refusal:
            reply = refusal
        with reply:
            return reply.status, reply.read().decode()

    def metric(self, name):
        return int(re.search(rf"^berth_agent_{name} (\d+)$", self.get("/metrics")[1], re.MULTILINE)[1])

    def command(self, command, *arguments):
        return self.berth.run(command, "--machine", self.machine, *arguments).stdout

    def grants(self):
        return {grant["name"]: grant for grant in json.loads(self.command("list", "--json"))}

    def wait_for_grants(self, *names):
        wait_until(lambda: set(self.grants()) == {f"ran/{name}" for name in names}, f"grants of just {names}")

    # ---- The kubelet ----

    def write_records(self):
        draft = self.kubelet / "draft"
        draft.write_text(json.dumps({"Data": self.records, "Checksum": 1}))
        draft.rename(self.kubelet / "device-plugins" / "kubelet_internal_checkpoint")

    def register_devices(self, resource, *devices):
        self.records["RegisteredDevices"][resource] = devices
        self.write_records()

    def give_device(self, pod, resource, device):
        entry = {"PodUID": pod["metadata"]["uid"], "ContainerName": "app", "ResourceName": resource}
        self.records["PodDeviceEntries"].append(entry | {"DeviceIDs": {"-1": [device]}})
        self.write_records()

    def sandbox(self, pod):
        """The pod's, which is started if there is none."""
        metadata = pod["metadata"]
        for sandbox in self.runtime.sandboxes:
            if sandbox.uid == metadata["uid"]:
                return sandbox
        annotations = {"kubernetes.io/config.source": "api" if self.api else "file"} | metadata["annotations"]
        sandbox = Sandbox(
            f"{next(self.serials):064x}",
            name_of(pod),
            metadata["uid"],
            metadata["namespace"],
            cgroup_of(pod),
            annotations,
        )
        self.runtime.run_sandbox(sandbox)
        return sandbox

    def describe(self, pod, name="app", **more):
        """What the runtime makes of one of the pod's containers."""
        limits, sandbox = specs_of(pod)[name]["resources"]["limits"], self.sandbox(pod)
        cpus, identity = float(limits.get("cpu", 0)), f"{next(self.serials):064x}"
        fields = {
            "shares": max(int(cpus * 1024), 2),
            "quota": int(cpus * 100000),
            "memory": int(limits["memory"][:-2]) << 20,
            "huge": {"1GB": int(limits.get("hugepages-1Gi", "0Gi")[:-2]) << 30},
            "cgroups_path": f"{sandbox.cgroup_parent}:crio:{identity}",
        }
        return Container(identity, sandbox, name, **fields | more)

    def create(self, pod, name="app", **more):
        return self.runtime.run(self.describe(pod, name, **more))

    def run(self, pod, **more):
        """Binds a pod, and starts its container named app."""
        self.bind(pod)
        return self.create(pod, **more)

    def delete(self, pod):
        sandbox = self.sandbox(pod)
        self.runtime.stop_sandbox(sandbox)
        self.runtime.remove_sandbox(sandbox)
        if self.api:
            self.api.delete("pods", name_of(pod))

    def refresh(self):
        """Only a reply can carry updates, so this gives the agent something to reply to."""
        passing = pod(f"passing-{next(self.serials)}")
        self.run(passing)
        self.delete(passing)

    # ---- The API server ----

    def bind(self, pod):
        if self.api:
            self.api.put("pods", pod)

    def plan(self, pod, cpus, resources=None):
        """Gives the pod a plan on those CPUs, as the scheduler would."""
        others = ",".join(map(str, ALL_CPUS - ids(cpus)))
        site = self.site(reserved={"cpus": others}, kubernetes={"resources": resources or {}})
        idle = self.berth.env | {"BERTH_STATE": str(self.berth.folder / "idle")}
        answer = self.berth.json("plan", "--machine", self.machine, "--config", site, "--request", pod, env=idle)
        pod["metadata"]["annotations"]["berth/plan"] = json.dumps(answer)
        return pod
