#!/usr/bin/env python3.13
"""Times a finished build with nothing changed, and after an edit to one C++ file. The arguments are the build's."""

import json
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from torch_build import BUILD, HOME, TREE, WITHOUT_LAUNCHER

EDITED = "aten/src/ATen/native/Linear.cpp"
SOURCE = Path("/kiln/pytorch")
OURS = ["wheelkiln", "build", *sys.argv[1:]]
# Another release shares no objects with this one, so it gets the shorter build with no GPU code. That favours it.
PEER = ["env", "XDG_CACHE_HOME=/kiln/home/peer/cache", "peer", "build", "/kiln/cpu.toml", "--only", "torch"]
PEER += ["--source", f"torch={SOURCE}", "--work", "peer/work", "--out", "peer/artifacts"]


def build(command: list[str]) -> tuple[float, list[dict[str, Any]]]:
    """Returns the seconds, and the events with the time at which each came."""
    start = time.monotonic()
    with subprocess.Popen([*command, "--json"], stdout=subprocess.PIPE) as driver:
        events = [json.loads(line) | {"at": time.monotonic() - start} for line in driver.stdout or []]
    if driver.returncode:
        sys.exit("error: the build failed")
    return time.monotonic() - start, events


def edit(top: Path) -> None:
    with (top / EDITED).open("a") as file:
        file.write(f"int edited_at_{time.time_ns()};\n")


def time_edit(label: str, command: list[str]) -> float:
    """Builds the edited source, and returns the seconds up to torch's last link."""
    seconds, events = build(command)
    last_link = 0.0
    for event in events:
        if event["event"] == "step-finished":
            print(f"  {event['component']} {event['step']}: {event['seconds']:.1f} s")
        elif event["event"] == "note":
            print(f"  note: {event['message']}")
        elif event["event"] == "compiled" and event["component"] == "torch" and not event["cached"]:
            print(f"    {event['work']} {Path(event['output']).name}: {event['seconds']:.1f} s")
            # setuptools links its stub only after CMake has installed everything.
            if event["output"].startswith("tree/build/lib/"):
                last_link = event["at"]
    print(f"{label}: {last_link:.0f} s up to the last link, {seconds:.0f} s in all")
    return last_link


def time_ninja() -> float:
    edit(TREE)
    start = time.monotonic()
    subprocess.run([HOME / "bin/ninja"], cwd=BUILD, env=WITHOUT_LAUNCHER, check=True, stdout=subprocess.DEVNULL)
    return time.monotonic() - start


def main() -> None:
    # This script and PEER are new on the build's PATH, which CMake has listed.
    build(OURS)
    runs = [build(OURS) for _ in range(5)]
    if any(event["event"] == "step-started" for _, events in runs for event in events):
        sys.exit("error: the build was not up to date")
    print(f"nothing changed: {statistics.median(seconds for seconds, _ in runs):.2f} s")

    has_peer = shutil.which("peer") is not None
    if has_peer:
        build(PEER)
    original = (SOURCE / EDITED).read_bytes()
    try:
        edit(SOURCE)
        ours = time_edit("one edited file", OURS)
        if has_peer:
            print(f"this release takes {ours / time_edit('the same with PEER', PEER):.2f} of PEER's time")
        ninja = time_ninja()
        print(f"plain ninja in the built tree: {ninja:.0f} s; wheelkiln takes {ours / ninja:.2f} times as long")
        # ninja has changed the tree, so wheelkiln does not keep it.
        edit(SOURCE)
        time_edit("the same in a new tree", OURS)
    finally:
        (SOURCE / EDITED).write_bytes(original)
    print("the edits have been undone, and the wheels hold them until the next build")


if __name__ == "__main__":
    main()
