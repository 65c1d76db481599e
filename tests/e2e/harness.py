"""Runs rankcheck in a scratch folder and reads what it wrote."""

import contextlib
import csv
import itertools
import json
import os
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

import h5py

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / os.environ.get("RANKCHECK_BUILD", "build")
DATA = ROOT / "tests" / "data"
MPIRUN = ROOT / "scripts" / "local-mpirun.sh"
OWN_BUILD = f"BUILD={os.path.relpath(BUILD, ROOT)}"

# A lone rank starts six times sooner if MPI does not look for a network.
NO_NETWORK = {"OMPI_MCA_pml": "ob1", "OMPI_MCA_btl": "self", "HWLOC_COMPONENTS": "-pci,-linuxio"}


def make(*words):
    env = {name: value for name, value in os.environ.items() if name not in ("MAKEFLAGS", "MAKELEVEL")}
    return subprocess.run(["make", *words], cwd=ROOT, env=env, capture_output=True, text=True)


def wait_for(condition):
    """The limit only keeps a broken program from holding the tests for ever."""
    for _ in range(30_000):
        if condition():
            return
        time.sleep(0.01)
    raise AssertionError("it did not happen")


def under_timeouts(check):
    """Calls `check(seconds)`, which plants a hang and expects a timeout of that length to find it.

    On a busy machine a healthy step can miss a short timeout first, so only a failure under the longest one counts.
    """
    for seconds in (1, 10):
        with contextlib.suppress(AssertionError):
            return check(seconds)
    return check(100)


def toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {toml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(toml, value)) + "]"
    return "inf" if value == float("inf") else json.dumps(value, ensure_ascii=False)


@dataclass
class Result:
    code: int
    stdout: str
    stderr: str
    out: Path

    def expect(self, code):
        assert self.code == code, self.stdout[-3000:] + self.stderr
        return self

    def refused(self, *parts, code=2):
        """There is one message, whatever the rank count, and it holds every part."""
        self.expect(code)
        assert self.stderr.count("rankcheck: ") == 1, self.stderr
        for part in parts:
            assert part in self.stderr
        return self

    def table(self, name):
        with (self.out / name).open(newline="") as file:
            return list(csv.DictReader(file))

    @property
    def rows(self):
        return self.table("results.csv")

    def column(self, name):
        return [row[name] for row in self.rows]

    @property
    def summary(self):
        return json.loads((self.out / "summary.json").read_text())

    def dataset(self, case, rank, name):
        with h5py.File(self.out / case / f"rank{rank}.h5") as file:
            return file[name][()]


class Harness:
    def __init__(self, folder, program, gpu=False):
        self.folder = folder
        self.program = program
        self.gpu = gpu
        self.numbers = itertools.count()

    def start(self, words, out=None, env=None):
        done = subprocess.run(
            [str(word) for word in words],
            cwd=self.folder,
            env=os.environ | (env or {}),
            text=True,
            errors="replace",
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=600,
        )
        return Result(done.returncode, done.stdout, done.stderr, out)

    def words(self, *words, program=None):
        return [BUILD / "bin" / (program or self.program), *words]

    def __call__(self, *words, ranks=None, program=None, env=None, out=True, wrapper=()):
        """With `out`, adds --out: a new folder, or the one given. Each rank is started through `wrapper`."""
        out = self.folder / f"out{next(self.numbers)}" if out is True else out
        launcher = [MPIRUN, "-n", ranks] if ranks else []
        flags = ["--out", out] if out else []
        return self.start(
            [*launcher, *wrapper, *self.words(*words, *flags, program=program)], out, NO_NETWORK | (env or {})
        )

    def on(self, backend, *words, program=None, **options):
        program = program or ("rankcheck-sim" if backend == "cuda" and not self.gpu else None)
        return self(*words, "--backend", backend, program=program, **options)

    def cases(self, *cases):
        path = self.folder / f"cases{next(self.numbers)}.toml"
        path.write_text(
            "".join("[[case]]\n" + "".join(f"{key} = {toml(value)}\n" for key, value in case.items()) for case in cases)
        )
        return path
