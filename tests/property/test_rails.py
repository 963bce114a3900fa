"""NICs under the switches of GPUs, against all choices of devices on one node."""

import itertools
import random

import pytest


def served(gpus, nics):
    """How many of the GPUs have a NIC under their switch. Each device is given by its switch."""
    return sum(switch in nics for switch in gpus)


@pytest.mark.parametrize("seed", range(4))
def test_no_other_choice_serves_more_gpus(berth, seed):
    rng = random.Random(seed)
    for _ in range(25):
        switches = {kind: [rng.choice("abcd") for _ in range(rng.randint(1, 5))] for kind in ("gpu", "nic")}
        devices = [
            {"name": f"{kind}{number}", "kind": kind, "numa": 0, "switch": switch}
            for kind, each in switches.items()
            for number, switch in enumerate(each)
        ]
        counts = {kind: rng.randint(1, len(each)) for kind, each in switches.items()}
        machine = {"numa": [{"cores": 2, "memory": "1Gi"}], "devices": devices}
        (answer,) = berth.place(machine, {"cores": 1, "devices": counts})
        got = {
            kind: [each[int(device["name"][3:])] for device in answer["devices"] if device["kind"] == kind]
            for kind, each in switches.items()
        }
        # Several GPUs are chosen for their links, and only their NICs are free to change.
        gpu_choices = [got["gpu"]] if counts["gpu"] > 1 else [[switch] for switch in switches["gpu"]]
        best = max(
            served(gpus, nics)
            for gpus in gpu_choices
            for nics in itertools.combinations(switches["nic"], counts["nic"])
        )
        assert served(got["gpu"], got["nic"]) == best, (switches, counts, got)
