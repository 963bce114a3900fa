"""Preemption, and hosts whose agent is away. ../real has both with a real kube-scheduler."""

import itertools
import json
import random

import pytest

from support.api_model import ApiModel
from support.extender import STRICT, Extender, machine, pod
from support.program import wait_until


@pytest.fixture
def extender(berth):
    with ApiModel() as api, Extender(berth, api) as extender:
        extender.add_host("a")
        yield extender.start()


def ranked(name, cpus, priority, **labels):
    item = pod(name, cpus, {"berth/policy": STRICT})
    item["spec"]["priority"] = priority
    item["metadata"]["labels"] = labels
    return item


def fill(extender, *pods, host="a"):
    for item in pods:
        extender.schedule(item, host)
    extender.api.sync()


def refused(extender, item, *hosts):
    extender.api.put("pods", item)
    assert extender.filter(item, *hosts or "a")["NodeNames"] == []
    return item


def evicted(extender, count):
    wait_until(lambda: len(extender.api.calls("event")) >= count, "the evictions")
    return sorted(call.body["metadata"]["name"] for call in extender.api.calls("evict"))


def preempt(extender, item, violations=0, **victims):
    offered = {
        host: {"Pods": [{"UID": f"uid-{name}"} for name in names], "NumPDBViolations": violations}
        for host, names in victims.items()
    }
    kept = extender.call("preempt", {"Pod": item, "NodeNameToMetaVictims": offered})["NodeNameToMetaVictims"]
    return {host: sorted(each["UID"].removeprefix("uid-") for each in kept[host]["Pods"]) for host in kept}


def budget(allowed, selector):
    return {"metadata": {"namespace": "ran"}, "spec": {"selector": selector}, "status": {"disruptionsAllowed": allowed}}


@pytest.fixture
def mixed(extender):
    """One node has `large`, and the other has `x` and `y`."""
    fill(extender, ranked("large", 4, 0, app="large"), *(ranked(name, 2, 0, app="small") for name in "xy"))
    return extender


def test_the_fewest_go_and_their_room_is_kept_for_the_urgent_pod(mixed):
    urgent = refused(mixed, ranked("urgent", 4, 10))
    assert evicted(mixed, 1) == ["large"]
    assert mixed.api.calls("event")[0].body["reason"] == "Preempted"
    refused(mixed, urgent)
    room = mixed.planned_cpus("large")
    mixed.api.delete("pods", "large")
    mixed.api.sync()
    refused(mixed, ranked("replacement", 4, 0))
    assert mixed.filter(ranked("more urgent", 4, 11), "a")["NodeNames"] == ["a"]
    mixed.schedule(urgent, "a")
    assert (mixed.planned_cpus("urgent"), evicted(mixed, 1), mixed.metric("evictions_total")) == (room, ["large"], 1)


SELECTORS = [
    {"matchLabels": {"app": "large"}},
    {"matchExpressions": [{"key": "app", "operator": "In", "values": ["large"]}]},
    {
        "matchExpressions": [
            {"key": "app", "operator": "NotIn", "values": ["small"]},
            {"key": "app", "operator": "Exists"},
        ]
    },
]


@pytest.mark.parametrize("selector", SELECTORS, ids=["labels", "in", "not in"])
def test_a_budget_sends_it_to_more_victims(mixed, selector):
    mixed.api.budgets += [budget(0, selector), budget(0, None), budget(0, {}) | {"metadata": {"namespace": "other"}}]
    refused(mixed, ranked("urgent", 4, 10))
    assert evicted(mixed, 2) == ["x", "y"]


def test_nobody_goes_unless_all_that_have_to_may(mixed):
    mixed.api.budgets += [budget(0, SELECTORS[0]), budget(1, {"matchLabels": {"app": "small"}})]
    refused(mixed, ranked("urgent", 4, 10))
    refused(mixed, ranked("less-urgent", 2, 5))
    # The more urgent pod has had its turn first.
    assert evicted(mixed, 1) in (["x"], ["y"])


def test_only_lesser_pods_go_and_only_for_a_pod_that_may_preempt_and_still_waits(extender):
    fill(extender, ranked("equal", 4, 10), ranked("x", 2, 0), ranked("y", 2, 0))
    polite = ranked("polite", 4, 30)
    polite["spec"]["preemptionPolicy"] = "Never"
    refused(extender, polite)
    # The API server no longer has this one.
    assert extender.filter(ranked("deleted", 4, 20), "a")["NodeNames"] == []
    refused(extender, ranked("urgent", 4, 10))
    assert evicted(extender, 2) == ["x", "y"]


def test_the_host_with_the_fewest_and_then_the_least_urgent_victims_is_chosen(extender):
    for host in "bc":
        extender.add_host(host, machine(4))
    extender.api.sync()
    fill(extender, *(ranked(name, 2, 0) for name in "wxyz"))
    fill(extender, ranked("middling", 4, 5), host="b")
    fill(extender, ranked("least", 4, 1), host="c")
    refused(extender, ranked("urgent", 4, 10), *"abc")
    assert evicted(extender, 1) == ["least"]


def test_the_verb_adds_victims_or_finds_fewer(mixed):
    mixed.api.budgets += [budget(0, SELECTORS[0])]
    assert preempt(mixed, ranked("first", 4, 10), a=["x"]) == {"a": ["x", "y"]}
    # Its victims are ending.
    assert preempt(mixed, ranked("first", 4, 10), a=["large"]) == {}
    mixed.api.budgets.clear()
    assert preempt(mixed, ranked("second", 4, 20), a=["x", "y"]) == {"a": ["large"]}


def test_the_verb_breaks_no_budget(mixed):
    mixed.api.budgets += [budget(0, SELECTORS[0])]
    assert preempt(mixed, ranked("urgent", 4, 10), violations=1, a=["large"]) == {"a": ["x", "y"]}
    mixed.api.budgets += [budget(1, {"matchLabels": {"app": "small"}})]
    assert preempt(mixed, ranked("other", 4, 20), violations=1, a=["large"]) == {}


def test_the_verb_and_the_extender_do_not_both_preempt(mixed):
    mixed.add_host("b", machine(4))
    mixed.api.sync()
    fill(mixed, ranked("v", 2, 0), ranked("w", 2, 0), host="b")
    assert preempt(mixed, refused(mixed, ranked("urgent", 4, 10)), b=["v", "w"]) == {}
    assert evicted(mixed, 1) == ["large"]


@pytest.mark.parametrize("seed", range(4))
def test_no_smaller_set_of_victims_would_do(extender, seed):
    choose = random.Random(seed)
    extender.add_host("b", machine(8, 8, 8))
    extender.api.sync()
    held = {}
    for name in map(str, range(30)):
        item = ranked(name, choose.randint(1, 4), choose.randint(0, 3))
        extender.api.put("pods", item)
        if extender.bind(item, "b") == "":
            held[name] = (extender.plan(name)["home"][0], len(extender.planned_cpus(name)), item["spec"]["priority"])
    extender.api.sync()
    wanted = choose.randint(4, 6)

    def fits(victims):
        stay = [held[name] for name in held if name not in victims]
        return any(sum(cpus for home, cpus, _ in stay if home == node) <= 8 - wanted for node in range(3))

    lesser = [name for name in held if held[name][2] < 3]
    fewest = next(n for n in range(len(lesser) + 1) if any(map(fits, itertools.combinations(lesser, n))))
    victims = preempt(extender, ranked("urgent", wanted, 3), b=[])["b"]
    assert (len(victims), fits(victims), set(victims) <= set(lesser)) == (fewest, True, True)


# ---- The agent's life ----


def publish(extender, **keys):
    state = json.loads(extender.api.get("nodes", "a")["metadata"]["annotations"]["berth/grants"])
    extender.api.annotate("nodes", "a", {"berth/grants": json.dumps(state | keys)})


def run_agent(extender, ready):
    agent = pod("agent", 0.1)
    agent["spec"]["nodeName"] = "a"
    agent["status"]["conditions"] = [{"type": "Ready", "status": str(ready)}]
    extender.api.put("pods", agent)


def why_refused(extender):
    extender.api.sync()
    assert extender.filter(pod("shared", 0.5), "a")["NodeNames"] == ["a"]
    return extender.filter(pod("radio"), "a")["FailedAndUnresolvableNodes"].get("a")


def test_a_pod_that_needs_a_grant_goes_only_where_the_agent_is_ready(extender):
    publish(extender, agent="uid-agent")
    extender.api.put("pods", pod("radio"))
    assert why_refused(extender) == "berth: the host's agent is gone"
    run_agent(extender, False)
    assert why_refused(extender) == "berth: the host's agent is not ready"
    assert "not ready" in extender.bind(pod("radio"), "a")
    retries = extender.metric("retries_total")
    run_agent(extender, True)
    wait_until(lambda: extender.metric("retries_total") > retries, "a retry")
    assert why_refused(extender) is None
    publish(extender, unready="the gate does not run yet")
    assert why_refused(extender) == "berth: the gate does not run yet"
    extender.api.delete("pods", "agent")
    assert why_refused(extender) == "berth: the host's agent is gone"


def test_the_binding_has_a_validating_runtime_require_the_agent(extender):
    key = "required-plugins.noderesource.dev"
    fill(extender, pod("radio"), pod("shared", 0.5), pod("own", 1, {key: '["other"]'}))
    lists = [extender.api.get("pods", name)["metadata"]["annotations"].get(key) for name in ("radio", "shared", "own")]
    assert lists == ['["berth"]', None, '["other"]']
