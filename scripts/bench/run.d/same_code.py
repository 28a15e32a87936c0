"""Compares a package that wheelkiln has built with the same package from pip, which had torch's full headers."""

import re
from collections import Counter
from pathlib import Path

from with_torch import CUDA, output_of, site

# Prints a digest of what `run` gives, and its shortest time.
TRIAL = """
import hashlib, timeit, torch
torch.manual_seed(0)
torch.set_num_threads(1)
{code}
print(hashlib.sha256(repr([part.tolist() for part in run()]).encode()).hexdigest())
print(min(timeit.repeat(run, number=1, repeat=15)))
"""


def kernels(library: Path) -> Counter[tuple[str, ...]]:
    """Each kernel's instructions. Its name may hold a digest of the build's folder."""
    if "nv_fatbin" not in output_of("readelf", "--sections", "--wide", library):
        return Counter()
    functions = output_of(CUDA / "bin/cuobjdump", "--dump-sass", library).split("Function :")[1:]
    return Counter(tuple(re.findall(r"/\* (0x\w{16}) \*/", function)) for function in functions)


def taken_from_torch(library: Path, of_torch: set[str]) -> set[str]:
    return symbols(library, "--undefined-only") & of_torch


def symbols(library: Path, option: str) -> set[str]:
    return set(
        output_of("nm", "--dynamic", "--format=just-symbols", "--without-symbol-versions", option, library).split()
    )


def compare(ours: Path, peers: Path, libraries: str, code: str) -> bool:
    """`libraries` is a pattern in both environments, and `code` defines `run`, which calls operators on the CPU."""
    own_libraries = [path for name in ("libc10*.so", "libtorch*.so") for path in site(ours).glob(f"torch/lib/{name}")]
    of_torch = {symbol for path in own_libraries for symbol in symbols(path, "--defined-only")}
    # torch exports parts of the C++ runtime too.
    of_torch -= symbols(Path(output_of("g++", "-print-file-name=libstdc++.so").strip()), "--defined-only")
    paths = [path.relative_to(site(peers)) for path in sorted(site(peers).glob(libraries))]
    total, same, differences = 0, 0, set()
    for path in paths:
        own, theirs = kernels(site(ours) / path), kernels(site(peers) / path)
        total, same = total + (own | theirs).total(), same + (own & theirs).total()
        differences |= taken_from_torch(site(ours) / path, of_torch) ^ taken_from_torch(site(peers) / path, of_torch)

    (result, time), (peers_result, peers_time) = (
        output_of(venv / "bin/python", "-I", "-c", TRIAL.format(code=code)).split() for venv in (ours, peers)
    )
    print(f"  {same} of {total} kernels are the same; {len(differences)} symbols from torch differ")
    outcome = "the same" if result == peers_result else "ANOTHER"
    print(f"  the CPU gives {outcome} result, in {float(time) / float(peers_time):.2f} of the time")
    for symbol in sorted(differences):
        print(f"    {symbol}")
    return 0 < same == total and not differences and result == peers_result
