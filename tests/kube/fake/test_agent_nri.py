"""The agent's side of NRI, against a model of the runtime."""

import struct

import pytest

from support.kube_host import ALL_CPUS, Host, pod
from support.nri_model import PLUGIN_CHANNEL, REQUEST, RESPONSE, UNIMPLEMENTED, Refused, encode, frame, packet
from support.program import ids, wait_until


@pytest.fixture
def host(berth):
    with Host(berth) as host:
        yield host


@pytest.mark.parametrize(
    ("version", "refusals", "validates"), [((0, 6), 0, 0), ((0, 8), 2, 0), ((0, 10), 0, 1), ((0, 12), 0, 1)]
)
def test_each_version_of_nri_takes_a_pod_through_its_life(host, version, refusals, validates):
    host.runtime.version = version
    host.start()
    assert host.runtime.registration == ("berth", "90")
    assert (host.runtime.refusals, host.metric("validates")) == (refusals, validates)
    assert host.runtime.wants("ValidateContainerAdjustment") == validates

    radio = pod("radio", cpus=2)
    assert len(ids(host.create(radio).cpus)) == 2
    host.wait_for_grants("radio/app")
    host.delete(radio)
    host.wait_for_grants()


def test_a_refusal_of_validation_is_remembered_until_the_runtime_is_upgraded(host):
    host.runtime.version = (0, 8)
    host.start()
    host.runtime.refusals = 0
    host.runtime.connect()
    assert host.runtime.refusals == 0

    host.runtime.version = (0, 10)
    host.runtime.connect()
    assert host.runtime.wants("ValidateContainerAdjustment")


def test_one_lost_connection_is_not_taken_for_a_refusal(host):
    host.launch()
    host.runtime.register()
    host.runtime.configure()
    host.runtime.connect()
    assert host.runtime.wants("ValidateContainerAdjustment")


def test_validation_rejects_a_container_that_was_not_seen_or_was_refused(host):
    host.start()
    host.runtime.validate(host.create(pod("placed", cpus=1)))
    with pytest.raises(Refused, match="berth has not placed"):
        host.runtime.validate(host.describe(pod("unseen", cpus=1)))

    large = host.describe(pod("large", cpus=64))
    with pytest.raises(Refused, match=r"^berth: "):
        host.runtime.call("CreateContainer", large)
    with pytest.raises(Refused, match="berth has not placed"):
        host.runtime.validate(large)


def test_a_census_may_come_in_parts_and_long_replies_go_in_short_frames(host):
    shared = [host.create(pod(f"web-{number}")) for number in range(80)]
    radio = host.create(pod("radio", cpus=2))
    host.runtime.census_size, host.runtime.frame_size = 7, 13
    host.start()
    assert host.runtime.connection.longest_reply > 4096
    assert len(ids(radio.cpus)) == 2
    assert all(ids(each.cpus) == ALL_CPUS - ids(radio.cpus) for each in shared)


def test_a_message_of_megabytes_is_served(host):
    host.start()
    assert len(ids(host.create(pod("radio", cpus=2), env={"BLOB": "x" * (3 << 20)}).cpus)) == 2


def test_unknown_methods_and_malformed_requests_fail_only_themselves(host):
    host.start()
    connection = host.runtime.connection
    for request in [("UpdatePodSandbox", b""), ("CreateContainer", b"", "another.Service")]:
        with pytest.raises(Refused) as refusal:
            connection.call(*request)
        assert refusal.value.code == UNIMPLEMENTED
    for method in ["CreateContainer", "UpdateContainer", "StopContainer", "RunPodSandbox", "RemoveContainer"]:
        for payload in [b"", b"\x0a\xff\xff\xff\xff\x0f", b"\xff" * 40, encode({1: 5, 2: 6})]:
            with pytest.raises(Refused, match="malformed"):
                connection.call(method, payload)
    with pytest.raises(Refused, match="malformed"):
        connection.call("StateChange", {1: 11, 2: {}})
    connection.call("StateChange", {1: 99})
    connection.peer.sendall(frame(7, b"for nobody"))
    assert len(ids(host.create(pod("radio", cpus=2)).cpus)) == 2


@pytest.mark.parametrize(
    ("data", "complaint"),
    [
        (struct.pack(">II", PLUGIN_CHANNEL, 2**32 - 1), "a frame of 4294967295 bytes"),
        (frame(PLUGIN_CHANNEL, struct.pack(">IIBB", (4 << 20) + 1, 9, REQUEST, 0)), "a message of 4194305 bytes"),
        (frame(PLUGIN_CHANNEL, packet(9, REQUEST, b"\xff\xff")), "a malformed message"),
        (frame(PLUGIN_CHANNEL, packet(9, RESPONSE, b"")), "a malformed message"),
    ],
    ids=["long frame", "long message", "not protobuf", "wrong type"],
)
def test_a_broken_stream_ends_only_the_connection(host, data, complaint):
    host.start()
    radio = host.create(pod("radio", cpus=2))
    before = radio.cpus
    host.runtime.connection.peer.sendall(data)
    host.runtime.connection.wait_for_hang_up()
    host.runtime.connect()
    assert complaint in host.log.read_text()
    assert radio.cpus == before
    assert not ids(host.create(pod("next", cpus=2)).cpus) & ids(before)


def test_nothing_is_placed_before_a_whole_census(host):
    radio = host.describe(pod("radio", cpus=2))
    host.launch()
    host.runtime.register()
    host.runtime.configure()
    with pytest.raises(Refused, match="not been told of the running containers"):
        host.runtime.adjust(radio)
    with pytest.raises(Refused, match="malformed"):
        host.runtime.connection.call("Synchronize", b"\xff")
    host.runtime.connection.wait_for_hang_up()
    host.runtime.connect()
    assert len(ids(host.runtime.run(radio).cpus)) == 2


def test_a_runtime_that_stops_reading_is_hung_up_on(host):
    host.start()
    with pytest.raises(ConnectionError):
        while True:
            host.runtime.connection.ask("Unknown", b"")
    host.runtime.connect()
    assert "does not read its replies" in host.log.read_text()


@pytest.mark.parametrize("policy", [b"cpu=single-numa-node\xff", b"cpu=none\0,memory=single-numa-node"])
def test_a_policy_that_is_not_text_is_an_error(host, policy):
    host.start()
    with pytest.raises(Refused, match="berth/policy"):
        host.create(pod("radio", cpus=2, wishes={"policy": policy}))


def test_other_strings_may_be_anything(host):
    host.start()
    odd = pod("odd", cpus=2)
    odd["metadata"] |= {"name": b"\xff\x1b[2J", "annotations": {b"\xc3": b"\x80"}}
    app = host.create(odd, cpus="\x01", mems="9999999999", huge={b"\xff": 1, "0MB": 5}, cgroups_path="../../x")
    assert len(ids(app.cpus)) == 2
    assert list(host.grants()) == [r"ran/\xff\x1b[2J/app"]


def test_health_follows_the_connection(host):
    host.launch()
    assert host.get("/healthz") == (200, "ok\n")
    assert host.get("/readyz") == (503, "the agent is not connected to the runtime\n")
    host.runtime.connect()
    assert (host.get("/readyz")[0], host.metric("connected")) == (200, 1)

    host.runtime.close()
    wait_until(lambda: host.get("/readyz")[0] == 503, "the agent to miss the runtime")
    assert (host.get("/healthz")[0], host.metric("connected")) == (200, 0)
    host.runtime.listen()
    host.runtime.connect()
    assert (host.get("/readyz")[0], host.metric("connections_total")) == (200, 2)
