"""CUDA extensions from cold, against pip. The arguments are the row's name, torchvision's tarball, and the packages."""

import json
import statistics
import sys
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import same_code
from common import timed, verdict
from vision import SWITCHES
from with_torch import add_command, cost, experts_variables, new_environment, report


class Package(NamedTuple):
    version: str
    libraries: str
    code: str


PACKAGES = {
    "torch-spline-conv": Package(
        "1.2.2",
        "torch_spline_conv/*.so",
        """from torch_spline_conv import spline_basis, spline_weighting
pseudo, x, weight = torch.rand(5000, 2), torch.rand(5000, 16), torch.rand(25, 16, 16)
size, is_open = torch.tensor([5, 5]), torch.ones(2).byte()
def run(): return [spline_weighting(x, weight, *spline_basis(pseudo, size, is_open, 2))]""",
    ),
    "torch-cluster": Package(
        "1.6.3",
        "torch_cluster/*.so",
        """from torch_cluster import fps, grid_cluster, knn
x = torch.rand(3000, 3)
def run(): return knn(x, x, 8), fps(x, ratio=0.1, random_start=False), grid_cluster(x, torch.full([3], 0.1))""",
    ),
    "torchsort": Package(
        "0.1.10",
        "torchsort/*.so",
        """from torchsort import soft_rank
x = torch.rand(200, 500)
def run(): return soft_rank(x), soft_rank(x, regularization="kl")""",
    ),
    "spatial-correlation-sampler": Package(
        "0.5.0",
        "spatial_correlation_sampler*.so",
        """from spatial_correlation_sampler import spatial_correlation_sample
a, b = torch.rand(2, 2, 16, 32, 32)
def run(): return [spatial_correlation_sample(a, b, patch_size=5)]""",
    ),
    "inplace-abn": Package(
        "1.1.0",
        "inplace_abn/*.so",
        """from inplace_abn import InPlaceABN
layer, x = InPlaceABN(32), torch.rand(16, 32, 48, 48)
def run(): return [layer(x.clone())]""",
    ),
    "torchvision": Package(
        "0.21.0",
        "torchvision/*.so",
        """from torchvision.ops import nms, roi_align
boxes, scores, x = torch.rand(2000, 2, 2).cumsum(1).flatten(1) * 16, torch.rand(2000), torch.rand(1, 8, 32, 32)
def run(): return nms(boxes, scores, 0.5), roi_align(x, [boxes], 4)""",
    ),
}
# Which symbols gcc takes from torch also depends on code that never runs. Without -O it keeps unused static functions.
# With it, it guesses a virtual call's target from the subclasses that it sees, and inlines by the whole file's size.
# With these options it does none of that.
NO_DEAD_CODE = {
    "CC": "gcc",
    "CXX": "g++",
    "CPPFLAGS": "-fno-devirtualize-speculatively -fno-inline -fno-ipa-cp",
    "NVCC_PREPEND_FLAGS": "-Xcompiler=-O1,-fno-devirtualize-speculatively,-fno-inline,-fno-ipa-cp",
}


def measure(name: str, ours: Path, peers: Path, tarball: str, for_both: dict[str, str]) -> float:
    spec = f"{name}=={PACKAGES[name].version}"
    if name == "torchvision":
        spec, for_both = str(Path(name).resolve()), for_both | SWITCHES
        Path(name).mkdir()
        timed(["tar", "-xf", tarball, "-C", name, "--strip-components=1"])
    work, variables = Path(f"{name}-work"), experts_variables(peers) | for_both
    own_variables = [f"--env={variable}={value}" for variable, value in for_both.items()]
    own = cost(add_command(ours, spec, *own_variables, f"--cache={name}-cache", f"--work={work}", "--out=out"))
    pip = [f"{peers}/bin/pip", "install", "--no-build-isolation", "--no-cache-dir", "--no-binary", name, spec]
    ratio = report(name, own, cost(pip, **variables), 3 if name == "torchvision" else 2.2)
    jobs = [json.loads(line) for trace in work.glob("*/*/trace.jsonl") for line in trace.read_text().splitlines()[1:]]
    headers = Counter(job.get("header") for job in jobs if job["work"] == "compile")
    print(f"  {headers['slim']} files had slim headers, and {headers['full']} fell back")
    return ratio


def main() -> None:
    row, tarball, *names = sys.argv[1:]
    ours, peers, ratios, is_same = new_environment("ours"), new_environment("peer"), {}, True
    for name in names or PACKAGES:
        ratios[name] = measure(name, ours, peers, tarball, NO_DEAD_CODE if row == "same-code" else {})
        is_same &= same_code.compare(ours, peers, PACKAGES[name].libraries, PACKAGES[name].code)
        if row == "same-code":
            is_same &= same_code.compare_symbols(ours, peers, PACKAGES[name].libraries)
    ratios.pop("torchvision", None)
    if len(ratios) > 1:
        mean = statistics.geometric_mean(ratios.values())
        print(f"geometric mean of {', '.join(ratios)}: {mean:.2f}x; 3x {verdict(mean >= 3)}")
    if not is_same:
        sys.exit("error: a package is not the same as pip's")


if __name__ == "__main__":
    main()
