#!/usr/bin/env python3
"""Compares what `wheelkiln verify` counts in wheels with what the toolkits' own programs list.

Usage: compare_gpu_code.py WHEELKILN WHEEL...

NVIDIA's code needs cuobjdump on PATH. AMD's needs objcopy and clang-offload-bundler, which reads one bundle at a
time: it is given each 4096-byte boundary of the section at which a bundle's mark stands.
"""

import json
import re
import subprocess
import sys
import tempfile
import zipfile
from collections import Counter
from pathlib import Path


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, capture_output=True, text=True, check=False).stdout


def nvidia_targets(library: Path, option: str) -> Counter[str]:
    return Counter(re.findall(r"\.(sm_\w+)\.(?:cubin|ptx)$", output_of("cuobjdump", option, library), re.MULTILINE))


def amd_targets(library: Path) -> Counter[str]:
    piece = library.with_name("bundle")
    output_of("objcopy", "--output-target=binary", "--only-section=.hip_fatbin", library, piece)
    section = piece.read_bytes()
    starts = [at for at in range(0, len(section), 4096) if section.startswith((b"__CLANG_OFFLOAD", b"CCOB"), at)]
    found: Counter[str] = Counter()
    for start, end in zip(starts, [*starts[1:], len(section)], strict=True):
        if section.startswith(b"CCOB", start):
            # The bundler takes the padding after a compressed bundle for damage. The header has the length.
            end = start + int.from_bytes(section[start + 8 : start + 12], "little")
        piece.write_bytes(section[start:end])
        found.update(
            re.findall(r"gfx\S+", output_of("clang-offload-bundler", "--list", "--type=o", f"--input={piece}"))
        )
    return found


def agrees(wheelkiln: str, wheel: str) -> bool:
    same = True
    for library in json.loads(output_of(wheelkiln, "verify", "--json", wheel))["wheels"][0]["libraries"]:
        with tempfile.TemporaryDirectory() as folder, zipfile.ZipFile(wheel) as archive:
            file = Path(archive.extract(library["path"], folder))
            sections = output_of("objdump", "--section-headers", file)
            machine_code = amd_targets(file) if ".hip_fatbin" in sections else Counter()
            ptx: Counter[str] = Counter()
            if "nv_fatbin" in sections:
                machine_code, ptx = nvidia_targets(file, "--list-elf"), nvidia_targets(file, "--list-ptx")
        ours, theirs = (library["machine_code"], library["ptx"]), (dict(machine_code), dict(ptx))
        if ours != theirs:
            print(f"{library['path']} differs: wheelkiln has {ours}, the toolkit {theirs}")
            same = False
        elif any(ours):
            print(f"{library['path']} agrees: machine code {ours[0]}, PTX {ours[1]}")
    return same


if __name__ == "__main__":
    sys.exit(0 if all([agrees(sys.argv[1], wheel) for wheel in sys.argv[2:]]) else 1)
