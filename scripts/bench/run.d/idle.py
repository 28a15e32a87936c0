"""The driver's own CPU time while compilers work, beside that of the ninja which starts them.

Each compile only sleeps, for as long as one of PyTorch's C++ files takes, and ninja keeps the queue full.
"""

import subprocess
import sys
import time
from pathlib import Path

from common import CORES, build_command, verdict, write_ninja_project

SECONDS, WARM_UP, FILE_SECONDS = 60, 10, 4
GOAL_PERCENT = 0.5
PROFILE = """
[component.p]
source.path = "source"
env.CC = "{compiler}"
script = 'echo $$ > "$WHEELKILN_PREFIX/pid"; exec ninja'
"""


def cpu_seconds(pid: int) -> float:
    """Summed over the process's threads, without its children."""
    return sum(int(task.read_text().split()[0]) for task in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e9


def main() -> None:
    compiler = Path("slow-cc").resolve()
    compiler.write_text(f"#!/bin/sh\nexec sleep {FILE_SECONDS}\n")
    compiler.chmod(0o755)
    Path("source").mkdir()
    write_ninja_project(Path("source"), [f"{number}.c" for number in range(100 * CORES)])
    Path("wheelkiln.toml").write_text(PROFILE.format(compiler=compiler))

    with open("log", "w") as log:
        driver = subprocess.Popen(build_command("run", "--no-compiler-cache", "--force"), stdout=log, stderr=log)
    try:
        time.sleep(WARM_UP)
        pids = [driver.pid, int(Path("run/work/components/p/prefix/pid").read_text())]
        before = list(map(cpu_seconds, pids))
        time.sleep(SECONDS)
        if driver.poll() is not None:
            sys.exit(f"error: the build ended early; see {Path('log').resolve()}")
        ours, peer = ((cpu_seconds(pid) - start) / SECONDS * 100 for pid, start in zip(pids, before, strict=True))
    finally:
        driver.terminate()
        driver.wait()
    print(f"{ours:.2f}% of a core, and ninja {peer:.2f}%; under {GOAL_PERCENT}% {verdict(ours < GOAL_PERCENT)}")


if __name__ == "__main__":
    main()
