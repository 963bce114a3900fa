"""A model of the kubelet's device manager and PodResources API, and a real berth-kube proxy in front of it.

kube/real/test_guest_devices.py holds the proxy to the real kubelet.
"""

import contextlib
import subprocess
import tempfile
import threading
from collections import defaultdict
from pathlib import Path

import grpc

from support.device_plugin import Plugin, connect, serve
from support.kube_host import NODE, name_of, specs_of
from support.nri_model import Message, encode
from support.program import BUILD, wait_until


def texts(message, number):
    return [each.decode() for each in message.fields[number]]


class Kubelet(contextlib.ExitStack):
    def __init__(self, host):
        super().__init__()
        self.host = host
        # pytest's folders are too long for a socket's address.
        short = Path(self.enter_context(tempfile.TemporaryDirectory(dir="/tmp")))
        self.folder, self.plugins = short / "kubelet", short / "plugins"
        self.folder.symlink_to(host.kubelet)
        self.plugins.mkdir()
        (self.folder / "pod-resources").mkdir()
        self.pods, self.given = {}, defaultdict(dict)  # by UID; the second then by container and resource
        self.channels, self.devices, self.servers = {}, {}, []
        self.lists_pods = True
        self.ended = {}  # pods whose devices the next List or admission frees
        self.forgotten = set()  # devices that it offers though a pod has them
        self.refusals = 0  # of List, as by the limit on its rate
        self.writing = threading.Lock()
        self.proxy = self.log = None
        self.callback(self.stop)
        self.callback(self.stop_proxy)

    def start(self):
        for socket in (self.folder / "device-plugins").glob("*.sock"):
            socket.unlink()
        lister = {"List": self.list_pods, "GetAllocatableResources": self.list_allocatable}
        self.servers = [
            serve(self.folder / "pod-resources/kubelet.sock", {"v1.PodResourcesLister": lister}),
            serve(self.folder / "device-plugins/kubelet.sock", {"v1beta1.Registration": {"Register": self.register}}),
        ]
        return self

    def stop(self):
        for server in self.servers:
            server.stop(None).wait()
        for channel in list(self.channels.values()):
            channel.close()
        wait_until(lambda: not self.devices, "the streams to end")

    # ---- What it serves ----

    def register(self, request, _):
        resource = request.text(3)
        channel = self.channels[resource] = connect(self.folder / "device-plugins" / request.text(2))

        def watch():
            with contextlib.suppress(grpc.RpcError, ValueError):
                for reply in channel.unary_stream("/v1beta1.DevicePlugin/ListAndWatch")(b""):
                    self.devices[resource] = {each.text(1): each for each in map(Message, Message(reply).fields[1])}
                    self.write_checkpoint()
            self.devices.pop(resource, None)

        threading.Thread(target=watch, daemon=True).start()
        return b""

    def healthy(self, resource):
        return {name for name, device in self.devices.get(resource, {}).items() if device.text(2) == "Healthy"}

    def list_allocatable(self, *_):
        return encode(
            {1: [{1: resource, 2: name} for resource in list(self.devices) for name in self.healthy(resource)]}
        )

    def list_pods(self, _, context):
        if self.refusals:
            self.refusals -= 1
            context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, "rejected by rate limit")
        self.ended.clear()

        def containers(uid, pod):
            names = [each["name"] for each in pod["spec"]["containers"]]
            return [
                {1: name, 2: [{1: key, 2: ids} for key, ids in self.given[uid].get(name, {}).items()]} for name in names
            ]

        pods = [
            {1: name_of(pod), 2: pod["metadata"]["namespace"], 3: containers(uid, pod)}
            for uid, pod in list(self.pods.items())
        ]
        return encode({1: pods if self.lists_pods else []})

    # ---- Admission ----

    def write_checkpoint(self):
        """Only what PodResources lacks, so that a test shows where berth reads the rest."""
        with self.writing:
            self.host.records["PodDeviceEntries"] = [
                {"PodUID": uid, "ContainerName": each["name"], "ResourceName": resource, "DeviceIDs": {"-1": ids}}
                for uid, pod in (self.pods | self.ended).items()
                for each in pod["spec"]["initContainers"]
                for resource, ids in self.given[uid].get(each["name"], {}).items()
            ]
            self.host.write_records()

    def call(self, resource, method, request):
        return Message(self.channels[resource].unary_unary(f"/v1beta1.DevicePlugin/{method}")(encode(request), 60))

    def pick(self, resource, count, reused):
        """Without a preference it takes the last devices, which berth never would."""
        self.ended.clear()
        taken = {name for uid in self.pods for own in self.given[uid].values() for name in own.get(resource, [])}
        free = sorted(self.healthy(resource) - (taken - self.forgotten), reverse=True)
        if len(reused) < count and self.call(resource, "GetDevicePluginOptions", {}).number(2):
            reply = self.call(resource, "GetPreferredAllocation", {1: {1: free + reused, 2: reused, 3: count}})
            free = [name for each in reply.fields[1] for name in texts(Message(each), 1) if name in free] + free
        picked = list(dict.fromkeys(reused + free))[:count]
        assert len(picked) == count, f"too few of {resource}"
        variable = Message(Message(self.call(resource, "Allocate", {1: {1: picked}}).fields[1][0]).fields[1][0])
        assert variable.text(2) == ",".join(picked)
        return picked

    def admit(self, pod):
        """Gives the devices of each container, by its name and then by resource."""
        uid = pod["metadata"]["uid"]
        self.pods[uid] = pod
        reusable = defaultdict(list)
        for name, spec in specs_of(pod).items():
            for resource, count in spec["resources"]["limits"].items():
                if "/" not in resource:
                    continue
                picked = self.pick(resource, count, reusable[resource])
                self.given[uid].setdefault(name, {})[resource] = picked
                left = [each for each in reusable[resource] if each not in picked]
                reusable[resource] = left + picked if spec in pod["spec"]["initContainers"] else left
                self.write_checkpoint()
        return self.given[uid]

    def end(self, pod):
        uid = pod["metadata"]["uid"]
        self.ended[uid] = self.pods.pop(uid)
        self.host.api.delete("pods", name_of(pod))

    # ---- The proxy, and plugins behind it ----

    def proxy_command(self, steer):
        host = self.host
        command = [BUILD / "berth-kube", "proxy", "--node", NODE, "--machine", host.machine, "--steer", steer]
        command += ["--kubelet-dir", host.kubelet, "--plugins", self.plugins, "--state", host.berth.state]
        return [*command, "--kubeconfig", host.berth.file(host.api.kubeconfig())]

    def start_proxy(self, steer):
        self.log = self.host.berth.folder / "proxy.log"
        with self.log.open("a") as log:
            self.proxy = subprocess.Popen(self.proxy_command(steer), env=self.host.berth.env, stderr=log)

    def stop_proxy(self):
        if self.proxy:
            proxy, self.proxy = self.proxy, None
            proxy.terminate()
            try:
                assert proxy.wait(60) == 0, self.log.read_text()
            finally:
                proxy.kill()

    def add_plugin(self, resource, nodes, calls=False, prefers=None):
        if calls:
            wait_until((self.plugins / "kubelet.sock").exists, "the proxy's socket")
        plugin = Plugin(self.plugins, resource, nodes, prefers).start(calls)
        self.callback(plugin.stop)
        return plugin

    def await_healthy(self, resource, names):
        wait_until(lambda: self.healthy(resource) == set(names), f"{resource} to have just {names}")
