"""What `exclusive` holds, and when it may."""


def domains(machine, level):
    """The CPUs of each L3, node or socket."""
    if level == "numa":
        return [machine.cpus_of([node]) for node in machine.homes]
    return machine.sockets if level == "socket" else machine.domains["single-l3"]


def extent(machine, level, cpus):
    """The CPUs, the nodes with all their memory, and the devices that a job on these CPUs holds."""
    if level == "host":
        return set(machine.node_of), set(machine.nodes), set(machine.devices)
    touched = [domain for domain in domains(machine, level) if domain & cpus] if level else []
    if level == "l3":
        return set().union(*touched), set(), set()
    # A node without CPUs lies in the socket that it is attached to.
    candidates = machine.nodes if level == "socket" else machine.homes
    nodes = {node for node in candidates if any(machine.cpus_of(machine.attached[node]) <= each for each in touched)}
    return set().union(*touched), nodes, set()


def is_free(machine, vacancy, level, cpus):
    held_cpus, nodes, devices = extent(machine, level, cpus)
    return not (held_cpus & vacancy.held_cpus or nodes & vacancy.booked_nodes or devices & vacancy.held_devices)
