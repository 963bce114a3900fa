"""A model of a device plugin. As a program in the guest, it offers each VF by its PCI address, with its NUMA node.

It registers by a call as NVIDIA's plugin does, or by its socket alone as the SR-IOV plugin does.
"""

import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc

from support.nri_model import Message, encode

RESOURCE = "example.com/fronthaul"
VARIABLE = "PCIDEVICE_EXAMPLE_COM_FRONTHAUL"


def serve(path, services):
    """`services` has the methods by name, for each service. Each takes a Message and a context, and gives bytes."""

    def handler(name, method):
        kind = grpc.unary_stream_rpc_method_handler if name == "ListAndWatch" else grpc.unary_unary_rpc_method_handler
        return kind(method, request_deserializer=Message)

    handlers = [
        grpc.method_handlers_generic_handler(service, {name: handler(name, each) for name, each in methods.items()})
        for service, methods in services.items()
    ]
    server = grpc.server(ThreadPoolExecutor(8), handlers)
    server.add_insecure_port(f"unix://{path}")
    server.start()
    return server


def connect(path):
    return grpc.insecure_channel(
        f"unix://{path}", [("grpc.use_local_subchannel_pool", 1), ("grpc.default_authority", "localhost")]
    )


def registration(kind, name, version):
    """The service by which a socket in the kubelet's plugins_registry tells what it is."""
    info = {"GetInfo": lambda *_: encode({1: kind, 2: name, 4: version}), "NotifyRegistrationStatus": lambda *_: b""}
    return {"pluginregistration.Registration": info}


class Plugin:
    """`nodes` has each device's NUMA node by its id. `prefers` chooses from a list of ids and a count."""

    pause = 0.02

    def __init__(self, folder, resource, nodes, prefers=None):
        self.folder, self.resource, self.nodes, self.prefers = Path(folder), resource, nodes, prefers
        self.socket = self.folder / f"{resource.replace('/', '_')}.sock"
        self.unhealthy = set()
        self.server = None

    def list_and_watch(self, _, context):
        sent = None
        while context.is_active():
            if sent != self.unhealthy:
                sent = set(self.unhealthy)
                devices = [
                    {1: name, 2: "Unhealthy" if name in sent else "Healthy", 3: {1: {1: node}}}
                    for name, node in self.nodes.items()
                ]
                yield encode({1: devices})
            time.sleep(self.pause)

    def allocate(self, request, _):
        """A container is told its devices. Moving a VF into its network namespace is a CNI plugin's job."""
        return encode({1: [{1: {1: VARIABLE, 2: b",".join(Message(each).fields[1])}} for each in request.fields[1]]})

    def get_preferred(self, request, _):
        offer = Message(request.fields[1][0])
        return encode({1: {1: self.prefers(sorted(map(bytes.decode, offer.fields[1])), offer.number(3))}})

    def start(self, calls):
        methods = {
            "GetDevicePluginOptions": lambda *_: encode({2: int(bool(self.prefers))}),
            "ListAndWatch": self.list_and_watch,
            "GetPreferredAllocation": self.get_preferred,
            "Allocate": self.allocate,
        }
        own = {} if calls else registration("DevicePlugin", self.resource, "v1beta1")
        self.server = serve(self.socket, {"v1beta1.DevicePlugin": methods} | own)
        if calls:
            with connect(self.folder / "kubelet.sock") as kubelet:
                request = encode({1: "v1beta1", 2: self.socket.name, 3: self.resource})
                kubelet.unary_unary("/v1beta1.Registration/Register")(request, wait_for_ready=True)
        return self

    def stop(self):
        self.server.stop(None).wait()


def main():
    """FOLDER is the kubelet's device-plugins, or else one that is watched for sockets."""
    folder = Path(sys.argv[1])
    calls = folder.name == "device-plugins"
    vfs = sorted(link.parent for link in Path("/sys/bus/pci/devices").glob("*/physfn"))
    # A kubelet that starts removes the sockets that are there before its own.
    while calls and not (folder / "kubelet.sock").exists():
        time.sleep(1)
    Plugin.pause = 2
    plugin = Plugin(folder, RESOURCE, {vf.name: int((vf / "numa_node").read_text()) for vf in vfs})
    plugin.start(calls).server.wait_for_termination()


if __name__ == "__main__":
    main()
