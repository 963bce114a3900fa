"""Names the features that a request used, so that a test can tell that its random input reached them."""

from itertools import combinations

from property.oracle.model import LEVELS, Task, task_requests


def crosses(one, other):
    return bool(one & other and one - other and other - one)


def has_rivals(wants):
    return any(a.taken and b.taken and set(a.candidates) & set(b.candidates) for a, b in combinations(wants, 2))


def is_asymmetric(machine):
    return any(machine.distance[a][b] != machine.distance[b][a] for a, b in combinations(machine.homes, 2))


def of_task(machine, task):
    """Maps every feature to whether the task has it."""
    nodes = [machine.cpus_of([node]) for node in machine.homes]
    ordinary, huge = task.pools
    wanted = {want.policy for want in task.wants}
    features = {
        "range": len(task.counts) > 1,
        "range=least": len(task.counts) > 1 and task.prefers_least,
        "numa-nodes": task.numa_nodes,
        "sockets across nodes": task.sockets and any(crosses(a, b) for a in machine.sockets for b in nodes),
        "cpu-list": task.cpu_list,
        "core-kind": task.core_kind,
        "mem-kind": task.mem_kind != "dram",
        "own hugepages policy": huge.pages and huge.policy != ordinary.policy,
        "isolate-memory": machine.isolates and ordinary.pages,
        "gpu": "local-first" in wanted,
        "near": any(not want.taken for want in task.wants),
        "overlapping selectors": has_rivals(task.wants),
        "asymmetric distances": task.wants and is_asymmetric(machine),
        "single-pcie-switch": sum(want.count for want in task.wants if want.policy == "single-pcie-switch") > 1,
        "single-l3 across nodes": "single-l3" in task.policies
        and any(len(machine.nodes_of(cache)) > 1 for cache in machine.domains["single-l3"]),
        "single-group with overlap": "single-group" in task.policies
        and any(crosses(a, b) for a, b in combinations(machine.domains["single-group"], 2)),
        "cpu=spread": task.cpu_policy == "spread",
    }
    for level in ("numa", "socket", "host"):
        features[f"exclusive={level}"] = task.exclusive == level
    for policy in ("restricted", "single-numa-node", *LEVELS, "none"):
        features[f"cpu={policy}"] = task.cpu_policy == policy
        features[f"memory={policy}"] = ordinary.pages and ordinary.policy == policy
        features[f"device={policy}"] = policy in wanted
    for unit, smt in [("cores", "on"), ("cores", "off"), ("cpus", "on"), ("cpus", "off"), ("cpus", "share")]:
        asked = (unit == "cpus", smt) == (task.counts_cpus, task.smt) and not task.cpu_list
        features[f"uneven {unit} smt={smt}"] = machine.uneven and asked
    for other in ("range", "numa-nodes", "core-kind", "near", "memory=restricted", "device=restricted"):
        features[f"cpu=restricted with {other}"] = features["cpu=restricted"] and features[other]
    features["cpu=restricted with uneven cores"] = features["cpu=restricted"] and machine.uneven
    return features


def of_outcome(outcome):
    """Maps every feature to whether any task has it."""
    tasks = [Task(outcome.machine, request) for request in task_requests(outcome.request)]
    each = [of_task(outcome.machine, task) for task in tasks]
    features = {name: any(own[name] for own in each) for name in each[0]}
    for name, form in (("copies", int), ("unlike tasks", list)):
        features[name] = isinstance(outcome.request.get("tasks"), form)
        features[f"{name} with a range"] = features[name] and features["range"]
        features[f"{name} with cpu=restricted"] = features[name] and features["cpu=restricted"]
    features["tasks vie for memory"] = sum(task.pools[0].pages > 0 for task in tasks) > 1
    features["spread-tasks"] = tasks[0].spread is not None
    features["tasks vie for devices"] = any(
        has_rivals([a, b]) for one, other in combinations(tasks, 2) for a in one.wants for b in other.wants
    )
    return features | {f"drained {level}": level in outcome.drained for level in ("cpu", "numa", "device")}


def one_sided(outcomes, names=None):
    """The features, of all or of `names`, that were not both placed and refused."""
    uses = [(of_outcome(outcome), outcome.status == "placed") for outcome in outcomes]
    return [name for name in names or uses[0][0] if len({placed for used, placed in uses if used[name]}) < 2]
