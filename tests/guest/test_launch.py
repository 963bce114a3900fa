"""Launched ranks on several nodes with SMT, under cgroups and without."""

import pytest

from guest.kernel import ORDINARY, Process, findings, grants, serve
from guest.machine import until
from support.program import ids


@pytest.mark.parametrize(("flavour", "berthd"), [("openmpi", True), ("mpich", False)])
def test_each_mpi_rank_has_its_tasks_cpus_and_memory(guest, flavour, berthd):
    if berthd:
        serve(guest)
    guest.sh(
        f"""
        mkdir /tmp/job-bin /tmp/job-ranks
        printf '#!/bin/sh\\nexec mpirun.{flavour} "$@"\\n' >/tmp/job-bin/mpirun; chmod +x /tmp/job-bin/mpirun
        PATH=/tmp/job-bin:$PATH berth run --name j --tasks 3 --mem 100M --launch mpi -- \\
            sh -c 'exec toucher 4 0 /tmp/job-ranks/$BERTH_RANK' &
        {until('[ "$(cat /tmp/job-ranks/* | wc -l)" = 3 ]')}
        """,
        "user1",
    )
    ranks = [Process(guest, int(pid)) for pid in guest.sh("cat /tmp/job-ranks/*").split()]
    grant = grants(guest, "user1")["j"]
    assert grant["enforcement"] == ("cgroup" if berthd else "affinity")
    assert len({node for task in grant["tasks"] for node in task["home"]}) > 1
    for rank, task in zip(ranks, grant["tasks"], strict=True):
        assert (rank.cpus, rank.pages(ORDINARY)) == (ids(task["cpus"]), {task["home"][0]: 1024})
    assert not [kind for _, kind, _ in findings(guest, status=0, user="user1") if kind == "threads"]
    guest.sh(f"kill -9 {ranks[1].pid}")
    guest.sh(until('[ "$(berth list --json)" = "[]" ]'), "user1")
    assert guest.json("berth history --json", "user1")[-1]["exit_status"] == 137
