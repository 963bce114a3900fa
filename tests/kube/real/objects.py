"""Pods and Nodes, as the API server takes them."""

from __future__ import annotations

from kube.real.control_plane import Json

PODS = "/api/v1/namespaces/default/pods"
NODES = "/api/v1/nodes"


def pod(name: str, limits: Json = None, annotations: Json = None, **spec: Json) -> Json:
    """With CPU and memory among its limits, it is Guaranteed."""
    container = {"name": "app", "image": "app", "resources": {"limits": limits or {}}}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "annotations": annotations or {}},
        "spec": {"schedulerName": "berth", "containers": [container]} | spec,
    }


def node(name: str, capacity: Json = None, annotations: Json = None) -> Json:
    capacity = {"pods": "110"} | (capacity or {})
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "annotations": annotations or {}},
        "status": {"capacity": capacity, "allocatable": capacity},
    }
