"""The time to accept a kept object that includes torch's headers. The argument is a wheel of torch."""

import os
import shlex
import statistics
import subprocess
import sys
import time
import zipfile
from pathlib import Path

from common import build_command, timed, verdict

RUNS = 30
GOAL_SECONDS = 0.03


def inside(headers: str) -> None:
    """The first run compiles, and each later one finds its object kept."""
    folders = [f"-I{headers}", f"-I{headers}/torch/csrc/api/include"]
    times = []
    for _ in range(1 + RUNS):
        # As in a new tree.
        for output in Path().glob("a.[do]"):
            output.unlink()
        start = time.perf_counter()
        subprocess.run(["c++", "-std=c++17", *folders, "-MD", "-c", "a.cpp"], check=True)
        times.append(time.perf_counter() - start)
    print(times[0], statistics.median(times[1:]), Path("a.d").read_text().count(".h"))


def measure(name: str, program: str) -> float:
    timed([program, *build_command(name, "--no-compiler-cache")[1:]])
    compiling, accepting, headers = Path(name, "work/components/p/prefix/result").read_text().split()
    print(f"{name}: {float(accepting):.3f} s for {headers} headers, where compiling takes {float(compiling):.1f} s")
    return float(accepting)


def main() -> None:
    with zipfile.ZipFile(sys.argv[1]) as wheel:
        wheel.extractall(members=[name for name in wheel.namelist() if name.startswith("torch/include/")])
    Path("source").mkdir()
    Path("source/a.cpp").write_text("#include <torch/all.h>\nint size(torch::Tensor x) { return x.numel(); }\n")
    command = ["python", "-B", __file__, "--inside", os.path.abspath("torch/include")]
    script = shlex.join(command) + ' > "$WHEELKILN_PREFIX/result"'
    Path("wheelkiln.toml").write_text(f"[component.p]\nsource.path = 'source'\nscript = '''{script}'''\n")
    ours = measure("wheelkiln", os.environ["WHEELKILN"])
    print(f"under {GOAL_SECONDS} s {verdict(ours < GOAL_SECONDS)}")
    if peer := os.environ.get("PEER"):
        print(f"{measure('peer', peer) / ours:.1f} times as fast as the peer")


if __name__ == "__main__":
    inside(sys.argv[2]) if sys.argv[1] == "--inside" else main()
