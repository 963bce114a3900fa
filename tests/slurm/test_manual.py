"""The commands that the README and the docs show for submitting jobs, as they stand there."""

import re

import pytest

from support.manual import STAND_IN, scripts_of
from support.program import BUILD, wait_until


@pytest.mark.parametrize("block", scripts_of("slurm"), ids=str)
def test_each_job_is_queued_and_runs_in_a_grant(slurm, tmp_path, block):
    job = f"exec {tmp_path}/solver\n"
    scripts = {"solver": STAND_IN, "job.sh": f"#!/bin/sh\n{job}", "job.sbatch": f"#!/bin/sh\n#SBATCH -c 2\n{job}"}
    for name, text in scripts.items():
        (tmp_path / name).write_text(text)
        (tmp_path / name).chmod(0o755)
    env = slurm.env | {"HOME": str(tmp_path), "PATH": f"{BUILD}:{slurm.env['PATH']}"}
    queued = re.findall(r"\d+$", slurm.run("sh", "-ec", block.text, cwd=tmp_path, env=env), re.M)
    assert len(queued) == len(block.text.replace("\\\n", "").splitlines())
    wait_until(lambda: not slurm.run("squeue", "-h"), "the jobs to end", 60)
    assert [len(line.split()) for line in (tmp_path / "ran").read_text().splitlines()] == [3] * len(queued)
