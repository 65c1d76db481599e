"""Runs the code and the commands of docs/own-kernel.md, as the page has them."""

import os
import re
import shutil
import sys
from pathlib import Path

import pytest

from harness import BUILD, ROOT, Harness

PAGE = (ROOT / "docs" / "own-kernel.md").read_text()


def block(section, language):
    text = PAGE.split(f"\n## {section}\n")[1].split("\n## ")[0]
    (found,) = (code for name, code in re.findall(r"^```(\w*)\n(.*?)^```$", text, re.M | re.S) if name == language)
    return found


@pytest.fixture
def rc(tmp_path):
    return Harness(tmp_path, "rankcheck")


def shell(rc, commands):
    path = os.pathsep.join([str(BUILD / "bin"), str(Path(sys.executable).parent), os.environ["PATH"]])
    return rc.start(["bash", "-ec", commands], env={"PATH": path})


def run_example(rc, code):
    (rc.folder / "kernel.py").write_text(code)
    return shell(rc, block("Through files", "sh"))


def test_the_example_has_at_most_ten_lines():
    assert len(block("Through files", "python").splitlines()) <= 10


def test_the_example_passes_and_so_do_its_inputs_as_captured_ones(rc):
    assert "PASS" in run_example(rc, block("Through files", "python")).expect(0).stdout
    shutil.copy(rc.folder / "goldens/attention/inputs_0.safetensors", rc.folder / "layer.safetensors")
    (rc.folder / "captured.toml").write_text(block("Captured inputs", "toml"))
    assert "PASS" in shell(rc, block("Captured inputs", "sh")).expect(0).stdout


def test_the_spoiled_example_fails(rc):
    spoiled = block("Through files", "python").replace("is_causal=True", "is_causal=True, scale=0.126")
    assert "FAIL attention" in run_example(rc, spoiled).expect(1).stdout
