"""Inside the guest: the kubelet's side of a DRA driver, whose devices need no preparing. Tests publish its slices."""

from support.device_plugin import registration, serve
from support.nri_model import Message, encode

DRIVER = "nic.example.com"


def succeed(request, _):
    return encode({1: [{1: Message(claim).text(2), 2: {}} for claim in request.fields[1]]})


methods = {"NodePrepareResources": succeed, "NodeUnprepareResources": succeed}
services = {"k8s.io.kubelet.pkg.apis.dra.v1.DRAPlugin": methods} | registration("DRAPlugin", DRIVER, "v1.DRAPlugin")
serve(f"/var/lib/kubelet/plugins_registry/{DRIVER}.sock", services).wait_for_termination()
