"""What a stop by Slurm's warning signal and a resume cost, against the same build undisturbed."""

import json
import signal
import subprocess
import sys
import time
from pathlib import Path

from common import CORES, build_command, verdict, watched
from heavy_light import LIGHT, write_project

FILES = 24 * CORES
GOAL_SECONDS = 5


def main() -> None:
    write_project(Path("p"), [LIGHT] * FILES)
    whole, _, _ = watched(build_command("undisturbed", "p", "--no-compiler-cache"))

    command, start = build_command("stopped", "p", "--no-compiler-cache"), time.monotonic()
    with subprocess.Popen([*command, "--json"], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as first:
        assert first.stdout
        events = []
        for event in (event for event in map(json.loads, first.stdout) if event["event"] == "compiled"):
            events.append(event)
            if len(events) == FILES // 2:
                first.send_signal(signal.SIGUSR1)
    until_stop = time.monotonic() - start
    after_stop, _, later = watched(command)

    done = [event for event in events + later if event.get("work") == "compile" and event["status"] == 0]
    if first.returncode != 128 + signal.SIGUSR1 or len(done) > FILES + CORES:
        sys.exit(f"error: it ended with {first.returncode}, and {FILES} files took {len(done)} compiles")
    ours = until_stop + after_stop
    cost, in_flight = ours - whole, sum(event["seconds"] for event in done) / len(done)
    print(f"{ours:.1f} s against {whole:.1f} s, {ours / whole:.2f}x")
    print(f"{cost:.1f} s more, with files of {in_flight:.1f} s; under {GOAL_SECONDS} s {verdict(cost < GOAL_SECONDS)}")


if __name__ == "__main__":
    main()
