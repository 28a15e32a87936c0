#!/usr/bin/env python3.13
"""Times random samples of a finished build's C++ and GPU files, as wheelkiln compiles them and as the recipe does.

Figures are CPU seconds. The precompiled headers are made anew, and each one's cost is shared over its whole group.
"""

import json
import random
import re
import shutil
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from glob import translate  # type: ignore[attr-defined, unused-ignore]  # new in Python 3.13

from torch_build import CORES, CXX, ENV, HOME, IS_CUDA, WITHOUT_LAUNCHER, File, all_files, measured_jobs

SAMPLES = {"C++": ((".cpp", ".cc"), 60), "GPU": ((".cu" if IS_CUDA else ".hip",), 8)}


def groups(files: list[File]) -> dict[File, str]:
    """Files share a header if they are in the same group of the profile and the same CMake target."""
    launch = json.loads(CXX.read_text().splitlines()[-1])
    patterns = [
        re.compile("|".join(translate(pattern, recursive=True) for pattern in group["files"]))
        for group in launch["precompile"]
    ]

    def group(file: File) -> str:
        matches = (
            n for n, pattern in enumerate(patterns, 1) if pattern.match(file.source) or pattern.match(file.output)
        )
        number = next(matches, None)
        return f"group {number} in {file.output.split('CMakeFiles/')[1].split('.dir')[0]}" if number else "no header"

    return {file: group(file) for file in files}


def compare(files: list[File], count: int, env: dict[str, str]) -> float:
    """How many times as long the recipe takes for a sample."""
    group_of = groups(files)
    sizes, sample = Counter(group_of.values()), random.Random(803).sample(files, count)

    def measure(group: str) -> tuple[float, float]:
        own = [file for file in sample if group_of[file] == group]
        with_making = own[0].compile(env)
        using = [file.compile(env) for file in own]
        making = max(with_making - using[0], 0)
        ours = sum(using) + making * len(own) / sizes[group]
        recipe = sum(file.with_gcc().compile(WITHOUT_LAUNCHER) for file in own)
        print(f"{group}: {len(own)} of {sizes[group]}; {ours:.0f} s against {recipe:.0f} s; made in {making:.0f} s")
        return ours, recipe

    sampled = [group for group, _ in Counter(group_of[file] for file in sample).most_common()]
    with ThreadPoolExecutor(CORES) as pool:
        ours, recipe = map(sum, zip(*pool.map(measure, sampled), strict=True))
    print(f"{count} of {len(files)} files: {ours:.0f} s against {recipe:.0f} s, {recipe / ours:.2f}x")
    return float(recipe / ours)


def main() -> None:
    files, jobs = all_files(), measured_jobs()
    for folder in HOME.glob("headers/*/"):
        shutil.rmtree(folder)
    # Links, C files and code generators cost the same on both sides.
    ours = recipe = sum(job["cpu_seconds"] for job in jobs.values() if job["work"] != "scan")
    for kind, (endings, count) in SAMPLES.items():
        print(f"== {kind}")
        own = [file for file in files if file.source.endswith(endings)]
        with tempfile.TemporaryDirectory() as cache:
            # The compiler cache's own work counts, and it never has a hit.
            ratio = compare(own, count, ENV | {"CCACHE_DIR": cache, "CCACHE_RECACHE": "1"})
        recipe += (ratio - 1) * sum(jobs[file.output]["cpu_seconds"] for file in own)
    print(
        f"the whole build: {ours / 3600:.2f} core-hours against an estimated {recipe / 3600:.2f}, {recipe / ours:.2f}x"
    )


if __name__ == "__main__":
    main()
