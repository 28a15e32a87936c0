#!/usr/bin/env python3.13
"""Prints the torch build's trace as CSV: the launcher's measurements, joined with ninja's graph.

Commands come in the order in which they first ended, each after those that it needs.
Of a build that is not finished it prints those that have run.
"""

import csv
import functools
import os
import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

from torch_build import BUILD, TREE, measured_jobs


def name(path: str, start: Path = BUILD) -> str:
    return os.path.relpath(start / path, BUILD)


def ninja_seconds() -> dict[str, float]:
    """In the order of the log."""
    rows = (line.split("\t") for line in (BUILD / ".ninja_log").read_text().splitlines()[1:])
    return {name(output): (int(end) - int(start)) / 1000 for start, end, _, output, _ in rows}


class Graph:
    """ninja's commands, each named by its first output."""

    def __init__(self) -> None:
        command = ["wheelkiln", "shell", "torch", "--", "ninja", "-C", "build", "-t", "graph", "install"]
        dot = subprocess.run(command, check=True, capture_output=True, text=True).stdout
        self.labels: dict[str, str] = dict(re.findall(r'^"(\w+)" \[label="([^"]*)"', dot, re.MULTILINE))
        self.inputs: dict[str, list[str]] = defaultdict(list)
        self.commands: dict[str, str] = {}
        rules = set(re.findall(r'^"(\w+)" \[.*shape=ellipse', dot, re.MULTILINE))
        for start, end, options in re.findall(r'^"(\w+)" -> "(\w+)"(.*)', dot, re.MULTILINE):
            self.inputs[end].append(start)
            # An output that nothing needs has no label.
            if end not in self.labels:
                continue
            if start in rules and self.labels[start] != "phony":
                self.commands.setdefault(start, name(self.labels[end]))
            # A command with one input and one output is drawn as an arrow alone.
            elif "label=" in options and '" phony"' not in options:
                self.commands[end] = name(self.labels[end])
        self.needs = functools.cache(self._needs)

    def _needs(self, node: str) -> frozenset[str]:
        """The nearest commands that `node` waits for."""
        above = ({other} if other in self.commands else self.needs(other) for other in self.inputs[node])
        return frozenset().union(*above)


def main() -> None:
    graph, seconds = Graph(), ninja_seconds()
    jobs = {name(output, TREE): job for output, job in measured_jobs().items()}
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(["id", "work", "header", "cpu_seconds", "seconds", "peak_mib", "output", "needs"])
    by_output = {output: node for node, output in graph.commands.items()}
    ids: dict[str, int] = {}

    def number(node: str) -> None:
        if node not in ids:
            for need in sorted(graph.needs(node), key=graph.commands.__getitem__):
                number(need)
            ids[node] = len(ids)

    for output in filter(by_output.__contains__, seconds):
        number(by_output[output])
    print(f"{len(ids)} of {len(graph.commands)} commands have run", file=sys.stderr)
    for node in ids:
        output = graph.commands[node]
        if job := jobs.get(output):
            # FindHIP scans a file's headers in the same command that compiles it.
            runs = [job, *filter(None, [jobs.get(output + ".depend.pre")])]
            times = [f"{sum(run[key] for run in runs):.2f}" for key in ("cpu_seconds", "seconds")]
            figures = [job["work"], job.get("header", ""), *times, job["peak_memory"] >> 20]
        elif output.endswith(".o"):
            sys.exit(f"error: {output} was never measured")
        else:
            figures = ["other", "", "", f"{seconds.get(output, 0):.2f}", ""]
        needs = sorted(ids[need] for need in graph.needs(node))
        writer.writerow([ids[node], *figures, output, " ".join(map(str, needs))])


if __name__ == "__main__":
    main()
