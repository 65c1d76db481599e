"""Fixtures for the tests against other people's code, and the table of results that ends a run."""

import pytest

from harness import Harness
from tally import Tally

TALLY = Tally()


def pytest_addoption(parser):
    parser.addoption("--no-emulator", action="store_true", help="skip what needs the CUDA build")
    parser.addoption("--tokens", type=int, default=144, help="length of the text that GPT-2 reads, at most 1024")


def pytest_terminal_summary(terminalreporter):
    for line in TALLY.lines():
        terminalreporter.write_line(line)


@pytest.fixture(scope="module")
def rc(tmp_path_factory):
    """The tests of a file share a folder, and so their goldens."""
    return Harness(tmp_path_factory.mktemp("peers"), "rankcheck")


@pytest.fixture
def tally():
    return TALLY
