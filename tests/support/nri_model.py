"""A model of a container runtime's side of NRI. It has no thread: the plugin is served when a test calls.

kube/nri_contract.py holds it to containerd.
"""

import socket
import struct
from collections import defaultdict
from dataclasses import dataclass, field

PLUGIN_SERVICE = "nri.pkg.api.v1alpha1.Plugin"
PLUGIN_CHANNEL, RUNTIME_CHANNEL = 1, 2
REQUEST, RESPONSE = 1, 2
UNIMPLEMENTED = 12
CREATED, RUNNING, STOPPED = 1, 3, 4

EVENTS = {
    "RunPodSandbox": 1,
    "StopPodSandbox": 2,
    "RemovePodSandbox": 3,
    "CreateContainer": 4,
    "PostCreateContainer": 5,
    "StartContainer": 6,
    "PostStartContainer": 7,
    "UpdateContainer": 8,
    "StopContainer": 10,
    "RemoveContainer": 11,
    "ValidateContainerAdjustment": 14,
}


def varint(number):
    number &= 2**64 - 1
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def encode(message):
    """A message is a dictionary by field number. A list is a repeated field, and None is left out."""
    parts = []
    for number, values in message.items():
        for value in values if isinstance(values, list) else [values]:
            if isinstance(value, int):
                parts += [varint(number << 3), varint(value)]
            elif value is not None:
                data = encode(value) if isinstance(value, dict) else value.encode() if isinstance(value, str) else value
                parts += [varint(number << 3 | 2), varint(len(data)), data]
    return b"".join(parts)


class Message:
    """A decoded message. As in protobuf, a field that is absent reads as empty."""

    def __init__(self, data):
        self.fields, self.data, self.at = defaultdict(list), data, 0
        while self.at < len(data):
            key, value = self.varint(), self.varint()
            if key & 7:
                assert key & 7 == 2 and self.at + value <= len(data)
                value, self.at = data[self.at : self.at + value], self.at + value
            self.fields[key >> 3].append(value)

    def varint(self):
        number = shift = 0
        while True:
            byte, self.at = self.data[self.at], self.at + 1
            number, shift = number | (byte & 127) << shift, shift + 7
            if byte < 128:
                return number - 2**64 * (number >> 63)

    def number(self, number):
        return (self.fields[number] or [0])[-1]

    def text(self, number):
        return (self.fields[number] or [b""])[-1].decode()

    def part(self, number):
        return Message((self.fields[number] or [b""])[-1])

    def parts(self, number):
        return [Message(data) for data in self.fields[number]]


def frame(channel, data):
    return struct.pack(">II", channel, len(data)) + data


def packet(stream, kind, body):
    return struct.pack(">IIBB", len(body), stream, kind, 0) + body


class Refused(Exception):
    """The plugin made the operation fail."""

    def __init__(self, text, code=None):
        super().__init__(text)
        self.code = code


class Connection:
    def __init__(self, peer, frame_size, longest_frame=4096):
        self.peer, self.frame_size, self.longest_frame = peer, frame_size, longest_frame
        self.peer.settimeout(30)
        self.streams = defaultdict(bytes)
        self.stream = -1
        self.longest_reply = 0

    def exactly(self, count):
        data = b""
        while len(data) < count:
            if not (more := self.peer.recv(count - len(data))):
                raise ConnectionError("the plugin hung up")
            data += more
        return data

    def take(self, channel, count):
        while len(self.streams[channel]) < count:
            number, length = struct.unpack(">II", self.exactly(8))
            assert length <= self.longest_frame, "a runtime hangs up on such a frame"
            self.streams[number] += self.exactly(length)
        data, self.streams[channel] = self.streams[channel][:count], self.streams[channel][count:]
        return data

    def receive(self, channel, expected_kind):
        length, stream, kind, flags = struct.unpack(">IIBB", self.take(channel, 10))
        assert (kind, flags, stream % 2) == (expected_kind, 0, 1)
        self.longest_reply = max(self.longest_reply, length)
        return stream, Message(self.take(channel, length))

    def send(self, channel, data):
        starts = range(0, len(data), self.frame_size)
        self.peer.sendall(b"".join(frame(channel, data[start : start + self.frame_size]) for start in starts))

    def ask(self, method, payload, service=PLUGIN_SERVICE):
        self.stream += 2
        self.send(
            PLUGIN_CHANNEL, packet(self.stream, REQUEST, encode({1: service, 2: method, 3: payload, 4: 2 * 10**9}))
        )

    def call(self, *request):
        self.ask(*request)
        stream, response = self.receive(PLUGIN_CHANNEL, RESPONSE)
        assert stream == self.stream
        if code := response.part(1).number(1):
            raise Refused(response.part(1).text(2), code)
        return response.part(2)

    def wait_for_hang_up(self):
        try:
            while self.peer.recv(65536):
                pass
        except ConnectionError:
            pass


@dataclass(eq=False)
class Sandbox:
    id: str
    name: str
    uid: str
    namespace: str
    cgroup_parent: str
    annotations: dict

    def message(self):
        annotations = [{1: key, 2: value} for key, value in self.annotations.items()]
        return {1: self.id, 2: self.name, 3: self.uid, 4: self.namespace, 6: annotations, 8: {3: self.cgroup_parent}}


@dataclass(eq=False)
class Container:
    id: str
    sandbox: Sandbox
    name: str
    shares: int = 2
    quota: int = 0
    memory: int = 0
    huge: dict = field(default_factory=dict)
    cpus: str = ""
    mems: str = ""
    env: dict = field(default_factory=dict)
    cgroups_path: str = ""
    state: int = 0
    annotations: dict = field(default_factory=dict)

    def resources(self):
        cpu = {1: {1: self.shares}, 2: {1: self.quota}, 3: {1: 100000}, 6: self.cpus, 7: self.mems}
        huge = [{1: size, 2: limit} for size, limit in ({"2MB": 0, "1GB": 0} | self.huge).items()]
        return {1: {1: {1: self.memory}}, 2: cpu, 3: huge}

    def message(self):
        env = [f"{key}={value}" for key, value in self.env.items()]
        linux = {3: self.resources(), 5: self.cgroups_path}
        annotations = [{1: key, 2: value} for key, value in self.annotations.items()]
        return {1: self.id, 2: self.sandbox.id, 3: self.name, 4: self.state, 6: annotations, 8: env, 11: linux}

    def apply(self, resources):
        cpu = resources.part(2)
        self.cpus, self.mems = cpu.text(6) or self.cpus, cpu.text(7) or self.mems
        self.quota = cpu.part(2).number(1) or self.quota
        self.memory = resources.part(1).part(1).number(1) or self.memory


class Runtime:
    """Without a connection it goes on without the plugin, as a runtime does that is not set up to fail closed."""

    def __init__(self, path, version=(0, 12)):
        self.path, self.version = path, version
        self.frame_size = 4 << 20
        self.census_size = 10**6
        self.sandboxes, self.containers = [], {}
        self.listener = self.connection = self.registration = None
        self.events = self.refusals = 0
        self.listen()

    def listen(self):
        self.listener = socket.socket(socket.AF_UNIX)
        self.listener.settimeout(30)
        self.listener.bind(str(self.path))
        self.listener.listen()

    def hang_up(self):
        if self.connection:
            self.connection.peer.close()
        self.connection, self.events = None, 0

    def close(self):
        self.listener.close()
        self.path.unlink(missing_ok=True)
        self.hang_up()

    def register(self, peer=None):
        """`peer` is the connection of a plugin that the runtime has started itself."""
        self.hang_up()
        self.connection = Connection(peer or self.listener.accept()[0], self.frame_size)
        stream, request = self.connection.receive(RUNTIME_CHANNEL, REQUEST)
        assert (request.text(1), request.text(2)) == ("nri.pkg.api.v1alpha1.Runtime", "RegisterPlugin")
        self.registration = request.part(3).text(1), request.part(3).text(2)
        self.connection.send(RUNTIME_CHANNEL, packet(stream, RESPONSE, b""))

    def configure(self):
        """Returns whether this version has all the events that the plugin wants."""
        name = "v{}.{}.0".format(*self.version)
        request = {2: "model", 3: name}
        request |= {4: 5000, 5: 2000} if self.version >= (0, 8) else {}
        request |= {6: name} if self.version >= (0, 12) else {}
        self.events = self.connection.call("Configure", request).number(2)
        return not self.events & ~(0x3FFF if self.version >= (0, 10) else 0x7FF)

    def connect(self, peer=None):
        self.register(peer)
        while not self.configure():
            self.refusals += 1
            assert self.refusals < 10, "the plugin does not learn"
            self.register()
        self.synchronize()

    def synchronize(self):
        pods = [sandbox.message() for sandbox in self.sandboxes]
        containers = [each.message() for each in self.containers.values() if each.state != STOPPED]
        size = self.census_size
        while max(len(pods), len(containers)) > size:
            reply = self.connection.call("Synchronize", {1: pods[:size], 2: containers[:size], 3: 1})
            assert reply.number(2) and not reply.parts(1)
            pods, containers = pods[size:], containers[size:]
        reply = self.connection.call("Synchronize", {1: pods, 2: containers})
        assert not reply.number(2)
        self.apply(reply.parts(1))

    def apply(self, updates):
        names = [update.text(1) for update in updates]
        assert len(set(names)) == len(names), "a runtime takes two updates of one container for a conflict"
        for update in updates:
            container = self.containers.get(update.text(1))
            if container and container.state != STOPPED:
                container.apply(update.part(2).part(1))
            else:
                assert update.number(3), "a failed update fails the operation"

    def wants(self, method):
        return self.events >> (EVENTS[method] - 1) & 1

    def call(self, method, container, more=None):
        if not self.wants(method):
            return Message(b"")
        return self.connection.call(method, {1: container.sandbox.message(), 2: container.message()} | (more or {}))

    def tell(self, method, sandbox, container=None):
        if not self.wants(method):
            return
        subject = sandbox.message(), container and container.message()
        if self.version >= (0, 12):
            self.connection.call(method, dict(enumerate(subject, 1)))
        else:
            self.connection.call("StateChange", dict(enumerate((EVENTS[method], *subject), 1)))

    def run_sandbox(self, sandbox):
        self.tell("RunPodSandbox", sandbox)
        self.sandboxes.append(sandbox)

    def stop_sandbox(self, sandbox):
        for container in self.containers_of(sandbox):
            self.stop(container)
        self.tell("StopPodSandbox", sandbox)

    def remove_sandbox(self, sandbox):
        for container in self.containers_of(sandbox):
            self.remove(container)
        self.tell("RemovePodSandbox", sandbox)
        self.sandboxes.remove(sandbox)

    def containers_of(self, sandbox):
        return [container for container in self.containers.values() if container.sandbox is sandbox]

    def validate(self, container):
        verdict = self.call("ValidateContainerAdjustment", container)
        if verdict.number(1):
            raise Refused(verdict.text(2))

    def adjust(self, container):
        """The first half of a creation. Until the second, updates of the container are lost."""
        reply = self.call("CreateContainer", container)
        assert container.id not in [update.text(1) for update in reply.parts(2)], "an update during creation"
        self.validate(container)
        self.apply(reply.parts(2))
        container.apply(reply.part(1).part(6).part(2))
        container.env |= {pair.text(1): pair.text(2) for pair in reply.part(1).parts(4)}
        container.annotations |= {pair.text(1): pair.text(2) for pair in reply.part(1).parts(2)}

    def start(self, container):
        self.containers[container.id] = container
        container.state = CREATED
        self.tell("PostCreateContainer", container.sandbox, container)
        self.tell("StartContainer", container.sandbox, container)
        container.state = RUNNING
        self.tell("PostStartContainer", container.sandbox, container)

    def run(self, container):
        self.adjust(container)
        self.start(container)
        return container

    def update(self, container, **changes):
        wanted = Container(container.id, container.sandbox, container.name, **changes)
        reply = self.call("UpdateContainer", container, {3: wanted.resources()})
        vars(container).update(changes)
        self.apply(reply.parts(1))

    def stop(self, container):
        if container.state != STOPPED:
            container.state = STOPPED
            self.apply(self.call("StopContainer", container).parts(1))

    def remove(self, container):
        self.stop(container)
        self.tell("RemoveContainer", container.sandbox, container)
        del self.containers[container.id]
