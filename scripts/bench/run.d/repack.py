"""Repacks the wheel that the argument names, against `python -m wheel pack` on its unpacked files."""

import sys
from pathlib import Path

from common import build_command, compare, timed, verdict, watched

GOAL_MB = 256
PROFILE = """
[vars]
wheel = ""

[component.torch]
source.path = "source"
script = "mkdir dist; cp {{ wheel }} dist"
"""


def main() -> None:
    Path("source").mkdir()
    Path("wheelkiln.toml").write_text(PROFILE)
    _, megabytes, events = watched(build_command("build", "--set", f"wheel={sys.argv[1]}"))
    ours = next(event["seconds"] for event in events if event["event"] == "step-finished" and event["step"] == "repack")

    timed(["uv", "venv", "--no-project", "--python", sys.executable, "venv"])
    timed(["uv", "pip", "install", "--python", "venv/bin/python", "wheel"])
    timed(["unzip", "-q", sys.argv[1], "-d", "files"])
    compare("repack", ours, timed(["venv/bin/python", "-m", "wheel", "pack", "files"]), 1)
    sizes = [next(Path(folder).glob("*.whl")).stat().st_size / 1e6 for folder in ("build/out", ".")]
    print(f"the wheels have {sizes[0]:.0f} and {sizes[1]:.0f} MB")
    print(f"the driver held {megabytes:.0f} MB; under {GOAL_MB} MB {verdict(megabytes < GOAL_MB)}")


if __name__ == "__main__":
    main()
