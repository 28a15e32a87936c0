"""pillow-simd, against `uv build`."""

import shutil
import sys
from pathlib import Path

from common import CORES, build_command, compare, timed


def main() -> None:
    # Not timed. It also fills uv's cache, so that neither side waits for a download.
    fetch = build_command("fetch", "pillow-simd")
    timed([fetch[0], "fetch", *fetch[2:]])
    shutil.copytree(Path("fetch/work/components/pillow-simd/source"), "plain")

    cold, warm = (timed(build_command(folder, "pillow-simd")) for folder in ("cold", "warm"))
    command = ["uv", "build", "--wheel", "--python", sys.executable]
    peer = timed(command, "plain", CC="cc -mavx2", MAX_CONCURRENCY=str(CORES))
    compare("cold", cold, peer, 1.3)
    compare("warm cache, new folder", warm, peer, 5)


if __name__ == "__main__":
    main()
