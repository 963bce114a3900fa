"""The agent when containers, the runtime, the API server, the host or it itself come and go."""

import shutil

import pytest

from support.kube_host import ALL_CPUS, NODE, NODE_CPUS, STRICT, AgentApi, Host, container, pod
from support.nri_model import Refused
from support.program import ids, wait_until


@pytest.fixture
def host(berth):
    with AgentApi() as api, Host(berth, api) as host:
        yield host


@pytest.fixture
def alone(berth):
    with Host(berth) as host:
        yield host.start()


def places(*containers):
    return [(each.cpus, each.mems, each.quota) for each in containers]


def run_scattered(host):
    """Leaves pods where a fresh start would not put them."""
    filler = pod("filler", cpus=3)
    host.run(filler)
    pair = pod("pair", container(cpus=2, pages=2), container("other", cpus=1), wishes={"policy": STRICT})
    running = [host.run(pair), host.create(pair, "other"), host.run(pod("single", cpus=1))]
    host.delete(filler)
    host.wait_for_grants("pair", "single")
    return [*running, host.run(pod("pages", pages=3)), host.run(pod("web"))]


def test_a_pod_keeps_its_grant_while_its_container_or_sandbox_restarts(host):
    host.start()
    radio = pod("radio", cpus=6)
    first = host.run(radio)
    host.runtime.remove(first)
    with pytest.raises(Refused):
        host.run(pod("rival", cpus=6))
    assert places(host.create(radio)) == places(first)
    host.runtime.remove_sandbox(first.sandbox)
    assert places(host.create(radio)) == places(first)
    assert host.metric("placed_total") == 1


@pytest.mark.parametrize("phase", ["Succeeded", "Failed"])
def test_a_pod_that_has_ended_gives_up_its_grant(host, phase):
    host.start()
    job = pod("job", cpus=6)
    app = host.run(job)
    host.wait_for_grants("job")
    host.runtime.stop(app)
    host.bind(job | {"status": {"phase": phase}})
    host.wait_for_grants()


def test_a_pod_that_is_being_deleted_keeps_its_grant_until_its_last_container_stops(host):
    radio = pod("radio", cpus=6)
    web, app = host.start().run(pod("web")), host.run(radio)
    radio["metadata"]["deletionTimestamp"] = "2030-01-01T00:00:00Z"
    host.bind(radio)
    host.api.sync()
    host.refresh()
    assert ids(web.cpus) == ALL_CPUS - ids(app.cpus)
    host.runtime.stop(app)
    assert (ids(web.cpus), host.grants()) == (ALL_CPUS, {})


def test_a_pod_deleted_by_force_keeps_its_cpus_from_its_successor_while_it_runs(host):
    host.start()
    old = host.run(pod("radio", cpus=4))
    host.api.delete("pods", "radio")
    host.api.sync()
    new = host.run(pod("radio", cpus=4))
    assert len(ids(old.cpus) | ids(new.cpus)) == 8
    host.runtime.stop(old)
    assert len(host.grants()) == 1


@pytest.mark.parametrize("what", ["agent", "agent without its ledger", "runtime"])
def test_a_restart_moves_nothing_and_books_nothing_twice(host, what):
    running = run_scattered(host.start())
    before = places(*running)
    if what == "runtime":
        host.runtime.close()
        host.runtime.listen()
        host.runtime.connect()
    else:
        host.kill_agent()
        if "ledger" in what:
            shutil.rmtree(host.berth.state)
        host.start()
    assert places(*running) == before
    assert set(host.grants()) == {"ran/pair", "ran/single", "ran/pages"}
    assert ids(host.run(pod("rest", cpus=5)).cpus) == ids(before[-1][0]) - {0}


def test_after_a_reboot_pods_return_to_their_places_and_the_deleted_are_forgotten(host):
    app, *_ = run_scattered(host.start())
    host.kill_agent()
    host.runtime.sandboxes, host.runtime.containers = [], {}
    host.api.delete("pods", "single")
    host.start()
    assert set(host.grants()) == {"ran/pair", "ran/pages"}
    assert places(host.create(host.api.get("pods", "pair"))) == places(app)


def test_containers_created_meanwhile_are_repaired_and_the_pinned_stay(host):
    stray = host.run(pod("stray", cpus=3, wishes={"policy": STRICT}))
    pinned = host.run(pod("pinned", cpus=2), cpus="2-3", mems="0")
    web = host.run(pod("web"))
    host.start()
    assert places(pinned) == [("2-3", "0", -1)]
    assert (len(ids(stray.cpus) & NODE_CPUS["1"]), stray.mems, stray.quota) == (3, "1", -1)
    assert ids(web.cpus) == ALL_CPUS - ids(stray.cpus) - {2, 3}


def test_of_two_containers_pinned_to_the_same_cpus_one_moves(host):
    twins = [host.run(pod(name, cpus=2), cpus="5-6") for name in ("one", "two")]
    host.start()
    assert "5-6" in [each.cpus for each in twins]
    assert len(ids(twins[0].cpus) | ids(twins[1].cpus)) == 4


def test_a_container_without_room_waits_in_the_shared_pool(host):
    holder, late = pod("holder", cpus=6), pod("late", cpus=6)
    held = host.start().run(holder).cpus
    host.kill_agent()
    app = host.run(late)
    host.start()
    assert ids(app.cpus) == ALL_CPUS - ids(held)
    assert host.api.event_of(late, "NotPlaced")["type"] == "Warning"
    assert host.metric("unplaced_containers") == 1

    host.delete(holder)
    host.wait_for_grants("late")
    host.refresh()
    assert (len(ids(app.cpus)), app.quota, host.metric("unplaced_containers")) == (6, -1, 0)


def test_a_container_that_the_census_missed_is_placed_when_it_starts(host):
    """containerd 1.7 goes on creating containers while a plugin synchronizes."""
    radio = pod("radio", cpus=2)
    host.bind(radio)
    app = host.describe(radio)
    host.start()
    host.runtime.start(app)
    host.wait_for_grants("radio")
    host.refresh()
    assert (len(ids(app.cpus)), app.quota) == (2, -1)


def test_a_pod_that_the_watch_has_yet_to_bring_is_asked_for(host):
    host.start()
    host.api.frozen = True
    assert len(ids(host.run(pod("radio", cpus=2)).cpus)) == 2
    assert len(host.api.calls("get")) == 1


def test_without_its_pod_object_only_a_container_that_needs_nothing_starts(host):
    host.start()
    with pytest.raises(Refused, match="cannot get the pod from the API server"):
        host.create(pod("radio", cpus=2))
    assert ids(host.create(pod("web")).cpus) == ALL_CPUS


def test_an_ephemeral_container_joins_the_shared_pool_once_its_pod_is_known(host):
    pages = pod("pages", pages=1)
    first, app, last = (host.describe(pages) for _ in range(3))
    first.name, last.name = "first", "last"
    for each in (first, app, last):
        host.runtime.run(each)
    host.start()
    host.bind(pages)
    host.wait_for_grants("pages")
    radio = host.run(pod("radio", cpus=2))
    host.refresh()
    assert ids(first.cpus) == ids(last.cpus) == ALL_CPUS - ids(radio.cpus)


def test_a_static_pod_is_placed_with_or_without_its_mirror(host):
    host.start()
    static = pod("static", cpus=2)
    static["metadata"]["annotations"]["kubernetes.io/config.source"] = "file"
    first = host.create(static)
    mirror = pod("static", cpus=2)
    mirror["metadata"]["annotations"]["kubernetes.io/config.mirror"] = static["metadata"]["uid"]
    mirror["metadata"]["ownerReferences"] = [{"kind": "Node", "name": NODE}]
    host.bind(mirror)
    host.api.sync()
    host.runtime.stop(first)
    assert len(ids(first.cpus)) == 2 and places(host.create(static)) == places(first)
    host.delete(static)
    host.wait_for_grants()


def test_nothing_is_released_while_the_runtime_is_away(host):
    host.start()
    app = host.run(pod("radio", cpus=2))
    host.runtime.close()
    wait_until(lambda: not host.metric("connected"), "the agent to miss the runtime")
    host.api.delete("pods", "radio")
    host.api.sync()
    host.runtime.listen()
    host.runtime.connect()
    assert list(host.grants()) == ["ran/radio"]
    host.runtime.stop(app)
    assert host.grants() == {}


def test_standalone_places_each_container_from_what_the_runtime_knows(alone):
    wishes = {"policy": STRICT, "smt.other": "off"}
    radio = pod("radio", container(cpus=2, pages=5), container("other", cpus=3), wishes=wishes)
    app, other, loose = alone.run(radio), alone.create(radio, "other"), alone.run(pod("loose", pages=2))
    assert (app.mems, app.quota, loose.mems) == ("1", -1, "0")
    assert len(ids(app.cpus) | ids(other.cpus)) == 5
    before = places(app, other, loose)

    alone.runtime.stop(app)
    alone.kill_agent()
    alone.start()
    assert places(alone.create(radio), other, loose) == before
    alone.delete(radio)
    alone.wait_for_grants("loose/app")


def test_standalone_gives_the_app_the_room_of_an_init_container_that_has_ended(alone):
    radio = pod("radio", container(cpus=6), container("other", cpus=6), init=[container("setup", cpus=6)])
    alone.runtime.stop(alone.create(radio, "setup"))
    assert len(ids(alone.create(radio).cpus)) == 6
    assert list(alone.grants()) == ["ran/radio/app"]
    with pytest.raises(Refused):
        alone.create(radio, "other")


def test_standalone_takes_no_grant_from_a_stopped_container_in_vain(alone):
    radio = pod("radio", container(cpus=2), container("other", cpus=6))
    alone.run(pod("rival", cpus=6))
    alone.runtime.stop(alone.create(radio))
    with pytest.raises(Refused):
        alone.create(radio, "other")
    assert set(alone.grants()) == {"ran/rival/app", "ran/radio/app"}
