"""The package is imported from its installed wheel, which `make test-python` puts on the path."""

import pytest
import torch

from harness import Harness


@pytest.fixture
def rc(tmp_path):
    return Harness(tmp_path, "rankcheck")


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(1)


@pytest.fixture
def qkv():
    """[batch, heads, tokens, head_dim]"""
    return {name: torch.randn(2, 4, 48, 32).bfloat16() for name in "qkv"}
