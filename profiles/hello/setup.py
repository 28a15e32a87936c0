"""Builds hello_kiln as PyTorch's setup.py builds torch: by CMake and ninja, with switches from the environment."""

import os
import subprocess
from pathlib import Path

from setuptools import Distribution, setup
from setuptools.command.build_py import build_py

SWITCHES = ("USE_ROCM", "USE_CUDA", "PYTORCH_ROCM_ARCH", "HELLO_GREETING")


class BuildWithLibrary(build_py):
    def run(self) -> None:
        super().run()
        # As in PyTorch, a folder that is configured keeps its settings, whatever the environment says now.
        if not Path("build/build.ninja").exists():
            options = [f"-D{name}={os.environ[name]}" for name in SWITCHES if name in os.environ]
            subprocess.run(["cmake", "-S.", "-Bbuild", "-GNinja", "-DCMAKE_BUILD_TYPE=Release", *options], check=True)
        subprocess.run(["cmake", "--build", "build"], check=True)
        subprocess.run(["cmake", "--install", "build", "--prefix", self.build_lib], check=True)


class NativeDistribution(Distribution):
    def has_ext_modules(self) -> bool:
        return True


setup(
    name="hello-kiln",
    version="0.1.0",
    description="wheelkiln's example package",
    packages=["hello_kiln"],
    cmdclass={"build_py": BuildWithLibrary},
    distclass=NativeDistribution,
)
