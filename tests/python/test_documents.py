"""Runs the Python examples of the README and the manual as they stand, outside the checkout."""

import re
import shutil
import sys
from pathlib import Path

import pytest

import rankcheck
from harness import ROOT


def block(page, section):
    text = (ROOT / page).read_text().split(f"{section}\n")[1]
    return re.search(r"^```python\n(.*?)^```$", text, re.M | re.S)[1]


PRELUDE = """
import torch
from torch_kernels import int8_sum
from transformers import AutoConfig, AutoModel

model, tokens = AutoModel.from_config(AutoConfig.for_model("gpt2", n_layer=2, n_embd=48)).eval(), torch.arange(9)[None]
q, k, v = torch.randn(3, 1, 4, 64, 32).bfloat16()
out = torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)
lse = (q.double() @ k.double().mT / 32**0.5 + torch.full((64, 64), -torch.inf).triu(1)).logsumexp(-1).float()
x0, x1 = torch.randn(2, 4, 256).half()
out0 = out1 = int8_sum([x0, x1])
"""


@pytest.fixture
def folder(rc):
    shutil.copy(Path(__file__).with_name("torch_kernels.py"), rc.folder)
    return rc.folder


def test_the_package_comes_from_the_wheel_with_its_own_libraries_and_types(rc):
    package = Path(rankcheck.__file__).parent
    assert ROOT / "python" not in package.parents
    assert (package / "py.typed").exists() and (package / "_core.pyi").exists()
    modules = list(package.glob("_core.*.so"))
    assert len(modules) == 2
    for module in modules:
        found = re.findall(r"(\S+) => (\S+)", rc.start(["ldd", module]).expect(0).stdout)
        others = {name.split(".")[0] for name, path in found if "rankcheck.libs" not in path}
        assert others <= {"libc", "libm", "libstdc++", "libgcc_s"}


def test_the_examples(rc, folder):
    parts = [
        block("README.md", "on the path, for the commands below"),
        block("docs/own-kernel.md", "## From Python"),
        PRELUDE,
        block("docs/python.md", "## A golden and its reports"),
        "assert report.passed and total.passed",
        block("docs/python.md", "## Watching a model"),
        "assert len(seen.reports) == 2",
    ]
    (folder / "examples.py").write_text("\n".join(parts))
    assert "PASS: 2 of 2 calls" in rc.start([sys.executable, "examples.py"]).expect(0).stdout


def test_the_suite_example_passes_a_right_kernel_and_fails_a_wrong_one(rc, folder):
    kernel = "from torch_kernels import attention\ndef my_kernel(*args, **keys): return attention(*args, **{})[0]\n"
    example = block("docs/python.md", "## The suites as your tests")
    for name, keys in {"right": "keys", "wrong": "keys | {'scale': None}"}.items():
        (folder / f"test_{name}.py").write_text(kernel.format(keys) + example)
    lines = rc.start([sys.executable, "-m", "pytest", "-q", "-rA", "--tb=short"]).expect(1).stdout.splitlines()
    passed = [line for line in lines if line.startswith("PASSED test_right.py")]
    assert len(passed) > 10 and not [line for line in lines if line.startswith("FAILED test_right.py")]
    assert f"PASSED test_right.py::test_attention[{rankcheck.cases('edges', op='attention')[0].name}]" in passed
    assert any(line.startswith("E ") and "further off than rounding" in line for line in lines)
    assert not [line for line in lines if "rankcheck/_" in line]


def test_the_stubs_describe_the_module(rc):
    stub = (Path(rankcheck.__file__).parent / "_core.pyi").read_text()
    top = set(re.findall(r"^(?:def |class |(?=[A-Z]))(\w+)", stub, re.M))
    assert top == {name for name in dir(rankcheck._core) if not name.startswith("_")}
    classes = (rankcheck._core.Tensor, rankcheck._core.Plan, rankcheck._core.Golden)
    members = {name for each in classes for name in dir(each) if not name.startswith("_")}
    assert set(re.findall(r"^    def ([a-z]\w+)", stub, re.M)) == members
