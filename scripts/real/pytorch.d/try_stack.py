"""Tries the installed torch, torchvision and torchaudio on the CPU, against NumPy and known results.

The argument is rocm or cuda.
"""

import os
import sys
import tempfile
from pathlib import Path

import numpy
import torch
import torchaudio
import torchvision
from torch.utils.cpp_extension import load_inline

# It takes templates from torch's libraries by their mangled names, and counts the threads of a parallel loop.
EXTENSION = """
#include <ATen/Parallel.h>
#include <mutex>
#include <set>
#include <thread>
#ifdef __clang__
#error this must be compiled by gcc
#endif
double first(torch::Tensor x) { return (x * 2).const_data_ptr<double>()[0] + x.sum().item<double>(); }
int threads() {
    std::mutex mutex;
    std::set<std::thread::id> seen;
    at::parallel_for(0, 1000, 1, [&](int64_t, int64_t) {
        std::lock_guard lock(mutex);
        seen.insert(std::this_thread::get_id());
    });
    return seen.size();
}
"""


def matrix_product() -> None:
    random = numpy.random.default_rng(0)
    left, right, weights = (random.normal(size=shape) for shape in [(33, 65), (65, 17), (33, 17)])
    a, b = (torch.tensor(matrix, requires_grad=True) for matrix in (left, right))
    product = a @ b
    (product * torch.tensor(weights)).sum().backward()
    numpy.testing.assert_allclose(product.detach().numpy(), left @ right)
    numpy.testing.assert_allclose(a.grad.numpy(), weights @ right.T)
    numpy.testing.assert_allclose(b.grad.numpy(), left.T @ weights)
    print("a matrix product and both of its gradients agree with NumPy")


def nms() -> None:
    # The second box overlaps the first by 81/119, and the third touches neither.
    boxes = torch.tensor([[0.0, 0, 10, 10], [1, 1, 11, 11], [20, 20, 30, 30]])
    scores = torch.tensor([0.8, 0.9, 0.7])
    assert torchvision.ops.nms(boxes, scores, 0.5).tolist() == [1, 2]
    assert torchvision.ops.nms(boxes, scores, 0.7).tolist() == [1, 0, 2]
    print("nms is right")


def lfilter() -> None:
    assert torchaudio._extension._IS_TORCHAUDIO_EXT_AVAILABLE
    halving = torchaudio.functional.lfilter(
        torch.tensor([1.0, 0, 0]), torch.tensor([1.0, -0.5]), torch.tensor([1.0, 0])
    )
    assert halving.tolist() == [1, 0.5, 0.25]
    print("lfilter is right")


def max_pooling() -> None:
    """The profile edits these kernels. NumPy's `max` and `argmax` also prefer a NaN, and the first of equal values."""
    x = numpy.random.default_rng(0).integers(5, size=(64, 1, 3, 3)).astype("float32")
    x[::7, 0, 1, 1] = numpy.nan
    windows = x.reshape(64, 9)
    values, indices = torch.nn.functional.max_pool2d(torch.tensor(x), 3, return_indices=True)
    numpy.testing.assert_array_equal(values.flatten().numpy(), windows.max(1))
    numpy.testing.assert_array_equal(indices.flatten().numpy(), windows.argmax(1))
    values = torch.nn.functional.max_pool1d(torch.tensor(x).view(1, 1, -1), 9)
    numpy.testing.assert_array_equal(values.flatten().numpy(), windows.max(1))
    print("max pooling is right")


def openmp() -> None:
    def ticks() -> dict[str, int]:
        return {task.name: int((task / "stat").read_text().split()[13]) for task in Path("/proc/self/task").iterdir()}

    torch.set_num_threads(3)
    x, before = torch.ones(1 << 24), ticks()
    for _ in range(10):
        x.sin_()
    busy = [task for task, count in ticks().items() if count - before.get(task, 0) > 2]
    assert len(busy) == 3, busy
    print("an operator runs on the 3 threads that it is given")


def shared_memory() -> None:
    """This starts torch_shm_manager, a program that must find torch's libraries and theirs."""
    torch.multiprocessing.set_sharing_strategy("file_system")
    assert torch.ones(2).share_memory_().is_shared()
    print("a tensor can be shared through the file system")


def gcc_extension() -> None:
    os.environ["CXX"] = "g++-14"
    with tempfile.TemporaryDirectory() as folder:
        flags = {"extra_cflags": ["-fopenmp"], "extra_ldflags": ["-fopenmp"]}
        extension = load_inline(
            "made_by_gcc", EXTENSION, functions=["first", "threads"], build_directory=folder, **flags
        )
    assert extension.first(torch.tensor([3.0, 4.0], dtype=torch.float64)) == 13
    # A second OpenMP runtime would take its count from the machine.
    torch.set_num_threads(5)
    assert extension.threads() == 5
    print("an extension compiled by gcc imports, and shares torch's threads")


if __name__ == "__main__":
    print(*(f"{module.__name__} {module.__version__}" for module in (torch, torchvision, torchaudio)), sep=", ")
    assert {"rocm": torch.version.hip, "cuda": torch.version.cuda}[sys.argv[1]]
    for check in (matrix_product, max_pooling, nms, lfilter, openmp, shared_memory, gcc_extension):
        check()
