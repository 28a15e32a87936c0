"""torchvision for the CPU, against `setup.py bdist_wheel`. The argument is its source's tarball."""

import sys
from pathlib import Path

from common import CORES, build_command, compare, timed

SWITCHES = {"BUILD_VERSION": "0.21.0", "TORCHVISION_USE_FFMPEG": "0", "TORCHVISION_USE_VIDEO_CODEC": "0"}


def main() -> None:
    tarball, venv = sys.argv[1], Path("venv").resolve()
    # Not timed. It also fills uv's cache, so that neither side waits for a download.
    timed(["uv", "venv", "--no-project", "--python", sys.executable, str(venv)])
    timed(["uv", "pip", "install", "--python", str(venv), "torch==2.6.0", "numpy", "pillow", "setuptools<80", "wheel"])
    Path("plain").mkdir()
    timed(["tar", "-xf", tarball, "-C", "plain", "--strip-components=1"])

    options = ["torchvision", "--source", f"vision={tarball}"]
    cold, warm = (timed(build_command(folder, *options)) for folder in ("cold", "warm"))
    peer = timed([f"{venv}/bin/python", "setup.py", "bdist_wheel"], "plain", MAX_JOBS=str(CORES), **SWITCHES)
    compare("cold", cold, peer, 2)
    compare("warm cache, new folder", warm, peer, 10)


if __name__ == "__main__":
    main()
