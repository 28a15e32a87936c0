"""Heavy and light files on two cores, under a cap that two heavy ones pass."""

import contextlib
import os
import random
import signal
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from common import build_command, compare

HEAVY_FILES = 5
# A file is a table with this many times 100,000 entries, so gcc's memory grows steadily until near its end.
HEAVY, LIGHT = 25, 2
CAP_IN_PEAKS = 1.5
MACROS = "".join(f"#define {name} {','.join([part] * 10)}\n" for name, part in zip("ABCDE", "1ABCD", strict=True))


@dataclass
class Outcome:
    succeeded: bool
    seconds: float
    peak: int
    kills: int


class Compilers:
    """The compilers that work below this folder."""

    def __init__(self) -> None:
        self.folder = Path.cwd()
        self.ours: set[str] = set()
        # A process becomes a compiler a moment after it appears, so each is looked at a few times.
        self.looks: dict[str, int] = {}

    def memory(self) -> dict[str, int]:
        self.looks = {pid: self.looks.get(pid, 0) + 1 for pid in os.listdir("/proc") if pid.isdigit()}
        self.ours &= self.looks.keys()
        for pid in (pid for pid, looks in self.looks.items() if looks <= 3):
            with contextlib.suppress(OSError):
                is_compiler = os.readlink(f"/proc/{pid}/exe").endswith("/cc1plus")
                if is_compiler and Path(os.readlink(f"/proc/{pid}/cwd")).is_relative_to(self.folder):
                    self.ours.add(pid)
        held = {}
        for pid in self.ours:
            with contextlib.suppress(OSError):
                held[pid] = int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
        return held


def capped(command: list[str], cap: int) -> Outcome:
    """Sums the compilers' resident memory every 20 ms, and kills the largest when it passes the cap."""
    compilers, start, peak, killed = Compilers(), time.monotonic(), 0, set()
    with open("log", "a") as log, subprocess.Popen(command, stdout=log, stderr=log) as build:
        while build.poll() is None:
            held = compilers.memory()
            peak = max(peak, sum(held.values()))
            if sum(held.values()) > cap:
                largest = max(held, key=held.__getitem__)
                with contextlib.suppress(ProcessLookupError):
                    os.kill(int(largest), signal.SIGKILL)
                killed.add(largest)
            time.sleep(0.02)
    return Outcome(build.returncode == 0, time.monotonic() - start, peak, len(killed))


def source(name: str, count: int) -> str:
    """Padded, so that not even its size tells a heavy file from a light one."""
    return f"{MACROS}char table_{name}[] = {{{'E,' * count:{2 * HEAVY}}}};\n"


def cost(count: int, runs: int) -> tuple[float, int]:
    """The mean CPU time and the peak memory of one file."""
    Path("one.cpp").write_text(source("one", count))
    usages = [os.wait4(os.spawnlp(os.P_NOWAIT, "g++", "g++", "-c", "one.cpp"), 0)[2] for _ in range(runs)]
    return sum(usage.ru_utime + usage.ru_stime for usage in usages) / runs, usages[0].ru_maxrss << 10


def write_project(folder: Path, counts: list[int]) -> None:
    folder.mkdir()
    names = [f"file{number:03}" for number in range(len(counts))]
    for name, count in zip(names, counts, strict=True):
        (folder / f"{name}.cpp").write_text(source(name, count))
    (folder / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.18)\nproject(p CXX)\n"
        f"add_library(p SHARED {' '.join(name + '.cpp' for name in names)})\ninstall(TARGETS p)\n"
    )


def measure(order: str, cap: int) -> None:
    plain = 'cmake -S "$0" -B "$0-$1" -G Ninja -DCMAKE_BUILD_TYPE=Release && cmake --build "$0-$1" -j "$1"'
    peers = {jobs: capped(["sh", "-c", plain, order, str(jobs)], cap) for jobs in (1, 2)}
    print(f"{order}: the plain build at 2 jobs {'survived' if peers[2].succeeded else 'was killed'}")
    best = min(peer.seconds for peer in peers.values() if peer.succeeded)
    for name, goal in [("first build", 1.4), ("with history", 1.6)]:
        options = [order, "-j2", f"--memory={cap >> 10}K", "--no-compiler-cache", "--cache", f"{order}-cache"]
        ours = capped(build_command(f"{order}-{name.split()[-1]}", *options), cap)
        if not ours.succeeded:
            sys.exit(f"error: the build failed; see {Path('log').resolve()}")
        compare(
            f"{order}, {name} (peak {ours.peak / cap:.0%} of the cap, {ours.kills} killed)", ours.seconds, best, goal
        )


def main() -> None:
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    (heavy_seconds, heavy_peak), (light_seconds, light_peak) = cost(HEAVY, 1), cost(LIGHT, 5)
    heavy, light = [HEAVY] * HEAVY_FILES, [LIGHT] * round(HEAVY_FILES * heavy_seconds / light_seconds)
    cap = int(heavy_peak * CAP_IN_PEAKS)
    print(
        f"{len(heavy)} files of {heavy_seconds:.1f} s and {heavy_peak >> 20} MiB, "
        f"{len(light)} of {light_seconds:.2f} s and {light_peak >> 20} MiB, under {cap >> 20} MiB"
    )
    shuffled = random.Random(803).sample(heavy + light, len(heavy + light))
    for order, counts in [("heavy-first", heavy + light), ("heavy-last", light + heavy), ("shuffled", shuffled)]:
        write_project(Path(order), counts)
        measure(order, cap)


if __name__ == "__main__":
    main()
