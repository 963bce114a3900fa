"""The model of a runtime, held to the contract that ../real/test_guest.py holds containerd to."""

import subprocess
import sys

import pytest

from kube.nri_contract import ANNOTATIONS, NriContract, Story, read_calls
from support.kube_host import AgentApi, Host, container, pod
from support.nri_model import Refused
from support.program import ROOT

PROBE = ROOT / "tests" / "support" / "nri_probe.py"


def guaranteed(name, container_name="app"):
    manifest = pod(name, container(container_name, cpus=1))
    manifest["metadata"]["annotations"] |= ANNOTATIONS
    return manifest


class TestTheModel(NriContract):
    @pytest.fixture(params=[(0, 8), (0, 12)], ids=["0.8", "0.12"])
    def story(self, berth, request):
        log, late = berth.folder / "probe.log", guaranteed("late")
        with AgentApi() as api, Host(berth, api) as host:
            host.runtime.version = request.param
            host.run(guaranteed("early"))
            probe = host.enter_context(subprocess.Popen([sys.executable, PROBE, host.runtime.path, log]))
            host.callback(probe.kill)
            host.runtime.connect()
            host.run(late)
            host.delete(late)
            with pytest.raises(Refused) as refusal:
                host.create(guaranteed("unwanted", "refused"), "refused")
        return Story(read_calls(log.read_text()), "ran", late["metadata"]["uid"], str(refusal.value))
