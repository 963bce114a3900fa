"""Cores, NUMA memory, huge pages and devices of its own, for a Python program.

with berth.grant(cpus=4, gpus=1) as grant:
    print(grant.cpus, grant.devices)
"""

from berth._answer import Grant, GrantedDevice, Task
from berth._errors import Busy, Error, Invalid, Never, Refused
from berth._ledger import grant, plan
from berth._machine import Core, Device, Machine, Node, machine

__all__ = [
    "Busy",
    "Core",
    "Device",
    "Error",
    "Grant",
    "GrantedDevice",
    "Invalid",
    "Machine",
    "Never",
    "Node",
    "Refused",
    "Task",
    "grant",
    "machine",
    "plan",
]
