"""Packs loose files as a wheel for this Python: pack.py FOLDER NAME VERSION INTO [PATTERN...]

With no pattern the wheel is empty, and only tells installers that the package is there.
"""

import base64
import csv
import glob
import hashlib
import io
import re
import sys
import sysconfig
import zipfile
from pathlib import Path
from typing import Dict, List, Tuple


def files_below(path: Path, above: Tuple[Path, ...] = ()) -> List[Path]:
    """A wheel holds no links, so each is followed, unless it leads back to a folder above it."""
    if not path.is_dir():
        return [path]
    if path.resolve() in above:
        return []
    return [file for child in sorted(path.iterdir()) for file in files_below(child, (*above, path.resolve()))]


def gather(patterns: List[str], into: str) -> Dict[str, Path]:
    found = {}
    for pattern in patterns:
        matches = sorted(map(Path, glob.glob(pattern, recursive=True)))
        if not matches:
            sys.exit(f"error: `wheel.pack.files` has {pattern}, and the build made no such file")
        for match in matches:
            for path in files_below(match):
                if path.is_file() and {"__pycache__", ".git"}.isdisjoint(path.parts):
                    found[str(Path(into) / path.relative_to(match.parent))] = path
    return found


def main(folder: str, name: str, version: str, into: str, *patterns: str) -> None:
    files = gather(list(patterns), into)
    python = "cp{}{}".format(*sys.version_info)
    platform = re.sub(r"[-.]", "_", sysconfig.get_platform())
    tag = f"{python}-{python}{sys.abiflags}-{platform}" if files else "py3-none-any"
    stem = f"{re.sub(r'[-_.]+', '_', name)}-{version}"
    texts = {
        f"{stem}.dist-info/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n",
        f"{stem}.dist-info/WHEEL": f"Wheel-Version: 1.0\nGenerator: wheelkiln\nRoot-Is-Purelib: false\nTag: {tag}\n",
    }

    Path(folder).mkdir(parents=True, exist_ok=True)
    manifest = io.StringIO()
    rows = csv.writer(manifest)
    with zipfile.ZipFile(str(Path(folder, f"{stem}-{tag}.whl")), "w") as wheel:
        for path in [*files, *texts]:
            content = files[path].read_bytes() if path in files else texts[path].encode()
            entry = zipfile.ZipInfo(path)
            entry.external_attr = (files[path].stat().st_mode if path in files else 0o100644) << 16
            wheel.writestr(entry, content)
            digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")
            rows.writerow([path, f"sha256={digest}", len(content)])
        rows.writerow([f"{stem}.dist-info/RECORD", "", ""])
        wheel.writestr(f"{stem}.dist-info/RECORD", manifest.getvalue())


if __name__ == "__main__":
    main(*sys.argv[1:])
