"""A machine description, a request and what is in use, read into plain sets."""

from collections import Counter, namedtuple

from support.program import ids

PAGE_BYTES = {"memory": 4096, "2Mi": 2 << 20}
LEVELS = ("single-socket", "single-l3", "single-group")

Device = namedtuple("Device", "name kind parent nodes switch")
Pool = namedtuple("Pool", "name pages policy")
# `taken` is false for `near`.
Want = namedtuple("Want", "candidates count policy taken")
# Steps 1 to 7 of the order, each so that less is better. `shared` is the step of `spread-tasks`.
Score = namedtuple(
    "Score", "preference shared unaligned local_first width off_home distance diameter", defaults=[0] * 8
)


def total(scores):
    return Score(*map(sum, zip(*scores)))


def listed(value):
    return value if isinstance(value, list) else [value]


class Machine:
    """Takes only the explicit spelling that the generators write: listed cores, sockets, caches and distances."""

    def __init__(self, description, config):
        numa = description["numa"]
        self.nodes = [node["id"] for node in numa]
        self.cores = [frozenset(ids(core)) for node in numa for core in node.get("cores", [])]
        self.node_of = {cpu: node["id"] for node in numa for core in node.get("cores", []) for cpu in ids(core)}
        self.core_of = {cpu: core for core in self.cores for cpu in core}
        self.homes = sorted(set(self.node_of.values()))
        self.uneven = len(set(map(len, self.cores))) > 1
        self.efficiency = ids(description.get("core-kinds", {}).get("efficiency", ""))
        self.distance = {a: dict(zip(self.nodes, row)) for a, row in zip(self.nodes, description["distances"])}
        self.sockets = [ids(cpus) for cpus in description["sockets"]]
        self.domains = {
            "single-socket": self.sockets,
            "single-l3": [ids(cpus) for cpus in description["l3"]],
            "single-group": [self.cpus_of(nodes) for nodes in set(map(frozenset, description["groups"].values()))],
        }
        self.memory_kind = {node["id"]: node.get("kind", "dram") for node in numa}
        self.attached = {node["id"]: set(node.get("near", [node["id"]])) for node in numa}
        self.pages = {
            "memory": {node["id"]: node["memory"] // PAGE_BYTES["memory"] for node in numa},
            "2Mi": {node["id"]: node.get("hugepages", {}).get("2Mi", 0) for node in numa},
        }
        self.memoryless = {node for node in self.homes if not any(pool[node] for pool in self.pages.values())}
        reserved = description.get("reserved", {})
        self.reserved = ids(reserved.get("cpus", ""))
        for node in self.homes:
            kept = reserved.get("memory", 0) // PAGE_BYTES["memory"]
            self.pages["memory"][node] = max(0, self.pages["memory"][node] - kept)
        self.devices = {device.name: device for entry in description["devices"] for device in self.functions(entry)}
        self.isolates = config.get("isolate-memory", False)

    def functions(self, entry):
        name = entry["name"]
        nodes, switch = frozenset(listed(entry.get("numa", self.nodes))), entry.get("switch", name)
        yield Device(name, entry["kind"], None, nodes, switch)
        for number in range(entry.get("vfs", 0)):
            yield Device(f"{name}v{number}", "vf", name, nodes, switch)

    def cpus_of(self, nodes):
        return {cpu for cpu, node in self.node_of.items() if node in nodes}

    def nodes_of(self, cpus):
        return frozenset(self.node_of[cpu] for cpu in cpus)

    def suppliers(self, kind, nodes):
        """The nodes whose memory is of this kind, and local to one of `nodes`."""
        return [node for node in self.nodes if self.memory_kind[node] == kind and self.attached[node] & set(nodes)]

    def select(self, selector):
        kind, _, name = selector.partition(":")
        return [d.name for d in self.devices.values() if d.kind == kind and name in ("", d.name, d.parent)]

    def reach(self, home, device):
        """Distances may be asymmetric: the row is the node that runs the job."""
        return min(self.distance[a][b] for a in home for b in self.devices[device].nodes)

    def diameter(self, home):
        return sum(self.distance[a][b] for a in home for b in home)


class Task:
    def __init__(self, machine, request):
        policy = request.get("policy", {})
        self.smt = request.get("smt", "on")
        self.cpu_list = ids(request["cpu-list"]) if "cpu-list" in request else None
        self.counts_cpus = "cpus" in request or "cpu-list" in request
        self.core_kind = request.get("core-kind")
        self.numa_nodes = request.get("numa-nodes")
        self.sockets = request.get("sockets", 1 if "cores-per-socket" in request else None)
        self.counts = self.read_counts(request)
        self.prefers_least = request.get("range") == "least"
        self.exclusive = request.get("exclusive")
        self.spread = request.get("spread-tasks")
        self.is_copy = request.get("tasks", 1) > 1
        self.cpu_policy = policy.get("cpu", "best-effort")
        self.mem_kind = request.get("mem-kind", "dram")
        memory = policy.get("memory", "best-effort")
        huge_pages = request.get("hugepages", {}).get("2Mi", 0)
        self.pools = [
            Pool("memory", request.get("mem", 0) // PAGE_BYTES["memory"], memory),
            Pool("2Mi", huge_pages, policy.get("hugepages", memory) if huge_pages else "none"),
        ]
        self.wants = []
        for selector, count in request.get("devices", {}).items():
            kind = selector.partition(":")[0]
            rule = policy.get(selector, policy.get(kind, "local-first" if kind == "gpu" else "best-effort"))
            self.wants.append(Want(machine.select(selector), count, rule, True))
        self.wants += [Want([name], 1, policy.get("near", "best-effort"), False) for name in request.get("near", [])]
        self.policies = {self.cpu_policy, *(item.policy for item in self.pools + self.wants)}

    def read_counts(self, request):
        if self.cpu_list:
            return [len(self.cpu_list)]
        if "cores-per-socket" in request:
            return [self.sockets * request["cores-per-socket"]]
        counts = ids(str(request.get("cores", request.get("cpus"))))
        return [n for n in sorted(counts) if n % (self.sockets or 1) == 0 and n % (self.numa_nodes or 1) == 0]


def task_requests(request):
    """One plain request for each rank."""
    shared = {key: value for key, value in request.items() if key != "tasks"}
    tasks = request.get("tasks", 1)
    return [request] * tasks if isinstance(tasks, int) else [shared | entry for entry in tasks]


# What one job keeps from the others. `pages` counts by pool and node; `nodes` are held with all their memory.
Holding = namedtuple("Holding", "cpus pages nodes devices")


class Usage:
    """The jobs and drains on a machine."""

    def __init__(self, machine):
        self.machine = machine
        self.jobs = {}
        self.resume()

    def resume(self):
        self.drained = {"cpu": set(), "numa": set(), "device": set()}

    def drain(self, target):
        level, _, name = target.partition(":")
        if level == "device":
            self.drained[level] |= {d.name for d in self.machine.devices.values() if name in (d.name, d.parent)}
        else:
            self.drained[level] |= ids(name)


class Vacancy:
    """What a new job can have."""

    def __init__(self, usage):
        machine, jobs, drained = usage.machine, usage.jobs.values(), usage.drained
        self.held_cpus = set().union(*(job.cpus for job in jobs))
        self.held_nodes = set().union(*(job.nodes for job in jobs))
        self.held_devices = set().union(*(job.devices for job in jobs))
        booked = sum((job.pages for job in jobs), Counter())
        self.booked_nodes = {node for _, node in booked} | self.held_nodes
        self.cpus = set(machine.node_of) - machine.reserved - self.held_cpus
        self.cpus -= drained["cpu"] | machine.cpus_of(drained["numa"])
        self.devices = set(machine.devices) - self.held_devices - drained["device"]
        self.pages = {pool: dict(nodes) for pool, nodes in machine.pages.items()}
        for pool, nodes in self.pages.items():
            for node in nodes:
                nodes[node] = 0 if node in self.held_nodes | drained["numa"] else nodes[node] - booked[pool, node]
