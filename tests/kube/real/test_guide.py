"""The Kubernetes pages, followed on a real control plane. The agent is real, and its runtime is a model."""

import json
import re
import shlex
import shutil
import tempfile
from pathlib import Path

import pytest
import tomllib
import yaml

from kube.real import guide
from kube.real.control_plane import DEPLOY, NAMESPACE, ControlPlane
from kube.real.guest import HERE, RESERVED_CPUS
from kube.real.objects import NODES, PODS, node
from support.nri_model import Container, Runtime, Sandbox
from support.program import BUILD, EXAMPLES, ROOT, Berth, ids

NODE = "edge"
VF = "example.com/fronthaul"
NO_BERTHD = "berthd: {socket: /nonexistent/berthd.sock}\n"

# By their first words. docs/guide/kubernetes.md says why the last cannot be run.
RUN_IN_THE_GUEST = (
    "systemctl stop kubelet",
    "rm -f /var/lib/kubelet/",
    "kubectl -n berth-system rollout status daemonset",
    "systemctl restart containerd",
    "rm -f /opt/nri/",
    "berth doctor",
    "berth topo",
    "berth list",
    "berth audit",
    "berth drain",
    "berth resume",
)
TOOLS = {"helm": ("helm upgrade", "helm uninstall"), "kustomize": ("kubectl apply -k", "kubectl delete -k")}
NOT_FOR_TYPING = ("./dev test kube", "berth plan --request FILE")
RUN_BY_A_MODEL = ("podman ",)  # in test_image.py
NOT_RUN = ("kubectl exec", "oc apply")


class Reader:
    """Types the pages' commands, in a copy of the repository's root where the pages' files have been saved."""

    def __init__(self, plane, folder):
        self.plane, self.folder = plane, folder
        self.site = folder / "deploy/kubernetes/site"
        self.typed = set()
        shutil.copytree(DEPLOY, self.site.parent)
        self.site.mkdir()
        (folder / "examples").symlink_to(ROOT / "examples")
        for name, content in guide.files().items():
            ((folder if name in ("du.yaml", "values.yaml") else self.site) / name).write_text(content)
        self.env = Berth(folder).env

    def type(self, start, more=""):
        command = guide.command(start)
        self.typed.add(command)
        settings = [f"{key}={self.env[key]}" for key in ("HOME", "BERTH_STATE", "BERTH_CONFIG")] + [f"NODE={NODE}"]
        return self.plane.shell(
            f"export {shlex.join(settings)} PATH={shlex.quote(str(BUILD))}:$PATH\n{command} {more}", self.folder
        )


@pytest.fixture
def reader(programs, tmp_path):
    with ControlPlane(programs, tmp_path) as plane:
        yield Reader(plane, tmp_path)


@pytest.fixture
def runtime():
    # pytest's folders are too long for a socket's address.
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        model = Runtime(Path(folder, "nri.sock"))
        yield model
        model.close()


def install(reader, tool):
    """Returns the site config that the agent's pod would be given."""
    plane = reader.plane
    reader.type(TOOLS[tool][0])
    agent, scheduler = (
        plane.call("GET", f"/apis/apps/v1/namespaces/{NAMESPACE}/{path}")["spec"]["template"]["spec"]
        for path in ("daemonsets/berth-agent", "deployments/berth-scheduler")
    )
    assert all(each["image"].startswith("REGISTRY/") for each in agent["containers"] + scheduler["containers"])
    name = agent["volumes"][0]["configMap"]["name"]
    config = plane.call("GET", f"/api/v1/namespaces/{NAMESPACE}/configmaps/{name}")["data"]["config.yaml"]
    assert yaml.safe_load(config) == yaml.safe_load(guide.files()["config.yaml"])
    return config


def await_the_scheduler(reader):
    """Its programs run outside a pod, so this reports them in the place of the Deployment's controller."""
    path = f"/apis/apps/v1/namespaces/{NAMESPACE}/deployments/berth-scheduler"
    deployment = reader.plane.call("GET", path)
    counts = ["replicas", "updatedReplicas", "readyReplicas", "availableReplicas"]
    status = dict.fromkeys(counts, deployment["spec"]["replicas"])
    status["observedGeneration"] = deployment["metadata"]["generation"]
    reader.plane.call("PATCH", f"{path}/status", {"status": status})
    assert "successfully rolled out" in reader.type("kubectl -n berth-system rollout status deployment")


def start_programs(reader, runtime, config):
    """No kubelet tells the agent which devices the resource has, so the reference's config does."""
    plane, folder = reader.plane, reader.folder
    (folder / "site.yaml").write_text(config + "\n" + guide.block("yaml", "kubernetes:\n") + NO_BERTHD)
    plane.spawn(
        "agent",
        *(BUILD / "berth-kube", "agent", "--node", NODE, "--kubeconfig", plane.account("berth-agent", node=NODE)),
        *("--machine", EXAMPLES / "edge.yaml", "--config", folder / "site.yaml", "--nri-socket", runtime.path),
        *("--state", folder / "ledger", "--kubelet-dir", folder, "--cgroups", folder),
    )
    runtime.connect()
    plane.start_extender(BUILD / "berth-kube")
    plane.start_scheduler()


def run_the_pod(reader, runtime):
    def du():
        return reader.plane.call("GET", f"{PODS}/du")

    reader.type("kubectl apply -f du.yaml")
    reader.plane.until(lambda: du()["spec"].get("nodeName") == NODE, "the pod to be bound")
    sandbox = Sandbox("sandbox", "du", du()["metadata"]["uid"], "default", "kubepods-pod.slice", {})
    runtime.run_sandbox(sandbox)
    container = runtime.run(Container("container", sandbox, "du", shares=8 * 1024, memory=2 << 30))
    assert (container.cpus, container.mems) == ("4-11", "1")

    placement = json.loads(reader.plane.until(lambda: reader.type("kubectl get pod du"), "the grant"))
    assert (ids(placement["cpus"]), placement["devices"][0]["local"]) == (ids("4-11"), False)
    reader.plane.until(lambda: re.search("PreferenceNotMet.*is remote", reader.type("kubectl describe")), "the Event")


def remove(reader, tool):
    plane = reader.plane
    plane.call("DELETE", f"{PODS}/du?gracePeriodSeconds=0")
    for name in ("kube-scheduler", "extender", "agent"):
        plane.kill(name)
    plane.spawn(
        "controllers",
        *(plane.programs / "kube-controller-manager", f"--kubeconfig={plane.admin}", "--controllers=namespace"),
        *("--secure-port=0", "--leader-elect=false"),
    )
    reader.type(TOOLS[tool][1])
    plane.until(lambda: not plane.succeeds("GET", f"/api/v1/namespaces/{NAMESPACE}"), "the namespace to go")
    reader.type("kubectl annotate nodes")
    kinds = "namespaces,clusterroles,clusterrolebindings,validatingadmissionpolicies,validatingadmissionpolicybindings"
    assert "berth" not in plane.kubectl("get", kinds, "--output=name")
    assert "annotations" not in plane.call("GET", f"{NODES}/{NODE}")["metadata"]


def plan_without_a_cluster(reader):
    example = guide.block("console", "berth plan")
    command, shown = example.removeprefix("$ ").split("\n", 1)
    assert reader.type(command) == shown
    assert reader.type(command.split("--request")[0] + "--request du.yaml") == shown


@pytest.mark.parametrize("tool", TOOLS)
def test_the_pages_lead_from_a_bare_cluster_to_a_placed_pod_and_back(reader, runtime, tool):
    capacity = {"cpu": "28", "memory": "124Gi", "hugepages-1Gi": "112Gi", VF: "8"}
    reader.plane.call("POST", NODES, node(NODE, capacity))
    reader.type("kubectl drain")
    assert reader.plane.call("GET", f"{NODES}/{NODE}")["spec"]["unschedulable"]
    start_programs(reader, runtime, install(reader, tool))
    await_the_scheduler(reader)
    reader.type("kubectl uncordon")
    run_the_pod(reader, runtime)
    remove(reader, tool)
    plan_without_a_cluster(reader)
    assert set(json.loads(reader.type("berth-kube describe", "--kubelet-dir ."))) == {"berth/machine", "berth/grants"}

    elsewhere = RUN_IN_THE_GUEST + RUN_BY_A_MODEL + NOT_FOR_TYPING + NOT_RUN
    elsewhere += tuple(command for other in TOOLS if other != tool for command in TOOLS[other])
    assert [each for each in guide.commands() - reader.typed if not each.startswith(elsewhere)] == []


def test_the_guest_runs_each_runtime_with_the_guides_settings():
    in_guest = tomllib.loads((HERE / "guest_files/containerd.toml").read_text())["plugins"]
    for plugin, settings in tomllib.loads(guide.block("toml", "disable_hugetlb"))["plugins"].items():
        assert settings.items() <= in_guest[plugin].items()
    in_guest = tomllib.loads((HERE / "guest_files/crio.conf").read_text())["crio"]
    shown = tomllib.loads(guide.block("toml", "infra_ctr_cpuset").replace("0-1", RESERVED_CPUS))["crio"]
    for table, settings in shown.items():
        assert settings.items() <= in_guest[table].items()
