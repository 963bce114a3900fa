"""Pods on the NUMA guest, the whole way from `kubectl apply` to the container's view of the kernel.

Node 0 has CPUs 0-1, 64 huge pages and the four VFs; node 1 has 2-5 and 128; node 2 has 6-13 and 256.
"""

import json
import os
from pathlib import Path

import pytest
import yaml

from guest import kernel
from guest.kernel import ALL_CPUS, NODE_CPUS, findings, grants, interrupts, plant
from kube.nri_contract import ANNOTATIONS, NriContract, Story, calls_about, read_calls
from kube.real import guide
from kube.real.guest import (
    NODE,
    RESERVED_CPUS,
    VF,
    WORKLOAD_IMAGE,
    Container,
    container_status,
    is_running,
    open_cluster,
)
from kube.real.runtimes import RUNTIME
from support.program import BUILD, ids

POLICY = f"cpu=single-numa-node,memory=single-numa-node,{VF}=best-effort"
TOUCHED = 32  # huge pages, by each pod that has any
# It holds the last free core. By kube-scheduler's count, two CPUs would not fit beside the shared pool's requests.
ONE_CPU = {"limits": {"cpu": 1, "memory": "64Mi"}}


def pod(name, resources, scheduler="berth", annotations=None, bind_to=None, mib=4):
    pages = TOUCHED if "hugepages-2Mi" in resources["limits"] else 0
    container = {
        "name": "app",
        "image": WORKLOAD_IMAGE,
        "command": ["toucher", str(mib), str(pages), "/tmp/touched"],
        "env": [] if bind_to is None else [{"name": "MBIND", "value": str(bind_to)}],
        "resources": resources,
    }
    spec = {
        "schedulerName": scheduler,
        "hostNetwork": True,
        "automountServiceAccountToken": False,
        "terminationGracePeriodSeconds": 1,
        "containers": [container],
    }
    metadata = {"name": name, "labels": {"app": name}, "annotations": annotations if scheduler == "berth" else None}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def network_function(name, cpus, pages, scheduler):
    limits = {"cpu": cpus, "memory": "64Mi", "hugepages-2Mi": f"{2 * pages}Mi", VF: 1}
    return pod(name, {"limits": limits}, scheduler, {"berth/policy": POLICY})


def edge(scheduler="berth"):
    """It has too many CPUs for the NIC's node."""
    return network_function("edge", 4, TOUCHED, scheduler)


def realtime(scheduler="berth", replicas=3):
    """One replica fills the NIC's node. Each leaves half of its huge pages for later."""
    template = network_function("realtime", 2, 2 * TOUCHED, scheduler)
    spec = {
        "replicas": replicas,
        "selector": {"matchLabels": {"app": "realtime"}},
        "template": {"metadata": template["metadata"], "spec": template["spec"]},
    }
    return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "realtime"}, "spec": spec}


def burstable(scheduler="berth"):
    """It tries to take its huge pages from the NIC's node."""
    limits = {"memory": "64Mi", "hugepages-2Mi": f"{2 * TOUCHED}Mi"}
    return pod("burstable", {"requests": {"cpu": "100m"}, "limits": limits}, scheduler, bind_to=0)


def nodes_of(cpus):
    return {node for node, own in NODE_CPUS.items() if own & cpus}


def home(seen):
    """The one node that has all of a container's CPUs and memory."""
    (node,) = nodes_of(seen["cpus"])
    assert (seen["mems"], seen["memory"], seen["huge_pages"]) == ({node}, {node}, {node: TOUCHED})
    return node


def take_the_rest(container):
    return container.run(f"toucher 0 {TOUCHED}")


def survey(cluster):
    """Every pod's container and what it sees, by the pod's name."""
    apps = {"edge": 1, "realtime": 3, "burstable": 1}
    containers = [each for app, count in apps.items() for each in cluster.running(app, count)]
    return {each.name: (each.id, each.look()) for each in containers}


def state(cluster):
    held = {name: (grant["cpus"], grant["hugepages"]) for name, grant in grants(cluster.guest).items()}
    return survey(cluster), held, cluster.running("edge")[0].quotas


def shared_pool(cluster):
    return cluster.running("burstable")[0].look()["cpus"]


@pytest.fixture(scope="module")
def cluster(programs, tmp_path_factory):
    with open_cluster(programs, Path(os.environ["BERTH_GUEST"]), tmp_path_factory.mktemp("cluster")) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def installed(cluster):
    """berth as the guide installs it. The classes that use this come first."""
    cluster.start_kubelet(**yaml.safe_load(guide.block("yaml", "cpuManagerPolicy")))
    cluster.deploy_agent()
    cluster.plane.start_extender(BUILD / "berth-kube")
    cluster.plane.start_scheduler()


@pytest.mark.usefixtures("installed")
class TestBerth:
    """The tests share five pods, which leave CPUs 10-11 free. Each leaves them as it found them."""

    SHARED = ids("10-11") | ids(RESERVED_CPUS)

    @pytest.fixture(scope="class", autouse=True)
    def first_replica(self, cluster, installed):
        """Starts the five pods, and gives what the first replica saw while it was the only one."""
        cluster.plane.apply(edge())
        cluster.until(lambda: "nodeName" in cluster.pod("edge")["spec"], "the edge pod to be bound first")
        cluster.plane.apply(realtime(replicas=1))
        first = cluster.running("realtime")[0].look()
        cluster.plane.kubectl("scale", "deployment/realtime", "--replicas=3")
        cluster.running("realtime", 3)
        cluster.plane.apply(burstable())
        survey(cluster)
        yield first
        cluster.delete()

    def test_the_edge_pod_has_cpus_and_pages_on_one_node_and_its_vf_on_another(self, cluster):
        seen = cluster.running("edge")[0].look()
        assert (seen["cpus"], home(seen), list(seen["vfs"].values())) == (NODE_CPUS[1], 1, [0])

    def test_replicas_fill_the_nics_node_first_and_each_is_whole_on_one(self, cluster, first_replica):
        seen = [each.look() for each in cluster.running("realtime", 3)]
        assert sorted(map(home, seen)) == [0, 2, 2]
        assert sorted(sorted(each["cpus"]) for each in seen) == [[0, 1], [6, 7], [8, 9]]
        assert len({vf for each in seen for vf in each["vfs"]}) == 3
        # In the end the NIC's node would be full in any order, so only a replica on its own shows the preference.
        assert home(first_replica) == 0

    def test_a_burstable_pod_gets_neither_their_cpus_nor_their_huge_pages(self, cluster):
        (neighbour,) = cluster.running("burstable")
        seen = neighbour.look()
        assert (neighbour.pod["status"]["qosClass"], seen["cpus"]) == ("Burstable", self.SHARED)
        (node,) = seen["mems"]
        assert (node != 0, seen["huge_pages"]) == (True, {node: TOUCHED})
        assert [take_the_rest(each).status for each in cluster.running("realtime", 3)] == [0, 0, 0]

    def test_neither_a_container_nor_its_pod_has_a_cfs_quota(self, cluster):
        for container in cluster.running("edge") + cluster.running("realtime", 3):
            assert container.quotas == ["max", "max"]

    def test_the_pod_shows_its_placement_and_events(self, cluster):
        seen = cluster.running("edge")[0].look()
        annotation = cluster.until(
            lambda: cluster.pod("edge")["metadata"]["annotations"].get("berth/placement"), "the annotation"
        )
        placement = json.loads(annotation)
        assert (ids(placement["cpus"]), placement["hugepages"]) == (seen["cpus"], {"2Mi": {"1": TOUCHED}})
        assert [(each["pci"], each["local"]) for each in placement["devices"]] == [(*seen["vfs"], False)]

        def events():
            return {each["reason"]: each for each in cluster.events("edge")}

        cluster.until(lambda: {"Placed", "PreferenceNotMet"} <= set(events()), "the Events")
        placed, warning = events()["Placed"], events()["PreferenceNotMet"]
        assert (placed["type"], "2-5" in placed["message"]) == ("Normal", True)
        assert (warning["type"], "is remote" in warning["message"]) == ("Warning", True)

    def test_the_guides_commands_see_the_agent_and_the_host(self, cluster):
        assert "successfully rolled out" in cluster.plane.shell(
            guide.command("kubectl -n berth-system rollout status daemonset")
        )
        assert "default/edge" in cluster.guest.sh(guide.command("berth list"))
        assert cluster.guest.run(guide.command("berth audit")).status == 0
        verdicts = {
            each["check"]: each["verdict"] for each in cluster.guest.json(f"{guide.command('berth doctor')} --json")
        }
        assert [verdicts[check] for check in ("kubelet", "topology", "runtime", "gate")] == ["ok"] * 4

    def test_topo_and_audit_on_the_host_know_pods_by_name(self, cluster):
        guest = cluster.guest
        drawing = guest.sh(guide.command("berth topo"))
        assert [name for name in survey(cluster) if f"default/{name}" not in drawing] == []
        assert findings(guest, status=0) == []

        stranger = plant(guest, "stranger", "taskset -c 3 toucher 0 0")
        found = findings(guest, status=0)
        stranger.kill()
        assert found == [("warning", "stranger", "default/edge")]

    def test_killing_the_agent_changes_nothing(self, cluster):
        before = state(cluster)
        restarts = container_status(cluster.agents()[0])["restartCount"]
        cluster.guest.sh("kill -9 $(pgrep -x berth-kube)")
        cluster.await_agent(restarts + 1)
        assert state(cluster) == before

    def test_restarting_the_runtime_changes_nothing(self, cluster):
        before = state(cluster)
        cluster.restart_runtime()
        # Only an agent that has found the new runtime can place this.
        cluster.plane.apply(pod("later", ONE_CPU))
        cluster.until_in_guest(lambda: cluster.running("later")[0].look()["cpus"] == {10}, "the new pod to be placed")
        cluster.delete("later")
        cluster.until_in_guest(lambda: shared_pool(cluster) == self.SHARED, "the shared pool to grow")
        assert state(cluster) == before
        assert findings(cluster.guest, status=0) == []

    def test_what_strays_while_the_agent_is_away_is_repaired(self, cluster):
        before = survey(cluster)
        cluster.remove_agent()
        try:
            cluster.guest.sh(f"echo 2-7 >{cluster.running('edge')[0].cgroup}/cpuset.cpus")
            assert findings(cluster.guest) == [("broken", "threads", "default/edge")]
        finally:
            cluster.resume_agent()
        assert survey(cluster) == before

    def test_a_restarted_container_keeps_its_place(self, cluster):
        def grant():
            return grants(cluster.guest)["default/edge"]

        (old,) = cluster.running("edge")
        seen, since = old.look(), grant()["since"]
        cluster.guest.sh(f"echo 1 >{old.cgroup}/cgroup.kill")
        cluster.until(lambda: cluster.running("edge")[0].id != old.id, "a new container")
        (new,) = cluster.running("edge")
        assert (new.look(), new.quotas, grant()["since"]) == (seen, ["max", "max"], since)

    def test_a_drained_socket_keeps_a_pod_pending_until_it_is_resumed(self, cluster):
        def published():
            return cluster.node()["metadata"]["annotations"]["berth/grants"]

        cluster.delete("edge")
        cluster.until_in_guest(lambda: shared_pool(cluster) == self.SHARED | NODE_CPUS[1], "the shared pool to grow")
        cluster.until(lambda: "default/edge" not in published(), "the grant to be released")
        undrained = published()
        cluster.guest.sh(guide.command("berth drain socket"))
        try:
            cluster.until(lambda: published() != undrained, "the drain to be published")
            cluster.plane.apply(edge())
            cluster.await_refusal("edge", "drained")
        finally:
            cluster.guest.sh(guide.command("berth resume socket"))
        assert home(cluster.running("edge")[0].look()) == 1

    def test_a_malformed_annotation_keeps_a_pod_from_starting(self, cluster):
        malformed = {"berth/policy": "cpu=single-numa-nod"}
        scheduled, sent = (pod(name, ONE_CPU, annotations=malformed) for name in ("scheduled", "sent"))
        sent["spec"]["nodeName"] = NODE
        cluster.plane.apply(scheduled)
        try:
            cluster.await_refusal("scheduled", "berth/policy")
            # Only now: it takes the last CPU in kube-scheduler's count, and the other would never reach berth.
            cluster.plane.apply(sent)

            def refusals():
                assert not is_running(cluster.pod("sent"))
                return [each["message"] for each in cluster.events("sent") if each["reason"] == "NotPlaced"]

            def waiting():
                return container_status(cluster.pod("sent")).get("state", {}).get("waiting", {})

            assert "berth/policy" in cluster.until(refusals, "the agent's Event")[0]
            cluster.until(lambda: "berth/policy" in waiting().get("message", ""), "the kubelet to show the refusal")
        finally:
            cluster.delete("scheduled", "sent")


def strict(name, cpus=1, mib=64, touched=4, near_nic=False, **annotations):
    """`near_nic` holds it to node 0, which has one core."""
    wishes = {"berth/policy": "single-numa-node"} | ({"berth/near": VF} if near_nic else {})
    wishes |= {key if "." in key else f"berth/{key}": value for key, value in annotations.items()}
    return pod(name, {"limits": {"cpu": cpus, "memory": f"{mib}Mi"}}, annotations=wishes, mib=touched)


def shared(name, mib=64, touched=4, bind_to=None):
    return pod(name, {"requests": {"cpu": "10m"}, "limits": {"memory": f"{mib}Mi"}}, bind_to=bind_to, mib=touched)


def sent(manifest):
    """It meets no scheduler."""
    manifest["spec"]["nodeName"] = NODE
    return manifest


@pytest.mark.usefixtures("installed")
class TestTheGuarantee:
    """Through outages, memory pressure, priorities and resizes. Each test starts with no pod."""

    @pytest.fixture(autouse=True)
    def _no_pods(self, cluster):
        yield
        cluster.delete()
        cluster.until(lambda: not cluster.published()["grants"], "the grants to end")

    def start(self, cluster, manifest):
        cluster.plane.apply(manifest)
        (container,) = cluster.running(manifest["metadata"]["name"])
        return container, container.look()

    def oom_kills(self, cluster):
        return cluster.guest.sh("grep oom_kill /proc/vmstat")

    def test_while_the_agent_is_gone_what_needs_a_grant_waits_and_the_rest_keeps_off(self, cluster):
        radio, seen = self.start(cluster, strict("radio", 2))
        forger = sent(pod("forger", ONE_CPU, "default-scheduler"))
        forger["metadata"]["annotations"] = {
            "kubernetes.io/config.source": "file",
            "tolerate-missing-nri-plugins.noderesource.dev": "true",
        }
        cluster.remove_agent()
        try:
            cluster.guest.sh(f"echo 1 >{radio.cgroup}/cgroup.kill")
            cluster.plane.apply(strict("scheduled"), forger, sent(strict("marked", adjusted="true")))
            cluster.await_refusal("scheduled", "agent is gone")
            assert self.start(cluster, shared("other"))[1]["cpus"] == ALL_CPUS - seen["cpus"]
            for name in ("radio", "forger", "marked"):
                assert "berth" in cluster.why_waiting(name)
        finally:
            cluster.resume_agent()
        cluster.until(lambda: cluster.running("radio")[0].id != radio.id, "a new container")
        assert cluster.running("radio")[0].look() == seen
        assert [len(cluster.running(name)[0].look()["cpus"]) for name in ("scheduled", "forger")] == [1, 1]

    def test_a_container_waits_for_an_agent_that_is_too_slow_even_after_the_gate_was_killed(self, cluster):
        cluster.guest.sh(f"pkill -9 -x 99-berth-gate --parent $(pgrep -x {RUNTIME.service})")
        cluster.guest.until("[ $(pgrep -cx 99-berth-gate --runstates S) = 2 ]")
        cluster.guest.sh("pkill -STOP -x berth-kube")
        try:
            cluster.plane.apply(sent(strict("radio")))
            assert "berth" in cluster.why_waiting("radio")
        finally:
            cluster.guest.sh("pkill -CONT -x berth-kube || true")
        cluster.await_agent()
        assert len(cluster.running("radio")[0].look()["cpus"]) == 1

    def test_a_pod_in_the_pool_is_moved_off_memory_that_is_then_booked(self, cluster):
        kills = self.oom_kills(cluster)
        other, seen = self.start(cluster, shared("other", 600, bind_to=0, touched=500))
        assert seen["memory"] == {0}
        assert self.start(cluster, strict("radio", mib=600, touched=550, near_nic=True))[1]["memory"] == {0}
        assert (cluster.running("other")[0].id, self.oom_kills(cluster)) == (other.id, kills)
        assert other.run("toucher 50 0").status == 0

    def test_a_pod_in_the_pool_cannot_take_memory_that_is_booked_and_not_used_yet(self, cluster):
        kills = self.oom_kills(cluster)
        radio, _ = self.start(cluster, strict("radio", mib=600, near_nic=True))
        assert 0 not in self.start(cluster, shared("other", 600, bind_to=0, touched=500))[1]["memory"]
        assert (radio.run("toucher 550 0").status, self.oom_kills(cluster)) == (0, kills)

    def test_an_urgent_pod_displaces_the_one_lesser_pod_that_is_in_its_way(self, cluster):
        bystander, _ = self.start(cluster, strict("bystander", 4))
        self.start(cluster, strict("lesser", near_nic=True))
        cluster.plane.kubectl("create", "priorityclass", "urgent", "--value=1000")
        urgent = strict("urgent", 2, near_nic=True)
        urgent["spec"]["priorityClassName"] = "urgent"
        assert self.start(cluster, urgent)[1]["cpus"] == NODE_CPUS[0]
        cluster.until(lambda: not cluster.pods("lesser"), "the lesser pod to go")
        assert cluster.running("bystander")[0].id == bystander.id

    def resize(self, cluster, name, cpus, mib):
        amounts = {"cpu": cpus, "memory": f"{mib}Mi"}
        patch = {"spec": {"containers": [{"name": "app", "resources": {"limits": amounts, "requests": amounts}}]}}
        cluster.plane.kubectl("patch", "pod", name, "--subresource=resize", "--patch", json.dumps(patch))

    def test_a_pod_is_resized_in_place(self, cluster):
        def resized(cpus, mib):
            self.resize(cluster, "radio", cpus, mib)
            cluster.until(
                lambda: container_status(cluster.pod("radio"))["resources"]["limits"]["memory"] == f"{mib}Mi",
                "the resize",
            )
            cluster.until_in_guest(
                lambda: len(radio.look()["cpus"]) == cpus and radio.quotas == ["max"] * 2, "the CPUs"
            )
            assert (cluster.running("radio")[0].id, findings(cluster.guest, status=0)) == (radio.id, [])
            return radio.look()["cpus"]

        radio, seen = self.start(cluster, strict("radio", 3))
        grown = resized(4, 128)
        assert (grown > seen["cpus"], resized(2, 160) < grown) == (True, True)
        assert grants(cluster.guest)["default/radio"]["memory"] == {"1": 160 << 20}

    def test_a_resize_that_cannot_fit_leaves_the_pod_as_it_was_also_through_a_restart(self, cluster):
        radio, seen = self.start(cluster, strict("radio", 2, near_nic=True))
        self.resize(cluster, "radio", 4, 128)
        cluster.until(lambda: "NotResized" in [each["reason"] for each in cluster.events("radio")], "the Event")
        assert radio.look() == seen
        cluster.guest.sh(f"echo 1 >{radio.cgroup}/cgroup.kill")
        cluster.until(lambda: cluster.running("radio")[0].id != radio.id, "a new container")
        (radio,) = cluster.running("radio")
        assert (radio.look(), cluster.guest.sh(f"cat {radio.cgroup}/memory.max")) == (seen, f"{64 << 20}\n")

    def test_a_pod_that_is_sized_as_a_whole_gets_cpus_when_it_asks(self, cluster):
        whole = strict("whole")
        (app,) = whole["spec"]["containers"]
        amounts = {"cpu": 3, "memory": "256Mi"}
        whole["spec"] |= {"resources": {"limits": amounts, "requests": amounts}}
        whole["spec"]["containers"] = [app, app | {"name": "side", "resources": {}}]
        cluster.plane.apply(whole)

        def statuses():
            return cluster.pod("whole")["status"].get("containerStatuses", [])

        cluster.until(lambda: [each["ready"] for each in statuses()] == [True, True], "both containers")
        own, rest = (Container(cluster.guest, cluster.pod("whole"), index).look()["cpus"] for index in (0, 1))
        assert (len(own), len(rest), own | rest) == (1, 2, ids(grants(cluster.guest)["default/whole"]["cpus"]))

    def test_low_latency_for_pods_beside_an_isolated_job(self, cluster):
        guest = cluster.guest
        guest.sh("modprobe -a acpi-cpufreq cpufreq_powersave")
        kernel.start_irqbalance(guest)
        self.start(cluster, strict("radio", 2, near_nic=True, isolate="true", latency="10", governor="powersave"))
        crio = {f"{key}.crio.io": "disable" for key in ("cpu-load-balancing", "cpu-c-states", "cpu-quota")}
        self.start(cluster, strict("ported", 4, **crio, **{"irq-load-balancing.crio.io": "housekeeping"}))
        (job,) = kernel.start(guest, "run --name job --cpu-list 8-9 --isolate")

        def holds(unbalanced, quiet):
            cluster.until_in_guest(lambda: kernel.unbalanced_cpus(guest) == ids(unbalanced), "the partitions")
            cluster.until_in_guest(lambda: kernel.irqbalance_ban(guest) == ids(quiet) | {13}, "irqbalance")
            cluster.until_in_guest(lambda: guest.run("berth audit").status == 0, "the audit to pass")
            assert not any(ids(quiet) & cpus for cpus in interrupts(guest).values())

        holds("0-5,8-9", "0-1,4-5,8-9")
        assert [kernel.power(guest, cpu) for cpu in (1, 2)] == [["10", "powersave"], ["n/a", "performance"]]
        cluster.delete("radio")
        holds("2-5,8-9", "4-5,8-9")
        job.kill()
        holds("2-5", "4-5")
        cluster.delete("ported")
        holds("", "")
        assert [kernel.power(guest, cpu) for cpu in (1, 2)] == [["0", "performance"]] * 2
        guest.sh("systemctl stop irqbalance")

    def test_the_host_comes_back_from_a_reboot(self, cluster):
        radio, seen = self.start(cluster, strict("radio", 2))
        proxy = sent(pod("proxy", ONE_CPU, "default-scheduler"))
        proxy["metadata"]["namespace"] = "kube-system"
        cluster.plane.apply(proxy)

        def proxy_id():
            found = cluster.plane.call("GET", "/api/v1/namespaces/kube-system/pods/proxy")
            return is_running(found) and container_status(found)["containerID"]

        first = cluster.until(proxy_id, "the cluster's own pod")
        # So that the agent can come only after the cluster's own pod, as it would after kube-proxy.
        cluster.remove_agent()
        cluster.reboot()
        cluster.until(lambda: proxy_id() not in (False, first), "the cluster's own pod to start without the agent")
        assert "berth" in cluster.why_waiting("radio")
        cluster.resume_agent()
        cluster.until(lambda: cluster.running("radio")[0].id != radio.id, "a new container")
        assert (cluster.running("radio")[0].look(), findings(cluster.guest, status=0)) == (seen, [])
        cluster.plane.kubectl("delete", "--namespace=kube-system", "pod/proxy")


class TestTheKubeletAlone:
    """The same pods under the kubelet's own static CPU and memory managers."""

    STOCK = "default-scheduler"

    def start(self, cluster, policy):
        cluster.start_kubelet(
            cpuManagerPolicy="static",
            memoryManagerPolicy="Static",
            reservedMemory=[{"numaNode": 2, "limits": {"memory": "100Mi"}}],
            topologyManagerPolicy=policy,
        )
        cluster.plane.apply(edge(self.STOCK))

    def test_restricted_fails_every_pod_that_is_not_beside_the_nic(self, cluster):
        def failures(app):
            return [each["status"]["reason"] for each in cluster.pods(app) if each["status"]["phase"] == "Failed"]

        self.start(cluster, "restricted")
        if cluster.agents():
            cluster.until(lambda: "CPU manager is static" in cluster.published().get("unready", ""), "the reason")
            # Its failing probes and the failing pods together are too much for the guest. The gate stays.
            cluster.remove_agent()
        assert cluster.until(lambda: failures("edge"), "the edge pod to fail") == ["TopologyAffinityError"]

        cluster.plane.apply(realtime(self.STOCK))
        cluster.until(lambda: len(failures("realtime")) > 3, "more failed pods than there are replicas")
        cluster.plane.kubectl("scale", "deployment/realtime", "--replicas=1")
        assert set(failures("realtime")) == {"TopologyAffinityError"}
        (replica,) = cluster.running("realtime")
        assert home(replica.look()) == 0

        cluster.plane.apply(burstable(self.STOCK))
        seen = cluster.running("burstable")[0].look()
        assert (seen["cpus"], seen["mems"], seen["huge_pages"]) == (ids("2-13"), {0, 1, 2}, {0: TOUCHED})
        assert "Cannot allocate memory" in take_the_rest(replica).err

    def test_best_effort_parts_cpus_from_their_memory(self, cluster):
        self.start(cluster, "best-effort")
        cluster.until(lambda: container_status(cluster.pod("edge")), "the edge pod to be admitted first")
        cluster.plane.apply(realtime(self.STOCK))
        seen = cluster.running("edge")[0].look()
        assert (seen["cpus"], seen["mems"], seen["huge_pages"]) == (ids("0-3"), {0}, {0: TOUCHED})
        replicas = [each.look() for each in cluster.running("realtime", 3)]
        # CPUs 6-7 are on node 2.
        assert sorted((sorted(each["cpus"]), each["huge_pages"]) for each in replicas) == [
            ([4, 5], {1: TOUCHED}),
            ([6, 7], {1: TOUCHED}),
            ([8, 9], {2: TOUCHED}),
        ]


@pytest.mark.skipif(RUNTIME.service != "containerd", reason="the model is of containerd")
class TestContainerdsNriContract(NriContract):
    """containerd, held to the contract that ../fake/test_nri_contract.py holds its model to."""

    @pytest.fixture(scope="class")
    def story(self, cluster):
        def start(name, container_name="app"):
            manifest = pod(name, ONE_CPU, annotations=ANNOTATIONS)
            manifest["spec"]["nodeName"] = NODE
            manifest["spec"]["containers"][0]["name"] = container_name
            cluster.plane.apply(manifest)

        def calls():
            return read_calls(cluster.guest.run("cat /run/probe.log").out)

        cluster.remove_agent()
        cluster.guest.sh(guide.command("rm -f /opt/nri"))
        cluster.start_kubelet()
        start("early")
        cluster.running("early")
        cluster.guest.sh(
            "systemd-run --quiet --collect --unit probe python3 /kube/nri_probe.py /run/nri/nri.sock /run/probe.log"
        )
        cluster.until_in_guest(lambda: len(calls()) >= 2, "the probe to be synchronized")
        start("late")
        uid = cluster.running("late")[0].pod["metadata"]["uid"]
        cluster.delete("late")
        start("unwanted", "refused")
        message = cluster.why_waiting("unwanted")
        cluster.until_in_guest(lambda: "RemovePodSandbox" in calls_about(calls(), "late"), "the sandbox to be removed")
        yield Story(calls(), "default", uid, message)
        cluster.guest.sh("systemctl stop probe")
