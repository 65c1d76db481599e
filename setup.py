"""Has make build the extension module, so that the package and the program come from the same rules."""

import os
import re
import subprocess
import sys
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

BUILD = os.environ.get("RANKCHECK_BUILD", "build")
VERSION = re.findall(r'kVersion = "(.*)"', Path("src/core/version.h").read_text())[0]
THIS_PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"


class BuildWithMake(build_ext):
    def run(self) -> None:
        folder = Path(self.build_lib, "rankcheck").resolve()
        # make cannot take every character that a path may hold, so it reads these two from the environment.
        environment = os.environ | {"EXTENSION_PYTHON": sys.executable, "EXTENSION_FOLDER": str(folder)}
        subprocess.run(["make", "extension", f"BUILD={BUILD}"], check=True, env=environment)


setup(
    version=VERSION,
    # The module for the stable ABI serves the other versions, and nanobind has a part of it in a package of its own.
    install_requires=[f'nanobind-backend>=1.0; python_version != "{THIS_PYTHON}"'],
    ext_modules=[Extension("rankcheck._core", sources=[], py_limited_api=True)],
    cmdclass={"build_ext": BuildWithMake},
    options={
        "bdist_wheel": {"py_limited_api": "cp311"},
        "build": {"build_base": f"{BUILD}/setuptools/{THIS_PYTHON}"},
    },
)
