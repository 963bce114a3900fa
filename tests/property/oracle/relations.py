"""What `on`, `with` and `apart` allow."""

from property.oracle.exclusive import domains
from property.oracle.model import listed
from support.program import ids


def relations_of(request, key):
    return [entry.split(":") for entry in listed(request.get(key, []))]


def around(machine, level, cpus):
    return set().union(*(domain for domain in domains(machine, level) if domain & cpus))


def allowed_cpus(machine, request, cpus_by_name, keys=("with", "apart")):
    allowed = set(machine.node_of)
    if "on" in request:
        allowed = machine.cpus_of(ids(request["on"].removeprefix("numa:")) & set(machine.homes))
    for key in keys:
        for name, level in relations_of(request, key):
            if name in cpus_by_name:
                near = around(machine, level, cpus_by_name[name])
                allowed = allowed & near if key == "with" else allowed - near
    return allowed
