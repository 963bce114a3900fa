"""Scripts in Slurm's own terms: berth submit against plain sbatch, and berth plan against what Slurm gave."""

import os
import random

import pytest

from slurm.published import PublishedSite, random_script
from support.program import PROGRAM

SCRIPTS = int(os.environ.get("SCRIPTS", "30"))


@pytest.fixture(params=["CR_Core_Memory", "CR_CPU_Memory"])
def sites(request, tmp_path_factory):
    """One without berth's plugins, and one with."""
    with (
        PublishedSite(tmp_path_factory.mktemp("plain"), request.param, False) as plain,
        PublishedSite(tmp_path_factory.mktemp("berth"), request.param, True) as loaded,
    ):
        yield plain.start(), loaded.start()


def test_submit_and_plan_agree_with_sbatch(sites, tmp_path):
    plain, loaded = sites
    rng = random.Random(os.environ.get("SEED", "1") + plain.unit)
    ways = [(loaded, PROGRAM, "submit"), (plain, PROGRAM, "submit"), (loaded, "sbatch", "--parsable")]
    script = tmp_path / "job.sh"
    ran = 0
    for _ in range(SCRIPTS):
        script.write_text(text := random_script(rng))
        planned = plain.plan(script)
        if not planned:
            assert plain.would_never_run(script), text
            continue
        allocation, variables = plain.outcome(script, "sbatch", "--parsable")
        assert planned == plain.counts(allocation), text
        site, *command = ways[ran % len(ways)]
        assert site.outcome(script, *command) == (allocation, variables), text
        assert "SLURM_JOB_NAME=job.sh" in variables
        ran += 1
    assert SCRIPTS / 3 < ran < SCRIPTS
