#!/usr/bin/python3
"""Inside the guest: runs each shell script that the host sends, and answers with its status and output."""

import json
import subprocess
import tempfile
import time
from pathlib import Path

PORT = Path("/dev/virtio-ports/agent")


def run(script):
    # Files rather than pipes, so that a script may leave processes behind.
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
        status = subprocess.call(["sh", "-ec", script], stdin=subprocess.DEVNULL, stdout=out, stderr=err)
        out.seek(0)
        err.seek(0)
        return {
            "status": status,
            "out": out.read().decode(errors="replace"),
            "err": err.read().decode(errors="replace"),
        }


while not PORT.exists():
    time.sleep(0.1)
with PORT.open("r+b", buffering=0) as port, open(port.fileno(), "wb", closefd=False) as answers:
    answers.write(b'"ready"\n')
    answers.flush()
    for line in open(port.fileno(), "rb", closefd=False):  # noqa: SIM115
        answers.write(json.dumps(run(json.loads(line))).encode() + b"\n")
        answers.flush()
