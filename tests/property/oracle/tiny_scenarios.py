"""Random machines of up to 4 nodes with CPUs and 8 cores, as irregular as descriptions allow, and jobs for them."""

from property.oracle.history import Scenario
from property.oracle.model import LEVELS, PAGE_BYTES, Machine

PAGE = PAGE_BYTES["memory"]
SHARED_POLICIES = ["restricted", "restricted", "best-effort", "none", "single-numa-node", *LEVELS]
CPU_POLICIES = [*SHARED_POLICIES, "restricted", "spread", "spread"]
DEVICE_POLICIES = [*SHARED_POLICIES, "local-first", "local-first", "single-pcie-switch", "single-pcie-switch"]


def text(cpus):
    return ",".join(map(str, sorted(cpus)))


def some(rng, items, most):
    return rng.sample(items, rng.randint(1, min(most, len(items))))


def partition(rng, units, most):
    """Cuts a list of CPU lists into up to `most` runs."""
    cuts = [0, *sorted(rng.sample(range(1, len(units)), min(rng.randint(1, most), len(units)) - 1)), len(units)]
    return [[cpu for unit in units[a:b] for cpu in unit] for a, b in zip(cuts, cuts[1:])]


def random_cores(rng, nodes):
    """Each node's cores, as lists of CPUs."""
    sizes = rng.choice([[1], [1], [2], [1, 2], [1, 2], [1, 1, 2, 3]])
    owners = nodes + rng.choices(nodes, k=rng.randint(1, (8 if sizes == [1] else 6) - len(nodes)))
    cores, first = {node: [] for node in nodes}, 0
    for node in owners:
        size = rng.choice(sizes)
        cores[node].append(list(range(first, first + size)))
        first += size
    return cores


def random_memory(rng):
    return {"memory": PAGE * rng.randint(1, 6), "hugepages": {"2Mi": rng.choice([0, 1, 2, 3])}}


def random_devices(rng, nodes):
    entries = [{"name": f"gpu{n}", "kind": "gpu"} for n in range(rng.randint(2, 4))]
    entries += [{"name": f"nic{n}", "kind": "nic", "vfs": rng.randint(1, 3)} for n in range(2)]
    switches = {}
    for entry in entries:
        if rng.random() < 0.9:
            entry["numa"] = sorted(some(rng, nodes, rng.choice([1, 1, 2])))
        if rng.random() < 0.7:
            entry["switch"] = switches.setdefault(rng.randrange(2), f"switch{len(switches)}")
    return entries


def random_distances(rng, size):
    rows = [[10 if a == b else rng.choice([12, 16, 21, 32]) for b in range(size)] for a in range(size)]
    return rows if rng.random() < 0.5 else [[rows[min(a, b)][max(a, b)] for b in range(size)] for a in range(size)]


def random_machine(rng):
    nodes = sorted(rng.sample(range(6), rng.choice([2, 3, 3, 4])))
    return machine_around(rng, random_cores(rng, nodes))


def machine_around(rng, cores):
    nodes = list(cores)
    numa = [{"id": node, "cores": [text(core) for core in cores[node]], **random_memory(rng)} for node in nodes]
    if rng.random() < 0.1:
        rng.choice(numa).update(memory=0, hugepages={})
    if rng.random() < 0.3:
        for node in range(10, 10 + rng.randint(1, 3)):
            numa.append({"id": node, "kind": "hbm", "near": sorted(some(rng, nodes, 2)), **random_memory(rng)})
    by_core = [core for node in nodes for core in cores[node]]
    by_node = [[cpu for core in cores[node] for cpu in core] for node in nodes]
    layouts = [by_node, by_node, by_core, rng.sample(by_core, len(by_core))]
    machine = {
        "name": "tiny",
        "numa": numa,
        "distances": random_distances(rng, len(numa)),
        "sockets": [text(cpus) for cpus in partition(rng, rng.choice(layouts), 3)],
        "l3": [text(cpus) for cpus in partition(rng, rng.choice(layouts), 4)],
        "groups": {f"group{n}": sorted(some(rng, nodes, 3)) for n in range(rng.randint(1, 3))},
        "devices": random_devices(rng, nodes),
    }
    if rng.random() < 0.4:
        chosen = some(rng, by_core, len(by_core) - 1)
        machine["core-kinds"] = {"efficiency": text(cpu for core in chosen for cpu in core)}
    if rng.random() < 0.2:
        machine["reserved"] = {"cpus": str(rng.choice(rng.choice(by_core))), "memory": PAGE * rng.randint(0, 1)}
    return machine


def random_cpus(rng, machine, most):
    if rng.random() < 0.07:
        return {"cpu-list": text(some(rng, sorted(machine.node_of), most))}
    key, smt = rng.choice(
        [("cores", "on")] * 3 + [("cores", "off"), ("cpus", "off")] + 2 * [("cpus", "on"), ("cpus", "share")]
    )
    request, count = {"smt": smt}, rng.randint(1, most)
    if rng.random() < 0.25:
        shape = rng.choice([["sockets"], ["numa-nodes"], ["sockets", "numa-nodes"]])
        request |= {name: rng.choice([1, 2, 2]) for name in shape}
        parts = max(request[name] for name in shape)
        count = parts * rng.randint(1, max(1, most // parts))
        if key == "cores" and "sockets" in shape and rng.random() < 0.3:
            return request | {"cores-per-socket": count // request["sockets"]}
    request[key] = count
    if rng.random() < 0.25:
        request[key] = rng.choice([f"{count}-{count + 1}", f"1-{count + 1}", f"{count},{count + 2}"])
        request["range"] = rng.choice(["most", "most", "least"])
    if machine.efficiency and rng.random() < 0.25:
        request["core-kind"] = rng.choice(["performance", "efficiency"])
    return request


def random_task(rng, machine, most):
    """`most` bounds each amount, so that jobs of several tasks still fit at times."""
    request = random_cpus(rng, machine, most)
    if rng.random() < 0.65:
        request["mem"] = PAGE * rng.randint(1, most + 2)
        if len(machine.nodes) > len(machine.homes) and rng.random() < 0.5:
            request["mem-kind"] = "hbm"
    if rng.random() < 0.25:
        request["hugepages"] = {"2Mi": rng.randint(1, min(most, 3))}
    if rng.random() < 0.5:
        selectors = rng.choice([["gpu"], ["vf"], ["gpu", "vf"], ["vf", "vf:nic0"], ["gpu", "gpu:gpu1"], ["gpu", "nic"]])
        request["devices"] = {selector: rng.choice([1, 1, 2]) if most > 2 else 1 for selector in selectors}
    if rng.random() < 0.2:
        request["near"] = some(rng, ["gpu0", "nic0", "nic1"], 2)
    chances = [("cpu", 0.4, CPU_POLICIES), ("memory", 0.35, SHARED_POLICIES)]
    chances += [("hugepages", 0.4 if "hugepages" in request else 0.02, SHARED_POLICIES)]
    chances += [(selector, 0.45, DEVICE_POLICIES) for selector in request.get("devices", [])]
    chances += [("near", 0.5 if "near" in request else 0, DEVICE_POLICIES)]
    request["policy"] = {key: rng.choice(policies) for key, chance, policies in chances if rng.random() < chance}
    return request


def without_cpu_list(request):
    """Two tasks that list the same CPU are bad input."""
    return {key: value for key, value in request.items() if key != "cpu-list"} | (
        {"cores": 1} if "cpu-list" in request else {}
    )


def random_rival(rng, kind):
    """A small task whose device policy is likely to pull against another's."""
    policy = rng.choice(["local-first", "local-first", "best-effort", "best-effort", "none", "restricted"])
    return {"devices": {kind: rng.choice([1, 1, 2])}, "policy": {kind: policy}}


def random_request(rng, machine):
    form = rng.choice(["one"] * 4 + ["copies", "list"] * 2 + ["rivals"])
    if form == "one":
        request = random_task(rng, machine, 4)
    elif form == "rivals":
        kind = rng.choice(["gpu", "gpu", "nic", "vf"])
        request = {"tasks": [random_rival(rng, kind) for _ in range(2)]}
        # Tasks that are free to move would just go to their devices.
        for task, cpu in zip(request["tasks"], rng.sample(sorted(machine.node_of), 2)):
            task["cpu-list"] = str(cpu)
    elif form == "copies":
        request = without_cpu_list(random_task(rng, machine, 2)) | {"tasks": rng.choice([2, 2, 3])}
    else:
        first, *others = (random_task(rng, machine, 2) for _ in range(rng.choice([2, 2, 2, 3])))
        request = {"tasks": rng.sample([first, *map(without_cpu_list, others)], 1 + len(others))}
    if rng.random() < 0.15:
        request["exclusive"] = rng.choice(["l3", "numa", "socket", "host"])
    if "tasks" in request and rng.random() < 0.3:
        request["spread-tasks"] = rng.choice(["l3", "numa", "socket"])
    return request


def random_drain(rng, machine):
    level, targets = rng.choice([("cpu", machine.node_of), ("numa", machine.nodes), ("device", machine.devices)])
    return {"drain": f"{level}:{rng.choice(sorted(targets))}"}


def scenario(rng):
    return scenario_on(rng, random_machine(rng), random_request)


def scenario_on(rng, description, new_request):
    config = {"isolate-memory": rng.random() < 0.25, "packing": rng.choice(["fill", "balance"])}
    machine = Machine(description, config)
    events, jobs = [], []
    for number in range(12):
        if rng.random() < 0.15:
            events.append(random_drain(rng, machine) if rng.random() < 0.7 else {"resume": "host"})
        # A tiny machine is full after a job or two, and a full one tests little.
        while len(jobs) > rng.choice([0, 1, 2, 3]):
            events.append({"release": jobs.pop(rng.randrange(len(jobs)))})
        jobs.append(f"job{number}")
        events.append({"alloc": jobs[-1], "request": new_request(rng, machine)})
    return Scenario(description, config, events)
