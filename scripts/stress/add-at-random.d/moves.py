"""Usage: moves.py WHEELKILN COUNT SEED, in a folder with `index` and the small file system `disk`."""

import collections
import json
import os
import random
import shutil
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import packages
from packages import FOLDER, HEADERS, INDEX, OPTIONAL, TOP

WHEELKILN, COUNT, SEED = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
DISK = TOP / "disk"
VENV = DISK / "venv"
PYTHON = str(VENV / "bin/python")
RELEASED, NAMES = ["alpha", "beta"], ["alpha", "beta", "gamma"]
Process = subprocess.Popen[str]

REPORT = """import importlib, importlib.metadata as m, json
names = [d.name for d in m.distributions()]
assert len(names) == len(set(names)), names
print(json.dumps({name: getattr(importlib.import_module(name), "inputs", None) for name in names}))
"""


def run(*command: str) -> str:
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(f"error: {' '.join(command)} failed in {TOP}\n{done.stdout}{done.stderr}")
    return done.stdout


def installed() -> dict[str, list[int] | None]:
    """Imports every package, and returns the inputs that each extension was built from."""
    run("uv", "pip", "check", "-p", PYTHON)
    found: dict[str, list[int] | None] = json.loads(run(PYTHON, "-I", "-B", "-c", REPORT))
    return found


def spec(name: str) -> str:
    return name if name in RELEASED else str(FOLDER)


def start(*arguments: str) -> Process:
    command = [WHEELKILN, "add", *arguments, "--into", str(VENV), "--cache", str(DISK / "cache")]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


class Moves:
    def __init__(self) -> None:
        self.random = random.Random(SEED)
        self.versions = {"alpha": 1, "beta": 1, "gamma": 1}
        self.edit, self.tables, self.header = 0, 1, 1
        self.clean_wheels: dict[tuple[str, tuple[int, ...]], bytes] = {}
        self.outcomes = collections.Counter[str]()
        self.seconds_of_add = 2.0

        packages.publish_dependencies()
        for name in RELEASED:
            packages.publish_sdist(name, 1)
        packages.write_project(FOLDER, "gamma", 1)
        HEADERS.mkdir()
        self.change_header()
        run("uv", "venv", "--no-project", "-p", sys.executable, str(VENV))
        run("uv", "pip", "install", "-p", PYTHON, "setuptools", "wheel", "tables==1")

    def inputs(self, name: str) -> list[int]:
        return [self.versions[name], 0 if name in RELEASED else self.edit, self.tables, self.header, OPTIONAL.exists()]

    def clean_wheel(self, name: str) -> bytes:
        key = (name, tuple(self.inputs(name)))
        if key not in self.clean_wheels:
            shutil.rmtree("clean", ignore_errors=True)
            folders = [f"--{folder}=clean/{folder}" for folder in ("work", "out", "cache")]
            wheel = run(WHEELKILN, "build", spec(name), f"--against={VENV}", "--no-compiler-cache", *folders)
            self.clean_wheels[key] = Path(wheel.strip()).read_bytes()
        return self.clean_wheels[key]

    def finish(self, process: Process, name: str) -> Path:
        """Waits for an `add` that must succeed, and returns the path that it printed."""
        wheel, messages = process.communicate()
        if process.returncode:
            sys.exit(f"error: add {name} ended with {process.returncode} in {TOP}\n{messages}")
        self.outcomes["from the cache"] += "was built before" in messages
        return Path(wheel.strip())

    def compare(self, name: str, wheel: Path | None) -> None:
        if (found := installed().get(name)) != self.inputs(name):
            sys.exit(f"error: {name} was built from {found}, and not {self.inputs(name)}, in {TOP}")
        if wheel is None:
            return
        if wheel.read_bytes() != self.clean_wheel(name):
            Path(wheel.name).write_bytes(self.clean_wheel(name))
            subprocess.run([WHEELKILN, "diff", wheel.name, wheel], check=False)
            sys.exit(f"error: {wheel} is not the clean build's {TOP / wheel.name}")
        with zipfile.ZipFile(wheel) as archive:
            site = next(VENV.glob("lib/*/site-packages"))
            for member in archive.namelist():
                if not member.endswith("/RECORD") and (site / member).read_bytes() != archive.read(member):
                    sys.exit(f"error: {site / member} is not as in {wheel}")

    def add(self) -> None:
        name, began = self.random.choice(NAMES), time.monotonic()
        wheel = self.finish(start(spec(name)), name)
        self.seconds_of_add = time.monotonic() - began
        self.compare(name, wheel)

    def add_editable(self) -> None:
        self.finish(start("-e", str(FOLDER)), "gamma")
        # What it leaves in the folder is a part of the source from now on.
        self.clean_wheels = {key: wheel for key, wheel in self.clean_wheels.items() if key[0] != "gamma"}
        self.compare("gamma", None)

    def add_two(self) -> None:
        names = self.random.choices(NAMES, k=2)
        processes = [start(spec(name)) for name in names]
        for name, wheel in [(name, self.finish(process, name)) for name, process in zip(names, processes, strict=True)]:
            self.compare(name, wheel)

    def interrupt(self, name: str, process: Process, before: dict[str, list[int] | None], how: str) -> None:
        """The environment must be as it was, or complete."""
        messages = process.communicate()[1]
        now, complete = installed(), {**before, "bulk": None, name: self.inputs(name)}
        if now != complete and (now != before or process.returncode == 0):
            sys.exit(f"error: after {how} the environment has {now}, and had {before}, in {TOP}\n{messages}")
        self.outcomes[f"stopped by {how}"] += process.returncode != 0

    def kill(self) -> None:
        name, before = self.random.choice(NAMES), installed()
        process = start(spec(name))
        # The install comes last, so late moments are favoured.
        time.sleep(self.seconds_of_add * 1.1 * self.random.random() ** 0.5)
        process.kill()
        self.interrupt(name, process, before, "KILL")

    def fill_disk(self) -> None:
        name, before, filler = self.random.choice(NAMES), installed(), DISK / "filler"
        with filler.open("wb") as file:
            os.posix_fallocate(file.fileno(), 0, shutil.disk_usage(DISK).free - self.random.randrange(12 << 20))
        self.interrupt(name, start(spec(name)), before, "a full disk")
        filler.unlink()

    def release(self) -> None:
        name = self.random.choice(RELEASED)
        self.versions[name] += 1
        packages.publish_sdist(name, self.versions[name])

    def edit_folder(self) -> None:
        self.edit += 1
        packages.write_project(FOLDER, "gamma", 1, self.edit)

    def change_dependency(self) -> None:
        self.tables = self.random.randint(1, 3)
        run("uv", "pip", "install", "-p", PYTHON, f"tables=={self.tables}")

    def change_header(self) -> None:
        self.header = self.header % 2 + 1
        (HEADERS / "site.h").write_text(f"#define SITE {self.header}\n")

    def toggle_optional_file(self) -> None:
        if OPTIONAL.exists():
            OPTIONAL.unlink()
        else:
            OPTIONAL.touch()

    def uninstall(self) -> None:
        names = self.random.choice([[name] for name in NAMES] + [[*NAMES, "bulk"]] * 2)
        run("uv", "pip", "uninstall", "-p", PYTHON, *names)
        if left := [path for name in names for path in VENV.glob(f"lib/*/site-packages/*{name}*")]:
            sys.exit(f"error: uninstalling left {left}")


def main() -> None:
    for name in [name for name in os.environ if name.startswith(("PIP_", "UV_", "WHEELKILN_", "VIRTUAL_ENV"))]:
        del os.environ[name]
    Path("uv.toml").write_text(f'no-index = true\nfind-links = ["{INDEX}"]\n')
    os.environ.update(
        CPATH=str(HEADERS),
        PIP_CONFIG_FILE=os.devnull,
        PIP_FIND_LINKS=str(INDEX),
        PIP_NO_INDEX="1",
        UV_CACHE_DIR=str(TOP / "uv"),
        UV_CONFIG_FILE=str(TOP / "uv.toml"),
        UV_PYTHON_DOWNLOADS="never",
    )
    moves = Moves()
    kinds = [moves.add, moves.add_editable, moves.add_two, moves.kill, moves.fill_disk, moves.uninstall, moves.release]
    kinds += [moves.edit_folder, moves.change_dependency, moves.change_header, moves.toggle_optional_file]
    kinds += [moves.add, moves.add, moves.kill]
    for number in range(COUNT):
        # Each round has every kind, so that a short run tries them all.
        if number % len(kinds) == 0:
            moves.random.shuffle(kinds)
        move = kinds[number % len(kinds)]
        print(f"{number + 1}: {move.__name__}")
        move()
        installed()
    print(f"ok: {COUNT} moves; " + ", ".join(f"{count} {what}" for what, count in sorted(moves.outcomes.items())))


if __name__ == "__main__":
    main()
