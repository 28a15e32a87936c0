"""Sets reruns against clean builds. Arguments: the program, the number of changes, and the seed."""

import contextlib
import json
import os
import random
import shutil
import signal
import subprocess
import sys
import time
import zipfile
from collections import Counter
from pathlib import Path

from project import KINDS, REQUIRED, SYSTEMS, TARGETS, State, compile_inputs, files


class Trial:
    """One build system's project, in the current folder."""

    def __init__(self, system: str, chance: random.Random) -> None:
        self.system, self.chance = system, chance
        self.states: list[State] = [{name: 100 if name in REQUIRED else None for name in sum(KINDS.values(), [])}]
        self.written: dict[str, bytes] = {}
        self.build_seconds = 0.0
        self.compiled: set[str] = set()
        # The index of the state that the last finished build had.
        self.last_built: int | None = None

    def change(self) -> str:
        state, kind = dict(self.states[-1]), self.chance.choice(list(KINDS))
        name, roll = self.chance.choice(KINDS[kind]), self.chance.random()
        earlier = [other[name] for other in self.states if other[name] != state[name]]
        # Numbers have three digits, so that an edit keeps a file's size.
        number = self.chance.choice([number for number in range(100, 1000) if number != state[name]])
        if earlier and roll < 0.3:
            verb, state[name] = "revert", earlier[-1]
        elif state[name] is not None and name not in REQUIRED and roll < 0.6:
            verb, state[name] = "delete", None
        else:
            verb, state[name] = "add" if state[name] is None else "edit", number
        self.states.append(state)
        self.write()
        return f"{verb} {kind}"

    def write(self) -> None:
        wanted = files(self.system, self.states[-1])
        for name in self.written.keys() - wanted.keys():
            Path(name).unlink()
        for name, content in wanted.items():
            if self.written.get(name) != content:
                Path(name).parent.mkdir(parents=True, exist_ok=True)
                Path(name).write_bytes(content)
                # `cp -p`, tar and package managers leave a changed file with an old time.
                if self.chance.random() < 0.5:
                    os.utime(name, (1e9, 1e9))
        self.written = wanted

    def start(self, folder: str, *options: str) -> "subprocess.Popen[str]":
        folders = [f"--{name}={folder}/{name}" for name in ("work", "out", "cache")]
        command = [sys.argv[1], "build", "--json", "--python", sys.executable, *folders, *options]
        command.append(f"--arch={TARGETS.get(self.system, 'cpu')}")
        with open("log", "w") as log:
            return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, text=True)

    def build(self, folder: str, *options: str) -> Path:
        build, self.compiled = self.start(folder, *options), set()
        for event in map(json.loads, build.communicate()[0].splitlines()):
            if event["event"] == "step-finished" and event["step"] == "build":
                self.build_seconds = event["seconds"]
            elif event["event"] == "compiled" and event["work"] == "compile" and not event["cached"]:
                self.compiled.add(Path(event["inputs"][0]).name)
        if build.returncode:
            sys.exit(f"error: a build ended with status {build.returncode}; see {Path('log').resolve()}")
        [wheel] = Path(folder, "out").glob("*.whl")
        return wheel

    def stop_midway(self) -> bool:
        """Returns whether the signal reached a running build."""
        build = self.start("rerun")
        assert build.stdout
        for event in map(json.loads, build.stdout):
            if event["event"] == "step-started" and event["step"] == "build":
                break
        time.sleep(self.chance.random() * self.build_seconds)
        build.send_signal(self.chance.choice([signal.SIGINT, signal.SIGTERM, signal.SIGKILL]))
        build.communicate()
        return build.returncode != 0

    def touched(self) -> set[str]:
        """The sources whose inputs have changed at any time since the last finished build."""
        first, *later = map(compile_inputs, self.states[self.last_built :])
        return {name for name in first if self.last_built is None or any(other[name] != first[name] for other in later)}

    def compare(self, history: list[str]) -> bytes:
        """Returns the compiled library."""
        for folder in ("clean/work", "clean/out"):
            shutil.rmtree(folder, ignore_errors=True)
        rerun = self.build("rerun")
        if needless := self.compiled - self.touched():
            sys.exit(
                f"error: {sorted(needless)} compiled for nothing after {', '.join(history[-3:])}; see {Path.cwd()}"
            )
        self.last_built = len(self.states) - 1
        clean = self.build("clean", "--no-compiler-cache")
        if not self.compiled >= {"a.c", "fixed.c"}:
            sys.exit(f"error: the clean build reported only the compiles {sorted(self.compiled)}; see {Path.cwd()}")
        if rerun.read_bytes() != clean.read_bytes():
            sys.exit(f"error: the rerun differs after {', '.join(history[-3:])}; see {Path.cwd()}")
        with zipfile.ZipFile(rerun) as wheel:
            [library] = [name for name in wheel.namelist() if name.endswith(".so")]
            return wheel.read(library)

    def run(self, count: int, tally: Counter[str]) -> None:
        self.write()
        history: list[str] = []
        library = self.compare(history)
        for _ in range(count):
            history.append(self.change())
            tally.update(history[-1].split(" ", 1))
            if self.chance.random() < 0.25:
                tally["stopped midway"] += self.stop_midway()
                # A stopped build is either resumed, or meets yet another change.
                history += ["stop"] + ([self.change()] if self.chance.random() < 0.5 else [])
            library, before = self.compare(history), library
            tally["changed the library"] += library != before


def main() -> None:
    count, chance = int(sys.argv[2]), random.Random(int(sys.argv[3]))
    tally: Counter[str] = Counter()
    for index, system in enumerate(SYSTEMS):
        Path(system).mkdir()
        with contextlib.chdir(system):
            Trial(system, chance).run((count + index) // len(SYSTEMS), tally)
        print(f"{system}: no difference, and no needless compile")
    if count and not tally["changed the library"]:
        sys.exit("error: no change reached the library, so nothing was shown")
    print(f"{count} reruns gave a clean build's bytes: {dict(sorted(tally.items()))}")


if __name__ == "__main__":
    main()
