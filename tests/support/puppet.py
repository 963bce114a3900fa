"""A job that does as a test says: it evaluates each line from a socket, and ends when the socket closes."""

import json
import os
import signal
import socket
import sys

ADDRESS = sys.argv[1]


def spawn(setsid=False, close=False, clear=False):
    """Starts another puppet, which may leave the session, and drop the descriptors and the environment."""
    if os.fork():
        return
    if setsid:
        os.setsid()
    if close:
        os.closerange(0, 4096)
    os.execve(sys.executable, [sys.executable, "-IS", __file__, ADDRESS], {} if clear else os.environ)


def hold(*numbers):
    """Keeps these signals pending, for take() to find."""
    signal.pthread_sigmask(signal.SIG_BLOCK, numbers)


def take(number, seconds=30):
    return signal.sigtimedwait([number], seconds) is not None


def main():
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    with socket.socket(socket.AF_UNIX) as link:
        link.connect("\0" + ADDRESS)
        for line in link.makefile():
            link.sendall(json.dumps(eval(line)).encode() + b"\n")


if __name__ == "__main__":
    main()
