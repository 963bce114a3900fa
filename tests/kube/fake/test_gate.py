"""The gate, started as a runtime starts it, and what the agent does for it."""

import contextlib
import os
import signal
import socket
import subprocess

import pytest

from support.kube_host import ALL_CPUS, STRICT, AgentApi, Host, container, pod
from support.nri_model import Refused
from support.program import ids, wait_until

MARK = "berth/adjusted"
STATIC = {"kubernetes.io/config.source": "file"}


@pytest.fixture
def host(berth):
    with AgentApi() as api, Host(berth, api) as host:
        host.plugins = berth.folder / "plugins"
        host.plugins.mkdir()
        host.launch("--nri-plugins", host.plugins)
        host.runtime.connect()
        yield host


@contextlib.contextmanager
def gate_of(host):
    """Gives its process and the runtime's end of its connection."""
    near, far = socket.socketpair()
    env = {"NRI_PLUGIN_SOCKET": str(far.fileno()), "BERTH_GATE_SOCKET": str(host.runtime.path)}
    env |= {"BERTH_GATE_KUBELET": str(host.kubelet), "BERTH_GATE_CGROUPS": str(host.cgroups)}
    (program,) = host.plugins.iterdir()
    with far:
        process = subprocess.Popen([program], env=env, pass_fds=[far.fileno()], start_new_session=True)
    try:
        yield process, near
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        near.close()


@pytest.fixture
def away(host):
    """The agent has granted CPUs 1-3 to `host.radio` and has gone. The gate serves."""
    host.radio = pod("radio", container(cpus=3), container("side", cpus=0.5))
    host.app = host.run(host.radio)
    host.kill_agent()
    with gate_of(host) as (host.gate, connection):
        host.runtime.connect(connection)
        yield host


def annotated(item, annotations=None, namespace="ran"):
    item["metadata"] |= {"namespace": namespace, "annotations": item["metadata"]["annotations"] | (annotations or {})}
    return item


NEEDING = {
    "whole CPUs": pod("a", cpus=2),
    "huge pages": pod("a", pages=1),
    "a hard policy": pod("a", wishes={"policy": "memory=single-numa-node"}),
    "a plan": pod("a", cpus=0.5, wishes={"plan": "{}"}),
    "a strict pod of the cluster's": annotated(pod("a", cpus=2, wishes={"policy": STRICT}), namespace="kube-system"),
    "a strict static pod": annotated(pod("a", cpus=2, wishes={"policy": STRICT}), STATIC),
    "leave to do without plugins": annotated(
        pod("a", cpus=2), {"tolerate-missing-nri-plugins.noderesource.dev": "true"}
    ),
}


@pytest.mark.parametrize("item", NEEDING.values(), ids=NEEDING)
def test_a_container_that_needs_a_grant_waits(away, item):
    with pytest.raises(Refused, match="waiting for this host's agent"):
        away.create(item)


def test_so_does_each_container_of_a_pod_that_has_a_grant(away):
    away.runtime.stop(away.app)
    for name in ("app", "side"):
        with pytest.raises(Refused, match="waiting"):
            away.create(away.radio, name)


def test_a_forged_mark_gets_no_container_past(away):
    for mark in (away.app.annotations[MARK], "", " ", "true"):
        with pytest.raises(Refused, match="waiting"):
            away.create(annotated(pod("forger", cpus=2), {MARK: mark}), annotations={MARK: mark}, cpus="1-2")


def test_what_the_agent_has_marked_is_left_alone(away):
    marked = away.describe(pod("marked", cpus=2), cpus="4-5")
    marked.annotations[MARK] = f"{marked.id} "
    assert away.runtime.run(marked).cpus == "4-5"


OTHERS = {
    "burstable": pod("a"),
    "a fraction": pod("a", cpus=1.5),
    "retried": pod("a", wishes={"retry": "1"}),
    "static": annotated(pod("etcd", cpus=2), STATIC),
    "kube-system": annotated(pod("kube-proxy", cpus=1), namespace="kube-system"),
    "placed before": annotated(pod("a", cpus=1, wishes={"plan": "{}", "placement": "{}"}), namespace="kube-system"),
    "openshift": annotated(pod("ovn", cpus=1), namespace="openshift-ovn-kubernetes"),
}


@pytest.mark.parametrize("item", OTHERS.values(), ids=OTHERS)
def test_other_containers_start_off_the_granted_cpus(away, item):
    assert ids(away.create(item).cpus) == ALL_CPUS - ids("1-3")


def test_a_resize_waits_unless_the_agent_has_answered(away):
    with pytest.raises(Refused, match="resize waits"):
        away.runtime.update(away.app, shares=4096)
    away.runtime.update(away.app, shares=4096, cpus="1-4")
    away.runtime.update(away.create(pod("shared")), shares=512)


@pytest.mark.parametrize("fault", ["killed", "dropped"])
def test_it_comes_back_by_itself(away, fault):
    if fault == "killed":
        away.gate.kill()
    for _ in range(2):
        away.runtime.connect()
        assert away.runtime.registration == ("berth-gate", "99")
        with pytest.raises(Refused, match="waiting"):
            away.create(pod("a", cpus=2))


def test_it_stands_down_once_removed_or_beside_a_static_manager(away):
    state = away.kubelet / "cpu_manager_state"
    state.write_text('{"policyName":"static","defaultCpuSet":"0-9"}')
    assert away.create(pod("a", cpus=2), cpus="8-9").cpus == "8-9"
    state.unlink()
    (away.plugins / "99-berth-gate").unlink()
    assert away.create(pod("b", cpus=2)).cpus == ""


def test_a_cpuset_that_a_container_came_with_is_kept_by_both(away):
    managed = away.create(pod("managed"), cpus="0-1")
    assert managed.cpus == "0"
    os.killpg(away.gate.pid, signal.SIGSTOP)
    away.start().delete(away.radio)
    away.wait_for_grants()
    later = away.run(pod("later"), cpus="0")
    assert (managed.cpus, later.cpus) == ("0-1", "0")


def test_the_agent_takes_no_pod_until_the_gate_runs(host):
    def unready():
        return host.api.published("grants").get("unready")

    wait_until(lambda: "restart the container runtime" in (unready() or ""), "the reason")
    assert host.get("/readyz")[0] == 503
    agent = host.runtime.connection
    host.runtime.connection = None
    with gate_of(host) as (_, connection), agent.peer:
        host.runtime.connect(connection)
        wait_until(lambda: not unready(), "the host to be ready")
        assert host.get("/readyz")[0] == 200
        host.stop_agent()
    wait_until(lambda: unready() == "the agent has stopped", "the agent's last publication")


@pytest.mark.parametrize(("file", "policy"), [("cpu_manager_state", "static"), ("memory_manager_state", "Static")])
def test_the_agent_changes_nothing_beside_a_static_manager(berth, file, policy):
    with AgentApi() as api, Host(berth, api) as host:
        (host.kubelet / file).write_text(f'{{"policyName":"{policy}","checksum":1}}')
        pinned = host.run(pod("pinned", cpus=2), cpus="8-9")
        host.launch("--nri-plugins", host.cgroups)
        reason = api.published("grants")["unready"]
        assert "is static, so the agent changes nothing" in reason
        assert (host.get("/readyz"), reason in host.log.read_text()) == ((503, f"{reason}\n"), True)
        assert (host.grants(), list(host.cgroups.iterdir()), host.metric("connections_total")) == ({}, [], 0)

        (host.kubelet / file).unlink()
        host.runtime.connect()
        assert host.grants()["ran/pinned"]["cpus"] == pinned.cpus == "8-9"


def test_the_clusters_own_pods_start_while_the_agent_has_no_api_server(host):
    host.api.fail("get", 500, 500)
    assert ids(host.create(OTHERS["kube-system"]).cpus) == ALL_CPUS
    with pytest.raises(Refused, match="cannot get the pod"):
        host.create(pod("radio", cpus=1))
