"""Filter, prioritize and bind, against a model of the API server."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.extender import STRICT, machine, pod
from support.program import wait_until

BURSTABLE = pod("burstable") | {"spec": {"containers": [{"name": "main", "resources": {"requests": {"cpu": "1"}}}]}}


def bound_to(host, item):
    """A pod that was created with a nodeName, and so never met the extender."""
    return item | {"spec": item["spec"] | {"nodeName": host}}


def test_filter_tells_busy_hosts_from_hopeless_ones(extender):
    extender.add_host("full")
    extender.add_host("narrow", machine(2, 2))
    extender.api.sync()
    extender.schedule(pod("big", 8), "full")
    reply = extender.filter(pod("p", 4, {"berth/policy": STRICT}), "a", "full", "narrow")
    assert reply["NodeNames"] == ["a"]
    assert list(reply["FailedNodes"]) == ["full"]
    assert list(reply["FailedAndUnresolvableNodes"]) == ["narrow"]
    assert "single-numa-node" in reply["FailedAndUnresolvableNodes"]["narrow"]


def test_filter_answers_whole_nodes_with_whole_nodes(extender):
    nodes = [{"metadata": {"name": name}, "spec": {"podCIDR": name}} for name in ("a", "unknown")]
    reply = extender.call("filter", {"Pod": pod("p"), "Nodes": {"items": nodes}, "NodeNames": None})
    assert reply["Nodes"]["items"] == nodes[:1]
    assert "NodeNames" not in reply


def test_many_different_reasons_are_folded_into_few(extender):
    for cores in range(1, 13):
        extender.add_host(f"h{cores}", machine(cores))
    extender.api.sync()
    reasons = extender.filter(pod("p", 20), *(f"h{cores}" for cores in range(1, 13)))["FailedAndUnresolvableNodes"]
    assert len(reasons) == 12
    assert len(set(reasons.values())) == 7


def test_of_many_hosts_filter_passes_the_best_and_the_rest_in_turn(extender):
    remote = [f"remote{number}" for number in range(150)]
    for name in remote:
        extender.add_host(name, machine(2, 6, nic_on=0))
    extender.add_host("local", machine(2, 6, nic_on=1))
    extender.api.sync()
    item = pod("p", 4, {"berth/policy": f"{STRICT},example.com/vf=best-effort"}, {"example.com/vf": "1"})
    passed = extender.filter(item, *remote, "local")["NodeNames"]
    assert (len(set(passed)), "local" in passed) == (10, True)
    item["spec"]["topologySpreadConstraints"] = [{"topologyKey": "zone", "whenUnsatisfiable": "ScheduleAnyway"}]
    lists = [extender.filter(item, *remote, "local")["NodeNames"] for _ in range(3)]
    assert [(len(set(passed)), "local" in passed) for passed in lists] == [(100, True)] * 3
    assert set().union(*lists) == {*remote, "local"}


def test_drains_take_effect(extender):
    extender.publish("a", drained_cpus="5-8")
    extender.api.sync()
    assert extender.room("a") == 4
    assert extender.filter(BURSTABLE, "a")["NodeNames"] == ["a"]
    extender.publish("a", drained_cpus="0-8")
    extender.api.sync()
    assert extender.filter(BURSTABLE, "a")["FailedAndUnresolvableNodes"] == {"a": "berth: the host is drained"}
    extender.publish("a")
    extender.api.sync()
    assert extender.room("a") == 8


def test_a_host_that_berth_cannot_read_takes_only_pods_without_a_grant(extender):
    good = extender.describe(machine(4, 4))
    hosts = {
        "no-agent": ({}, "no agent"),
        "not-json": (good | {"berth/machine": "{"}, "berth/machine"),
        "bad-site": (good | {"berth/machine": '{"site": {"polcy": 1}, "machine": {}}'}, "berth/machine"),
        "no-machine": (good | {"berth/machine": '{"site": {}}'}, "berth/machine"),
        "bad-machine": (good | {"berth/machine": '{"site": {}, "machine": {"numa": 3}}'}, "berth/machine"),
        "grants-not-json": (good | {"berth/grants": "["}, "berth/grants"),
        "bad-grant": (good | {"berth/grants": '{"grants": [{"status": "ok", "cpus": "x"}]}'}, "berth/grants"),
    }
    for name, (annotations, _) in hosts.items():
        extender.add_host(name, annotations=annotations)
    extender.api.sync()
    reasons = extender.filter(pod("p"), *hosts)["FailedAndUnresolvableNodes"]
    for name, (_, words) in hosts.items():
        assert words in reasons[name]
        extender.add_host(name)
    extender.add_host("no-agent", annotations={})
    extender.api.sync()
    assert extender.filter(pod("p"), *hosts)["NodeNames"] == list(hosts)[1:]
    extender.schedule(BURSTABLE, "no-agent")
    assert "berth/plan" not in extender.api.get("pods", "burstable")["metadata"]["annotations"]


def test_a_malformed_annotation_is_named_and_stops_the_pod(extender):
    for key, value in [
        ("berth/policy", "cpu=single-numa-nod"),
        ("berth/policy", "example.com/unknown=restricted"),
        ("berth/policy.absent", STRICT),
        ("berth/polcy", STRICT),
        ("berth/scope", "node"),
        ("berth/smt", "é" * 2000),
        ("berth/isolate", "perhaps"),
    ]:
        item = pod("p", 2, {key: value})
        extender.api.put("pods", item)
        assert key in extender.filter(item, "a")["FailedAndUnresolvableNodes"]["a"]
        assert key in extender.bind(item, "a")
    assert not extender.api.calls("bind")


def test_a_local_nic_outranks_a_remote_one_even_on_a_fuller_host(extender):
    extender.add_host("local", machine(2, 6, nic_on=1))
    extender.add_host("remote", machine(2, 6, nic_on=0))
    extender.api.sync()
    extender.schedule(pod("filler", 1), "remote")
    item = pod("p", 4, {"berth/policy": f"{STRICT},example.com/vf=best-effort"}, {"example.com/vf": "1"})
    assert extender.scores(item, "remote", "local") == {"local": 6, "remote": 0}


def test_the_fullest_of_equal_hosts_leads(extender):
    extender.add_host("b")
    extender.api.sync()
    extender.schedule(pod("filler", 4), "b")
    assert extender.scores(pod("p"), "a", "b") == {"a": 0, "b": 1}


def test_an_offer_steers_other_pods_away_but_holds_nothing(extender):
    extender.add_host("b")
    extender.api.sync()
    assert extender.scores(pod("first", 8), "a", "b") == {"a": 1, "b": 0}
    assert extender.scores(pod("first", 8), "a", "b") == {"a": 1, "b": 0}
    assert extender.scores(pod("second", 8), "a", "b") == {"a": 0, "b": 10}
    extender.schedule(pod("third", 8), "a")


def test_concurrent_binds_never_overbook(extender):
    extender.add_host("wide", machine(16, 16))
    extender.api.sync()
    pods = [extender.admit(pod(f"p{n}", 1), "wide") for n in range(100)]
    with ThreadPoolExecutor(len(pods)) as pool:
        errors = list(pool.map(lambda item: extender.bind(item, "wide"), pods))
    cpus = [cpu for n, error in enumerate(errors) if not error for cpu in extender.planned_cpus(f"p{n}")]
    assert sorted(cpus) == list(range(1, 33))
    assert len(extender.api.calls("bind")) == extender.metric("binds_total") == 32
    assert extender.metric("lost_room_total") == 68


def test_a_restart_keeps_plans_and_binds_a_pod_that_it_never_saw(extender):
    extender.schedule(pod("first"), "a")
    second = extender.admit(pod("second"), "a")
    extender.crash_and_restart()
    assert extender.room("a") == 4
    assert extender.bind(second, "a") == ""
    assert extender.planned_cpus("first") | extender.planned_cpus("second") == set(range(1, 9))


def test_plans_wait_for_their_host(extender):
    extender.schedule(pod("p"), "a")
    extender.api.delete("nodes", "a")
    extender.crash_and_restart()
    extender.add_host("a")
    extender.api.sync()
    assert extender.room("a") == 4


def test_a_host_that_shrinks_under_a_plan_stays_usable(extender):
    extender.schedule(pod("p", 8), "a")
    extender.add_host("a", machine(4))
    extender.api.sync()
    assert list(extender.filter(pod("q", 1), "a")["FailedNodes"]) == ["a"]


def test_a_deleted_host_is_forgotten_after_its_last_pod(extender):
    extender.schedule(pod("p"), "a")
    extender.api.delete("nodes", "a")
    extender.api.sync()
    extender.api.delete("pods", "p")
    extender.api.sync()
    assert extender.metric("hosts") == 0


def test_a_published_grant_replaces_the_plan(extender):
    extender.schedule(pod("p"), "a")
    planned = extender.planned_cpus("p")
    moved = "1-4" if 5 in planned else "5-8"
    extender.publish("a", [extender.plan("p") | {"cpus": moved, "held": moved}])
    extender.api.sync()
    extender.schedule(pod("q"), "a")
    assert extender.planned_cpus("q") == planned


@pytest.mark.parametrize("phase", ["Succeeded", "Failed", None])
def test_a_pod_that_ends_gives_its_plan_back(extender, phase):
    extender.schedule(pod("p"), "a")
    assert extender.room("a") == 4
    if phase:
        extender.api.put("pods", extender.api.get("pods", "p") | {"status": {"phase": phase}})
    else:
        extender.api.delete("pods", "p")
    extender.api.sync()
    assert extender.room("a") == 8


def whole_host_plan(extender):
    extender.schedule(pod("model", 8), "a")
    plan = extender.plan("model")
    extender.api.delete("pods", "model")
    extender.api.sync()
    return plan


def test_a_forged_plan_holds_no_more_than_its_pod_asks_for(extender):
    plan = whole_host_plan(extender)
    forgeries = [
        pod("copied", 1, {"berth/plan": json.dumps(plan)}),
        pod("garbled", 1, {"berth/plan": "{"}),
        pod("greedy", 1, {"berth/plan": json.dumps(plan | {"pod": "uid-greedy", "held_host": True})}),
        pod("shared", 1, {"berth/plan": json.dumps(plan | {"pod": "uid-shared"})}) | {"spec": BURSTABLE["spec"]},
    ]
    for item in forgeries:
        extender.api.put("pods", bound_to("a", item))
    extender.api.sync()
    assert extender.room("a") == 7
    extender.crash_and_restart()
    assert extender.room("a") == 7


def test_a_plan_that_a_pod_brings_is_replaced(extender):
    plan = whole_host_plan(extender)
    extender.schedule(pod("first"), "a")
    extender.schedule(pod("second", 4, {"berth/plan": json.dumps(plan | {"pod": "uid-second"})}), "a")
    assert not extender.planned_cpus("first") & extender.planned_cpus("second")


def test_editing_a_plan_moves_nothing(extender):
    plan = whole_host_plan(extender)
    extender.schedule(pod("p"), "a")
    for edit in (json.dumps(plan | {"pod": "uid-p"}), ""):
        extender.api.annotate("pods", "p", {"berth/plan": edit})
        extender.api.sync()
        assert extender.room("a") == 4


@pytest.mark.parametrize("faults", [[], [500]])
def test_a_pod_that_was_refused_on_stale_news_is_sent_back(extender, faults):
    api = extender.api
    extender.schedule(pod("old", 8), "a")
    api.sync()
    api.frozen = True
    api.delete("pods", "old")
    api.put("pods", pod("new"))
    api.fail("patch", *faults)
    assert extender.filter(pod("new"), "a")["NodeNames"] == []
    api.sync()
    wait_until(lambda: extender.metric("retries_total"), "the retry")
    assert "berth/retry" in api.get("pods", "new")["metadata"]["annotations"]
    assert extender.filter(api.get("pods", "new"), "a")["NodeNames"] == ["a"]


def test_refused_pods_are_sent_back_after_a_gap_in_the_watch(extender, api_model):
    api_model.put("pods", pod("p", 9))
    api_model.sync()
    assert extender.filter(pod("p", 9), "a")["NodeNames"] == []
    api_model.fail("watch pods", 500)
    wait_until(lambda: api_model.end_watches() or not api_model.faults["watch pods"], "the watch to fail")
    wait_until(lambda: extender.metric("retries_total"), "the retry")


def test_victims_die_only_where_the_pod_would_then_fit(extender):
    extender.add_host("b")
    extender.api.sync()
    for host in "ab":
        for index in range(2):
            extender.schedule(pod(f"{host}{index}", 4), host)
    victims = {"a": ["uid-a0", "uid-a1"], "b": ["uid-b0"], "unknown": []}
    offered = {host: {"Pods": [{"UID": uid} for uid in uids], "NumPDBViolations": 0} for host, uids in victims.items()}

    def kept(item):
        return extender.call("preempt", {"Pod": item, "NodeNameToMetaVictims": offered})["NodeNameToMetaVictims"]

    assert kept(pod("wide", 6)) == {"a": offered["a"]}
    assert kept(pod("strict", 6, {"berth/policy": STRICT})) == {}


def test_an_annotation_in_capitals_is_not_passed_over(extender):
    reply = extender.filter(pod("p", 6, {"Berth/policy": STRICT}), "a")
    assert "Berth/policy" in reply["FailedAndUnresolvableNodes"]["a"]
