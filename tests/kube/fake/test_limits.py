"""berth-kube past its limits on messages, and given names that are not safe to show. Its peers are models."""

import contextlib
import json
import os
import re
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from support import kube_host
from support.extender import JSON, machine, pod, send
from support.kube_host import NODE_CPUS, AgentApi, Host
from support.nri_model import Refused, encode
from support.program import ids, is_sanitized, wait_until

MIB = 1 << 20
VF = "example.com/fronthaul"
LONG = " " * (256 * 1024 + 1)
# Parsed, these 5 MB would take 400.
SWARM = b'{"items": [' + b"{}," * 1_600_000 + b"{}]}"
TOO_MANY = "more than 3000000 JSON values"
NASTY = "x\x1b[2J\nberth-kube: forged\x9b"


def assert_stayed_small(process, mib):
    peak = int(re.search(r"VmHWM:\s+(\d+) kB", Path(f"/proc/{process.pid}/status").read_text())[1])
    assert peak < mib * 1024 or is_sanitized()


def assert_is_text(shown):
    assert re.findall(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]|^berth-kube: forged", shown, re.MULTILINE) == []


def assert_only_metrics(page):
    assert [line for line in page.splitlines() if not re.fullmatch(r"# (HELP|TYPE) .*|\w+(\{.*\})? [\d.]+", line)] == []
    assert "forged" not in page


@pytest.fixture
def host(berth):
    with AgentApi() as api, Host(berth, api) as host:
        yield host


def assert_places(host):
    assert len(ids(host.run(kube_host.pod("proof", cpus=2)).cpus)) == 2


# ---- Calls of the extender ----


def test_a_call_past_a_limit_is_told_which(extender):
    status, text = send(extender.address, "POST", "/filter", None, JSON | {"Content-Length": str(64 * MIB + 1)})
    assert (status, text) == (413, "the request is larger than 64 MiB\n")
    assert send(extender.address, "POST", "/filter", SWARM) == (413, f"the request has {TOO_MANY}\n")
    status, text = send(extender.address, "POST", "/filter", '{"a":' * 2049 + "1" + "}" * 2049)
    assert (status, "maximum parsing depth" in text) == (400, True)
    assert send(extender.status, "POST", "/metrics", "x") == (413, "expected a request without a body\n")
    assert_stayed_small(extender.process, 100)
    assert extender.room("a") == 8


def test_what_is_within_a_string_is_no_value(extender):
    assert extender.filter(pod("p", annotations={"note": '\\"' + ",[{" * 1_100_000}), "a")["NodeNames"] == ["a"]


def test_calls_together_hold_only_so_many_values(extender, api_model):
    gate = threading.Event()
    api_model.fail("bind", gate)
    extender.admit(pod("slow"), "a")
    order = {"PodName": "slow", "PodNamespace": "ran", "PodUID": "uid-slow", "Node": "a"}
    large = json.dumps(order)[:-1] + ', "more": [' + "null," * 2_100_000 + "null]}"
    with ThreadPoolExecutor() as pool:
        first = pool.submit(send, extender.address, "POST", "/bind", large)
        wait_until(lambda: api_model.calls("bind"), "the Binding")
        second, room = send(extender.address, "POST", "/bind", large), extender.room("a")
        gate.set()
    assert (first.result()[0], second, room) == (200, (503, "too many large requests at once\n"), 4)
    assert send(extender.address, "POST", "/bind", large)[0] == 200


def is_all_read(address):
    port = f":{int(address.split(':')[1]):04X} "
    queues = [line.split()[4] for line in Path("/proc/net/tcp").read_text().splitlines() if port in line]
    return set(queues) == {"00000000:00000000"}


def test_calls_together_hold_only_so_many_bytes(extender):
    body = b" " * (60 * MIB)
    with contextlib.ExitStack() as stack:
        for _ in range(4):
            connection = stack.enter_context(socket.create_connection(extender.address.split(":"), timeout=60))
            connection.sendall(b"POST /filter HTTP/1.1\r\nHost: a\r\nContent-Length: %d\r\n\r\n" % (len(body) + 1))
            connection.sendall(body)
        wait_until(lambda: is_all_read(extender.address), "the scheduler to read the bodies")
        assert send(extender.address, "POST", "/filter", body) == (503, "too many large requests at once\n")
        assert extender.room("a") == 8


def test_a_nul_in_a_pod_does_not_keep_it_from_being_scheduled(extender):
    extender.schedule(pod("p", annotations={"note": "a\0b"}), "a")


# ---- The API server ----


@pytest.mark.parametrize(
    ("page", "words"),
    [(lambda: b" " * (64 * MIB + 1), "more than 64 MiB"), (lambda: SWARM, TOO_MANY)],
    ids=["MiB", "values"],
)
def test_a_list_that_is_too_large_is_read_in_smaller_pages(idle_extender, api_model, page, words):
    api_model.fail("list nodes", page())
    extender = idle_extender.start()
    assert words in extender.log()
    assert_stayed_small(extender.process, 200)
    api_model.sync()
    api_model.compact()
    api_model.sync()
    assert [call.query["limit"] for call in api_model.calls("list nodes")] == ["500", "125", "500"]
    assert extender.room("a") == 8


@pytest.mark.parametrize(
    ("line", "words"),
    [
        (lambda: b" " * (16 * MIB + 1), "more than 16 MiB"),
        (lambda: SWARM, TOO_MANY),
        (lambda: b'{"type": "BOOKMARK", "object": {"metadata": {"resourceVersion": "%s"}}}' % (b"1" * 1025), "usable"),
    ],
    ids=["MiB", "values", "version"],
)
def test_an_event_that_is_too_large_leads_to_a_list(idle_extender, api_model, line, words):
    api_model.fail("watch nodes", line() + b"\n")
    extender = idle_extender.start()
    wait_until(lambda: len(api_model.calls("list nodes")) == 2, "a second list")
    assert words in extender.log()
    assert_stayed_small(extender.process, 100)
    assert extender.room("a") == 8


@pytest.mark.parametrize(
    ("answer", "words"),
    [(lambda: b" " * (32 * MIB + 1), "more than 32 MiB"), (lambda: SWARM, TOO_MANY)],
    ids=["MiB", "values"],
)
def test_an_answer_that_is_too_large_fails_only_its_bind(extender, api_model, answer, words):
    api_model.put("pods", pod("p"))
    api_model.fail("get", *[answer()] * 3)
    assert words in extender.bind(pod("p"), "a")
    assert_stayed_small(extender.process, 150)
    assert extender.bind(pod("p"), "a") == ""


# ---- Annotations ----


@pytest.mark.parametrize("key", ["berth/machine", "berth/grants"])
def test_a_host_with_too_large_an_annotation_is_passed_over_until_that_is_mended(extender, api_model, key):
    sound = extender.describe(machine(4, 4))[key]
    api_model.annotate("nodes", "a", {key: sound + LONG})
    api_model.sync()
    assert extender.filter(pod("p"), "a")["FailedAndUnresolvableNodes"] == {"a": f"berth: {key} is larger than 256 KiB"}
    assert f"passing over a: {key} is larger" in extender.log()
    api_model.annotate("nodes", "a", {key: sound.ljust(len(LONG) - 1)})
    api_model.sync()
    assert extender.room("a") == 8


def test_too_large_a_plan_holds_nothing(extender, api_model):
    extender.schedule(pod("p"), "a")
    api_model.annotate("pods", "p", {"berth/plan": json.dumps(extender.plan("p")) + LONG})
    extender.crash_and_restart()
    assert "ran/p: berth/plan is larger than 256 KiB" in extender.log()
    assert extender.room("a") == 8


def test_a_pod_with_too_large_wishes_is_refused_by_both(extender, host):
    words = "annotations are larger than 256 KiB"
    reply = extender.filter(pod("p", annotations={"berth/policy": LONG}), "a")
    assert words in reply["FailedAndUnresolvableNodes"]["a"]
    with pytest.raises(Refused, match=words):
        host.start().run(kube_host.pod("p", cpus=2, wishes={"policy": LONG}))
    assert_places(host)


# ---- The kubelet's records ----


def grow(path):
    path.touch()
    os.truncate(path, 1 << 32)


@pytest.mark.parametrize(
    ("spoil", "words"),
    [(grow, "larger than 64 MiB"), (lambda path: path.write_bytes(SWARM), TOO_MANY), (os.mkfifo, "not valid JSON")],
    ids=["MiB", "values", "FIFO"],
)
def test_records_that_cannot_be_read_leave_the_last_ones(host, spoil, words):
    radio = kube_host.pod("radio", cpus=2, devices={VF: "1"}, wishes={"policy": "single-numa-node"})
    host.register_devices(VF, "westv0", "eastv0")
    host.give_device(radio, VF, "eastv0")
    host.start()
    spoil(host.kubelet / "spoilt")
    (host.kubelet / "spoilt").rename(host.kubelet / "device-plugins" / "kubelet_internal_checkpoint")
    assert ids(host.run(radio).cpus) <= NODE_CPUS["1"]
    assert [device["name"] for device in host.grants()["ran/radio"]["devices"]] == ["eastv0"]
    assert host.log.read_text().count(words) == 1
    assert_stayed_small(host.process, 200)


def test_a_plugin_may_register_a_device_for_each_megabyte(host):
    """Comparing each id with all before it would outlast the model's patience."""
    host.register_devices("example.com/gpu-memory", *(f"GPU-0123456789abcdef-{number}" for number in range(200_000)))
    assert_places(host.start())


# ---- NRI ----


def test_a_message_that_swells_when_decoded_fails_only_its_call(host):
    host.start()
    with pytest.raises(Refused, match="more than 64 MiB once decoded"):
        host.runtime.connection.call("RunPodSandbox", {1: encode({6: b""}) * 2_000_000})
    assert_stayed_small(host.process, 150)
    assert_places(host)


@pytest.mark.parametrize(
    ("part", "words"),
    [
        (lambda: encode({1: b""}) * 10_001, "more than 20000 pods"),
        (lambda: encode({2: b""}) * 10_001, "more than 20000 containers"),
        (lambda: encode({1: encode({6: b""}) * 100_001}), "more than 500000 annotations"),
        (lambda: encode({2: {8: b" " * (4 * MIB - 100)}}), "larger than 64 MiB"),
    ],
    ids=["pods", "containers", "annotations", "MiB"],
)
def test_a_census_that_does_not_end_is_hung_up_on(host, part, words):
    host.launch()
    host.runtime.register()
    host.runtime.configure()
    with pytest.raises(Refused, match=words):
        for _ in range(17):
            host.runtime.connection.call("Synchronize", part() + encode({3: 1}))
    host.runtime.connection.wait_for_hang_up()
    host.runtime.connect()
    assert words in host.log.read_text()
    assert_stayed_small(host.process, 100)
    assert_places(host)


# ---- Names stay text ----


def test_the_scheduler_shows_names_and_annotations_as_text(extender, api_model):
    extender.add_host(NASTY, annotations={"berth/machine": json.dumps({"site": {NASTY: 1}}), "berth/grants": "{}"})
    api_model.sync()
    pods = [pod("p"), pod(NASTY)] + [pod("p", annotations={key: NASTY}) for key in ("berth/policy", "berth/near")]
    for each in [*pods, pod("p", annotations={f"berth/{NASTY}": ""})]:
        reasons = extender.filter(each, "a", NASTY)["FailedAndUnresolvableNodes"]
        assert list(reasons) == ([NASTY] if each is pods[0] else ["a", NASTY])
        assert_is_text(" ".join(reasons.values()))
    assert r"passing over x\x1b[2J" in extender.log()
    assert_is_text(extender.log())
    assert_only_metrics(send(extender.status, "GET", "/metrics")[1])


def test_the_agent_shows_names_and_annotations_as_text(host):
    host.start()
    for number, wishes in enumerate([{"policy": NASTY}, {"near": NASTY}, {NASTY: ""}]):
        refused = kube_host.pod(f"p{number}", cpus=2, wishes=wishes)
        with pytest.raises(Refused) as refusal:
            host.run(refused)
        for shown in (str(refusal.value), host.api.event_of(refused, "NotPlaced")["message"]):
            assert "[2J" in shown
            assert_is_text(shown)
    static = kube_host.pod(NASTY, cpus=2)
    static["metadata"]["annotations"]["kubernetes.io/config.source"] = "file"
    host.create(static)
    assert r"ran/x\x1b[2J" in host.log.read_text()
    assert_is_text(host.log.read_text())
    assert_only_metrics(host.get("/metrics")[1])
