"""The package from a clone, from a git URL and from the wheel, each in a new environment without NumPy."""

import os
import sys

import pytest

from harness import BUILD, ROOT

CHECK = """
import rankcheck
assert "site-packages" in rankcheck.__file__
print(rankcheck.cases("smoke")[0].golden().outputs)
"""


def installed(rc, python, *what):
    rc.start([python, "-m", "venv", "venv"]).expect(0)
    rc.start(["env", "-u", "MAKEFLAGS", "-u", "RANKCHECK_BUILD", "venv/bin/pip", "install", *what]).expect(0)
    return rc.start(["venv/bin/python", "-c", CHECK]).expect(0).stdout == "['out']\n"


def test_from_a_clone_whose_path_has_a_space(rc):
    rc.start(["git", "clone", "--quiet", ROOT.as_uri(), "a clone"]).expect(0)
    assert installed(rc, sys.executable, "./a clone")
    assert rc.start(["git", "-C", "a clone", "status", "--short"]).expect(0).stdout == ""


def test_from_a_git_url(rc):
    assert installed(rc, sys.executable, f"git+{ROOT.as_uri()}")


def test_the_wheel_needs_no_index(rc):
    assert installed(rc, sys.executable, "--no-index", *BUILD.glob("wheel/*.whl"))


@pytest.mark.parametrize("python", os.environ.get("OTHER_PYTHONS", "").split())
def test_the_wheel_on_another_python(rc, python):
    assert installed(rc, python, *BUILD.glob("wheel/*.whl"))
