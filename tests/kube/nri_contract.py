"""What berth-kube relies on in a runtime's side of NRI. Both the model and a real containerd have to pass these tests.

A subclass gives the fixture `story`, with a Story of these steps:

1. The pod "early" starts, and then support/nri_probe.py connects.
2. The pod "late" starts and is deleted.
3. The pod "unwanted" tries to start its container, named "refused".

Each pod is Guaranteed, and has one container with one CPU and 64 MiB. That of the first two is named "app".
"""

from dataclasses import dataclass

from support.nri_model import EVENTS, PLUGIN_SERVICE, RUNNING, Message

EVENT_NAMES = {number: name for name, number in EVENTS.items()}
ANNOTATIONS = {"berth/policy": "none"}


@dataclass
class Call:
    """A StateChange, which is how NRI before 0.12 tells of most events, reads as a call of its event's name."""

    method: str
    request: Message
    first_field: int = 1

    @property
    def sandbox(self):
        return self.request.part(self.first_field)

    @property
    def container(self):
        return self.request.part(self.first_field + 1)


def read_calls(log):
    calls = []
    # The probe may be writing the last line.
    for line in log.split("\n")[:-1]:
        service, method, data = line.split(" ")
        assert service == PLUGIN_SERVICE
        request = Message(bytes.fromhex(data))
        if method == "StateChange":
            calls.append(Call(EVENT_NAMES.get(request.number(1), method), request, first_field=2))
        else:
            calls.append(Call(method, request))
    return calls


def calls_about(calls, pod):
    """The first call of each method, in order. The kubelet repeats some."""
    first = {}
    for call in calls:
        if call.method in EVENTS and call.sandbox.text(2) == pod:
            first.setdefault(call.method, call)
    return first


@dataclass
class Story:
    calls: list
    namespace: str
    late_uid: str
    refusal: str  # the runtime's error for the container "refused"


def resources(container):
    return container.part(11).part(3)


class NriContract:
    def test_a_plugin_is_configured_and_then_told_of_what_runs(self, story):
        configure, synchronize = story.calls[:2]
        assert (configure.method, synchronize.method) == ("Configure", "Synchronize")
        assert configure.request.text(2) and configure.request.text(3)
        (sandbox,) = (each for each in synchronize.request.parts(1) if each.text(2) == "early")
        (container,) = (each for each in synchronize.request.parts(2) if each.text(2) == sandbox.text(1))
        assert (container.text(3), container.number(4)) == ("app", RUNNING)

    def test_the_events_of_a_pods_life_come_in_order(self, story):
        methods = list(calls_about(story.calls, "late"))
        assert methods[:6] == [
            "RunPodSandbox",
            "CreateContainer",
            "PostCreateContainer",
            "StartContainer",
            "PostStartContainer",
            "StopContainer",
        ]
        assert set(methods[6:-1]) == {"StopPodSandbox", "RemoveContainer"}
        assert methods[-1] == "RemovePodSandbox"

    def test_a_sandbox_names_its_pod_and_cgroup(self, story):
        sandbox = calls_about(story.calls, "late")["CreateContainer"].sandbox
        assert (sandbox.text(3), sandbox.text(4)) == (story.late_uid, story.namespace)
        annotations = {pair.text(1): pair.text(2) for pair in sandbox.parts(6)}
        assert annotations.items() >= (ANNOTATIONS | {"kubernetes.io/config.source": "api"}).items()
        assert sandbox.part(8).text(3).split("/")[-1] == f"kubepods-pod{story.late_uid.replace('-', '_')}.slice"

    def test_a_container_has_its_limits_and_cgroup(self, story):
        call = calls_about(story.calls, "late")["CreateContainer"]
        container = call.container
        assert (container.text(2), container.text(3)) == (call.sandbox.text(1), "app")
        memory, cpu = resources(container).part(1), resources(container).part(2)
        assert memory.part(1).number(1) == 64 << 20
        assert [cpu.part(field).number(1) for field in (1, 2, 3)] == [1024, 100000, 100000]
        assert (cpu.text(6), cpu.text(7)) == ("", "")
        assert ("2MB", 0) in [(limit.text(1), limit.number(2)) for limit in resources(container).parts(3)]
        parent, _, name = container.part(11).text(5).split(":")
        assert (parent, name) == (call.sandbox.part(8).text(3).split("/")[-1], container.text(1))

    def test_an_adjustment_is_in_force_when_the_container_starts(self, story):
        container = calls_about(story.calls, "late")["StartContainer"].container
        cpu = resources(container).part(2)
        assert (cpu.text(6), cpu.text(7)) == ("1", "0")
        assert b"PROBE=was here" in container.fields[8]

    def test_a_refusal_fails_the_creation_with_the_plugins_words(self, story):
        assert "the probe refuses" in story.refusal
        methods = calls_about(story.calls, "unwanted").keys()
        assert "CreateContainer" in methods
        assert not methods & {"PostCreateContainer", "StartContainer"}
