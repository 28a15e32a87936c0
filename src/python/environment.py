"""Describes the environment that runs it, as JSON. It does not import torch, which takes seconds."""

import hashlib
import importlib.metadata
import importlib.util
import json
import os
import platform
import re
import runpy
import site
import sys
import sysconfig
from pathlib import Path
from typing import Any, Dict, List, Optional
from urllib.parse import unquote, urlparse

# Build back ends load the entry points of these groups by themselves.
PLUGIN_GROUP = re.compile(r"^\[(setuptools|distutils|egg_info|hatch|pdm|poetry|scikit|cmake)", re.MULTILINE)
# These change nothing that a build could find.
HARMLESS_PTH = ("_virtualenv.", "distutils-precedence.", "wheelkiln_preload_")


def files_digest(folder: Path) -> str:
    """The same for every copy of one wheel. A torch that was built in place has no RECORD to go by."""
    records = folder.parent.glob("torch-*.dist-info/RECORD")
    rows = [
        row
        for record in records
        for row in record.read_text(encoding="utf-8").splitlines()
        if row.startswith("torch/lib/")
    ]
    if not any(".so" in row and "sha256=" in row for row in rows):
        rows = [f"{path.name} {path.stat().st_size} {path.stat().st_mtime_ns}" for path in folder.glob("lib/*.so")]
    return hashlib.sha256("\n".join(sorted(row for row in rows if "__pycache__" not in row)).encode()).hexdigest()


def torch() -> Optional[Dict[str, Any]]:
    spec = importlib.util.find_spec("torch")
    if spec is None or spec.origin is None:
        return None
    folder = Path(spec.origin).parent
    try:
        facts = runpy.run_path(str(folder / "version.py"))
        release = facts["__version__"].partition("+")[0]
    except Exception as error:
        sys.exit(f"its torch is damaged, and does not tell its version: {error!r}")
    gpu, toolkit = ("rocm", facts["hip"]) if facts.get("hip") else ("cuda", facts.get("cuda"))
    numbers = [int(number) for number in toolkit.split(".")[:2]] if toolkit else None
    return {"release": release, "gpu": gpu if toolkit else "none", "toolkit": numbers, "digest": files_digest(folder)}


def markers() -> Dict[str, str]:
    version = "{}.{}.{}".format
    return {
        "implementation_name": sys.implementation.name,
        "implementation_version": version(*sys.implementation.version),
        "os_name": os.name,
        "platform_machine": platform.machine(),
        "platform_python_implementation": platform.python_implementation(),
        "platform_release": platform.release(),
        "platform_system": platform.system(),
        "platform_version": platform.version(),
        "python_full_version": version(*sys.version_info),
        "python_version": "{}.{}".format(*sys.version_info),
        "sys_platform": sys.platform,
    }


def native_files() -> List[str]:
    """The headers and libraries that conda, or the user, has put in the environment."""
    if os.path.realpath(sys.prefix) in ("/usr", "/usr/local"):
        return []
    found = [path for pattern in ("include/*", "lib/*.so*", "lib/*.a") for path in Path(sys.prefix).glob(pattern)]
    kept = [path for path in found if not path.name.startswith(("python", "libpython")) and path.name != "site"]
    return sorted(str(path.relative_to(sys.prefix)) for path in kept)


def main() -> None:
    own = sysconfig.get_path("platlib")
    others = [*os.environ["PYTHONPATH"].split(":"), site.getusersitepackages(), *site.getsitepackages()]
    # A .pth file may add the packages of another environment.
    others += [folder for folder in sys.path if folder.endswith("-packages") and any(Path(folder).glob("*.dist-info"))]
    sites = [folder for folder in [*sys.path, own] if folder in (own, *map(os.path.abspath, filter(None, others)))]
    sites = list(dict.fromkeys(map(os.path.realpath, sites)))
    added: Dict[str, str] = {}
    packages: Dict[str, str] = {}
    editable: Dict[str, str] = {}
    startup = [path for folder in sites for path in Path(folder).glob("*.pth")]
    hooks = {path.name: path.read_text(errors="replace") for path in startup if not path.name.startswith(HARMLESS_PTH)}
    for package in importlib.metadata.distributions():
        metadata = package.metadata
        if metadata and metadata["Name"] and metadata["Version"]:
            name = re.sub(r"[-_.]+", "-", metadata["Name"]).lower()
            packages.setdefault(name, metadata["Version"])
            if PLUGIN_GROUP.search(package.read_text("entry_points.txt") or ""):
                hooks.setdefault(name, metadata["Version"])
            added_with = package.read_text("wheelkiln-added-with")
            if added_with:
                added[name] = added_with
            origin = json.loads(package.read_text("direct_url.json") or "{}")
            if origin.get("dir_info", {}).get("editable"):
                editable[name] = unquote(urlparse(origin["url"]).path)
    facts: Dict[str, Any] = {"root": sys.prefix, "abi": sysconfig.get_config_var("SOABI"), "markers": markers()}
    facts.update({"site": os.path.realpath(own), "sites": sites, "added": added, "native": native_files()})
    print(json.dumps({**facts, "packages": packages, "editable": editable, "hooks": hooks, "torch": torch()}))


if __name__ == "__main__":
    main()
