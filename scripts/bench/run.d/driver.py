"""The driver's peak memory over many compiles, beside that of the ninja which starts them.

The compiler is `true`, since only their number matters here.
"""

import sys
import time
from pathlib import Path

from common import build_command, verdict, watched, write_ninja_project

COMPILES = 20_000
GOAL_MB = 50
PROFILE = """
[component.p]
source.path = "source"
env.CC = "true"
script = 'env time --format %M --output "$WHEELKILN_PREFIX/ninja" ninja'
"""


def build(name: str, compiles: int, other_files: int = 0) -> tuple[float, float]:
    """The seconds and megabytes that it takes."""
    # Paths as long as PyTorch's.
    folder = "aten/src/ATen/native/quantized/cpu/kernels"
    Path(name, "source", folder).mkdir(parents=True)
    sources = [f"{folder}/QuantizedOpKernels{number}.c" for number in range(compiles + other_files)]
    write_ninja_project(Path(name, "source"), sources[:compiles])
    for source in sources[compiles:]:
        Path(name, "source", source).touch()
    Path(name, "wheelkiln.toml").write_text(PROFILE)
    # Digests of fresh files are not remembered, which would spare a small project some of the work.
    time.sleep(3)
    seconds, megabytes, events = watched(build_command(f"{name}/run", name, "--no-compiler-cache", "--force"))
    if sum(event["event"] == "compiled" for event in events) != compiles:
        sys.exit(f"error: the build did not compile {compiles} files")
    return seconds, megabytes


def main() -> None:
    _, ours = build("p", COMPILES)
    peer = int(Path("p/run/work/components/p/prefix/ninja").read_text()) * 1024 / 1e6
    print(f"{ours:.0f} MB, {ours / peer:.2f} times ninja's {peer:.0f} MB; under {GOAL_MB} MB {verdict(ours < GOAL_MB)}")


if __name__ == "__main__":
    main()
