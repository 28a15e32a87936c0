#!/usr/bin/env python3
"""Times a finished build with nothing changed, and after an edit to one C++ file. The arguments are the build's."""

import json
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

EDITED = Path("/kiln/pytorch/aten/src/ATen/native/Linear.cpp")


def build() -> tuple[float, list[dict[str, Any]]]:
    start = time.monotonic()
    events = subprocess.run(["wheelkiln", "build", "--json", *sys.argv[1:]], check=True, stdout=subprocess.PIPE).stdout
    return time.monotonic() - start, list(map(json.loads, events.splitlines()))


def main() -> None:
    runs = [build() for _ in range(5)]
    if any(event["event"] == "step-started" for _, events in runs for event in events):
        sys.exit("error: the build was not up to date")
    print(f"nothing changed: {statistics.median(seconds for seconds, _ in runs):.2f} s")

    original = EDITED.read_bytes()
    try:
        EDITED.write_bytes(original + f"int edited_at_{time.time_ns()};\n".encode())
        seconds, events = build()
    finally:
        EDITED.write_bytes(original)
    for event in events:
        if event["event"] == "step-finished":
            print(f"  {event['component']} {event['step']}: {event['seconds']:.1f} s")
        elif event["event"] == "compiled" and event["component"] == "torch":
            print(f"    {event['work']} {Path(event['output']).name}: {event['seconds']:.1f} s")
    print(f"one edited file: {seconds:.0f} s")
    print("the edit has been undone, and the wheels hold it until the next build")


if __name__ == "__main__":
    main()
