"""kube-apiserver, held to the contract that ../fake/test_api_contract.py holds its models to."""

import http.client
import ssl

import pytest

from kube.api_contract import AgentContract, SchedulerContract, Server
from kube.real.control_plane import PATIENCE_SECONDS
from kube.real.objects import NODES, PODS


class RealServer(Server):
    def __init__(self, plane):
        self.plane = plane
        self.headers = {"Authorization": f"Bearer {plane.admin_token}"}

    def connect(self):
        context = ssl.create_default_context(cafile=self.plane.ca)
        return http.client.HTTPSConnection("127.0.0.1", self.plane.port, context=context, timeout=PATIENCE_SECONDS)

    def create(self, item):
        return self.plane.call("POST", PODS if item["kind"] == "Pod" else NODES, item)

    def delete_pod(self, name):
        self.plane.call("DELETE", f"{PODS}/{name}?gracePeriodSeconds=0")

    def set_phase(self, name, phase):
        self.plane.call("PATCH", f"{PODS}/{name}/status", {"status": {"phase": phase}})

    def forget_history(self):
        """A server keeps history only from its own start."""
        self.plane.restart_api_server()


class TestTheRealServer(SchedulerContract, AgentContract):
    @pytest.fixture
    def server(self, plane):
        yield RealServer(plane)
        plane.call("DELETE", f"{PODS}?gracePeriodSeconds=0")
        plane.call("DELETE", NODES)
