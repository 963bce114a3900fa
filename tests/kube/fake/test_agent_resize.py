"""Resizing in place. Node 0 has CPUs 1-3 to give, and node 1 has 4-9."""

import pytest

from support.kube_host import ALL_CPUS, STRICT, AgentApi, Host, container, pod, specs_of
from support.nri_model import Refused
from support.program import ids, wait_until


@pytest.fixture
def host(berth):
    with AgentApi() as api, Host(berth, api) as host:
        yield host.start()


def change(host, item, *containers, accepted=False):
    """As `kubectl patch --subresource resize` does, and with `accepted` as the kubelet then answers."""
    item |= host.api.get("pods", item["metadata"]["name"])
    item["metadata"]["generation"] = 2
    before = item["spec"]["containers"]
    item["spec"]["containers"] = list(containers)
    item["status"]["containerStatuses"] = [
        {"name": spec["name"], "containerID": "model://1", "allocatedResources": spec["resources"]["requests"]}
        for spec in (containers if accepted else before)
    ]
    host.bind(item)


def actuate(host, item, running):
    """The kubelet changes memory and CPUs in separate calls."""
    new = host.describe(item, running.name)
    host.runtime.update(running, shares=running.shares, quota=max(running.quota, 0), memory=new.memory)
    host.runtime.update(running, shares=new.shares, quota=new.quota, memory=new.memory)


def resize(host, item, running, **size):
    change(host, item, container(**size))
    actuate(host, item, running)
    return ids(running.cpus)


def booked_mib(host, name):
    return sum(host.grants()[f"ran/{name}"]["memory"].values()) >> 20


def test_a_pod_grows_and_shrinks_around_the_cpus_that_it_has(host):
    first, radio = pod("first", cpus=4), pod("radio", cpus=2, wishes={"policy": STRICT})
    host.run(pod("west", cpus=3))
    host.run(first)
    app, neighbour = host.run(radio), host.run(pod("shared"))
    since = host.grants()["ran/radio"]["since"]
    host.delete(first)
    host.wait_for_grants("west", "radio")
    assert ids(app.cpus) == {8, 9}

    grown = resize(host, radio, app, cpus=4, mib=128)
    assert (len(grown), grown > {8, 9}, app.quota, booked_mib(host, "radio")) == (4, True, -1, 128)
    assert not grown & ids(neighbour.cpus)
    wait_until(lambda: ids(host.api.placement(radio)["cpus"]) == grown, "the new placement")

    shrunk = resize(host, radio, app, cpus=1)
    assert (len(shrunk), shrunk < grown, booked_mib(host, "radio")) == (1, True, 64)
    assert grown - shrunk <= ids(neighbour.cpus)
    assert host.grants()["ran/radio"]["since"] == since
    host.runtime.stop(app)
    assert host.create(radio).env["BERTH_TOKEN"] == app.env["BERTH_TOKEN"]


def test_the_kubelets_calls_may_come_after_the_grant_has_followed_the_pod(host):
    radio = pod("radio", cpus=2)
    app = host.run(radio)
    change(host, radio, container(cpus=3, mib=128), accepted=True)
    wait_until(lambda: booked_mib(host, "radio") == 128, "the grant to grow")
    actuate(host, radio, app)
    assert (len(ids(app.cpus)), app.memory) == (3, 128 << 20)


def test_a_soft_pod_spans_nodes_rather_than_lose_its_cpus(host):
    radio = pod("radio", cpus=3)
    app = host.run(radio)
    assert (resize(host, radio, app, cpus=5), app.mems) == (ids("1-5"), "0-1")


def test_a_strict_pod_moves_to_a_node_with_room_unless_it_has_huge_pages(host):
    radio, paged = (pod(name, cpus=3, pages=pages, wishes={"policy": STRICT}) for name, pages in (("a", 0), ("b", 1)))
    app = host.run(radio)
    assert (resize(host, radio, app, cpus=4), app.mems) == (ids("4-7"), "1")
    host.delete(radio)
    host.wait_for_grants()
    app = host.run(paged)
    with pytest.raises(Refused, match="keeps its size"):
        resize(host, paged, app, cpus=4, pages=1)
    assert (app.cpus, app.mems) == ("1-3", "0")


@pytest.mark.parametrize("scope", ["pod", "container"])
@pytest.mark.parametrize("smt", ["on", "off"])
def test_the_other_containers_stay_where_they_are(host, scope, smt):
    radio = pod("radio", container(cpus=1), container("side", cpus=2), wishes={"scope": scope, "smt": smt})
    app, side = host.run(radio), host.create(radio, "side")
    before = ids(app.cpus), side.cpus
    change(host, radio, container(cpus=3), specs_of(radio)["side"])
    actuate(host, radio, app)
    assert (len(ids(app.cpus)), ids(app.cpus) > before[0], side.cpus) == (3, True, before[1])
    assert not ids(app.cpus) & ids(side.cpus)


def test_a_resize_that_does_not_fit_changes_nothing_and_happens_once_there_is_room(host):
    other, radio = pod("other", cpus=2), pod("radio", cpus=4, wishes={"policy": STRICT})
    host.run(pod("west", cpus=3))
    app = host.run(radio)
    host.run(other)
    before = host.grants()
    change(host, radio, container(cpus=6, mib=512), accepted=True)
    with pytest.raises(Refused, match="keeps its size"):
        actuate(host, radio, app)
    assert (host.grants(), app.cpus, app.memory) == (before, "4-7", 64 << 20)
    assert "needs 6 cores" in host.api.event_of(radio, "NotResized")["message"]

    host.runtime.stop(app)
    app = host.create(radio)
    assert (app.cpus, app.memory, app.quota) == ("4-7", 64 << 20, -1)

    host.stop_agent()
    host.start().delete(other)
    wait_until(lambda: booked_mib(host, "radio") == 512, "the grant to grow")
    host.refresh()
    assert (app.cpus, app.memory) == ("4-9", 512 << 20)


def test_a_resize_that_the_kubelet_has_not_accepted_takes_nothing(host):
    radio = pod("radio", cpus=2)
    app = host.run(radio)
    old = host.describe(radio)
    change(host, radio, container(cpus=6))
    host.api.sync()
    host.runtime.stop(app)
    assert host.runtime.run(old).cpus == app.cpus == host.grants()["ran/radio"]["cpus"]


def test_a_resize_is_followed_before_the_watch_tells_of_it(host):
    radio = pod("radio", cpus=2)
    app = host.run(radio)
    host.api.placement(radio)
    host.api.frozen = True
    assert len(resize(host, radio, app, cpus=3)) == 3


def test_memory_cannot_grow_past_what_the_pod_says(host):
    app = host.run(pod("radio", cpus=2))
    with pytest.raises(Refused, match="no pod of this size"):
        host.runtime.update(app, shares=2048, memory=4 << 30)


def test_a_pod_that_is_restarted_for_a_resize_gets_its_new_size(host):
    radio = pod("radio", container(cpus=3), container("side", cpus=1))
    app, side = host.run(radio), host.create(radio, "side")
    host.runtime.stop(app)
    change(host, radio, container(cpus=1), specs_of(radio)["side"])
    assert ids(host.create(radio).cpus) < ids(app.cpus)
    assert len(ids(host.grants()["ran/radio"]["held"]) - ids(side.cpus)) == 1


def test_a_pod_leaves_and_enters_the_shared_pool(host):
    radio = pod("radio", cpus=2)
    app = host.run(radio)
    host.api.placement(radio)
    assert (resize(host, radio, app, cpus=1.5), app.mems, app.quota, host.grants()) == (ALL_CPUS, "0-1", 150000, {})
    wait_until(lambda: not host.api.get("pods", "radio")["metadata"]["annotations"], "the placement to go")
    assert (len(resize(host, radio, app, cpus=2)), app.quota) == (2, -1)


def test_a_pod_that_cannot_leave_the_shared_pool_still_restarts_there(host):
    host.run(pod("large", cpus=8))
    radio = pod("radio", cpus=1.5)
    app = host.run(radio)
    with pytest.raises(Refused, match="needs 2 cores"):
        resize(host, radio, app, cpus=2)
    host.runtime.stop(app)
    assert host.create(radio).cpus == app.cpus
