"""The scheduler when the API server, here a model of it, is busy, forgetful or broken."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.api_model import FAIL_LATE, HANG_UP, LOSE_REPLY
from support.extender import pod, send
from support.program import wait_until


@pytest.mark.parametrize(("fault", "lists"), [(None, 1), (429, 1), (410, 2), (HANG_UP, 1), (b"{}", 2)])
def test_a_list_is_read_in_pages(idle_extender, api_model, fault, lists):
    for number in range(1100):
        idle_extender.add_host(f"h{number}", annotations={})
    api_model.fail("continue nodes", None, fault)
    assert idle_extender.start().metric("hosts") == 1101
    assert len(api_model.calls("list nodes")) == lists
    assert {call.query["limit"] for call in api_model.log if "watch" not in call.query and call.verb != "dra"} == {
        "500"
    }


def test_nodes_are_read_as_metadata_only(extender, api_model):
    api_model.sync()
    assert "as=PartialObjectMetadataList;" in api_model.calls("list nodes")[0].headers["Accept"]
    assert "as=PartialObjectMetadata;" in api_model.calls("watch nodes")[0].headers["Accept"]


def test_nothing_is_answered_before_the_lists_are_read(idle_extender, api_model):
    gate = threading.Event()
    api_model.fail("list pods", gate)
    extender = idle_extender.launch()
    wait_until(lambda: api_model.calls("list pods"), "the list")
    assert send(extender.address, "POST", "/filter", "{}")[0] == 503
    assert not extender.is_ready()
    assert send(extender.status, "GET", "/healthz") == (200, "ok\n")
    gate.set()
    wait_until(extender.is_ready, "the scheduler to be ready")


def test_a_lasting_fault_is_logged_once(idle_extender, api_model):
    api_model.fail("list nodes", 403, 403, 403)
    assert idle_extender.start().log().count("the model refuses (HTTP 403)") == 1


@pytest.mark.parametrize("fault", [None, 429, 500, HANG_UP, b'{"type": "ADD'])
def test_a_watch_resumes_without_a_list(extender, api_model, fault):
    api_model.sync()
    api_model.frozen = True
    extender.add_host("b")
    api_model.fail("watch nodes", fault)
    count = len(api_model.calls("watch nodes"))
    api_model.end_watches()
    wait_until(lambda: api_model.calls("watch nodes")[count:], "the next watch")
    api_model.sync()
    assert extender.room("b") == 8
    assert len(api_model.calls("list nodes")) == 1


@pytest.mark.parametrize("line", [b"nonsense\n", b'{"type": "ADDED"}\n', b" " * (17 << 20)], ids=len)
def test_an_event_that_cannot_be_read_leads_to_a_list(idle_extender, api_model, line):
    api_model.fail("watch nodes", line)
    idle_extender.start()
    wait_until(lambda: len(api_model.calls("list nodes")) == 2, "a second list")


@pytest.mark.parametrize("as_event", [True, False])
def test_a_new_list_makes_up_for_lost_history(extender, api_model, as_event):
    extender.add_host("gone")
    extender.schedule(pod("ended", 2), "a")
    extender.schedule(pod("stays", 3), "a")
    api_model.sync()
    api_model.frozen = True
    api_model.gone_as_event = as_event
    api_model.delete("nodes", "gone")
    api_model.delete("pods", "ended")
    extender.add_host("new")
    api_model.compact()
    api_model.sync()
    assert [extender.room(host) for host in ("a", "gone", "new")] == [5, 0, 8]


def test_a_list_does_not_undo_a_bind_that_came_after_its_snapshot(extender, api_model):
    api_model.sync()
    gate = threading.Event()
    api_model.fail("list pods", gate)
    api_model.compact()
    wait_until(lambda: len(api_model.calls("list pods")) == 2, "a second list")
    api_model.frozen = True
    extender.schedule(pod("p"), "a")
    count = len(api_model.calls("watch pods"))
    gate.set()
    wait_until(lambda: api_model.calls("watch pods")[count:], "the end of the list")
    assert extender.room("a") == 4


def test_a_nul_in_one_pod_does_not_spoil_the_list(extender, api_model):
    extender.schedule(pod("p"), "a")
    api_model.annotate("pods", "p", {"note": "a\0b \\u0000 \\\0", "k\0": ""})
    extender.crash_and_restart()
    assert extender.room("a") == 4


@pytest.mark.parametrize("faults", [[429, 429], [HANG_UP], [LOSE_REPLY], [FAIL_LATE]], ids=str)
def test_a_bind_outlasts(extender, api_model, faults):
    api_model.frozen = True
    api_model.fail("bind", *faults)
    extender.schedule(pod("p"), "a")
    assert api_model.get("pods", "p")["spec"]["nodeName"] == "a"
    assert extender.room("a") == 4


@pytest.mark.parametrize("status", [403, 404, 409, 429])
def test_a_refused_bind_gives_its_room_back(extender, api_model, status):
    api_model.retry_after = 60  # longer than a bind may take
    api_model.fail("bind", status)
    assert f"the model refuses (HTTP {status})" in extender.bind(extender.admit(pod("p"), "a"), "a")
    assert extender.room("a") == 8
    assert extender.metric("failed_binds_total") == 1


@pytest.mark.parametrize("faults", [[500], [HANG_UP] * 20, [HANG_UP, 403]], ids=["500", "silence", "silence, 403"])
def test_a_bind_that_may_yet_land_keeps_its_room_for_its_own_pod(extender, api_model, faults):
    item = extender.admit(pod("p", 8), "a")
    api_model.fail("bind", *faults)
    assert extender.bind(item, "a")
    assert extender.room("a") == 0
    api_model.faults.clear()
    assert extender.bind(item, "a") == ""


@pytest.mark.parametrize("faults", [[], [500]])
def test_a_pod_that_another_has_bound_elsewhere_holds_nothing(extender, api_model, faults):
    item = extender.admit(pod("p"), "a")
    api_model.frozen = True
    api_model.put("pods", item | {"spec": item["spec"] | {"nodeName": "elsewhere"}})
    api_model.fail("get", *faults)
    assert "already assigned" in extender.bind(item, "a")
    api_model.sync()
    assert extender.room("a") == 8


def test_a_namesake_is_not_bound(extender, api_model):
    item = pod("p")
    api_model.put("pods", item | {"metadata": item["metadata"] | {"uid": "later"}})
    assert "another pod" in extender.bind(item, "a")
    assert not api_model.calls("bind")


def test_a_slow_bind_holds_its_room_and_nobody_up(extender, api_model):
    gate = threading.Event()
    api_model.frozen = True
    api_model.fail("bind", gate)
    item = extender.admit(pod("slow"), "a")
    with ThreadPoolExecutor() as pool:
        slow = pool.submit(extender.bind, item, "a")
        wait_until(lambda: api_model.calls("bind"), "the Binding")
        again = extender.bind(item, "a")
        extender.schedule(pod("quick"), "a")
        gate.set()
    assert slow.result() == ""
    assert "already" in again
    assert not extender.planned_cpus("slow") & extender.planned_cpus("quick")


def test_a_token_is_read_again(idle_extender, api_model, berth):
    def rotate(token):
        (berth.folder / "next").write_text(f"{token}\n")
        (berth.folder / "next").replace(berth.folder / "token")

    api_model.token = "first"
    rotate("first")
    extender = idle_extender.start(user={"tokenFile": "token"})
    api_model.sync()
    rotate("second")
    api_model.token = "second"
    extender.schedule(pod("p"), "a")
    api_model.token = "third"
    api_model.on_unauthorized = lambda: rotate("third")
    extender.schedule(pod("q"), "a")
    tokens = [call.headers["Authorization"] for call in api_model.calls("bind")]
    assert tokens == ["Bearer second", "Bearer second", "Bearer third"]


def test_it_stops_answering_when_it_has_lost_its_watch(extender, api_model):
    api_model.token = "revoked"
    wait_until(lambda: api_model.end_watches() or not extender.is_ready(), "the scheduler to notice")
    assert send(extender.address, "POST", "/bind", "{}") == (503, "berth has lost its watch of the API server\n")
