"""`add -e` after an edit of a CUDA file, against setup.py; and what `add` costs beside its compiles."""

import json
import os
import shutil
import statistics
from pathlib import Path

from common import timed
from with_torch import Cost, add_command, cost, experts_variables, new_environment, report

SETUP = """from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CUDAExtension
setup(name="{name}", ext_modules=[CUDAExtension("{name}", {sources})], cmdclass={{"build_ext": BuildExtension}})
"""
BINDING = """#include <torch/extension.h>
torch::Tensor scale(torch::Tensor x);
PYBIND11_MODULE(TORCH_EXTENSION_NAME, module) { module.def("scale", &scale); }
"""
KERNEL = """#include <torch/extension.h>
#include <ATen/cuda/CUDAContext.h>

template <class T>
__global__ void multiply(T* x, int64_t count) {
  int64_t i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) x[i] = x[i] * FACTOR;
}

torch::Tensor scale(torch::Tensor x) {
  if (!x.is_cuda()) return x * FACTOR;
  auto y = x.contiguous().clone();
  AT_DISPATCH_FLOATING_TYPES(y.scalar_type(), "scale", [&] {
    multiply<<<(y.numel() + 255) / 256, 256, 0, at::cuda::getCurrentCUDAStream()>>>(y.data_ptr<scalar_t>(), y.numel());
  });
  return y;
}
"""
TOY = """#include <Python.h>
__global__ void nothing() {}
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "toy"};
PyMODINIT_FUNC PyInit_toy() { return PyModule_Create(&definition); }
"""
EDITS = 3


def write_project(folder: Path, name: str, files: dict[str, str]) -> None:
    folder.mkdir()
    for file, text in (files | {"setup.py": SETUP.format(name=name, sources=list(files))}).items():
        (folder / file).write_text(text)


def median(costs: list[Cost]) -> Cost:
    return Cost(*(statistics.median(column) for column in zip(*costs, strict=True)))


def after_edits(folder: Path, venv: Path, command: list[str], **variables: str) -> Cost:
    """The first run is not timed. Each later one must give what the edit says."""
    write_project(folder, "ops", {"bind.cpp": BINDING, "scale.cu": KERNEL})
    costs = []
    for factor in range(2, EDITS + 3):
        (folder / "scale.cu").write_text(KERNEL.replace("FACTOR", str(factor)))
        costs.append(cost(command, folder, **variables))
        timed([f"{venv}/bin/python", "-c", f"import torch, ops; assert ops.scale(torch.ones(1)) == {factor}"], folder)
    return median(costs[1:])


def beside_compiles(venv: Path, program: str) -> Cost:
    """A cold `add` of the toy, less its compiles and links."""
    costs = []
    for _ in range(EDITS):
        shutil.rmtree("cold", ignore_errors=True)
        whole = cost(add_command(venv, "./toy", "--cache=cold/cache", "--work=cold/work", program=program))
        jobs = list(map(json.loads, Path("cold/work/components/toy/trace.jsonl").read_text().splitlines()[1:]))
        cpu, wall = (sum(job[field] for job in jobs) for field in ("cpu_seconds", "seconds"))
        costs.append(Cost(whole.cpu - cpu, whole.wall - wall))
    return median(costs)


def main() -> None:
    venv, cache = new_environment("venv"), f"--cache={Path('cache').resolve()}"
    in_place = [f"{venv}/bin/python", "setup.py", "build_ext", "--inplace"]
    peer = after_edits(Path("peer"), venv, in_place, **experts_variables(venv))
    for name, options, goal in (("nvcc", [], 3), ("clang", ["--clang-cuda"], 10)):
        ours = after_edits(Path(name), venv, add_command(venv, "-e", ".", cache, *options))
        report(f"an edit, with {name}", ours, peer, goal)

    write_project(Path("toy"), "toy", {"toy.cu": TOY})
    ours = beside_compiles(venv, os.environ["WHEELKILN"])
    if "PEER" in os.environ:
        report("a toy, less its compiles", ours, beside_compiles(venv, os.environ["PEER"]), 2)
    else:
        print(f"a toy, less its compiles: CPU {ours.cpu:.1f} s. Wall {ours.wall:.1f} s")


if __name__ == "__main__":
    main()
