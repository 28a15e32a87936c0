"""Makes the new environment that runs it a layer over the user's, which is only ever read.

    layer.py over (build | check | install) LINKS OWN SITE... [WHEEL...]
        shows the packages of each SITE here, except for what the wheels replace. OWN is one of the sites
    layer.py offer FOLDER DEPENDENCIES [--stop] (WHEEL | REQUIREMENT)...
        puts in FOLDER what the installer is to be given. With --stop, the installer can build no source
    layer.py pin FILE BUILD WHEEL...
        lists the versions that the wheels were compiled against in the environment BUILD, and must run with
    layer.py missing FILE IMPORTS DEPENDENCIES COMPANIONS WHEEL...
        lists what this layer holds and the user's environment lacks, and leaves the layer as that environment will be
    layer.py prune
        leaves only what has been installed here
    layer.py extras FILE EXTRAS WHEEL...
        writes the requirement for those extras of the wheels

uv does not follow .pth files, so each of the user's packages also gets a stub: its metadata, with no file to remove.
"""

import csv
import email
import filecmp
import importlib.metadata
import json
import os
import re
import shutil
import sys
import sysconfig
import zipfile
from importlib.metadata import Distribution
from pathlib import Path
from typing import Any, Dict, Iterable, List, Set

SITE = Path(sysconfig.get_path("platlib"))
STATE = Path(sys.prefix, "layer.json")
START = SITE / "zz_wheelkiln_layer.pth"
STOP = SITE / "00_wheelkiln_stop.pth"
# The compiler wrappers look for these programs in the layer, and pip must stay the layer's own.
OWN_TOOLS = {"cmake", "ninja", "pip"}
# Many wheels pack these by mistake, and nothing needs them.
STRAY = re.compile(r"(tests?|docs?|examples?|benchmarks?)/|(README|LICENSE)[^/]*$")
FROM_URL = re.compile(r"^(Requires-Dist: *)(([\w.-]+) *(?:\[[^]]*])?) *@ *(\S+)(.*)$", re.MULTILINE)


def normalise(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def packages_in(sites: Iterable[Any]) -> Dict[str, Distribution]:
    folders = [str(site) for site in sites]
    found: Dict[str, Distribution] = {}
    # A package that was installed in place may have its metadata in its source.
    linked = [link.read_text().splitlines()[0] for folder in folders for link in Path(folder).glob("*.egg-link")]
    for package in importlib.metadata.distributions(path=folders + linked):
        metadata = package.metadata
        if metadata and metadata["Name"] and metadata["Version"]:
            found.setdefault(normalise(metadata["Name"]), package)
    return found


def real_packages(site: Path) -> Dict[str, Distribution]:
    return {name: found for name, found in packages_in([site]).items() if found.read_text("INSTALLER") != "wheelkiln"}


def paths_of(package: Distribution) -> Set[str]:
    return {row[0] for row in csv.reader((package.read_text("RECORD") or "").splitlines()) if row}


def remove(package: Distribution) -> None:
    """For the layer's stubs and what `venv` has put there, which share no folder with another package."""
    for path in {SITE / path.partition("/")[0] for path in paths_of(package) if not path.startswith("..")}:
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)


def write_stub(name: str, package: Distribution, has_requirements: bool) -> None:
    metadata = package.metadata
    stub = SITE / f"{name.replace('-', '_')}-{metadata['Version']}.dist-info"
    stub.mkdir()
    # For a package that is added, only extras can ask for more than the user has chosen to install.
    extras = [f"Requires-Dist: {line}" for line in package.requires or [] if has_requirements or "extra ==" in line]
    extras += [f"Provides-Extra: {extra}" for extra in metadata.get_all("Provides-Extra") or []]
    lines = ["Metadata-Version: 2.1", f"Name: {metadata['Name']}", f"Version: {metadata['Version']}", *extras, ""]
    files = {
        "METADATA": "\n".join(lines),
        "INSTALLER": "wheelkiln",
        "entry_points.txt": package.read_text("entry_points.txt") or "",
    }
    files["RECORD"] = "".join(f"{stub.name}/{file},,\n" for file in [*files, "RECORD"])
    for file, text in files.items():
        (stub / file).write_text(text, encoding="utf-8")


def names_of(wheels: Iterable[Any]) -> Set[str]:
    return {normalise(Path(wheel).name.split("-")[0]) for wheel in wheels}


def package_of(line: str) -> str:
    return normalise(re.split(r"[^\w.-]", line)[0])


def required_by(package: Distribution) -> Dict[str, str]:
    """What it always requires from an index, by name, each as a line for a constraints file."""
    lines = [line for line in package.requires or [] if "extra ==" not in line and "@" not in line]
    return {package_of(line): re.sub(r"\[[^]]*]", "", line) for line in lines}


def write_lines(file: Any, lines: Iterable[Any]) -> None:
    Path(file).write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")


def over(purpose: str, links: str, own: str, *arguments: str) -> None:
    replaced = names_of(word for word in arguments if word.endswith(".whl"))
    sites = [word for word in arguments if not word.endswith(".whl")]
    # Through links, a compiler sees the same paths whichever environment is below.
    for number, site in enumerate(sites):
        Path(links, str(number)).symlink_to(site)
    seeded, constraints = packages_in([SITE]), []
    for name, package in packages_in(sites).items():
        if name not in replaced and re.fullmatch(r"\d[\w.!+]*", package.version):
            constraints.append(f"{name}=={package.version}")
            constraints += [line for needed, line in required_by(package).items() if needed in replaced]
            # The layer's pip is what installs here.
            if name in seeded and name != "pip":
                remove(seeded.pop(name))
            if name not in seeded and (purpose != "build" or name not in OWN_TOOLS):
                write_stub(name, package, purpose == "install")
    write_lines(Path(sys.prefix, "installed.txt"), constraints)
    versions = {name: package.version for name, package in seeded.items()}
    STATE.write_text(json.dumps({"sites": sites, "own": own, "seeded": versions}), encoding="utf-8")
    write_lines(START, [f"import site; site.addsitedir({os.path.join(links, str(n))!a})" for n in range(len(sites))])


def state(key: str) -> Any:
    return json.loads(STATE.read_bytes())[key]


def offer_wheel(wheel: Path, folder: Path, provided: Set[str]) -> List[str]:
    """Returns the wheel's requirements that name a source which is yet to be built."""
    with zipfile.ZipFile(wheel) as archive:
        path = next(name for name in archive.namelist() if re.fullmatch(r"[^/]+\.dist-info/METADATA", name))
        text = archive.read(path).decode(errors="replace")
        # An installer takes no other copy for a requirement that has a URL.
        plain = FROM_URL.sub(lambda m: m[1] + m[2] + m[5] if normalise(m[3]) in provided else m[0], text)
        if plain == text:
            (folder / wheel.name).symlink_to(wheel)
        else:
            with zipfile.ZipFile(folder / wheel.name, "w") as copy:
                for entry in archive.infolist():
                    copy.writestr(entry, plain if entry.filename == path else archive.read(entry), zipfile.ZIP_STORED)
    return [f"{m[2]} @ {m[4]}{m[5].rstrip()}" for m in FROM_URL.finditer(plain) if ".whl" not in m[4]]


def offer(folder: str, dependencies: str, *arguments: str) -> None:
    Path(dependencies).mkdir(exist_ok=True)
    wheels = [*(Path(word) for word in arguments if word.startswith("/")), *Path(dependencies).glob("*.whl")]
    provided = {*packages_in(state("sites")), *names_of(wheels)}
    local = [word for word in arguments if " @" in word and not word.startswith("/")]
    local = [line for line in local if package_of(line) not in provided]
    write_lines(Path(folder, "local.txt"), local)
    sources = [line for wheel in wheels for line in offer_wheel(wheel, Path(folder), provided)]
    write_lines(Path(folder, "sources.txt"), [line for line in local if ".whl" not in line] + sources)
    if "--stop" in arguments:
        # Only a build back end is started in a project's folder.
        stop = f"runpy.run_path({os.path.abspath(__file__)!a})['stop']({os.path.join(folder, 'asked.txt')!a})"
        write_lines(STOP, [f"import os, runpy; any(map(os.path.exists, ['setup.py', 'pyproject.toml'])) and {stop}"])


def stop(file: str) -> None:
    """Ends the back end that an installer has started, and notes which release it was to build."""
    metadata = email.message_from_bytes(Path("PKG-INFO").read_bytes() if Path("PKG-INFO").exists() else b"")
    # Where an archive lacks that file, uv's folder has the name and version, and pip's the name.
    folder = re.search(r"/([^/]+)/(\d[^/]*)/[^/]+/src$|/([^/]+)_[0-9a-f]{32}$", os.getcwd())
    name, version = metadata["Name"], metadata["Version"]
    if folder and not name:
        name, version = folder[1] or folder[3], folder[2]
    with open(file, "a", encoding="utf-8") as asked:
        print(f"{name}=={version}" if version else name or "", file=asked)
    print(f"{name or 'a dependency'} has no wheel, and must be built against the environment", flush=True)
    os._exit(1)


def breaks_abi(name: str, built: str, package: Distribution) -> bool:
    """Whether code that was compiled against the version `built` may not run with this copy."""
    if name == "numpy":
        # Its headers target older releases too, but version 2 cannot load what was built for version 1.
        return built.startswith("1.") and not package.version.startswith("1.")
    has_headers = any(path.endswith((".h", ".hpp", ".cuh", ".pxd")) for path in paths_of(package))
    return has_headers and built != package.version and name not in ("cffi", "cython", "pybind11")


def pin(file: str, build: str, *wheels: str) -> None:
    users, own, pins = packages_in(state("sites")), real_packages(SITE), []
    for wheel in [own[name] for name in names_of(wheel for wheel in wheels if not wheel.endswith("-any.whl"))]:
        record = json.loads(wheel.read_text("wheelkiln-record.json") or "{}").get("component")
        if record:
            # A ready wheel may have been built against another environment.
            built = {name: version for name, version in record.get("against", {}).items() if name != "torch"}
            built.update({name: package["version"] for name, package in record.get("packages", {}).items()})
        else:
            found = real_packages(Path(build, SITE.relative_to(sys.prefix)))
            built = {name: package.version for name, package in found.items()}
        for name in set(built).intersection(map(package_of, wheel.requires or [])):
            if name in users and breaks_abi(name, built[name], users[name]):
                clash = f"{name} {built[name]}, and the environment has {users[name].version}"
                sys.exit(f"error: {wheel.metadata['Name']} asked to be compiled against {clash}")
            if name not in users and name in own and breaks_abi(name, built[name], own[name]):
                pins.append(f"{name}=={built[name]}")
    write_lines(file, pins)


def refuse_overwriting(name: str, package: Distribution, site: Path, users: Dict[str, Distribution]) -> None:
    own = paths_of(users[name]) if name in users else set()
    for path in sorted(paths_of(package) - own):
        is_needed = "__pycache__" not in path and not STRAY.match(path)
        if is_needed and (site / path).is_file() and not filecmp.cmp(SITE / path, site / path, shallow=False):
            owner = next((other for other, package in users.items() if path in paths_of(package)), None)
            # An old copy that lists no files may well own this one.
            if owner or own or name not in users:
                whose = f"belongs to {owner}" if owner else "is there already"
                sys.exit(f"error: {name} would replace {path}, which {whose}; uninstall or remove that first")


def requirement(name: str, package: Distribution) -> str:
    """The line that makes an installer take this very package again."""
    origin = json.loads(package.read_text("direct_url.json") or "{}")
    if not origin:
        return f"{name}=={package.version}"
    repository = origin.get("vcs_info")
    url = f"{repository['vcs']}+{origin['url']}@{repository['commit_id']}" if repository else origin["url"]
    return f"{name} @ {url}" + (f"#subdirectory={origin['subdirectory']}" if origin.get("subdirectory") else "")


def drop_seeded() -> None:
    """Removes what `venv` has put here, unless it is required and the user's environment lacks it."""
    real, users = real_packages(SITE), packages_in(state("sites"))
    required = {needed for package in real.values() for needed in required_by(package)}
    for name, version in state("seeded").items():
        if name in real and real[name].version == version and (name in users or name not in required):
            remove(real[name])


def link_all(folder: Path, into: Path, hidden: Set[Path], partly_hidden: Set[Path]) -> None:
    """Gives `into` a link for each thing in `folder` that it lacks."""
    for path in folder.iterdir():
        link = into / path.name
        if path in hidden or path.suffix in (".dist-info", ".egg-info") or path.name == "__pycache__":
            continue
        if path.is_dir() and not link.is_symlink() and (link.is_dir() or path in partly_hidden):
            link_all(path, link, hidden, partly_hidden)
        elif not os.path.lexists(link):
            into.mkdir(parents=True, exist_ok=True)
            link.symlink_to(path)


def merge(replaced: Dict[str, Distribution]) -> None:
    """Puts the user's files beside the layer's, where `$ORIGIN/..` finds them. The old copy is left out."""
    sites, own = state("sites"), Path(state("own"))
    hidden = {own / path for package in replaced.values() for path in paths_of(package)}
    for name, package in replaced.items():
        hidden.update(path for path in own.glob("wheelkiln_preload_*.pth") if normalise(path.stem[18:]) == name)
        if not paths_of(package):
            tops = (package.read_text("top_level.txt") or "").split()
            hidden.update(path for path in own.iterdir() if path.name.partition(".")[0] in tops)
    link_all(own, SITE, hidden, {folder for path in hidden for folder in path.parents})

    # A .pth file may name a folder from its own, and one that `setup.py develop` wrote names the old copy.
    old = {Path(str(package.locate_file(""))).resolve() for package in replaced.values()} - {own}
    for start in [start for start in SITE.glob("*.pth") if start.is_symlink()]:
        lines = start.read_text(errors="replace").splitlines()
        start.unlink()
        kept = [line if line.startswith(("import", "#")) else (own / line).resolve() for line in lines if line]
        write_lines(start, [line for line in kept if line not in old])
    lines, position = [], sites.index(str(own))
    for site in sites[:position]:
        move = f"sys.path.remove({site!a}); sys.path.insert(sys.path.index({str(SITE)!a}), {site!a})"
        lines.append(f"import site, sys; site.addsitedir({site!a}); {move}")
    write_lines(START, lines + [f"import site; site.addsitedir({site!a})" for site in sites[position + 1 :]])


def missing(file: str, imports: str, dependencies: str, companions: str, *wheels: str) -> None:
    STOP.unlink(missing_ok=True)
    drop_seeded()
    sites, own, built = state("sites"), state("own"), sorted(Path(dependencies).glob("*.whl"))
    users, real, names = packages_in(sites), real_packages(SITE), names_of([*wheels, *built])
    for name, package in packages_in(sites[: sites.index(own)]).items():
        if name in names:
            sys.exit(f"error: Python would still import the {name} in {package.locate_file('')}; uninstall that first")
    lacking = [name for name in real if name not in {*users, *names}]
    for name in [*lacking, *names]:
        refuse_overwriting(name, real[name], Path(own), users)
    write_lines(file, [requirement(name, real[name]) for name in lacking])
    # These are native code too, which the package itself may import only when it is used.
    compiled = [wheel for wheel in built if not wheel.name.endswith("-any.whl")]
    write_lines(imports, [*(name for name in companions.split() if name in lacking), *compiled])

    merge({name: package for name, package in packages_in([own]).items() if name in real})
    for libraries in filter(Path.is_dir, Path(dependencies).iterdir()):
        link_all(libraries, Path(sys.prefix), set(), set())


def prune() -> None:
    drop_seeded()
    for package in packages_in([SITE]).values():
        if package.read_text("INSTALLER") == "wheelkiln":
            remove(package)


def extras(file: str, names: str, *wheels: str) -> None:
    write_lines(file, [f"{name}[{names}]" for name in names_of(wheels)])


if __name__ == "__main__":
    COMMANDS: List[Any] = [over, offer, pin, missing, prune, extras]
    next(command for command in COMMANDS if command.__name__ == sys.argv[1])(*sys.argv[2:])
