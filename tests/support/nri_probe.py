"""nri_probe.py SOCKET LOG: an NRI plugin that logs each call of the runtime, for kube/nri_contract.py.

It refuses a container named "refused", and adjusts every other. It also runs in the guest, so it needs only
nri_model.py beside it.
"""

import contextlib
import socket
import sys

from nri_model import PLUGIN_CHANNEL, REQUEST, RESPONSE, RUNTIME_CHANNEL, Connection, encode, packet

UNKNOWN = 2
# Those that every version has.
EVENT_MASK = 0x7FF
ADJUSTMENT = {4: {1: "PROBE", 2: "was here"}, 6: {2: {2: {6: "1", 7: "0"}}}}


def response(method, request):
    if method == "Configure":
        return {2: {2: EVENT_MASK}}
    if method != "CreateContainer":
        return {2: {}}
    if request.part(2).text(3) == "refused":
        return {1: {1: UNKNOWN, 2: "the probe refuses"}}
    return {2: {1: ADJUSTMENT}}


def serve(path, log):
    peer = socket.socket(socket.AF_UNIX)
    peer.connect(path)
    connection = Connection(peer, frame_size=4096, longest_frame=4 << 20)
    peer.settimeout(None)
    registration = {1: "nri.pkg.api.v1alpha1.Runtime", 2: "RegisterPlugin", 3: {1: "probe", 2: "10"}}
    connection.send(RUNTIME_CHANNEL, packet(1, REQUEST, encode(registration)))
    while True:
        stream, call = connection.receive(PLUGIN_CHANNEL, REQUEST)
        method, request = call.text(2), call.part(3)
        print(call.text(1), method, request.data.hex(), file=log, flush=True)
        connection.send(PLUGIN_CHANNEL, packet(stream, RESPONSE, encode(response(method, request))))


if __name__ == "__main__":
    with open(sys.argv[2], "w") as log, contextlib.suppress(ConnectionError):
        serve(sys.argv[1], log)
