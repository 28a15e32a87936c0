"""The compile commands of the torch build in this folder, and a way to run one without touching the build's objects."""

import json
import os
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

HOME = Path(".wheelkiln/components/torch").resolve()
TREE, BUILD = HOME / "tree", HOME / "tree/build"
CORES = len(os.sched_getaffinity(0))
ENV: dict[str, str] = json.loads((HOME / "shell.json").read_text())["env"]
# It makes the launcher step aside, as it does below another.
WITHOUT_LAUNCHER = ENV | {"WHEELKILN_LEASED": "1"}
CXX = HOME / "bin" / ENV["CXX"].split()[0]
IS_CUDA = ENV.get("USE_CUDA") == "1"
# CUDA 12.4 takes no later gcc.
GCC = "/usr/bin/g++-13" if IS_CUDA else "/usr/bin/g++-14"


@dataclass(frozen=True)
class File:
    """Its paths start at the top of the tree."""

    source: str
    output: str
    command: str

    def with_gcc(self) -> "File":
        """The file as the recipe compiles it, though with no warnings. HIP files have one compiler."""
        if self.source.endswith(".hip"):
            return self
        command = re.sub(r"( -Xcompiler)? (-W\S+|-Qunused-arguments|-fcolor-diagnostics)", "", self.command)
        command = command.replace("-fopenmp=libomp", "-fopenmp")
        if self.source.endswith(".cu"):
            return File(self.source, self.output, re.sub(r"-ccbin=\S+", f"-ccbin={GCC} -w", command))
        return File(self.source, self.output, f"{GCC} -w {command.split(f'{CXX} ', 1)[1]}")

    def compile(self, env: dict[str, str], keep_as: Path | None = None) -> float:
        """Returns the CPU seconds."""
        # Beside the real object, since a group may be known by its objects' paths. FindHIP names it in a variable.
        sample = TREE / f"{self.output}.sample"
        place = r"(-o |-MF |generated_file:STRING=)\S+"
        command = re.sub(place, lambda found: f"{found[1]}{sample}.{'d' if 'MF' in found[1] else 'o'}", self.command)
        quiet = subprocess.DEVNULL
        process = subprocess.Popen(command, shell=True, cwd=BUILD, env=env, stdout=quiet, stderr=quiet)
        _, status, usage = os.wait4(process.pid, 0)
        if keep_as and not status:
            keep_as.write_bytes(Path(f"{sample}.o").read_bytes())
        for made in sample.parent.glob(f"{sample.name}.*"):
            made.unlink()
        if status:
            sys.exit(f"error: {self.source} does not compile")
        return usage.ru_utime + usage.ru_stime


def ninja(*args: str) -> str:
    return subprocess.run([HOME / "bin/ninja", *args], cwd=BUILD, check=True, capture_output=True, text=True).stdout


def measured_jobs() -> dict[str, dict[str, Any]]:
    """The last real run for each output, by its path in the tree. A cache hit or a failure never replaces one."""
    jobs = map(json.loads, (HOME / "trace.jsonl").read_text().splitlines()[1:])
    return {job["output"].removeprefix("tree/"): job for job in jobs if job["status"] == 0 and not job["cached"]}


def all_files() -> list[File]:
    """Those that the build has compiled."""

    def in_tree(path: str) -> str:
        return os.path.relpath(BUILD / path, TREE)

    entries = (entry for entry in json.loads(ninja("-t", "compdb")) if entry["output"].endswith(".o"))
    files = {File(in_tree(entry["file"]), in_tree(entry["output"]), entry["command"]) for entry in entries}
    return sorted((file for file in files if (TREE / file.output).exists()), key=lambda file: file.output)
