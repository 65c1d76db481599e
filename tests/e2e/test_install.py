"""`make install`, `make deb`, the man page and the bash completion."""

import os
import re
import shutil
import subprocess

import pytest

from harness import BUILD, OWN_BUILD, ROOT, make


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    stage = tmp_path_factory.mktemp("install") / "a stage"
    done = make("install", OWN_BUILD, f"DESTDIR={stage}", "PREFIX=/opt/rc")
    assert done.returncode == 0, done.stderr
    return stage / "opt/rc"


def flags_by_command(rc):
    commands = re.findall(r"^  (\S+) ", rc("--help", out=None).stdout, re.MULTILINE)
    helps = {command: rc(command, "--help", out=None).stdout for command in commands}
    assert {"run", "doctor"} <= set(helps)
    return {command: set(re.findall(r"^  (?:-\w, )?(--\S+)", text, re.MULTILINE)) for command, text in helps.items()}


def test_the_installed_tree_is_whole_and_runs(rc, prefix):
    docs = prefix / "share/doc/rankcheck"
    for folder in ("docs", "examples", "scripts/jobs"):
        for file in filter(os.path.isfile, (ROOT / folder).rglob("*")):
            assert (docs / file.relative_to(ROOT)).read_bytes() == file.read_bytes()
    assert (docs / "README.md").is_file() and (prefix / "include/rankcheck/plugin.h").is_file()
    for binary in (prefix / "bin/rankcheck", *prefix.glob("lib/rankcheck/librankcheck*")):
        assert str(ROOT) not in rc.start(["readelf", "-d", binary]).expect(0).stdout
    run = rc.start([prefix / "bin/rankcheck", "run", "smoke", "--backend", "cpu"], env={"OMPI_MCA_pml": "ob1"})
    assert "PASS" in run.expect(0).stdout


@pytest.mark.emulator
def test_the_installed_program_takes_the_nodes_nccl_and_starts_without_one(rc, prefix):
    env = {"PATH": str(rc.folder)}
    text = rc.start([prefix / "bin/rankcheck", "doctor"], env=env).stdout
    assert re.search(r"^NCCL +built with (\S+), loaded \1 from .*/libnccl\.so", text, re.MULTILINE)
    assert str(ROOT) not in text
    # The loader gives up on a library at the first file of its name that is not one.
    (rc.folder / "libnccl.so.2").touch()
    text = rc.start([prefix / "bin/rankcheck", "doctor"], env=env | {"LD_LIBRARY_PATH": str(rc.folder)}).stdout
    assert re.search(r"^NCCL +built with \S+, none loaded", text, re.MULTILINE)


@pytest.mark.skipif(not shutil.which("groff"), reason="groff is not installed")
def test_the_man_page_is_clean_and_has_every_flag(rc, prefix):
    run = rc.start(["groff", "-man", "-Tascii", "-ww", "-P-cbou", prefix / "share/man/man1/rankcheck.1"]).expect(0)
    assert run.stderr == ""
    sections = {text.split()[0]: text for text in re.split(r"^   (?=\S)", run.stdout, flags=re.MULTILINE)}
    for command, flags in flags_by_command(rc).items():
        assert flags <= set(sections[command].split())


def test_completion(rc, prefix):
    def offered(*words):
        script = '. "$0"; COMP_WORDS=("$@") COMP_CWORD=$(($# - 1)); _rankcheck; echo "${COMPREPLY[*]}"'
        file = prefix / "share/bash-completion/completions/rankcheck"
        return set(rc.start(["bash", "-c", script, file, "rankcheck", *words]).expect(0).stdout.split())

    flags = flags_by_command(rc)
    assert offered("") == set(flags)
    for command in flags:
        assert offered(command, "--") == flags[command] | {"--help"}
    (rc.folder / "smooth").mkdir()
    (rc.folder / "small.toml").touch()
    assert offered("run", "sm") == {"smoke", "smooth", "small.toml"}
    assert offered("run", "--out", "sm") == {"smooth"}
    assert offered("run", "--backend", "c") == offered("run", "--backend", "=", "c") == {"cpu", "cuda"}
    assert offered("run", "--op", "cd") == {"cdist"} and offered("run", "--seed", "") == set()
    assert offered("run", "--inject", "group-l") == {"group-lost"} and offered("bench", "all_r") == {"all_reduce"}


@pytest.mark.skipif(not shutil.which("dpkg-shlibdeps"), reason="dpkg-dev is not installed")
def test_the_debian_package(rc):
    done = make("deb", OWN_BUILD)
    assert done.returncode == 0, done.stderr
    package = max(BUILD.glob("rankcheck_*.deb"), key=os.path.getmtime)
    depends = subprocess.check_output(["dpkg-deb", "--field", package, "Depends"], text=True)
    assert "libhdf5" in depends and "mpi" in depends and "nccl" not in depends
    rc.start(["dpkg-deb", "--extract", package, "root"]).expect(0)
    version = rc.start(["root/usr/bin/rankcheck", "--version"]).expect(0).stdout.split()[1]
    assert package.name.startswith(f"rankcheck_{version}_")
    for binary in (rc.folder / "root/usr/bin/rankcheck", *rc.folder.glob("root/usr/lib/rankcheck/*")):
        assert not re.search(r"path: \[(.*:)?/", rc.start(["readelf", "-d", binary]).expect(0).stdout)
