"""Inside the guest: offers each VF to the kubelet by its PCI address, with its NUMA node, as the SR-IOV plugin does."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc

RESOURCE = "example.com/fronthaul"
VARIABLE = "PCIDEVICE_EXAMPLE_COM_FRONTHAUL"
FOLDER = "/var/lib/kubelet/device-plugins"
SOCKET = "fronthaul.sock"


def message(*fields):
    """Protobuf, from (number, text or message) pairs. Every length here fits in one byte."""
    encoded = b""
    for number, value in fields:
        data = value.encode() if isinstance(value, str) else value
        assert len(data) < 128
        encoded += bytes([number << 3 | 2, len(data)]) + data
    return encoded


def values(encoded):
    """Of a message that is one repeated field."""
    while encoded:
        end = 2 + encoded[1]
        yield encoded[2:end]
        encoded = encoded[end:]


def device(vf):
    node = bytes([1 << 3, int((vf / "numa_node").read_text())])
    return message((1, vf.name), (2, "Healthy"), (3, message((1, node))))


def list_and_watch(request, context):
    yield message(*((1, device(link.parent)) for link in sorted(Path("/sys/bus/pci/devices").glob("*/physfn"))))
    threading.Event().wait()


def allocate(request, context):
    """A container is told its VFs. Moving them into its network namespace is a CNI plugin's job."""
    addresses = [b",".join(values(container)) for container in values(request)]
    return message(*((1, message((1, message((1, VARIABLE), (2, own))))) for own in addresses))


methods = {
    "GetDevicePluginOptions": grpc.unary_unary_rpc_method_handler(lambda request, context: b""),
    "ListAndWatch": grpc.unary_stream_rpc_method_handler(list_and_watch),
    "Allocate": grpc.unary_unary_rpc_method_handler(allocate),
}
# A kubelet that starts removes the sockets that are there before its own.
while not Path(FOLDER, "kubelet.sock").exists():
    time.sleep(1)
server = grpc.server(ThreadPoolExecutor(4), [grpc.method_handlers_generic_handler("v1beta1.DevicePlugin", methods)])
server.add_insecure_port(f"unix://{FOLDER}/{SOCKET}")
server.start()
kubelet = grpc.insecure_channel(f"unix://{FOLDER}/kubelet.sock", [("grpc.default_authority", "localhost")])
register = kubelet.unary_unary("/v1beta1.Registration/Register")
register(message((1, "v1beta1"), (2, SOCKET), (3, RESOURCE)), wait_for_ready=True)
server.wait_for_termination()
