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


def libraries_of(venv: Path, pattern: str) -> list[Path]:
    return [path.relative_to(site(venv)) for path in sorted(site(venv).glob(pattern))]


def compare(ours: Path, peers: Path, libraries: str, code: str) -> bool:
    """`libraries` is a pattern in both environments, and `code` defines `run`, which calls operators on the CPU."""
    total, same = 0, 0
    for path in libraries_of(peers, libraries):
        own, theirs = kernels(site(ours) / path), kernels(site(peers) / path)
        total, same = total + (own | theirs).total(), same + (own & theirs).total()
    print(f"  {same} of {total} kernels are the same")

    (result, time), (peers_result, peers_time) = (
        output_of(venv / "bin/python", "-I", "-c", TRIAL.format(code=code)).split() for venv in (ours, peers)
    )
    outcome = "the same" if result == peers_result else "ANOTHER"
    print(f"  the CPU gives {outcome} result, in {float(time) / float(peers_time):.2f} of the time")
    return 0 < same == total and result == peers_result


def compare_symbols(ours: Path, peers: Path, libraries: str) -> bool:
    own_libraries = [path for name in ("libc10*.so", "libtorch*.so") for path in site(ours).glob(f"torch/lib/{name}")]
    of_torch = {symbol for path in own_libraries for symbol in symbols(path, "--defined-only")}
    # torch exports parts of the C++ runtime too.
    of_torch -= symbols(Path(output_of("g++", "-print-file-name=libstdc++.so").strip()), "--defined-only")
    total, differences = 0, set()
    for path in libraries_of(peers, libraries):
        own, theirs = (taken_from_torch(site(venv) / path, of_torch) for venv in (ours, peers))
        total += len(own | theirs)
        differences |= {f"only {'here' if symbol in own else 'with pip'}: {symbol}" for symbol in own ^ theirs}
    print(f"  {len(differences)} of {total} symbols from torch differ", *sorted(differences), sep="\n    ")
    return total > 0 and not differences
