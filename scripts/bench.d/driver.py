"""The driver's peak memory over many compiles, beside that of the ninja which starts them.

The compiler is `true`, since only their number matters here.
"""

import subprocess
import sys
import time
from pathlib import Path

from common import build_command, kib_in_status

COMPILES = 20_000
GOAL_MB = 50
PROFILE = """
[component.p]
source.path = "source"
env.CC = "true"
script = 'env time --format %M --output "$WHEELKILN_PREFIX/ninja" ninja'
"""


def main() -> None:
    # Paths as long as PyTorch's.
    folder = "aten/src/ATen/native/quantized/cpu/kernels"
    Path("source", folder).mkdir(parents=True)
    edges = ["rule cc\n  command = env $$CC -c $in -o $out\n"]
    for number in range(COMPILES):
        source = f"{folder}/QuantizedOpKernels{number}.c"
        Path("source", source).touch()
        edges.append(f"build build/caffe2/CMakeFiles/torch_cpu.dir/{source}.o: cc {source}\n")
    Path("source/build.ninja").write_text("".join(edges))
    Path("wheelkiln.toml").write_text(PROFILE)

    peak = 0
    command = build_command("build", "--no-compiler-cache", "--force")
    with open("log", "w") as log, subprocess.Popen(command, stdout=log, stderr=log) as driver:
        while driver.poll() is None:
            peak = max(peak, kib_in_status(driver.pid, "VmHWM"))
            time.sleep(0.002)
    if driver.returncode or f"({COMPILES} compiled" not in Path("log").read_text():
        sys.exit(f"error: the build did not compile {COMPILES} files; see {Path('log').resolve()}")
    ours, peer = peak * 1024 / 1e6, int(Path("build/work/components/p/prefix/ninja").read_text()) * 1024 / 1e6
    verdict = "reached" if ours < GOAL_MB else "MISSED"
    print(f"{ours:.0f} MB, {ours / peer:.2f} times ninja's {peer:.0f} MB; under {GOAL_MB} MB {verdict}")


if __name__ == "__main__":
    main()
