"""What the rows that build against a real torch share: environments, the peer's variables, and a clock for CPU time."""

import os
import resource
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from common import CORES, timed, verdict

CUDA = Path(os.environ["CUDA_HOME"])
TORCH = os.environ.get("TORCH", "torch==2.6.0").split()


class Cost(NamedTuple):
    cpu: float
    wall: float


def cost(command: list[str], cwd: Path | str = ".", **variables: str) -> Cost:
    def cpu() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    before = cpu()
    wall = timed(command, cwd, **variables)
    return Cost(cpu() - before, wall)


def report(name: str, ours: Cost, peer: Cost, goal: float) -> float:
    """Returns the ratio of the CPU times."""
    ratio = peer.cpu / ours.cpu
    print(
        f"{name}: CPU {ours.cpu:.1f} s against {peer.cpu:.1f} s, {ratio:.2f}x; {goal}x {verdict(ratio >= goal)}."
        f" Wall {ours.wall:.1f} s against {peer.wall:.1f} s, {peer.wall / ours.wall:.2f}x"
    )
    return ratio


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def new_environment(name: str) -> Path:
    """It has what the packages require, so that neither side waits for a download."""
    venv = Path(name).resolve()
    others = ["pip", "setuptools<80", "setuptools-scm", "wheel", "packaging", "ninja", "numpy", "scipy", "pillow"]
    timed(["uv", "venv", "--no-project", "--python", sys.executable, str(venv)])
    timed(["uv", "pip", "install", "--python", str(venv), *TORCH, *others])
    # An environment in use has its bytecode.
    timed([f"{venv}/bin/python", "-I", "-c", "import torch.utils.cpp_extension, scipy.spatial, pip._internal.main"])
    return venv


def site(venv: Path) -> Path:
    return next(venv.glob("lib/*/site-packages"))


def add_command(venv: Path, *words: str, program: str = os.environ["WHEELKILN"]) -> list[str]:
    return [program, "add", "--into", str(venv), "--arch", "8.0", "--toolkit", str(CUDA), *words]


def experts_variables(venv: Path) -> dict[str, str]:
    """One target, a job for each core, no file twice, and CUDA in NVIDIA's layout."""
    home, target = Path("cuda").resolve(), next(CUDA.glob("targets/*"), CUDA)
    if not home.exists():
        home.mkdir()
        parts = {name: CUDA / name for name in ("bin", "nvvm", "targets")}
        for name, real in (parts | {"include": target / "include", "lib64": target / "lib"}).items():
            (home / name).symlink_to(real)
    libraries = [*site(venv).glob("nvidia/cu[bsr1]*/include")]
    return {
        "PATH": f"{venv}/bin:{os.environ['PATH']}:{home}/bin",
        "CUDA_HOME": str(home),
        "CPATH": ":".join(map(str, libraries)),
        "MAX_JOBS": str(CORES),
        "TORCH_CUDA_ARCH_LIST": "8.0",
        "FORCE_CUDA": "1",
        "FORCE_ONLY_CUDA": "1",
    }
