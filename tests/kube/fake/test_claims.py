"""DRA claims, against the model of the API server. kube/real/test_claims.py has kube-scheduler allocate them."""

import pytest

from kube.real import claims
from kube.real.claims import DRIVER, EXTENDED, at
from support import extender as scheduler
from support.kube_host import MACHINE, NODE, NODE_CPUS, AgentApi, Host, pod
from support.nri_model import Refused
from support.program import ids

WEST, EAST, OTHER = "0000:01:00.0", "0000:81:00.0", "0000:8a:00.0"
HARDWARE = MACHINE | {
    "devices": [
        {"name": "west", "kind": "nic", "numa": 0, "pci": WEST},
        {"name": "east", "kind": "nic", "numa": 1, "pci": EAST},
        {"name": "gpu0", "kind": "gpu", "numa": 1, "pci": OTHER},
    ]
}
DEVICES = {
    "west": at(WEST) | {"dra.net/numaNode": 0, "speed": 25},
    "east": at(EAST) | {"dra.net/numaNode": 1, "speed": 100},
}
HARD = "single-numa-node"
HERE = {"nodeSelectorTerms": [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": [NODE]}]}]}


def allocated(name, *devices, driver=DRIVER):
    claim = claims.claim(name)
    claim["metadata"]["uid"] = name
    results = [{"request": "nic", "driver": driver, "pool": NODE, "device": device} for device in devices]
    return claim | {"status": {"allocation": {"devices": {"results": results}, "nodeSelector": HERE}}}


def cluster(*claimed, devices=None):
    slices = [
        claims.resource_slice(NODE, **devices or DEVICES),
        claims.resource_slice(NODE, "gpu.example.com", gpu=at(OTHER)),
    ]
    return {"deviceclasses": [claims.device_class()], "resourceslices": slices, "resourceclaims": list(claimed)}


# ---- The agent ----


@pytest.fixture
def host(berth):
    with AgentApi() as api, Host(berth, api) as host:
        host.machine = berth.file(HARDWARE)
        yield host.start()


@pytest.mark.parametrize(
    "attributes",
    [
        at(EAST),
        {"pcieBusID": f"0000{OTHER.upper()}"},
        {"dra.net/pciAddress": EAST},
        {"resource.kubernetes.io/numaNode": 1},
    ],
)
def test_cpus_memory_and_pages_go_beside_the_device(host, attributes):
    host.api.dra = cluster(allocated("c", "one"), devices={"one": attributes})
    app = host.run(claims.with_claim(pod("p", cpus=2, pages=1), "c"))
    assert (ids(app.cpus) <= NODE_CPUS["1"], app.mems, host.grants()["ran/p"]["hugepages"]) == (
        True,
        "1",
        {"1Gi": {"1": 1}},
    )


def test_two_pods_may_share_a_claim(host):
    host.api.dra = cluster(allocated("c", "east"))
    pods = [claims.with_claim(pod(name, cpus=2, wishes={"policy": HARD}), "c") for name in "pq"]
    assert [host.run(each).mems for each in pods] == ["1", "1"]


def test_each_device_has_the_policy_of_its_kind(host):
    host.api.dra = cluster(allocated("c", "west"), allocated("g", "gpu", driver="gpu.example.com"))

    def both(name, policy):
        item = claims.with_claim(pod(name, cpus=1, wishes={"policy": f"cpu={HARD},{policy}"}), "c")
        item["spec"]["resourceClaims"].append({"name": "whole-pod", "resourceClaimName": "g"})
        return item

    assert [host.run(both(kind, f"{kind}={HARD}")).mems for kind in ("nic", "gpu")] == ["0", "1"]
    with pytest.raises(Refused):
        host.run(both("neither", f"nic={HARD},gpu={HARD}"))


def test_a_device_of_unknown_place_gets_a_note(host):
    host.api.dra = cluster(allocated("c", "one"), devices={"one": {}})
    item = claims.with_claim(pod("p", cpus=2), "c")
    host.run(item)
    assert f"{DRIVER}/{NODE}/one may be remote" in host.api.event_of(item, "PreferenceNotMet")["message"]


def test_only_a_hard_policy_waits_for_a_slice_that_is_missing(host):
    host.api.dra = cluster(allocated("c", "east")) | {"resourceslices": []}
    soft, hard = (
        claims.with_claim(pod(name, cpus=1, wishes={"policy": f"{name}={HARD}"}), "c") for name in ("cpu", "nic")
    )
    host.run(soft)
    with pytest.raises(Refused, match="no ResourceSlice says where"):
        host.run(hard)
    host.api.dra = cluster(allocated("c", "east"))
    assert host.create(hard).mems == "1"


def test_a_claim_may_have_more_devices_than_a_task_has_selectors(berth):
    addresses = {f"nic{number}": f"0000:81:{number // 8:02x}.{number % 8}" for number in range(40)}
    with AgentApi() as api, Host(berth, api) as host:
        nics = [{"name": name, "kind": "nic", "numa": 1, "pci": pci} for name, pci in addresses.items()]
        host.machine = berth.file(MACHINE | {"devices": nics})
        api.dra = cluster(allocated("c", *addresses), devices={name: at(pci) for name, pci in addresses.items()})
        assert host.start().run(claims.with_claim(pod("p", cpus=1), "c")).mems == "1"


def test_a_pod_waits_while_its_claim_cannot_be_read_and_starts_on_a_cluster_without_the_api(host):
    item = claims.with_claim(pod("p", cpus=2), "c")
    host.api.fail("dra", 500)
    with pytest.raises(Refused, match="cannot get the devices of the pod's claims"):
        host.run(item)
    assert len(ids(host.create(item).cpus)) == 2


# ---- The extender ----


def reason(extender, objects, item):
    """Why the host does not pass, or None. Node 0 has three CPUs to give, and node 1 has six."""
    extender.api.dra = objects
    extender.add_host(NODE, HARDWARE)
    reply = extender.start().filter(item, NODE)
    return (reply["FailedNodes"] | reply["FailedAndUnresolvableNodes"]).get(NODE)


def wants(cpus, policy=HARD):
    return claims.with_claim(scheduler.pod("p", cpus, {"berth/policy": policy}), "c")


SPEED = f'device.attributes["{DRIVER}"].speed'


@pytest.mark.parametrize(
    ("item", "asked", "others", "passes"),
    [
        pytest.param(wants(3), {}, [], True, id="room beside each"),
        pytest.param(wants(4), {}, [], False, id="room beside one"),
        pytest.param(wants(4, f"cpu={HARD}"), {}, [], True, id="a soft policy"),
        pytest.param(wants(4), {}, ["west"], True, id="the other is taken"),
        pytest.param(wants(4), {"where": f"{SPEED} == 100"}, [], True, id="a selector"),
        pytest.param(wants(4), {"where": f"size('&&') > 0 && {SPEED}==100"}, [], True, id="among others"),
        pytest.param(wants(4), {"where": f"{SPEED} == 100 || true"}, [], False, id="or"),
        pytest.param(wants(4), {"where": f"{SPEED} == 100 ? true : true"}, [], False, id="a condition"),
        pytest.param(wants(4), {"where": f"{SPEED} == 100 - 75"}, [], False, id="a sum"),
        pytest.param(wants(4), {"where": f"!(true && {SPEED} == 100 && true)"}, [], False, id="not"),
        pytest.param(wants(1), {"count": 2}, [], False, id="two nodes at once"),
    ],
)
def test_a_host_passes_only_if_the_pod_fits_beside_all_that_its_claim_could_get(
    idle_extender, item, asked, others, passes
):
    objects = cluster(claims.claim("c", **asked), *(allocated(name, name) for name in others))
    why = reason(idle_extender, objects, item)
    assert (why is None) == passes, why


@pytest.mark.parametrize("matching", [None, "dra.net/numaNode"])
def test_a_claim_of_two_passes_only_if_it_keeps_them_on_one_node(idle_extender, matching):
    devices = {f"{name}{number}": each for name, each in DEVICES.items() for number in range(2)}
    why = reason(idle_extender, cluster(claims.claim("c", count=2, matching=matching), devices=devices), wants(2))
    assert why is None if matching else "with some of the devices that DRA may pick" in why


def test_a_constraint_counts_among_many_devices(idle_extender):
    devices = {f"vf{number}": {"dra.net/numaNode": number // 30, "pf": number // 2} for number in range(60)}
    claim = claims.claim("c", count=2, matching=f"{DRIVER}/pf")
    assert reason(idle_extender, cluster(claim, devices=devices), wants(2)) is None


@pytest.mark.parametrize(("cpus", "passes"), [(3, True), (4, False)])
def test_so_does_an_extended_resource_that_dra_serves(idle_extender, cpus, passes):
    item = scheduler.pod("p", cpus, {"berth/policy": f"cpu={HARD},{EXTENDED}={HARD}"}, {EXTENDED: "1"})
    assert (reason(idle_extender, cluster(), item) is None) == passes


def test_a_bind_beside_the_wrong_device_fails_and_gives_the_claim_back(idle_extender):
    item = wants(4)
    assert reason(idle_extender, cluster(allocated("c", "east")), item) is None
    claim = allocated("c", "west")
    claim["status"]["reservedFor"] = [{"uid": item["metadata"]["uid"]}]
    idle_extender.api.dra = cluster(claim)
    idle_extender.api.put("pods", item)
    assert HARD in idle_extender.bind(item, NODE)
    assert [call.body["status"]["allocation"] for call in idle_extender.api.calls("dra") if call.body] == [None]


def test_the_plan_of_a_pod_whose_gpu_comes_from_dra_holds_its_room_after_a_restart(idle_extender):
    extender, gpu = idle_extender, "nvidia.com/gpu"
    item = scheduler.pod("p", 5, resources={gpu: "1"})
    mapping = {"containerName": "main", "resourceName": gpu, "requestName": "nic"}
    item["status"]["extendedResourceClaimStatus"] = {"resourceClaimName": "c", "requestMappings": [mapping]}
    assert reason(extender, cluster(allocated("c", "gpu", driver="gpu.example.com")), item) is None
    extender.schedule(item, NODE)
    assert (extender.plan("p")["devices"], extender.room(NODE)) == ([], 4)
    extender.crash_and_restart()
    assert extender.room(NODE) == 4
