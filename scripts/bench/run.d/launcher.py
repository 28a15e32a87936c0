"""The time that the launcher adds: gcc on an empty file, through it and directly by turns, inside a build."""

import os
import shlex
import shutil
import statistics
import sys
import time
from pathlib import Path

from common import build_command, timed, verdict

RUNS = 500
GOAL_MS = 3


def milliseconds(compiler: str, run: int) -> float:
    # With the same command, the launcher would hand back the last object and compile nothing.
    command = [compiler, f"-DRUN={run}", "-c", "empty.c"]
    start = time.perf_counter()
    if os.waitpid(os.posix_spawn(compiler, command, os.environ), 0)[1]:
        sys.exit(f"error: {compiler} failed")
    return (time.perf_counter() - start) * 1000


def inside(plain_gcc: str) -> None:
    pairs = [(milliseconds(shutil.which("gcc") or "gcc", run), milliseconds(plain_gcc, run)) for run in range(RUNS)]
    ours, peer = (statistics.median(times) for times in zip(*pairs, strict=True))
    added = ours - peer
    print(f"{ours:.2f} ms against {peer:.2f} ms: {added:.2f} ms added; under {GOAL_MS} ms {verdict(added < GOAL_MS)}")


def main() -> None:
    Path("source").mkdir()
    Path("source/empty.c").touch()
    script = shlex.join(["python", "-B", __file__, shutil.which("gcc") or "gcc"]) + ' > "$WHEELKILN_PREFIX/result"'
    Path("wheelkiln.toml").write_text(f"[component.p]\nsource.path = 'source'\nscript = '''{script}'''\n")
    timed(build_command("build", "--no-compiler-cache"))
    print(Path("build/work/components/p/prefix/result").read_text(), end="")


if __name__ == "__main__":
    inside(sys.argv[1]) if sys.argv[1:] else main()
