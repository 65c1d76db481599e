"""How many threads a rank gets under mpirun."""

import os
import re

import pytest

from harness import MPIRUN


def threads(rc, *flags, unset=()):
    """The largest team of any rank, as the OpenMP runtime prints it."""
    mpirun = rc.folder / "mpirun"
    removed = " ".join(f"-u {name}" for name in ("OMP_NUM_THREADS", *unset))
    mpirun.write_text(f'#!/bin/sh\nexec env {removed} {os.environ.get("MPIRUN", "mpirun")} "$@"\n')
    mpirun.chmod(0o755)
    words = rc.words("run", "--op", "quant_allreduce", "--backend", "cpu", "--out", f"out{next(rc.numbers)}")
    env = {"MPIRUN": str(mpirun), "OMP_DISPLAY_AFFINITY": "true", "OMP_AFFINITY_FORMAT": "team of %N"}
    run = rc.start([MPIRUN, *flags, *words], env=env).expect(0)
    return max(map(int, re.findall(r"team of (\d+)", run.stdout + run.stderr)), default=1)


def test_ranks_share_the_cores_and_only_a_binding_that_was_asked_for_is_kept(rc):
    alone = threads(rc, "-n", 1)
    if alone == 1:
        pytest.skip("this job has one core")
    assert threads(rc, "-n", 2) == alone // 2
    assert threads(rc, "-n", 1, "--bind-to", "hwthread") == 1
    assert threads(rc, "-n", 1, unset=["OMPI_MCA_hwloc_base_binding_policy"]) == alone
