#!/usr/bin/env python3
"""Times a random sample of the files that have a precompiled header, with it and without. Figures are CPU seconds.

The build's own objects stay as they are. The headers are made anew, and each one's cost is shared over its whole group.
"""

import json
import os
import random
import re
import shutil
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from glob import translate  # type: ignore[attr-defined, unused-ignore]  # new in Python 3.13
from pathlib import Path

SAMPLE = 60
HOME = Path(".wheelkiln/components/torch").resolve()
TREE, BUILD = HOME / "tree", HOME / "tree/build"
ENV: dict[str, str] = json.loads((HOME / "shell.json").read_text())["env"]
ENV.pop("WHEELKILN_CCACHE", None)
# It makes the launcher step aside, as it does below another.
PLAIN = ENV | {"WHEELKILN_LEASED": "1"}


@dataclass(frozen=True)
class File:
    source: str
    output: str
    command: str

    def seconds(self, env: dict[str, str]) -> float:
        # Beside the real object, since a group may be known by its objects' paths. FindHIP names it in a variable.
        own = TREE / self.output
        own.parent.mkdir(parents=True, exist_ok=True)
        sample = own.with_name(f"{own.name}.sample")
        place = r"(-o |-MF |generated_file:STRING=)\S+"
        command = re.sub(place, lambda found: f"{found[1]}{sample}.{'d' if 'MF' in found[1] else 'o'}", self.command)
        quiet = subprocess.DEVNULL
        process = subprocess.Popen(command, shell=True, cwd=BUILD, env=env, stdout=quiet, stderr=quiet)
        _, status, usage = os.wait4(process.pid, 0)
        for made in own.parent.glob(f"{sample.name}.*"):
            made.unlink()
        if status:
            sys.exit(f"error: {self.source} does not compile")
        return usage.ru_utime + usage.ru_stime


def in_tree(path: str) -> str:
    return os.path.relpath(BUILD / path, TREE)


def all_files() -> list[File]:
    listing = subprocess.run(["ninja", "-t", "compdb"], executable=HOME / "bin/ninja", cwd=BUILD, capture_output=True)
    entries = (entry for entry in json.loads(listing.stdout) if entry["output"].endswith(".o"))
    files = {File(in_tree(entry["file"]), in_tree(entry["output"]), entry["command"]) for entry in entries}
    return sorted(files, key=lambda file: file.output)


def groups(files: list[File]) -> dict[File, str]:
    """Files share a header if they are in the same group of the profile and the same CMake target."""
    launch = (HOME / "bin/g++").read_text().splitlines()[-1]
    patterns = [
        re.compile("|".join(translate(pattern, recursive=True) for pattern in group["files"]))
        for group in json.loads(launch)["precompile"]
    ]
    found = {}
    for file in (file for file in files if file.source.endswith((".cpp", ".cc", ".hip"))):
        matches = (
            n for n, pattern in enumerate(patterns, 1) if pattern.match(file.source) or pattern.match(file.output)
        )
        if number := next(matches, None):
            found[file] = f"group {number} in {file.output.split('CMakeFiles/')[1].split('.dir')[0]}"
    return found


def main() -> None:
    # An unfinished build may not have generated these headers and sources yet.
    subprocess.run([HOME / "bin/ninja", "generate-torch-sources"], cwd=BUILD, env=ENV, check=True, capture_output=True)
    files = all_files()
    group_of = groups(files)
    sizes, sample = Counter(group_of.values()), random.Random(803).sample(list(group_of), SAMPLE)
    print(f"{len(group_of)} of {len(files)} files have a header")
    for folder in HOME.glob("headers/*/"):
        shutil.rmtree(folder)

    def measure(group: str) -> tuple[int, float, float]:
        """The count of its sampled files, and what they take without the header and with it."""
        own = [file for file in sample if group_of[file] == group]
        with_making = own[0].seconds(ENV)
        plain, using = zip(*((file.seconds(PLAIN), file.seconds(ENV)) for file in own), strict=True)
        making = with_making - using[0]
        ours = sum(using) + making * len(own) / sizes[group]
        times = f"{sum(plain):.0f} s, then {ours:.0f} s; made in {making:.0f} s"
        print(f"{group}: {len(own)} of {sizes[group]}; {times}", flush=True)
        return len(own), sum(plain), ours

    sampled = [group for group, _ in Counter(group_of[file] for file in sample).most_common()]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        _, plain, ours = map(sum, zip(*pool.map(measure, sampled), strict=True))
    print(f"{SAMPLE} files: {ours:.0f} s against {plain:.0f} s, {plain / ours:.2f}x")

    # The files with no header cost the same on both sides. The build's own trace has those that it has compiled.
    jobs = map(json.loads, (HOME / "trace.jsonl").read_text().splitlines()[1:])
    traced = {job["output"]: job["cpu_seconds"] for job in jobs if job["status"] == 0 and not job["cached"]}
    others = [traced.get(f"tree/{file.output}") for file in files if file not in group_of]
    known = [seconds for seconds in others if seconds is not None]
    rest, scale = sum(known) / len(known) * len(others), len(group_of) / SAMPLE
    whole_ours, whole_plain = (rest + part * scale for part in (ours, plain))
    print(
        f"the whole build, estimated with {len(known)} of the {len(others)} other files: "
        f"{whole_ours / 3600:.1f} against {whole_plain / 3600:.1f} core-hours, {whole_plain / whole_ours:.2f}x"
    )


if __name__ == "__main__":
    main()
