#!/usr/bin/env python3
"""Times CPU operators in the built torch, and in a copy for which gcc compiled those operators' kernels."""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import timeit
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from torch_build import BUILD, CORES, HOME, WITHOUT_LAUNCHER, all_files, ninja

# By the file that holds the kernel.
OPERATORS = {
    "UfuncCPUKernel_add": "x + x",
    "SumKernel": "x.sum(1)",
    "SoftMaxKernel": "x.softmax(1)",
    "layer_norm_kernel": "F.layer_norm(x, [1024])",
    "Activation": "F.gelu(x)",
    "CatKernel": "torch.cat([x, x], 1)",
    "AvgPoolKernel": "F.avg_pool2d(x.view(4, 16, 128, 128), 3)",
    "MaxPooling": "F.max_pool1d(x[None], 3)",
}
ROUNDS = 3


def time_operators() -> None:
    import torch

    torch.set_num_threads(1)
    names = {"torch": torch, "F": torch.nn.functional, "x": torch.linspace(-3, 3, 1 << 20).view(1024, 1024)}
    json.dump([min(timeit.repeat(code, globals=names, number=3, repeat=10)) for code in OPERATORS.values()], sys.stdout)


def link_with_gcc_kernels(library: Path, scratch: Path) -> None:
    kernels = [file for file in all_files() if Path(file.source).name.removesuffix(".cpp.DEFAULT.cpp") in OPERATORS]
    if len(kernels) != len(OPERATORS):
        sys.exit("error: the build lacks some of the kernels")
    objects = [scratch / f"{number}.o" for number in range(len(kernels))]
    with ThreadPoolExecutor(CORES) as pool:
        list(pool.map(lambda file, path: file.with_gcc().compile(WITHOUT_LAUNCHER, path), kernels, objects))
    link = ninja("-t", "compdb", "-x")
    command = next(entry["command"] for entry in json.loads(link) if entry["output"] == "lib/libtorch_cpu.so")
    words = next(part for part in command.split(" && ") if " -shared " in part).split()
    replaced = {file.output.removeprefix("build/") for file in kernels}
    words = [word for word in words if word not in replaced]
    words[words.index("-o") + 1] = str(library)
    # First, so that the inline functions that they share with other files are gcc's too.
    subprocess.run([words[0], *objects, *words[1:]], cwd=BUILD, env=WITHOUT_LAUNCHER, check=True)


def main() -> None:
    with tempfile.TemporaryDirectory(dir=".") as name:
        scratch = Path(name).resolve()
        shutil.unpack_archive(next(Path("artifacts").glob("torch-*.whl")), scratch / "clang", "zip")
        shutil.copytree(scratch / "clang", scratch / "gcc", copy_function=os.link)
        library = scratch / "gcc/torch/lib/libtorch_cpu.so"
        library.unlink()
        link_with_gcc_kernels(library, scratch)

        def seconds(compiler: str) -> list[float]:
            env = os.environ | {
                "PYTHONPATH": str(scratch / compiler),
                "LD_LIBRARY_PATH": f"{scratch / compiler}/torch/lib",
            }
            return list(json.loads(subprocess.check_output([HOME / "venv/bin/python", __file__, "--time"], env=env)))

        rounds = [(seconds("clang"), seconds("gcc")) for _ in range(ROUNDS)]
    clang, gcc = (map(min, zip(*side, strict=True)) for side in zip(*rounds, strict=True))
    ratios = [ours / theirs for ours, theirs in zip(clang, gcc, strict=True)]
    for code, ratio in zip(OPERATORS.values(), ratios, strict=True):
        print(f"{code}: {ratio:.2f} of gcc's time")
    print(f"geometric mean: {statistics.geometric_mean(ratios):.2f}")


if __name__ == "__main__":
    time_operators() if "--time" in sys.argv else main()
