"""guest_relay.py PORT: joins standard input, which is a socket, to that port of the loopback interface.

QEMU runs one for each connection of the guest. Its own forwarding carries only a single connection.
"""

import contextlib
import select
import socket
import sys

guest = socket.socket(fileno=0)
server = socket.create_connection(("127.0.0.1", int(sys.argv[1])))
other = {guest: server, server: guest}
with contextlib.suppress(ConnectionError):
    while True:
        for end in select.select(list(other), [], [])[0]:
            if not (data := end.recv(65536)):
                sys.exit()
            other[end].sendall(data)
