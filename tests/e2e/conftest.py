"""Fixtures that start the built programs."""

import subprocess
from pathlib import Path

import pytest

from harness import Harness


def pytest_addoption(parser):
    parser.addoption("--no-emulator", action="store_true", help="skip what needs the CUDA build")
    parser.addoption("--program", default="rankcheck", help="the program for the CPU backend")
    parser.addoption("--gpu", action="store_true", help="use a real GPU for the CUDA backend, and not the emulator")
    parser.addoption("--kills", type=int, default=8, help="runs to kill at random moments")
    parser.addoption("--random-cases", type=int, default=20, help="cases in each batch of test_random_cases")
    parser.addoption("--random-seed", type=int, default=0, help="is added to the seed of each such batch")
    parser.addoption("--burns", type=int, default=8, help="random defects, and sound GPUs, in test_burn_campaign")
    parser.addoption("--drill", action="store_true", help="also run the drill on 16 hosts")


def pytest_configure(config):
    config.addinivalue_line("markers", "sanitized: also runs under AddressSanitizer and UBSan")
    config.addinivalue_line("markers", "long: takes many seconds")
    config.addinivalue_line("markers", "emulator: needs the CUDA build")
    config.addinivalue_line("markers", "drill: takes minutes, and runs only with --drill")


def pytest_collection_modifyitems(items):
    """Spreads the long tests among the others, so that none is left to run alone at the end."""
    long = [item for item in items if item.get_closest_marker("long")]
    items[:] = [item for item in items if item not in long]
    for index, item in enumerate(long):
        items.insert(index * len(items) // (2 * len(long)), item)


def pytest_runtest_setup(item):
    if item.get_closest_marker("emulator") and item.config.getoption("--no-emulator"):
        pytest.skip("this is a CPU-only build")
    if item.get_closest_marker("drill") and not item.config.getoption("--drill"):
        pytest.skip("`make test-drill` runs it")


@pytest.fixture
def rc(request, tmp_path):
    return Harness(tmp_path, request.config.getoption("--program"), request.config.getoption("--gpu"))


@pytest.fixture(scope="session")
def virtual_clock(tmp_path_factory):
    """The environment of a run whose measured times are the same under any load. See virtual_clock.c."""
    library = tmp_path_factory.mktemp("clock") / "virtual_clock.so"
    source = Path(__file__).with_name("virtual_clock.c")
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, source, "-ldl"], check=True)
    return {"LD_PRELOAD": str(library), "VIRTUAL_CLOCK_TICK_NS": "1000"}


@pytest.fixture(scope="session")
def on_hosts(tmp_path_factory):
    """Makes the environment of a job whose ranks are on the named hosts. See host_names.c."""
    library = tmp_path_factory.mktemp("hosts") / "host_names.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, Path(__file__).with_name("host_names.c")], check=True)
    return lambda *hosts: {"LD_PRELOAD": str(library), "HOST_NAMES": " ".join(hosts)}


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.emulator)])
def backend(request):
    return request.param
