"""The container runtime in the guest: Debian's containerd, or the one whose programs are in $BERTH_RUNTIME."""

import os
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Runtime:
    service: str
    socket: str
    set_up: str  # shell
    pid_file: str  # with {} for a container's id


CONTAINERD = Runtime(
    "containerd",
    "/run/containerd/containerd.sock",
    "mkdir -p /etc/containerd; cp /kube/containerd.toml /etc/containerd/config.toml",
    "/run/containerd/io.containerd.runtime.v2.task/k8s.io/{}/init.pid",
)
CRIO = Runtime(
    "crio",
    "/run/crio/crio.sock",
    """
    mkdir -p /etc/crio /etc/containers
    cp /kube/crio.conf /etc/crio/
    echo '{"default": [{"type": "insecureAcceptAnything"}]}' >/etc/containers/policy.json
    """,
    "/run/containers/storage/overlay-containers/{}/userdata/pidfile",
)

FOLDER = Path(os.environ["BERTH_RUNTIME"]) if os.environ.get("BERTH_RUNTIME") else None
RUNTIME = CRIO if FOLDER and (FOLDER / "crio").exists() else CONTAINERD
