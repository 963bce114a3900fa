"""The extender behind the real kube-scheduler, under the shipped RBAC and admission policies."""

import json
import random

import pytest

from kube.real.control_plane import NAMESPACE, make_certificate
from kube.real.fleet import (
    GI,
    PREFER_NIC,
    SOFT,
    STRICT,
    Machine,
    Numa,
    Shape,
    add_hosts,
    add_pods,
    delete_pods,
    describe,
)
from kube.real.judge import Host
from kube.real.objects import NODES, PODS, pod
from support.program import BUILD

PROGRAM = BUILD / "berth-kube"

EDGE = Machine((Numa(4, 4 * GI, 16, vfs=8), Numa(8, 4 * GI, 32), Numa(16, 4 * GI, 64)))
RAN = Machine((Numa(6, 8 * GI, 16), Numa(6, 8 * GI, 16, vfs=2)), threads=2)
SMALL = Machine((Numa(4, 12 * GI), Numa(4, 12 * GI)))
QUAD = Machine((Numa(4, 2 * GI, 8), Numa(4, 6 * GI, 8, vfs=4), Numa(4, 6 * GI), Numa(4, 2 * GI, 8)), threads=2)


class Cluster:
    def __init__(self, plane):
        self.plane = plane

    def start(self, hosts):
        add_hosts(self.plane, PROGRAM, hosts)
        self.plane.start_extender(PROGRAM)
        self.plane.start_scheduler()

    def create(self, name, shape):
        self.plane.call("POST", PODS, shape.pod(name))

    def placed(self, name):
        """Waits for the pod's host and plan."""

        def bound():
            found = self.plane.call("GET", f"{PODS}/{name}")
            return "nodeName" in found["spec"] and found

        found = self.plane.until(bound, f"{name} to be bound")
        return found["spec"]["nodeName"], plan_of(found)

    def refused(self, name, words="berth: "):
        """Waits for a reason with those words, and returns it."""

        def reason():
            found = self.plane.call("GET", f"{PODS}/{name}")
            assert "nodeName" not in found["spec"], f"{name} was bound: {plan_of(found)}"
            return words in reason_of(found) and reason_of(found)

        return self.plane.until(reason, f"{name} to be refused with {words!r}")

    def publish_drain(self, host, machine, **drained):
        state = json.loads(describe(PROGRAM, machine)["berth/grants"])
        state["drains"] |= drained
        patch = {"metadata": {"annotations": {"berth/grants": json.dumps(state)}}}
        self.plane.call("PATCH", f"{NODES}/{host}", patch, self.plane.token("berth-agent", node=host))


def plan_of(found):
    return json.loads(found["metadata"].get("annotations", {}).get("berth/plan", "null"))


def reason_of(found):
    return "".join(each.get("message", "") for each in found["status"].get("conditions", []))


@pytest.fixture
def cluster(plane):
    yield Cluster(plane)
    for name in {"kube-scheduler", "extender"} & set(plane.processes):
        plane.kill(name)
    delete_pods(plane)
    plane.call("DELETE", NODES)


def random_shape(chance):
    policy = chance.choice([SOFT, PREFER_NIC, PREFER_NIC, STRICT])
    cpus, memory = chance.choice([3, 4, 5, 6, 8, 8, 10, 12, 14]), chance.choice([1, 2, 3]) * GI
    if policy == SOFT:
        return Shape(cpus, policy, memory)
    return Shape(cpus, policy, memory, pages=chance.choice([0, 4, 8, 12]), vfs=chance.choice([0, 1, 1]))


def test_500_pods_on_200_hosts_outlive_the_extender(cluster, plane):
    chance = random.Random(4)
    machines = {f"host{number}": chance.choice([EDGE, RAN, SMALL, QUAD]) for number in range(200)}
    shapes = {f"pod{number}": random_shape(chance) for number in range(500)}
    names = list(shapes)

    def settled():
        """Judges every plan. Gives the pods that wait, once each has been told why and none of them fits."""
        hosts = {name: Host(machine) for name, machine in machines.items()}
        waiting = {}
        for found in plane.call("GET", PODS)["items"]:
            name = found["metadata"]["name"]
            if "nodeName" in found["spec"]:
                hosts[found["spec"]["nodeName"]].book(shapes[name], plan_of(found))
            else:
                waiting[name] = reason_of(found)
        fits = any(host.fits(shape) for shape in {shapes[name] for name in waiting} for host in hosts.values())
        return not fits and all("nodes are available" in reason for reason in waiting.values()) and [waiting]

    add_pods(plane, {name: shapes[name] for name in names[:400]})
    cluster.start(machines)
    plane.until(lambda: plane.extender_metrics()["binds_total"] >= 150, "some binds", pause=0.01)
    plane.kill("extender")
    add_pods(plane, {name: shapes[name] for name in names[400:]})
    cluster.refused(names[-1], "connection refused")
    plane.start_extender(PROGRAM)
    [waiting] = plane.until(settled, "every pod that fits to be bound", pause=1)
    # The hosts ran out, so the judge's word on what fits was put to the test.
    assert sum("berth: " in reason for reason in waiting.values()) >= 20

    for name in [name for name in names if name not in waiting][:60]:
        delete_pods(plane, name)
    [still_waiting] = plane.until(settled, "the room to be used again", pause=1)
    assert len(still_waiting) < len(waiting)


def test_a_pod_waits_with_the_reason_and_starts_when_room_appears(cluster, plane):
    cluster.start({"small": SMALL})
    for name in ("first", "second"):
        cluster.create(name, Shape(3, STRICT))
    homes = {name: cluster.placed(name)[1]["home"] for name in ("first", "second")}
    # kube-scheduler counts two free CPUs, but they are on different nodes.
    cluster.create("third", Shape(2, STRICT))
    assert "cpu=single-numa-node" in cluster.refused("third")
    delete_pods(plane, "second")
    assert cluster.placed("third")[1]["home"] == homes["second"]


def test_a_pod_that_no_host_could_take_starts_when_one_joins(cluster, plane):
    cluster.start({"small": SMALL})
    cluster.create("wide", Shape(6, STRICT))
    assert "4 of the 6" in cluster.refused("wide")
    add_hosts(plane, PROGRAM, {"edge": EDGE})
    assert cluster.placed("wide")[0] == "edge"


def test_pods_are_preempted_only_where_that_makes_room(cluster, plane):
    def create_urgent(name, shape):
        urgent = shape.pod(name)
        urgent["spec"]["priorityClassName"] = "system-cluster-critical"
        plane.call("POST", PODS, urgent)

    def victims():
        return [
            each["metadata"]["name"]
            for each in plane.call("GET", PODS)["items"]
            if "deletionTimestamp" in each["metadata"]
        ]

    cluster.start({"small": SMALL})
    for name in ("first", "second"):
        cluster.create(name, Shape(3, STRICT))
        cluster.placed(name)
    # By kube-scheduler's counts, this one would fit without those two.
    create_urgent("wide", Shape(6, STRICT))
    cluster.refused("wide", "Insufficient cpu")
    assert "nominatedNodeName" not in plane.call("GET", f"{PODS}/wide")["status"]
    create_urgent("narrow", Shape(4, STRICT))
    [victim] = plane.until(victims, "a pod to be preempted")
    delete_pods(plane, victim)
    assert (cluster.placed("narrow")[0], victims()) == ("small", [])


def test_a_pod_that_only_berth_blocks_evicts_the_fewest_within_their_budget(cluster, plane):
    def create(name, cpus, **spec):
        manifest = Shape(cpus, STRICT).pod(name)
        manifest["metadata"]["labels"] = {"app": name}
        manifest["spec"] |= spec
        plane.call("POST", PODS, manifest)

    def victims():
        return sorted(
            each["metadata"]["name"]
            for each in plane.call("GET", PODS)["items"]
            if "deletionTimestamp" in each["metadata"]
        )

    machine = Machine((Numa(8, 12 * GI), Numa(8, 12 * GI), Numa(6, 12 * GI)))
    cluster.start({"host": machine})
    homes = {}
    for name, cpus in (("free", 7), ("guarded", 7)):
        create(name, cpus)
        homes[name] = cluster.placed(name)[1]["home"]
        # The budget holds only for a pod that runs.
        status = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
        plane.call("PATCH", f"{PODS}/{name}/status", {"status": status})
    budgets = "/apis/policy/v1/namespaces/default/poddisruptionbudgets"
    spec = {"minAvailable": 1, "selector": {"matchLabels": {"app": "guarded"}}}
    plane.call("POST", budgets, {"metadata": {"name": "guarded"}, "spec": spec})

    # kube-scheduler counts 8 free CPUs, but no node has them.
    create("urgent", 8, priorityClassName="system-cluster-critical")
    assert plane.until(victims, "an eviction") == ["free"]
    create("replacement", 7)
    cluster.refused("replacement")
    delete_pods(plane, "free")
    assert (cluster.placed("urgent")[1]["home"], victims()) == (homes["free"], [])
    cluster.refused("replacement", "nodes are available")
    plane.call("DELETE", budgets)


def test_a_malformed_annotation_holds_the_pod_until_it_is_put_right(cluster, plane):
    cluster.start({"small": SMALL})
    cluster.create("typo", Shape(2, "cpu=single-numa"))
    assert "berth/policy" in cluster.refused("typo")
    plane.call("PATCH", f"{PODS}/typo", {"metadata": {"annotations": {"berth/policy": STRICT}}})
    assert cluster.placed("typo")[0] == "small"


def test_a_pod_that_needs_no_grant_is_bound_without_a_plan(cluster, plane):
    cluster.start({"small": SMALL})
    plane.call("POST", PODS, pod("plain"))
    assert cluster.placed("plain") == ("small", None)


def test_the_host_with_a_local_nic_wins_until_that_node_is_full(cluster):
    # kube-scheduler by itself prefers the emptier, larger hosts.
    near = Machine((Numa(16, 4 * GI, 16, vfs=8),))
    cluster.start({"near": near} | {f"edge{number}": EDGE for number in range(8)})
    outcomes = []
    for name in ("a", "b", "c"):
        cluster.create(name, Shape(8, PREFER_NIC, pages=4, vfs=1))
        host, plan = cluster.placed(name)
        outcomes.append((host == "near", plan["devices"][0]["local"]))
    assert outcomes == [(True, True), (True, True), (False, False)]


def test_a_published_drain_holds_until_it_is_lifted(cluster, plane):
    add_hosts(plane, PROGRAM, {"small": SMALL})
    cluster.publish_drain("small", SMALL, cpus="0-4", nodes="0")
    cluster.start({})
    cluster.create("first", Shape(3, STRICT))
    assert cluster.placed("first")[1]["home"] == [1]
    cluster.create("second", Shape(3, STRICT))
    cluster.refused("second")

    cluster.publish_drain("small", SMALL, cpus="0-8", nodes="0-1")
    cluster.refused("second", "the host is drained")
    cluster.publish_drain("small", SMALL)
    assert cluster.placed("second")[1]["home"] == [0]


def test_the_scheduler_takes_and_renews_its_lease(cluster, plane):
    add_hosts(plane, PROGRAM, {"small": SMALL})
    plane.start_extender(PROGRAM)
    plane.start_scheduler(lambda config: config["leaderElection"].update(leaderElect=True))
    cluster.create("led", Shape(2, STRICT))
    cluster.placed("led")
    path = f"/apis/coordination.k8s.io/v1/namespaces/{NAMESPACE}/leases/berth-scheduler"
    first = plane.call("GET", path)["spec"]["renewTime"]
    plane.until(lambda: plane.call("GET", path)["spec"]["renewTime"] != first, "the lease to be renewed")


def test_mutual_tls_admits_only_kube_scheduler(cluster, plane, tmp_path):
    ca = tmp_path / "ca"
    make_certificate(ca, "extender CA")
    for stem, name in (("server", "extender"), ("right", "system:kube-scheduler"), ("wrong", "someone")):
        make_certificate(tmp_path / stem, name, ca)

    def start_scheduler(stem):
        files = {"caFile": f"{ca}.crt", "certFile": f"{tmp_path / stem}.crt", "keyFile": f"{tmp_path / stem}.key"}
        secure = {"urlPrefix": f"https://127.0.0.1:{plane.extender_port}", "enableHTTPS": True, "tlsConfig": files}
        plane.start_scheduler(lambda config: config["extenders"][0].update(secure))

    add_hosts(plane, PROGRAM, {"small": SMALL})
    server = tmp_path / "server"
    plane.start_extender(PROGRAM, f"--tls-cert={server}.crt", f"--tls-key={server}.key", f"--client-ca={ca}.crt")
    cluster.create("guarded", Shape(2, STRICT))
    start_scheduler("wrong")
    cluster.refused("guarded", f"127.0.0.1:{plane.extender_port}")
    assert plane.extender_metrics()["filters_total"] == 0
    plane.kill("kube-scheduler")
    start_scheduler("right")
    assert cluster.placed("guarded")[0] == "small"
