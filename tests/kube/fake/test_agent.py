"""What the agent gives containers, and what it shows an operator."""

import json

import pytest

from support.kube_host import ALL_CPUS, MACHINE, NODE, NODE_CPUS, STRICT, AgentApi, Host, container, pod
from support.nri_model import Refused
from support.program import ids, wait_until

VF = "example.com/fronthaul"


@pytest.fixture
def idle_host(berth):
    with AgentApi() as api, Host(berth, api) as host:
        yield host


@pytest.fixture
def host(idle_host):
    return idle_host.start()


# ---- CPUs and memory ----


def test_whole_cpus_of_a_guaranteed_pod_are_its_own_and_not_throttled(host):
    app = host.run(pod("radio", cpus=5, wishes={"policy": STRICT}), env={"BERTH_CPUS": "0-9"})
    assert (len(ids(app.cpus)), app.mems, app.quota) == (5, "1", -1)
    assert ids(app.cpus) <= NODE_CPUS["1"]
    assert (app.env["BERTH_CPUS"], app.env["BERTH_MEM_NODES"]) == (app.cpus, "1")


def test_other_containers_share_the_pool_and_keep_their_quota(host):
    fraction = host.run(pod("fraction", cpus=1.5))
    burstable = host.run(pod("burstable", container(cpus=2), container("helper")))
    assert [(ids(each.cpus), each.quota) for each in (fraction, burstable)] == [(ALL_CPUS, 150000), (ALL_CPUS, 200000)]
    assert host.grants() == {}


def test_the_shared_pool_shrinks_and_grows_and_is_never_empty(host):
    web = host.run(pod("web"))
    first, second = pod("first", cpus=6), pod("second", cpus=3)
    taken = ids(host.run(first).cpus)
    assert ids(web.cpus) == ALL_CPUS - taken
    host.run(second)
    assert web.cpus == host.run(pod("late")).cpus == "0"
    with pytest.raises(Refused):
        host.run(pod("third", cpus=1))

    host.delete(first)
    host.wait_for_grants("second")
    host.refresh()
    assert ids(web.cpus) == {0} | taken


def test_the_sites_reserve_and_policy_hold_for_pods(idle_host):
    idle_host.configure(reserved={"cpus": "9"}, policy=STRICT)
    host = idle_host.start()
    with pytest.raises(Refused, match="single-numa-node"):
        host.run(pod("wide", cpus=6))
    assert [host.run(pod(f"p{cpus}", cpus=cpus)).cpus for cpus in (5, 4)] == ["4-8", "0-3"]


@pytest.mark.parametrize("knows_pages", [True, False], ids=["cri-o", "containerd"])
def test_huge_pages_are_booked_and_confined_whatever_the_qos(host, knows_pages):
    seen = {} if knows_pages else {"huge": {}}
    strict = host.run(pod("strict", cpus=2, pages=5, wishes={"policy": STRICT}), **seen)
    loose = host.run(pod("loose", pages=3), **seen)
    assert (strict.mems, loose.mems) == ("1", "0")
    assert ids(loose.cpus) == ALL_CPUS - ids(strict.cpus)
    with pytest.raises(Refused, match="huge pages"):
        host.run(pod("greedy", pages=2), **seen)


def test_an_init_container_lends_its_cpus_to_the_app_and_a_sidecar_does_not(host):
    init = [container("sidecar", cpus=1, sidecar=True), container("setup", cpus=4)]
    radio = pod("radio", container(cpus=2), container("log", cpus=0.5), init=init, wishes={"policy": STRICT})
    host.bind(radio)
    sidecar, setup = host.create(radio, "sidecar"), host.create(radio, "setup")
    host.runtime.stop(setup)
    app, log = host.create(radio), host.create(radio, "log")

    held = ids(sidecar.cpus) | ids(setup.cpus)
    assert [len(ids(each.cpus)) for each in (sidecar, setup, app)] == [1, 4, 2]
    assert len(held) == 5 and ids(app.cpus) <= ids(setup.cpus)
    assert ids(log.cpus) == ALL_CPUS - held
    assert {each.mems for each in (sidecar, setup, app, log)} == {"1"}


def test_only_container_scope_gives_each_container_its_own_home(host):
    pair = container(cpus=5), container("other", cpus=3)
    with pytest.raises(Refused, match="single-numa-node"):
        host.run(pod("together", *pair, wishes={"policy": STRICT}))
    apart = pod("apart", *pair, wishes={"policy": STRICT, "scope": "container"})
    app, other = host.run(apart), host.create(apart, "other")
    assert (app.mems, other.mems, other.cpus) == ("1", "0", "1-3")


def test_an_ephemeral_container_runs_in_the_shared_pool(host):
    radio = pod("radio", cpus=2)
    app = host.run(radio)
    debugger = host.describe(radio)
    debugger.name = "debugger"
    assert ids(host.runtime.run(debugger).cpus) == ALL_CPUS - ids(app.cpus)


def test_an_update_by_the_kubelet_brings_no_quota_back(host):
    app = host.run(pod("radio", cpus=2))
    before = app.cpus
    host.runtime.update(app, shares=2048, quota=200000, cpus="0-9")
    assert (app.cpus, app.quota) == (before, -1)


@pytest.mark.parametrize("driver", ["systemd", "systemd and crun", "cgroupfs"])
def test_cgroups_are_put_right_where_nri_does_not_reach(host, driver):
    radio = pod("radio", cpus=2)
    host.bind(radio)
    app = host.describe(radio)
    folder = host.cgroups / "kubepods.slice" / app.sandbox.cgroup_parent / f"crio-{app.id}.scope"
    if driver == "cgroupfs":
        app.cgroups_path = f"/kubepods/pod{app.sandbox.uid}/{app.id}"
        folder = host.cgroups / app.cgroups_path[1:]
    inner = folder / "container" if "crun" in driver else folder
    inner.mkdir(parents=True)
    files = [folder.parent / "cpu.max", inner / "cpu.max", inner / "cpuset.cpus"]
    for file in files:
        file.write_text("9")
    host.runtime.run(app)
    wait_until(lambda: [file.read_text() for file in files] == ["max", "max", app.cpus], "the cgroups")


def test_an_update_that_the_runtime_lost_during_a_creation_is_sent_again(host):
    web = pod("web")
    host.bind(web)
    slow = host.describe(web)
    host.runtime.adjust(slow)
    radio = host.run(pod("radio", cpus=2))
    host.runtime.start(slow)
    host.refresh()
    assert ids(slow.cpus) == ALL_CPUS - ids(radio.cpus)


@pytest.mark.parametrize(
    "wishes",
    [{"policy": "cpu=single"}, {"polcy": STRICT}, {"scope": "node"}, {"isolate": "maybe"}, {"smt.nobody": "off"}],
    ids=lambda wishes: next(iter(wishes)),
)
def test_a_malformed_annotation_keeps_the_pod_from_starting(host, wishes):
    radio, key = pod("radio", cpus=2, wishes=wishes), f"berth/{next(iter(wishes))}"
    with pytest.raises(Refused, match=key):
        host.run(radio)
    assert key in host.api.event_of(radio, "NotPlaced")["message"]
    assert host.grants() == {}


# ---- Devices ----


def vf_pod(name, policy="best-effort", **more):
    return pod(name, devices={VF: "1"}, wishes={"policy": f"{STRICT},{VF}={policy}"}, **more)


@pytest.mark.parametrize(("vf", "node", "claimed"), [("westv1", "0", "eastv0"), ("eastv1", "1", "westv0")])
def test_cpus_follow_the_vf_in_the_kubelets_records_and_not_in_the_environment(host, vf, node, claimed):
    host.register_devices(VF, "westv0", "westv1", "eastv0", "eastv1")
    radio = vf_pod("radio", cpus=2)
    host.give_device(radio, VF, vf)
    app = host.run(radio, env={"PCIDEVICE_EXAMPLE_COM_FRONTHAUL": claimed})
    assert app.mems == node and ids(app.cpus) <= NODE_CPUS[node]
    assert f"{vf} (local)" in host.api.event_of(radio, "Placed")["message"]


def test_pools_are_discovered_and_published(host):
    assert VF not in json.dumps(host.api.published("machine"))
    host.register_devices(VF, "eastv0", "eastv1")
    host.refresh()
    wait_until(lambda: VF in json.dumps(host.api.published("machine")), "the pool")


def test_a_resource_with_unknown_devices_gets_a_note_or_under_a_hard_policy_a_refusal(host):
    host.register_devices(VF, "token-1", "token-2")
    hard, soft = vf_pod("hard", "single-numa-node", cpus=2), vf_pod("soft", cpus=2)
    host.give_device(hard, VF, "token-1")
    host.give_device(soft, VF, "token-2")
    with pytest.raises(Refused, match="does not know its devices"):
        host.run(hard)
    assert len(ids(host.run(soft).cpus)) == 2
    assert f"{VF} is left to the kubelet" in host.api.event_of(soft, "PreferenceNotMet")["message"]


def test_slices_of_gpus_are_not_counted_as_gpus(host):
    host.register_devices("nvidia.com/gpu", *(f"GPU-1::{number}" for number in range(4)))
    assert len(ids(host.run(pod("sliced", cpus=2, devices={"nvidia.com/gpu": 3})).cpus)) == 2
    wait_until(lambda: host.api.published("machine")["machine"]["resources"] == {"nvidia.com/gpu": "unknown"}, "that")


def test_crios_annotations_give_a_container_the_reserved_cpus_and_their_names(host):
    radio = pod("radio", cpus=2)
    radio["metadata"]["annotations"] |= {
        "cpu-shared.crio.io/app": "enable",
        "irq-load-balancing.crio.io": "housekeeping",
    }
    app = host.run(radio)
    names = [app.env[f"OPENSHIFT_{name}_CPUS"] for name in ("ISOLATED", "SHARED", "HOUSEKEEPING")]
    assert (app.cpus, names) == ("0-2", ["1-2", "0", "1"])


def test_a_remote_vf_is_a_warning_under_a_soft_policy_and_a_refusal_under_a_hard_one(host):
    host.register_devices(VF, "westv0", "westv1")
    hard, soft = vf_pod("hard", "single-numa-node", cpus=5), vf_pod("soft", cpus=5)
    host.give_device(hard, VF, "westv0")
    host.give_device(soft, VF, "westv1")
    with pytest.raises(Refused):
        host.run(hard)
    assert host.run(soft).mems == "1"
    warning = host.api.event_of(soft, "PreferenceNotMet")
    assert warning["type"] == "Warning" and "westv1 is remote" in warning["message"]


@pytest.mark.parametrize(("rival", "node"), [(False, "0"), (True, "1")])
def test_cpus_leave_their_plan_for_the_vf_but_take_no_other_pods_plan(idle_host, rival, node):
    host = idle_host
    host.configure(kubernetes={"resources": {VF: "vf"}})
    radio = host.plan(vf_pod("radio", cpus=2), "8-9", resources={VF: "vf:east"})
    if rival:
        host.bind(host.plan(pod("rival", cpus=2), "2-3"))
    host.give_device(radio, VF, "westv0")
    host.start()
    assert host.run(radio).mems == node
    assert host.metric("off_plan_total") == (not rival)


# ---- Plans ----


def test_a_plan_is_honoured_and_kept_free_for_its_pod(host):
    planned = host.plan(pod("planned", cpus=3), "6-8")
    host.bind(planned)
    host.api.sync()
    assert host.run(pod("unplanned", cpus=6)).cpus == "1-5,9"
    assert host.create(planned).cpus == "6-8"
    assert host.metric("off_plan_total") == 0


def test_a_plan_for_cpus_that_are_held_takes_nothing(host):
    holder = host.run(pod("holder", cpus=2))
    before = holder.cpus
    thief = host.run(host.plan(pod("thief", cpus=2), before))
    assert holder.cpus == before and len(ids(thief.cpus) - ids(before)) == 2
    assert host.metric("off_plan_total") == 1


def forge(host, cpus, planned, where):
    """A pod that asks for `cpus`, with the plan of one that asks for more."""
    large = host.plan(pod("forger", cpus=planned), where)
    return pod("forger", cpus=cpus) | {"metadata": large["metadata"]}


@pytest.mark.parametrize("cpus", [None, 1])
def test_a_plan_counts_only_for_what_the_pod_asks_for(host, cpus):
    forger = forge(host, cpus, 9, "1-9")
    host.bind(forger)
    host.api.sync()
    honest = host.run(pod("honest", cpus=8))
    app = host.create(forger)
    assert len(ids(app.cpus)) == (cpus or 2) and not ids(app.cpus) & ids(honest.cpus)


def test_a_plan_bends_no_hard_rule(host):
    forger = forge(host, 2, 2, "3-4")
    forger["metadata"]["annotations"]["berth/policy"] = STRICT
    app = host.run(forger)
    assert ids(app.cpus) <= NODE_CPUS[app.mems]


def test_a_plan_that_is_copied_or_unreadable_is_ignored(host):
    plan = host.plan(pod("original", cpus=9), "1-9")["metadata"]["annotations"]["berth/plan"]
    host.bind(pod("copy", cpus=9, wishes={"plan": plan}))
    host.api.sync()
    assert len(ids(host.run(pod("garbled", cpus=2, wishes={"plan": "{]"})).cpus)) == 2


def test_a_pod_that_claims_to_mirror_another_changes_nothing_for_it(host):
    radio, mirror = pod("radio", cpus=2), pod("mirror")
    mirror["metadata"]["annotations"]["kubernetes.io/config.mirror"] = radio["metadata"]["uid"]
    mirror["metadata"]["ownerReferences"] = [{"kind": "Node", "name": NODE}]
    host.bind(radio)
    host.bind(mirror)
    host.api.sync()
    host.runtime.stop(host.create(radio))
    host.api.delete("pods", "mirror")
    host.api.sync()
    host.refresh()
    assert list(host.grants()) == ["ran/radio"]


# ---- What an operator sees ----


def test_the_placement_is_on_the_pod_and_in_one_event(host):
    radio, last = pod("radio", cpus=2, wishes={"isolate": "true"}), pod("last", cpus=1)
    app = host.run(radio)
    placement = host.api.placement(radio)
    assert (placement["host"], placement["pod"]) == (NODE, radio["metadata"]["uid"])
    assert [(each["name"], each["cpus"], each["mems"]) for each in placement["containers"]] == [
        ("app", app.cpus, app.mems)
    ]
    host.runtime.stop(app)
    host.create(radio)
    host.run(last)
    host.api.event_of(last, "Placed")
    [event] = host.api.events_of(radio)
    assert (event["type"], event["reason"]) == ("Normal", "Placed") and f"CPUs {app.cpus}" in event["message"]


def test_grants_and_drains_are_published_on_the_node(host):
    host.api.fail("publish", 500)
    assert len(host.api.published("machine")["machine"]["numa"]) == len(MACHINE["numa"])
    radio = pod("radio", cpus=2)
    host.run(radio)
    [grant] = wait_until(lambda: host.api.published("grants")["grants"], "the grant")
    assert (grant["name"], grant["pod"]) == ("ran/radio", radio["metadata"]["uid"])
    host.delete(radio)
    wait_until(lambda: not host.api.published("grants")["grants"], "the release")

    host.command("drain", "socket:1")
    wait_until(lambda: host.api.published("grants")["drains"]["cpus"] == "4-9", "the drain")
    with pytest.raises(Refused, match="drain"):
        host.run(pod("large", cpus=4))


def test_the_hosts_tools_show_pods_by_name_and_its_jobs_are_kept_clear(host):
    web, app = host.run(pod("web")), host.run(pod("radio", cpus=6))
    for command in ("list", "topo"):
        assert "ran/radio" in host.command(command)
    job = json.loads(host.command("alloc", "--json", "--name", "batch", "--cpu-list", "2-3"))
    host.refresh()
    assert ids(web.cpus) == ALL_CPUS - ids(app.cpus) - ids(job["cpus"])
    with pytest.raises(Refused):
        host.run(pod("second", cpus=2))


def test_metrics_count_placements_and_refusals(host):
    host.run(pod("radio", cpus=2))
    large = pod("large", cpus=8)
    host.bind(large)
    for _ in range(3):
        with pytest.raises(Refused):
            host.create(large)
    assert [host.metric(name) for name in ("placed_total", "refused_total", "unplaced_containers")] == [1, 3, 0]
    lines = host.get("/metrics")[1].splitlines()
    declared = [line.split()[2] for line in lines if line.startswith("# TYPE")]
    assert len(set(declared)) == len(declared)
    assert {line.split()[0].split("{")[0] for line in lines if not line.startswith("#")} <= set(declared)
