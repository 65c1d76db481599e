"""Options and fixtures for the tests that run in namespaces."""

import subprocess

import pytest

from hosts import UNSHARE


def pytest_addoption(parser):
    parser.addoption("--no-emulator", action="store_true", help="skip what needs the CUDA build")


def pytest_configure(config):
    config.addinivalue_line("markers", "emulator: needs the CUDA build")


def pytest_runtest_setup(item):
    if item.get_closest_marker("emulator") and item.config.getoption("--no-emulator"):
        pytest.skip("this is a CPU-only build")


@pytest.fixture(scope="session", autouse=True)
def namespaces():
    probe = subprocess.run([*UNSHARE, "ip", "link", "add", "type", "veth"], text=True, capture_output=True)
    if probe.returncode != 0:
        pytest.skip(f"this needs namespaces and a veth pair, and so root: {probe.stderr.strip()}")
