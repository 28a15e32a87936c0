"""Stops builds of a small project that has every step. Arguments: the program, and the number of stops."""

import contextlib
import itertools
import json
import os
import random
import shutil
import signal
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path
from typing import Any

SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGKILL)
FILES = [f"file{number}" for number in range(6)]
PROFILE = """
[target]
arch = "gfx900"

[component.p]
source = { git = "origin", ref = "v1" }
prepare = ["echo '#define SCALE 3' >> scale.h"]
hipify = true
script = "ninja"
wheel.pack = { name = "p", version = "1", files = ["p.py", "libp.so"] }
check.imports = ["p"]
"""


def make_project() -> None:
    texts = {
        "scale.h": "",
        "p.py": "import ctypes, os\nassert ctypes.CDLL(os.path.dirname(__file__) + '/libp.so').file5() == 4\n",
        # As in PyTorch, a second run would change the result.
        "tools/amd_build/build_amd.py": "open('scale.h', 'a').write('static int once = 1;\\n')\n",
        "build.ninja": "rule cc\n  command = cc -O2 -fPIC -c $in -o $out\nrule ld\n  command = cc -shared $in -o $out\n"
        + "".join(f"build {name}.o: cc {name}.c\n" for name in FILES)
        + f"build libp.so: ld {' '.join(name + '.o' for name in FILES)}\n",
    }
    texts |= {f"{name}.c": f'#include "scale.h"\nint {name}(void) {{ return SCALE + once; }}\n' for name in FILES}
    for name, text in texts.items():
        Path("origin", name).parent.mkdir(parents=True, exist_ok=True)
        Path("origin", name).write_text(text)
    git = "git init -q; git add .; git -c user.name=p -c user.email=p commit -qm p; git tag v1"
    subprocess.run(["sh", "-ec", git], cwd="origin", check=True)
    Path("wheelkiln.toml").write_text(PROFILE)


def start() -> "subprocess.Popen[str]":
    folders = ["--work", "run/work", "--out", "run/out", "--cache", "run/cache"]
    command = [sys.argv[1], "build", "--json", "--python", sys.executable, *folders]
    with open("log", "a") as log:
        return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, text=True)


def finish() -> list[dict[str, Any]]:
    build = start()
    events = [json.loads(line) for line in build.communicate()[0].splitlines()]
    if build.returncode:
        sys.exit(f"error: a build ended with status {build.returncode}; see {Path('log').resolve()}")
    return events


def start_afresh() -> None:
    """The doctor's results stay, since its probes would take most of the time."""
    for path in [Path("run/work"), Path("run/out"), *Path("run/cache").glob("[!p]*"), Path("run/cache/pins-v1")]:
        shutil.rmtree(path, ignore_errors=True)


def leftovers() -> list[str]:
    """The processes that work in the build's folders, or name them."""
    found, folder = [], str(Path("run").resolve())
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            line = (process / "cmdline").read_text(errors="replace")
            if folder in line or os.readlink(process / "cwd").startswith(folder):
                found.append(line)
    return found


def stop(step: str, delay: float, number: int) -> bool:
    """Returns whether the build was still running."""
    build = start()
    assert build.stdout
    for event in map(json.loads, build.stdout):
        if event["event"] == "step-started" and event["step"] == step:
            break
    time.sleep(delay)
    build.send_signal(number)
    deadline = time.monotonic() + 2
    build.communicate()
    while leftovers():
        if time.monotonic() > deadline:
            sys.exit(f"error: still there after two seconds: {leftovers()}")
        time.sleep(0.02)
    return build.returncode != 0


def published() -> dict[str, bytes]:
    return {path.name: path.read_bytes() for path in Path("run/out").glob("*") if path.is_file()}


def main() -> None:
    make_project()
    seconds = {event["step"]: event["seconds"] for event in finish() if event["event"] == "step-finished"}
    expected, chance = published(), random.Random(803)
    stopped: Counter[str] = Counter()
    # There are nine steps, so the signals shift by one in each round.
    for count, step in zip(range(int(sys.argv[2])), itertools.cycle(seconds)):
        number = SIGNALS[(count + count // len(seconds)) % len(SIGNALS)]
        start_afresh()
        stopped[step] += stop(step, chance.random() * seconds[step], number)
        if any(name.endswith(".whl") and content != expected[name] for name, content in published().items()):
            sys.exit(f"error: {number.name} in {step} published a wrong wheel")
        finish()
        if published() != expected:
            sys.exit(f"error: after {number.name} in {step}, the output differs; see {Path('run').resolve()}")
    print(f"{sys.argv[2]} reruns gave the same bytes. Builds that the signal reached, by step: {dict(stopped)}")


if __name__ == "__main__":
    main()
