"""These tests need a second build, so `make test` leaves them out. They use the harness of tests/e2e."""

import sys
from pathlib import Path

import pytest

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))


@pytest.fixture
def rc(tmp_path):
    from harness import Harness

    return Harness(tmp_path, "rankcheck")
