"""The program as `make test-mpich` builds it, and each MPI's launcher on the other's program."""

import shutil

import pytest

from harness import BUILD, MPIRUN

WITH_MPICH = BUILD / "mpich" / "bin" / "rankcheck"
WITH_OPEN_MPI = BUILD / "bin" / "rankcheck"


def launch(rc, mpi, program, *words):
    out = rc.folder / "out"
    line = [MPIRUN, "-n", 4, program, *words, "--backend", "cpu", "--out", out]
    return rc.start(line, out, {"MPIRUN": f"mpirun.{mpi}"})


def test_smoke(rc):
    run = launch(rc, "mpich", WITH_MPICH, "run", "smoke").expect(0)
    assert run.column("is_pass") == ["True"] * 28
    assert "MPICH" in (run.out / "summary.json").read_text()


def test_a_wrong_result_names_its_rank(rc):
    run = launch(rc, "mpich", WITH_MPICH, "run", "--op", "quant_allreduce", "--inject", "group-lost@2").expect(1)
    assert run.summary["suspect_ranks"] == [2]


def test_a_hang_names_its_rank(rc):
    run = launch(rc, "mpich", WITH_MPICH, "run", "smoke", "--inject", "hang@1", "--timeout", 1)
    assert run.refused("rank 1 on", code=3).summary["status"] == "error"
    assert run.summary["suspect_ranks"] == [1]


def test_bench(rc):
    run = launch(rc, "mpich", WITH_MPICH, "bench", "all_reduce", "-b", "1K", "-e", "64K", "-f", 8, "-n", 2).expect(0)
    assert "Out of bounds values : 0 OK" in run.stdout


@pytest.mark.parametrize(
    "mpi, program, says",
    [
        ("openmpi", WITH_MPICH, ["Open MPI's mpirun started 4", "but MPICH", "mpirun.mpich"]),
        ("mpich", WITH_OPEN_MPI, ["Hydra (MPICH's mpirun) started 4", "but Open MPI", "mpirun.openmpi"]),
    ],
)
def test_the_other_launcher_is_refused_and_doctor_says_so(rc, mpi, program, says):
    assert not launch(rc, mpi, program, "run", "smoke").refused(*says).out.exists()
    for name in ("openmpi", "mpich"):
        (rc.folder / name).mkdir()
        (rc.folder / name / "mpirun").symlink_to(shutil.which(f"mpirun.{name}"))
        run = rc.start([program, "doctor"], env={"PATH": str(rc.folder / name)})
        assert ("mpirun belongs to" in run.stdout) == (name == mpi), run.stdout
