#!/usr/bin/env python3
"""Turns the trace that export_trace.py prints into a table for a profile's `costs`.

Usage: export_costs.py cpu|gpu|all <TRACE
`cpu` prints the commands that every back end has, and `gpu` prints the others.
"""

import csv
import os
import re
import sys

GPU_ONLY = re.compile(r"hip|_cuda|caffe2_nvrtc|csrc/cuda/")


def main() -> None:
    rows = list(csv.DictReader(sys.stdin))
    # Each command comes after those that it needs, so one pass backwards finds the longest chain after each.
    after = [0.0] * len(rows)
    for row in reversed(rows):
        chain = float(row["cpu_seconds"] or row["seconds"]) + after[int(row["id"])]
        for need in map(int, row["needs"].split()):
            after[need] = max(after[need], chain)

    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(["output", "seconds", "peak_mib", "seconds_after"])
    for row in sorted(rows, key=lambda row: row["output"]):
        if row["peak_mib"] and sys.argv[1] in ("all", "gpu" if GPU_ONLY.search(row["output"]) else "cpu"):
            output, seconds = os.path.normpath(f"build/{row['output']}"), float(row["cpu_seconds"])
            writer.writerow([output, f"{seconds:.1f}", row["peak_mib"], round(after[int(row["id"])])])


if __name__ == "__main__":
    main()
