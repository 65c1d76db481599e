"""The Debian package and an install from a clone, each with no source tree to lean on."""

import os
import shutil
import subprocess

from harness import BUILD, MPIRUN, ROOT


def passes_smoke(rc, program):
    out = rc.folder / "out"
    run = rc.start([MPIRUN, "-n", 4, program, "run", "smoke", "--backend", "cpu", "--out", out], out).expect(0)
    assert run.column("is_pass") == ["True"] * 28
    assert str(ROOT) not in rc.start(["ldd", program]).expect(0).stdout


def test_the_debian_package(rc):
    package = max(BUILD.glob("rankcheck_*.deb"), key=os.path.getmtime)
    rc.start(["apt-get", "--simulate", "install", package]).expect(0)
    rc.start(["dpkg-deb", "--extract", package, "root"]).expect(0)
    passes_smoke(rc, rc.folder / "root/usr/bin/rankcheck")


def test_an_install_from_a_clone(rc):
    clone = rc.folder / "clone"
    rc.start(["git", "clone", "--quiet", ROOT.as_uri(), clone]).expect(0)
    if (ROOT / "build/cuda").is_dir():
        (clone / "build").mkdir()
        (clone / "build/cuda").symlink_to(ROOT / "build/cuda")
    env = {name: value for name, value in os.environ.items() if name not in ("MAKEFLAGS", "MAKELEVEL", "BUILD")}
    subprocess.run(["make", "install", f"PREFIX={rc.folder}/prefix"], cwd=clone, env=env, check=True)
    shutil.rmtree(clone)
    passes_smoke(rc, rc.folder / "prefix/bin/rankcheck")
