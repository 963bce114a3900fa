"""What `exclusive` holds, and when it may."""


def extent(machine, level, cpus):
    """The CPUs, the nodes with all their memory, and the devices that a job on these CPUs holds."""
    if level == "host":
        return set(machine.node_of), set(machine.nodes), set(machine.devices)
    domains = {"numa": [machine.cpus_of([node]) for node in machine.homes], "socket": machine.sockets, None: []}[level]
    touched = [domain for domain in domains if domain & cpus]
    nodes = {node for node in machine.homes if any(machine.cpus_of([node]) <= domain for domain in touched)}
    return set().union(*touched), nodes, set()


def is_free(machine, vacancy, level, cpus):
    held_cpus, nodes, devices = extent(machine, level, cpus)
    return not (held_cpus & vacancy.held_cpus or nodes & vacancy.booked_nodes or devices & vacancy.held_devices)
