"""One pool of VFs over two nodes, and DRA claims, on the real kubelet.

Node 0 has CPUs 0-1 and four VFs, and node 2 has CPUs 6-11 for pods and seven VFs. So eight strict pods of one CPU fit
only if just two get a VF of node 0. The tests run in order, as a site would hand its pool over.
"""

import json
import os
from collections import Counter
from pathlib import Path

import pytest
import yaml

from guest.kernel import NODE_CPUS, findings, grants
from kube.real import claims, guide
from kube.real.control_plane import DEPLOY
from kube.real.guest import AGENT_IMAGE, NODE, VF, WORKLOAD_IMAGE, is_running, open_cluster
from support.program import BUILD

SECOND_NIC = "0000:c1:00.0"
ON_NODE_2 = (
    *("-device", "pxb-pcie,id=expander2,bus=pcie.0,bus_nr=192,numa_node=2"),
    *("-device", "pcie-root-port,id=nic-port2,bus=expander2,chassis=2"),
    *("-netdev", "user,id=wire2,restrict=on", "-device", "igb,bus=nic-port2,netdev=wire2,romfile="),
)
ALL_VFS = 11
PLUGINS = "/run/berth-plugins"


def pod(name, more=None):
    container = {
        "name": "app",
        "image": WORKLOAD_IMAGE,
        "command": ["toucher", "1", "0", "/tmp/touched"],
        "resources": {"limits": {"cpu": 1, "memory": "32Mi"} | ({VF: 1} if more is None else more)},
    }
    spec = {
        "schedulerName": "berth",
        "hostNetwork": True,
        "automountServiceAccountToken": False,
        "terminationGracePeriodSeconds": 1,
        "containers": [container],
    }
    annotations = {"berth/policy": "single-numa-node", "berth/smt": "share"}
    metadata = {"name": name, "labels": {"app": name}, "annotations": annotations}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def replicas(name, count):
    template = {key: pod(name)[key] for key in ("metadata", "spec")}
    spec = {"replicas": count, "selector": {"matchLabels": {"app": name}}, "template": template}
    return {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": name, "labels": {"app": name}},
        "spec": spec,
    }


def node_of(seen):
    """The one node that has a container's CPU and memory, and its VF if it has one."""
    (node,) = (node for node, cpus in NODE_CPUS.items() if cpus & seen["cpus"])
    assert (len(seen["cpus"]), seen["memory"], set(seen["vfs"].values()) - {node}) == (1, {node}, set())
    return node


def survey(cluster, app, count):
    """By pod, its container's id, its node and its VF."""
    seen = {each: each.look() for each in cluster.running(app, count)}
    return {each.name: (each.id, node_of(view), *view["vfs"]) for each, view in seen.items()}


def in_checkpoint(cluster):
    text = cluster.guest.sh("cat /var/lib/kubelet/device-plugins/kubelet_internal_checkpoint")
    return json.loads(text)["Data"]["PodDeviceEntries"]


def await_steering(cluster, restarts=0):
    cluster.await_ready("proxy", restarts)
    cluster.until(lambda: "steered" in cluster.node()["metadata"]["annotations"]["berth/machine"], "the steered pool")


@pytest.fixture(scope="module")
def cluster(programs, tmp_path_factory):
    image, folder = Path(os.environ["BERTH_GUEST"]), tmp_path_factory.mktemp("devices")
    with open_cluster(programs, image, folder, ON_NODE_2, claims.FEATURES) as cluster:
        cluster.guest.sh(f"echo 7 >/sys/bus/pci/devices/{SECOND_NIC}/sriov_numvfs; udevadm settle")
        cluster.start_kubelet(ALL_VFS, featureGates={"DRAExtendedResource": True})
        cluster.deploy_agent()
        cluster.plane.start_extender(BUILD / "berth-kube")
        cluster.plane.start_scheduler()
        yield cluster


def test_a_pool_that_is_not_handed_over_refuses_a_hard_policy(cluster):
    cluster.plane.apply(pod("early"))
    cluster.await_refusal("early", "the kubelet picks among them; have berth steer it")
    cluster.delete()


@pytest.fixture(scope="module")
def steered(cluster):
    """The chart's proxy, with the image under test. The plugin moves to the proxy's folder."""
    values = yaml.safe_load(guide.block("yaml", "steer:"))
    options = f"--set 'image={AGENT_IMAGE},schedulerImage=none,steer={{{','.join(values['steer'])}}}'"
    objects = yaml.safe_load_all(cluster.plane.shell(f"helm template {DEPLOY} {options}"))
    (proxy,) = (each for each in objects if each["metadata"]["name"] == "berth-proxy")
    proxy["spec"]["template"]["spec"]["volumes"][0] = cluster.agents()[0]["spec"]["volumes"][0]
    cluster.plane.apply(proxy)
    cluster.until(lambda: any(map(is_running, cluster.pods_of("proxy"))), "the proxy to start")
    cluster.guest.sh("systemctl stop device-plugin")
    cluster.run_python("device-plugin", f"-m support.device_plugin {PLUGINS}")
    # The Node may still show the VFs of the plugin that has gone.
    cluster.guest.until("grep -q 'with the kubelet, steered' /var/log/pods/*_berth-proxy-*/*/*.log")
    await_steering(cluster)
    cluster.await_vfs(ALL_VFS)


@pytest.mark.usefixtures("steered")
class TestSteering:
    def test_a_burst_of_8_strict_pods_all_get_the_local_vf_that_was_planned(self, cluster):
        cluster.plane.apply(replicas("first", 4), replicas("second", 4))
        seen = survey(cluster, "first", 4) | survey(cluster, "second", 4)
        assert Counter(node for _, node, _ in seen.values()) == {0: 2, 2: 6}
        plans = {
            each["metadata"]["name"]: yaml.safe_load(each["metadata"]["annotations"]["berth/plan"])
            for each in cluster.pods()
        }
        held = {name.removeprefix("default/"): grant for name, grant in grants(cluster.guest).items()}
        for answers in (plans, held):
            assert {name: answer["devices"][0]["pci"] for name, answer in answers.items()} == {
                name: vf for name, (_, _, vf) in seen.items()
            }
        assert findings(cluster.guest, status=0) == []

    @pytest.mark.parametrize("part", ["agent", "plugin", "proxy", "kubelet"])
    def test_a_restart_in_mid_burst(self, cluster, part):
        """A pod that the kubelet admits while it has no plugin fails, as without berth, and is replaced."""
        before = survey(cluster, "first", 4)
        cluster.delete("second")
        # A new kubelet would withhold the other VFs that its checkpoint has, and leave too few on node 2.
        cluster.until_in_guest(lambda: len(in_checkpoint(cluster)) == 4, "the kubelet to save that VFs are free")
        cluster.plane.apply(replicas("second", 3))
        cluster.until(lambda: any("nodeName" in each["spec"] for each in cluster.pods("second")), "a bind", pause=0.02)
        units = {"plugin": "device-plugin", "kubelet": "kubelet"}
        cluster.guest.sh(f"systemctl restart {units[part]}" if part in units else f"pkill -9 -f '^berth-kube {part}'")
        seen = survey(cluster, "second", 3)
        assert survey(cluster, "first", 4) == before
        assert len({vf for _, _, vf in (before | seen).values()}) == 7
        assert part in ("proxy", "kubelet") or len(cluster.pods("second")) == 3
        cluster.await_agent(restarts=int(part == "agent"))
        await_steering(cluster, restarts=int(part == "proxy"))
        cluster.await_vfs(ALL_VFS)

    def test_a_drained_vf_is_passed_over_once_it_is_free(self, cluster):
        cluster.delete("second")
        taken = {vf for _, _, vf in survey(cluster, "first", 4).values()}
        vfs = cluster.guest.sh("cd /sys/bus/pci/devices; ls -d */physfn | cut -d / -f 1").split()
        last = max(set(vfs) - taken)
        cluster.guest.sh("; ".join(f"berth drain device:{vf}" for vf in vfs if vf != last))
        cluster.await_vfs(len(taken) + 1)
        cluster.delete()
        cluster.await_vfs(1)
        plain = pod("plain")
        plain["spec"]["schedulerName"], plain["metadata"]["annotations"] = "default-scheduler", {}
        cluster.plane.apply(plain)
        assert survey(cluster, "plain", 1)["plain"][1:] == (2, last)
        cluster.delete()
        cluster.guest.sh("berth resume host")
        cluster.await_vfs(ALL_VFS)


class TestClaims:
    """Left to itself, berth would put each of these pods on node 0."""

    @pytest.fixture(scope="class", autouse=True)
    def driver(self, cluster):
        cluster.delete()
        cluster.run_python("dra-driver", "/kube/dra_driver.py")
        cluster.guest.until(f"test -S /var/lib/kubelet/plugins_registry/{claims.DRIVER}.sock")
        cluster.plane.apply(claims.device_class(), claims.resource_slice(NODE, second=claims.at(SECOND_NIC)))

    def test_a_pod_goes_beside_the_device_of_its_claim(self, cluster):
        cluster.plane.apply(
            claims.template("nic"), claims.with_claim(pod("claims", {}), "nic", "resourceClaimTemplateName")
        )
        assert node_of(cluster.running("claims")[0].look()) == 2
        cluster.delete()

    def test_and_beside_that_of_an_extended_resource_that_dra_serves(self, cluster):
        cluster.plane.apply(pod("extended", {claims.EXTENDED: 1}))
        (container,) = cluster.running("extended")
        assert "extendedResourceClaimStatus" in container.pod["status"]
        assert node_of(container.look()) == 2
