"""Steering, with a real proxy, agent and extender between models of the kubelet, of plugins and of the API server."""

import json
import signal
import subprocess
import threading
from pathlib import Path

import grpc
import pytest

from support.device_plugin import connect, serve
from support.kube_host import MACHINE, NODE_CPUS, AgentApi, Host, container, pod
from support.kubelet_model import Kubelet
from support.nri_model import Message, Refused
from support.program import ids, wait_until

VF, GPU = "example.com/vf", "nvidia.com/gpu"
HARDWARE = MACHINE | {
    "devices": [
        {"name": "west", "kind": "nic", "numa": 0, "vfs": 3, "switch": "w"},
        {"name": "east", "kind": "nic", "numa": 1, "vfs": 2, "switch": "a"},
        {"name": "far", "kind": "nic", "numa": 1, "vfs": 1, "switch": "b"},
        *({"name": f"gpu{number}", "kind": "gpu", "numa": 1, "switch": switch} for number, switch in enumerate("cbdd")),
        {"name": "gpu4", "kind": "gpu", "numa": 1, "switch": "d"},
    ]
}
VFS = {"westv0": 0, "westv1": 0, "westv2": 0, "eastv0": 1, "eastv1": 1, "farv0": 1}
GPUS = {f"gpu{number}": 1 for number in range(5)}
HARD = {"policy": "single-numa-node"}


@pytest.fixture
def kubelet(berth):
    """Both pools are steered. The plugin of the GPUs prefers the last, and registers by a call."""
    with AgentApi() as api, Host(berth, api) as host, Kubelet(host) as kubelet:
        host.machine = berth.file(HARDWARE)
        kubelet.vfs = kubelet.add_plugin(VF, VFS)
        kubelet.start().start_proxy(f"{VF},{GPU}")
        kubelet.gpus = kubelet.add_plugin(GPU, GPUS, calls=True, prefers=lambda free, count: free[-count:])
        kubelet.await_healthy(VF, VFS)
        kubelet.await_healthy(GPU, GPUS)
        host.start()
        wait_until(lambda: len(api.published("machine").get("steered", [])) == 2, "the steered pools")
        yield kubelet


def admit(kubelet, item):
    """The devices of its container named app."""
    kubelet.host.bind(item)
    return sorted(name for names in kubelet.admit(item)["app"].values() for name in names)


def strict(name, cpus=1, devices=None):
    return pod(name, cpus=cpus, wishes=HARD, devices=devices or {VF: 1})


def scheduled(kubelet, extender, item):
    """Binds the pod through the extender, and gives the names of the planned devices."""
    extender.add_host("worker", annotations=dict(kubelet.host.api.node_annotations))
    extender.api.sync()
    del item["spec"]["nodeName"]
    extender.schedule(item, "worker")
    item |= extender.api.get("pods", item["metadata"]["name"])
    return sorted(device["name"] for device in extender.plan(item["metadata"]["name"])["devices"])


# ---- Choosing ----


def test_pods_get_the_devices_of_their_plans_in_any_order(kubelet, extender):
    pods = [strict(f"pod{number}") for number in range(6)]
    planned = [scheduled(kubelet, extender, each) for each in pods]
    for each in pods:
        kubelet.host.bind(each)
    assert [admit(kubelet, each) for each in reversed(pods)] == planned[::-1]
    for each, (name,) in zip(pods, planned):
        assert ids(kubelet.host.create(each).cpus) <= NODE_CPUS[str(VFS[name])]


def test_a_burst_without_plans_leaves_each_pod_room_beside_its_device(kubelet):
    pods = [strict(f"pod{number}", cpus) for number, cpus in enumerate([3, 2, 2, 2])]
    given = [admit(kubelet, each) for each in pods]
    assert [VFS[name] for (name,) in given] == [0, 1, 1, 1]
    assert [ids(kubelet.host.create(each).cpus) <= NODE_CPUS["1"] for each in pods] == [False, True, True, True]


@pytest.mark.parametrize("cpus", [2, None], ids=["with a grant", "without one"])
@pytest.mark.parametrize("order", [(GPU, VF), (VF, GPU)])
def test_a_gpu_and_a_vf_come_from_one_switch(kubelet, order, cpus):
    assert admit(kubelet, pod("trainer", cpus=cpus, devices=dict.fromkeys(order, 1))) == ["farv0", "gpu1"]


def test_a_soft_policy_gets_the_nearest_device_that_is_left(kubelet):
    given = [
        admit(kubelet, pod(f"pod{number}", cpus=cpus, devices={VF: count}))
        for number, (cpus, count) in enumerate([(5, 3), (1, 2)])
    ]
    assert given == [["eastv0", "eastv1", "farv0"], ["westv0", "westv1"]]


def test_an_init_container_gets_its_devices_from_the_share_of_the_app(kubelet):
    item = pod("p", container(cpus=5, devices={VF: 2}), init=[container("init", cpus=1, devices={VF: 1})], wishes=HARD)
    assert {VFS[name] for name in admit(kubelet, item)} == {1}
    assert ids(kubelet.host.create(item, "init").cpus) <= NODE_CPUS["1"]


def test_each_container_gets_the_devices_of_its_own_home(kubelet):
    both = [container("first", cpus=5, devices={VF: 1}), container(cpus=3, devices={VF: 1})]
    item = pod("p", *both, wishes=HARD | {"scope": "container"})
    kubelet.host.bind(item)
    assert {name: VFS[own[VF][0]] for name, own in kubelet.admit(item).items()} == {"first": 1, "app": 0}


def test_the_plugin_chooses_among_devices_that_are_alike(kubelet):
    pair = strict("pair", devices={GPU: 2})
    assert admit(kubelet, pair) == ["gpu3", "gpu4"]
    kubelet.host.create(pair)
    assert admit(kubelet, pod("plain", devices={GPU: 1})) == ["gpu2"]


def test_a_pool_that_is_not_named_passes_through(kubelet, extender):
    other = "example.com/other"
    kubelet.add_plugin(other, {"gpu0": 1, "westv0": 0, "x": 0}, prefers=lambda free, count: free[:count])
    kubelet.await_healthy(other, ["gpu0", "westv0", "x"])
    assert Message(kubelet.devices[other]["gpu0"].fields[3][0]).fields[1] == [b"\x08\x01"]
    assert admit(kubelet, pod("p", devices={other: 1})) == ["gpu0"]
    assert other not in kubelet.host.api.published("machine")["steered"]


# ---- What the scheduler learns ----


def test_the_scheduler_passes_over_devices_that_are_taken_without_a_grant_or_unhealthy(kubelet, extender):
    taken = admit(kubelet, pod("plain", devices={VF: 4}))
    sick, left = sorted(set(VFS) - set(taken))
    kubelet.vfs.unhealthy.add(sick)

    def unavailable():
        state = kubelet.host.api.published("grants")
        return {device["name"] for grant in state["grants"] for device in grant["devices"]} | set(
            state["drains"]["devices"]
        )

    wait_until(lambda: unavailable() == {*taken, sick}, "the agent to publish them")
    assert scheduled(kubelet, extender, strict("p")) == [left]


def test_a_drained_device_is_hidden_once_it_is_free(kubelet):
    holder = strict("holder")
    (held,) = admit(kubelet, holder)
    spare = next(name for name in VFS if name != held)
    for name in (held, spare):
        kubelet.host.command("drain", f"device:{name}")
    kubelet.await_healthy(VF, set(VFS) - {spare})
    kubelet.end(holder)
    assert held not in admit(kubelet, pod("next", devices={VF: 4}))
    kubelet.await_healthy(VF, set(VFS) - {held, spare})
    kubelet.host.command("resume", "host")
    kubelet.await_healthy(VF, VFS)


def test_a_pod_does_not_start_on_a_drained_device_that_the_kubelet_had_not_heard_of(kubelet):
    item = strict("p")
    (given,) = admit(kubelet, item)
    kubelet.host.command("drain", f"device:{given}")
    with pytest.raises(Refused, match="delete the pod"):
        kubelet.host.create(item)


def test_a_drained_device_stays_healthy_while_a_new_kubelet_lists_no_pods(kubelet):
    holder = pod("holder", init=[container("init", devices={VF: 1})])
    kubelet.host.bind(holder)
    (held,) = kubelet.admit(holder)["init"][VF]
    spare = next(name for name in VFS if name != held)
    kubelet.lists_pods = False
    for name in (held, spare):
        kubelet.host.command("drain", f"device:{name}")
    kubelet.await_healthy(VF, set(VFS) - {spare})


def test_the_scheduler_learns_of_a_device_that_only_an_init_container_has(kubelet):
    item = pod("p", init=[container("init", devices={VF: 1})])
    kubelet.host.bind(item)
    held = kubelet.admit(item)["init"][VF]
    (grant,) = wait_until(lambda: kubelet.host.api.published("grants")["grants"], "the agent to publish it")
    assert [device["name"] for device in grant["devices"]] == held


def test_a_hard_policy_is_refused_where_an_init_container_would_pass_devices_to_two_homes(kubelet, extender):
    both = [container(name, cpus=3, devices={VF: 1}) for name in ("first", "app")]
    item = pod("p", *both, init=[container("init", cpus=1, devices={VF: 2})], wishes=HARD | {"scope": "container"})
    extender.add_host("worker", annotations=dict(kubelet.host.api.node_annotations))
    extender.api.sync()
    assert "use berth/scope: pod" in extender.filter(item, "worker")["FailedAndUnresolvableNodes"]["worker"]


def test_a_wrong_device_keeps_the_container_from_starting_and_an_event_says_what_to_do(kubelet):
    item = strict("p", cpus=5)
    kubelet.pods[item["metadata"]["uid"]] = item
    kubelet.given[item["metadata"]["uid"]] = {"app": {VF: ["westv1"]}}
    with pytest.raises(Refused):
        kubelet.host.run(item)
    assert (
        "has given the pod westv1 for good; delete the pod" in kubelet.host.api.event_of(item, "NotPlaced")["message"]
    )


# ---- Faults ----


def test_it_steers_without_the_agent_and_past_a_rate_limit(kubelet):
    kubelet.host.kill_agent()
    kubelet.refusals = 3
    assert VFS[admit(kubelet, strict("p", cpus=5))[0]] == 1


def test_a_pod_that_the_watch_has_not_brought_is_fetched(kubelet):
    kubelet.host.api.frozen = True
    assert VFS[admit(kubelet, strict("p", cpus=5))[0]] == 1


def test_an_unknown_pod_is_kept_off_planned_devices(kubelet, extender):
    item = strict("planned", cpus=3, devices={VF: 3})
    planned = scheduled(kubelet, extender, item)
    kubelet.host.bind(item)
    assert not set(kubelet.admit(pod("static", devices={VF: 3}))["app"][VF]) & set(planned)
    assert "the pod in admission is not known" in kubelet.log.read_text()


@pytest.mark.parametrize("request_", [b"", b"\xff", b"\x0a\x02\x18\x7f", b"\x0a\x00\x0a\x00"])
def test_no_question_gets_an_error(kubelet, request_):
    reply = kubelet.channels[VF].unary_unary("/v1beta1.DevicePlugin/GetPreferredAllocation")(request_, 60)
    assert not any(Message(each).fields[1] for each in Message(reply).fields[1])


def test_a_plugin_that_fails_to_prefer_leaves_berths_choice(kubelet):
    kubelet.gpus.prefers = lambda *_: ["gpu0", "elsewhere"]
    assert admit(kubelet, strict("p", devices={GPU: 2})) == ["gpu2", "gpu3"]


def test_the_pool_stays_while_its_plugin_restarts_and_a_pod_waits_for_it(kubelet):
    kubelet.vfs.stop()
    wait_until(lambda: "lost the plugin" in kubelet.log.read_text(), "the proxy to notice")
    assert kubelet.healthy(VF) == set(VFS)
    threading.Timer(0.5, kubelet.vfs.start, [False]).start()
    assert VFS[admit(kubelet, strict("p", cpus=5))[0]] == 1


def test_it_registers_again_with_a_new_kubelet(kubelet):
    kubelet.stop()
    kubelet.start().await_healthy(VF, VFS)
    kubelet.await_healthy(GPU, GPUS)
    assert VFS[admit(kubelet, strict("p", cpus=5))[0]] == 1


def test_the_device_of_a_pod_that_has_ended_leaves_the_checkpoint(kubelet):
    item = pod("p", init=[container("init", devices={VF: 1})])
    kubelet.host.bind(item)
    kubelet.admit(item)
    assert kubelet.host.records["PodDeviceEntries"]
    kubelet.end(item)
    wait_until(lambda: not kubelet.host.records["PodDeviceEntries"], "the kubelet to write it anew")


def test_a_device_that_the_kubelet_offers_twice_is_chosen_once(kubelet):
    kubelet.host.kill_agent()
    kubelet.forgotten = set(admit(kubelet, pod("first", devices={VF: 1})))
    assert not kubelet.forgotten & set(admit(kubelet, pod("second", devices={VF: 5})))


def test_a_new_proxy_finds_one_kind_of_plugin_and_has_the_other_register_again(kubelet):
    kubelet.proxy.send_signal(signal.SIGKILL)
    kubelet.proxy.wait()
    wait_until(lambda: not kubelet.devices, "the kubelet to notice")
    kubelet.start_proxy(VF)
    kubelet.await_healthy(VF, VFS)
    assert not kubelet.gpus.socket.exists()


def test_a_new_proxy_has_a_plugin_register_again_that_was_too_slow_at_first(kubelet):
    kubelet.stop_proxy()
    kubelet.gpus.stop()
    calls = []

    def get_info(_, context):
        calls.append(context)
        wait_until(lambda: len(calls) > 1, "the proxy to ask again")
        context.abort(grpc.StatusCode.UNIMPLEMENTED, "")

    kubelet.gpus.server = serve(kubelet.gpus.socket, {"pluginregistration.Registration": {"GetInfo": get_info}})
    kubelet.start_proxy(GPU)
    wait_until(lambda: not kubelet.gpus.socket.exists(), "the proxy to remove its socket")


def test_the_devices_pass_through_until_the_config_can_be_read(kubelet):
    kubelet.stop_proxy()
    config = Path(kubelet.host.berth.env["BERTH_CONFIG"])
    good = config.read_text()
    config.write_text("no: such key")
    wait_until(lambda: not kubelet.devices, "the kubelet to notice")
    kubelet.start_proxy(VF)
    kubelet.await_healthy(VF, VFS)
    assert admit(kubelet, pod("plain", devices={VF: 1}))
    assert "steering nothing for now" in kubelet.log.read_text()
    config.write_text(good)
    wait_until((kubelet.host.berth.state / "steered-pools.json").exists, "the proxy to steer")
    assert VFS[admit(kubelet, strict("p", cpus=5))[0]] == 1


def test_a_proxy_that_has_stopped_steers_nothing(kubelet, extender):
    kubelet.stop_proxy()
    wait_until(lambda: "steered" not in kubelet.host.api.published("machine"), "the agent to notice")
    extender.add_host("worker", annotations=dict(kubelet.host.api.node_annotations))
    extender.api.sync()
    assert "the kubelet picks" in json.dumps(extender.filter(strict("p"), "worker"))


def test_a_message_past_the_limit_is_refused_and_the_proxy_serves_on(kubelet):
    with connect(kubelet.plugins / "kubelet.sock") as channel, pytest.raises(grpc.RpcError) as caught:
        channel.unary_unary("/v1beta1.Registration/Register")(bytes(17 << 20), 60)
    assert caught.value.details() == "a message is larger than 16 MiB"
    assert admit(kubelet, strict("p"))


@pytest.mark.parametrize(
    ("steer", "more", "words"),
    [
        ("gpu", [], 'expected a resource such as nvidia.com/gpu, found "gpu"'),
        (VF, ["device-plugins"], "another folder"),
    ],
)
def test_bad_options(berth, steer, more, words):
    with AgentApi() as api, Host(berth, api) as host, Kubelet(host) as kubelet:
        command = kubelet.proxy_command(steer) + [f"--plugins={host.kubelet / each}" for each in more]
        done = subprocess.run(command, env=berth.env, capture_output=True, text=True, check=False, timeout=60)
    assert (done.returncode, words in done.stderr) == (2, True)
