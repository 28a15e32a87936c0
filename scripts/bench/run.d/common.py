"""What the rows share. Each runs in an empty folder of its own."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

CORES = len(os.sched_getaffinity(0))


def build_command(folder: str, *options: str) -> list[str]:
    """A build with work and output folders of its own. Builds share a cache unless an option names another."""
    cache = [] if "--cache" in options else ["--cache", "cache"]
    folders = ["--work", f"{folder}/work", "--out", f"{folder}/out", *cache]
    # A version manager's shim would be timed too.
    return [os.environ["WHEELKILN"], "build", "--python", sys.executable, *folders, *options]


def write_ninja_project(folder: Path, compiled: list[str]) -> None:
    """Empty C files, and a build.ninja that gives each to $CC. Objects' paths are as long as PyTorch's."""
    edges = ["rule cc\n  command = env $$CC -c $in -o $out\n"]
    for source in compiled:
        (folder / source).touch()
        edges.append(f"build build/caffe2/CMakeFiles/torch_cpu.dir/{source}.o: cc {source}\n")
    (folder / "build.ninja").write_text("".join(edges))


def timed(command: list[str], cwd: Path | str = ".", **variables: str) -> float:
    """Runs a command that must succeed, with its output in the row's log."""
    start = time.monotonic()
    with open("log", "a") as log:
        status = subprocess.run(command, cwd=cwd, env=os.environ | variables, stdout=log, stderr=log).returncode
    if status:
        sys.exit(f"error: {command[0]} ended with status {status}; see {Path('log').resolve()}")
    return time.monotonic() - start


def watched(command: list[str]) -> tuple[float, float, list[dict[str, Any]]]:
    """Runs a build that must succeed. Returns its seconds, the driver's peak memory in MB, and its events."""
    start, peak = time.monotonic(), 0
    with open("events", "w") as events, open("log", "a") as log:
        driver = subprocess.Popen([*command, "--json"], stdout=events, stderr=log)
        while driver.poll() is None:
            peak = max(peak, kib_in_status(driver.pid, "VmHWM"))
            time.sleep(0.002)
    if driver.returncode:
        sys.exit(f"error: the build failed; see {Path('log').resolve()}")
    return time.monotonic() - start, peak * 1024 / 1e6, list(map(json.loads, Path("events").read_text().splitlines()))


def verdict(is_reached: bool) -> str:
    return "reached" if is_reached else "MISSED"


def compare(name: str, ours: float, peer: float, goal: float) -> None:
    print(f"{name}: {ours:.1f} s against {peer:.1f} s, {peer / ours:.2f}x; {goal}x {verdict(peer / ours >= goal)}")


def kib_in_status(pid: int | str, field: str) -> int:
    """Zero for a process that has ended."""
    try:
        lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    except OSError:
        return 0
    return next((int(line.split()[1]) for line in lines if line.startswith(f"{field}:")), 0)
