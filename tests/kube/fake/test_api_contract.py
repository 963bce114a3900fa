"""The models of the API server, held to the contract that ../real/test_api_contract.py holds a real one to."""

import http.client
import uuid

import pytest

from kube.api_contract import AgentContract, SchedulerContract, Server
from support.kube_host import AgentApi


class ModelServer(Server):
    def __init__(self, model):
        self.model = model

    def connect(self):
        return http.client.HTTPConnection("127.0.0.1", self.model.server.server_port, timeout=30)

    def create(self, item):
        collection = f"{item['kind'].lower()}s"
        metadata = item["metadata"] | {"uid": str(uuid.uuid4())}
        self.model.put(collection, {"status": {"phase": "Pending"}} | item | {"metadata": metadata})
        return self.model.get(collection, metadata["name"])

    def delete_pod(self, name):
        self.model.delete("pods", name)

    def set_phase(self, name, phase):
        self.model.put("pods", self.model.get("pods", name) | {"status": {"phase": phase}})

    def forget_history(self):
        self.model.compact()


class TestTheSchedulersModel(SchedulerContract):
    @pytest.fixture
    def server(self, api_model):
        return ModelServer(api_model)


class TestTheAgentsModel(AgentContract):
    @pytest.fixture
    def server(self):
        with AgentApi() as model:
            yield ModelServer(model)
