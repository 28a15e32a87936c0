#!/usr/bin/env python3.13
"""Times CPU operators in the built torch, and in a copy for which gcc compiled those operators' kernels."""

import hashlib
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from torch_build import BUILD, CORES, HOME, TREE, WITHOUT_LAUNCHER, File, all_files, ninja

# By the file that holds the kernel.
KERNELS = {
    "UfuncCPUKernel_add": ["x + y"],
    "BinaryOpsKernel": ["x * y", "x / y", "x > y", "torch.maximum(x, y)"],
    "UnaryOpsKernel": ["x.exp()", "x.sigmoid()", "x.tanh()"],
    "Activation": ["F.gelu(x)", "F.silu(x)", "F.leaky_relu(x)"],
    "TensorCompareKernel": ["x.relu()", "torch.where(mask, x, y)", "x.max(1)"],
    "SumKernel": ["x.sum(1)"],
    "ReduceOpsKernel": ["x.argmax(1)", "x.var(1)", "x.cumsum(1)"],
    "SoftMaxKernel": ["x.softmax(1)", "x.log_softmax(1)"],
    "layer_norm_kernel": ["F.layer_norm(x, [1024])"],
    "batch_norm_kernel": ["F.batch_norm(image, None, None, training=True)"],
    "CatKernel": ["torch.cat([x, y], 1)"],
    "IndexKernel": ["x[rows]"],
    "ScatterGatherKernel": ["x.gather(1, places)"],
    "SortingKernel": ["x.topk(10)"],
    "AvgPoolKernel": ["F.avg_pool2d(image, 3)"],
    "MaxPoolKernel": ["F.max_pool2d(image, 2)"],
    "MaxPooling": ["F.max_pool1d(x[None], 3)"],
    "UpSampleKernel": ["F.interpolate(image, scale_factor=1.5, mode='bilinear')"],
}
OPERATORS = [code for codes in KERNELS.values() for code in codes]
ORIGINAL = Path("/kiln/pytorch/aten/src")
ROUNDS = 5
LIMIT = 1.2
# gcc takes a quarter of a core-hour over these files, so its objects are kept while their sources stay.
GCC_OBJECTS = Path("gcc-kernels").resolve()


def time_operators() -> None:
    import torch

    torch.set_num_threads(1)
    torch.manual_seed(803)
    # With ordered data every branch would be predicted, and a kernel that has kept its branches would look fast.
    x, y, places = torch.randn(1024, 1024), torch.randn(1024, 1024), torch.randint(1024, (1024, 1024))
    names = {"torch": torch, "F": torch.nn.functional, "x": x, "y": y, "mask": x > 0, "places": places}
    names |= {"rows": places[0], "image": x.view(4, 16, 128, 128)}
    timers = [timeit.Timer(code, timer=time.thread_time, globals=names) for code in OPERATORS]
    json.dump([min(timer.repeat(repeat=15, number=1)) for timer in timers], sys.stdout)


def kernel_of(file: File) -> str:
    return Path(file.source).name.removesuffix(".cpp.DEFAULT.cpp")


def gcc_object(file: File) -> Path:
    """gcc gets the kernel without the profile's edits, as it would from the container recipe."""
    originals = list(ORIGINAL.glob(f"ATen/native/cpu/{kernel_of(file)}.cpp"))
    sources = b"".join(map(Path.read_bytes, [*originals, TREE / file.source]))
    path = GCC_OBJECTS / f"{kernel_of(file)}-{hashlib.sha256(sources + file.command.encode()).hexdigest()[:16]}.o"
    if not path.exists():
        kernels = GCC_OBJECTS / "ATen/native/cpu"
        kernels.mkdir(parents=True, exist_ok=True)
        for original in originals:
            shutil.copy(original, kernels)
        command = file.with_gcc().command.replace(" -w ", f" -w -I{GCC_OBJECTS} ", 1)
        File(file.source, file.output, command).compile(WITHOUT_LAUNCHER, path)
    return path


def link_with_gcc_kernels(library: Path) -> None:
    kernels = [file for file in all_files() if file.source.endswith(".DEFAULT.cpp") and kernel_of(file) in KERNELS]
    if len(kernels) != len(KERNELS):
        sys.exit("error: the build lacks some of the kernels")
    with ThreadPoolExecutor(CORES) as pool:
        objects = list(pool.map(gcc_object, kernels))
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
        link_with_gcc_kernels(library)

        def seconds(compiler: str) -> list[float]:
            env = os.environ | {
                # Otherwise glibc maps each result anew, and page faults take most of the time.
                "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
                "MALLOC_TRIM_THRESHOLD_": str(1 << 30),
                "PYTHONPATH": str(scratch / compiler),
                "LD_LIBRARY_PATH": f"{scratch / compiler}/torch/lib",
            }
            return list(json.loads(subprocess.check_output([HOME / "venv/bin/python", __file__, "--time"], env=env)))

        rounds = [(seconds("clang"), seconds("gcc")) for _ in range(ROUNDS)]
    clang, gcc = (map(min, zip(*side, strict=True)) for side in zip(*rounds, strict=True))
    ratios = [ours / theirs for ours, theirs in zip(clang, gcc, strict=True)]
    for code, ratio in zip(OPERATORS, ratios, strict=True):
        print(f"{code}: {ratio:.2f} of gcc's time")
    print(f"geometric mean: {statistics.geometric_mean(ratios):.2f}")
    if max(ratios) > LIMIT:
        sys.exit(f"error: {sum(ratio > LIMIT for ratio in ratios)} operators take over {LIMIT} times gcc's time")


if __name__ == "__main__":
    time_operators() if "--time" in sys.argv else main()
