"""Completes the packages that an installer has put in a folder of wheelkiln's, and lists what installing them changes.

    stage.py relocate SETTINGS   only corrects the paths in the packages of the environment that runs it
    stage.py list SETTINGS       is run by the user's environment, which it only reads

SETTINGS is JSON, as `plan/stage.rs` describes it.
"""

import base64
import csv
import glob
import hashlib
import io
import json
import os
import re
import shlex
import sys
import sysconfig
from importlib.metadata import PathDistribution
from pathlib import Path
from typing import Any, Dict, Iterable, List, Set

ROOT, SITE = Path(sys.prefix).resolve(), Path(sysconfig.get_path("platlib")).resolve()
# Names the component whose `add` installed the package.
MARK = "wheelkiln-added-with"
# Installers start a script with one line, or with three for a path that is long or has spaces.
SHEBANG = re.compile(rb"#!/bin/sh\n'''exec' .*\n' '''\n|#!.*\n")


def normalise(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def name_of(info: Path) -> str:
    return normalise(re.split(r"-\d", info.stem)[0])


def rows_of(info: Path) -> List[List[str]]:
    return [row for row in csv.reader((PathDistribution(info).read_text("RECORD") or "").splitlines()) if row]


def files_below(folder: Path) -> List[Path]:
    return [path for path in folder.rglob("*") if path.is_symlink() or path.is_file()]


def real(path: Path) -> Path:
    """Through the links among its folders, such as lib64. The file itself may be a link."""
    return path.parent.resolve() / path.name


class Staged:
    def __init__(self, info: Path) -> None:
        self.info, self.name = info, name_of(info)
        self.rows = {row[0]: row for row in rows_of(info) if os.path.lexists(info.parent / row[0])}
        self.sources = {path: info.parent / path for path in self.rows}

    def note(self, path: str, source: Path) -> None:
        """Lists a file in RECORD, so that an uninstall removes it."""
        self.rows[path], self.sources[path] = [path, "", ""], source
        if source.is_file():
            digest = hashlib.sha256()
            with source.open("rb") as file:
                for block in iter(lambda: file.read(1 << 20), b""):
                    digest.update(block)
            text = base64.urlsafe_b64encode(digest.digest()).decode().rstrip("=")
            self.rows[path][1:] = [f"sha256={text}", str(source.stat().st_size)]

    def write(self, path: str, content: bytes) -> None:
        file = self.info.parent / path
        mode = file.stat().st_mode if file.exists() else None
        # The old file may be a link into the installer's cache.
        file.unlink(missing_ok=True)
        file.write_bytes(content)
        if mode:
            file.chmod(mode)
        self.note(path, file)

    def save_record(self) -> None:
        path, text = f"{self.info.name}/RECORD", io.StringIO()
        csv.writer(text, lineterminator="\n").writerows({**self.rows, path: [path, "", ""]}.values())
        self.write(path, text.getvalue().encode())

    def relocate(self, settings: Dict[str, Any]) -> None:
        """Where a text file names what the build saw through the work folder, names the real thing."""
        record, places = self.info / "wheelkiln-record.json", settings["places"]
        if not places or not record.exists():
            return
        component = json.loads(record.read_bytes())["component"]["recipe"]["name"]
        inside = os.fsencode(f"/components/{component}/")
        work, cache = (re.escape(os.fsencode(settings[key])) for key in ("work", "cache"))
        # A dependency, or a wheel from the cache, had another work folder.
        start = rb"(?:%s|(?:%s)?/[^\s\"':;,=]*)%s" % (work, cache, re.escape(inside))
        pattern = re.compile(start + rb"(%s)(?![\w.+-])" % os.fsencode("|".join(map(re.escape, places))))
        for path, source in list(self.sources.items()):
            with source.open("rb") as file:
                content = file.read(4096)
                content = b"" if b"\0" in content else content + file.read()
            if inside in content and b"\0" not in content and not path.startswith(self.info.name):
                self.write(path, pattern.sub(lambda found: os.fsencode(places[os.fsdecode(found[1])]), content))

    def correct_scripts(self, prefix: Path) -> None:
        """An installer names the interpreter of the environment that it fills."""
        python = str(ROOT / "bin/python")
        is_plain = len(python) < 120 and " " not in python
        start = f"#!{python}\n" if is_plain else f"#!/bin/sh\n'''exec' {shlex.quote(python)} \"$0\" \"$@\"\n' '''\n"
        for path in [path for path in self.sources if path.startswith("../../../bin/")]:
            content = self.sources[path].read_bytes()
            found = SHEBANG.match(content)
            if found and os.fsencode(prefix) in found[0]:
                self.write(path, os.fsencode(start) + content[found.end() :])

    def forget_wheels_path(self) -> None:
        """`pip freeze` would print the path of a wheel in one user's cache, and not its version."""
        path = f"{self.info.name}/direct_url.json"
        if (self.info / "wheelkiln-record.json").exists() and path in self.rows:
            del self.rows[path], self.sources[path]

    def requires(self) -> List[str]:
        return [normalise(re.split(r"[^\w.-]", line)[0]) for line in PathDistribution(self.info).requires or []]


def staged_in(prefix: Path) -> Dict[str, Staged]:
    return {name_of(info): Staged(info) for info in sorted(prefix.glob("lib*/*/site-packages/*.dist-info"))}


def in_order(packages: Dict[str, Staged], names: Iterable[str], seen: Set[str]) -> List[Staged]:
    """Each package after those that it requires."""
    ordered = []
    for name in names:
        if name in packages and name not in seen:
            seen.add(name)
            ordered += [*in_order(packages, packages[name].requires(), seen), packages[name]]
    return ordered


def installed_files(info: Path, installed: List[Path]) -> Set[Path]:
    """What an uninstall would remove, except for files that another package has too."""
    package = PathDistribution(info)
    shared = {row[0] for other in installed if name_of(other) != name_of(info) for row in rows_of(other)}
    paths = [SITE / row[0] for row in rows_of(info) if row[0] not in shared]
    # An egg-info may list its files, or only its modules.
    paths += [info / line for line in (package.read_text("installed-files.txt") or "").splitlines()]
    if not paths and not package.read_text("RECORD"):
        tops = set((package.read_text("top_level.txt") or "").split())
        for top in tops - {path.partition("/")[0] for path in shared}:
            paths += [*files_below(SITE / top), *SITE.glob(glob.escape(top) + ".*")]
    paths += [info, *files_below(info)]
    for path in [path for path in paths if path.suffix == ".py"]:
        paths += path.parent.glob(f"__pycache__/{glob.escape(path.stem)}.*.pyc")
    files = {real(path) for path in paths if path.is_symlink() or path.is_file()}
    return {path for path in files if ROOT in path.parents or SITE in path.parents}


def without_develop_path(link: Path, prefix: Path) -> Dict[str, str]:
    """`setup.py develop` has put its folder in a file that such installs share."""
    shared, folder = SITE / "easy-install.pth", link.read_text().partition("\n")[0]
    if not shared.exists():
        return {}
    lines = [line for line in shared.read_text().splitlines() if (SITE / line).resolve() != (SITE / folder).resolve()]
    (prefix / shared.name).write_text("".join(line + "\n" for line in lines))
    return {str(shared): str(prefix / shared.name)}


def unlisted_preload(name: str) -> Set[Path]:
    """Release 0.1 listed these files in no RECORD, and its packages shared one module."""
    starts = set(SITE.glob("wheelkiln_preload_*.pth"))
    own = {path for path in starts if normalise(path.stem) == f"wheelkiln-preload-{name}"}
    if any("import wheelkiln_preload;" in path.read_text() for path in starts - own):
        return own
    return {*own, *SITE.glob("wheelkiln_preload.py"), *SITE.glob("__pycache__/wheelkiln_preload.*.pyc")}


def list_changes(settings: Dict[str, Any]) -> List[Dict[str, Any]]:
    prefix, changes = Path(settings["prefix"]), []
    installed = [path for path in SITE.iterdir() if path.suffix in (".dist-info", ".egg-info", ".egg-link")]
    libraries = {path.name: path for folder in settings["libraries"] for path in Path(folder).glob("*/")}
    if settings["shared"]:
        # The libraries of a whole profile belong to no one package.
        top = Path(settings["shared"])
        new = {str(real(ROOT / path.relative_to(top))): str(path) for path in files_below(top)}
        folders = [ROOT / folder.relative_to(top) for folder in top.glob("wheelkiln/*")]
        changes.append({"new": new, "old": [str(real(path)) for folder in folders for path in files_below(folder)]})

    packages = staged_in(prefix)
    for package in in_order(packages, packages, set()):
        copies = [info for info in installed if name_of(info) == package.name]
        if copies and settings["replaces"] is not None and package.name not in settings["replaces"]:
            if any(info.name == package.info.name for info in copies):
                continue
            sys.exit(f"error: another version of {package.name} has been installed since the wheel was checked")
        package.relocate(settings)
        package.correct_scripts(prefix)
        new, old = {}, {path for info in copies for path in installed_files(info, installed)}
        for link in [info for info in copies if info.suffix == ".egg-link"]:
            new.update(without_develop_path(link, prefix))
        if settings["component"]:
            old |= unlisted_preload(package.name)
            package.write(f"{package.info.name}/{MARK}", settings["component"].encode())
            package.forget_wheels_path()
        if settings["note"] and package.name in settings["replaces"]:
            package.write(f"{package.info.name}/wheelkiln-added.json", Path(settings["note"]).read_bytes())
        if settings["editable"] and package.name in settings["replaces"]:
            origin = {"url": Path(settings["editable"]).as_uri(), "dir_info": {"editable": True}}
            package.write(f"{package.info.name}/direct_url.json", json.dumps(origin).encode())
        for path in files_below(libraries[package.name]) if package.name in libraries else []:
            package.note(os.path.relpath(real(ROOT / path.relative_to(libraries[package.name])), SITE), path)
        package.save_record()
        for row, source in package.sources.items():
            # site-packages may be a link to another disk.
            place = os.path.normpath(Path(sysconfig.get_path("platlib"), row))
            new[str(real(Path(place)))] = str(source)
        changes.append({"new": new, "old": sorted(map(str, old))})
    return changes


def main() -> None:
    settings = json.loads(sys.argv[2])
    if sys.argv[1] == "relocate":
        for package in staged_in(ROOT).values():
            package.relocate(settings)
    else:
        changes = {"site": str(SITE), "packages": list_changes(settings)}
        Path(settings["changes"]).write_text(json.dumps(changes), encoding="utf-8")


if __name__ == "__main__":
    main()
