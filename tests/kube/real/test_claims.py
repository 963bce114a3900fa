"""DRA claims, which the real kube-scheduler allocates after the extender has passed a host."""

import json

import pytest

from kube.real import claims
from kube.real.control_plane import ControlPlane
from kube.real.fleet import GI, STRICT, Machine, Numa, Shape, add_hosts, delete_pods
from kube.real.objects import PODS
from support.program import BUILD

PROGRAM = BUILD / "berth-kube"
HOST = Machine((Numa(4, 8 * GI, vfs=1), Numa(6, 8 * GI, vfs=1)))


@pytest.fixture(scope="module")
def plane(programs, tmp_path_factory):
    """One host, with two devices on each node."""
    with ControlPlane(programs, tmp_path_factory.mktemp("plane"), features=claims.FEATURES) as plane:
        plane.install()
        add_hosts(plane, PROGRAM, {"host": HOST})
        devices = {f"nic{number}": {"dra.net/numaNode": number // 2} for number in range(4)}
        plane.apply(claims.device_class(), claims.resource_slice("host", **devices))
        plane.start_extender(PROGRAM)
        plane.start_scheduler()
        yield plane


@pytest.fixture(autouse=True)
def empty(plane):
    """No controller runs that would free the claims."""
    yield
    delete_pods(plane)
    for claim in plane.call("GET", f"{claims.API}/resourceclaims")["items"]:
        path = f"{claims.API}/namespaces/default/resourceclaims/{claim['metadata']['name']}"
        plane.call("PATCH", path, {"metadata": {"finalizers": None}})
        plane.call("DELETE", path)
    plane.until(lambda: not plane.extender_metrics()["plans"], "the plans to go")


def create(plane, name, cpus, **request):
    plane.apply(claims.claim(name, **request))
    plane.call("POST", PODS, claims.with_claim(Shape(cpus, STRICT).pod(name), name))


def verdict(plane, name):
    """The pod's home and the nodes of its devices; or why it waits."""

    def settled():
        pod = plane.call("GET", f"{PODS}/{name}")
        refused = any(each.get("reason") == "Unschedulable" for each in pod["status"].get("conditions", []))
        return ("nodeName" in pod["spec"] or refused) and pod

    pod = plane.until(settled, f"a verdict on {name}")
    if "nodeName" not in pod["spec"]:
        return pod["status"]["conditions"][0]["message"]
    claim = pod["status"].get("extendedResourceClaimStatus", {}).get("resourceClaimName", name)
    status = plane.call("GET", f"{claims.API}/namespaces/default/resourceclaims/{claim}")["status"]
    nodes = {int(result["device"][-1]) // 2 for result in status["allocation"]["devices"]["results"]}
    return json.loads(pod["metadata"]["annotations"]["berth/plan"])["home"], sorted(nodes)


def test_each_pod_of_a_burst_is_planned_beside_its_device_or_is_not_bound(plane):
    for number in range(4):
        create(plane, f"pod{number}", 3)
    bound = [each for each in (verdict(plane, f"pod{number}") for number in range(4)) if isinstance(each, tuple)]
    assert bound
    assert [home for home, _ in bound] == [nodes for _, nodes in bound]
    assert [home for home, _ in bound].count([0]) <= 1


def test_a_pod_waits_until_it_fits_beside_every_device_that_it_could_get(plane):
    create(plane, "large", 5)
    assert "with some of the devices that DRA may pick" in verdict(plane, "large")
    create(plane, "pair", 1, count=2, where='device.attributes["dra.net"].numaNode == 0')
    assert verdict(plane, "pair") == ([0], [0])
    plane.until(lambda: verdict(plane, "large") == ([1], [1]), "the large pod")


def test_a_constraint_keeps_two_devices_on_one_node(plane):
    create(plane, "loose", 1, count=2)
    assert "DRA may pick" in verdict(plane, "loose")
    delete_pods(plane)
    create(plane, "matched", 1, count=2, matching="dra.net/numaNode")
    home, nodes = verdict(plane, "matched")
    assert home == nodes


def test_an_extended_resource_that_dra_serves(plane):
    create(plane, "first", 1, count=2, where='device.attributes["dra.net"].numaNode == 0')
    assert verdict(plane, "first") == ([0], [0])
    pod = Shape(1, STRICT).pod("extended")
    pod["spec"]["containers"][0]["resources"]["limits"][claims.EXTENDED] = "1"
    plane.call("POST", PODS, pod)
    # It is refused until the extender has seen which devices the first has.
    plane.until(lambda: isinstance(verdict(plane, "extended"), tuple), "the pod to be bound")
    assert verdict(plane, "extended") == ([1], [1])
