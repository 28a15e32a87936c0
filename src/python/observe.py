"""Lists the files from which a build imports modules, and the places where it looks for one in vain.

It is on PYTHONPATH as `sitecustomize`, so that every Python that the build starts runs it.
"""

import os
import sys
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import module_from_spec

LIST = os.environ.get("WHEELKILN_IMPORTS")
STANDARD_LIBRARY = os.path.dirname(os.__file__)


def note(paths: "list[str]") -> None:
    paths = [path for path in paths if "-packages" in path or not path.startswith(STANDARD_LIBRARY)]
    lines = os.fsencode("".join(path + "\n" for path in paths if os.path.isabs(path)))
    if LIST and lines:
        with open(LIST, "ab", buffering=0) as file:
            file.write(lines)


def normalise(name: str) -> str:
    return name.lower().replace("-", "_").replace(".", "_")


class Observer:
    def find_spec(self, name: str, path: "list[str] | None" = None, target: None = None) -> "ModuleSpec | None":
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:  # type: ignore[arg-type]
            spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec:
                note([spec.origin or ""])
                return spec
        last = name.rpartition(".")[2]
        note([os.path.join(folder, last + ending) for folder in path or sys.path for ending in ("", ".py")])
        return None

    def find_distributions(self, context: object = None) -> "list[None]":
        """Notes the package whose metadata is asked for by name, and leaves the answer to the other finders."""
        name = normalise(getattr(context, "name", None) or "")
        for folder in filter(os.path.isdir, sys.path if name else []):
            found = [entry for entry in os.listdir(folder) if normalise(entry.partition("-")[0]) == name]
            infos = [os.path.join(folder, entry, "METADATA") for entry in found if entry.endswith(".dist-info")]
            note(infos or [os.path.join(folder, name), os.path.join(folder, name + ".py")])
        return []


def run_hidden_sitecustomize() -> None:
    spec = PathFinder.find_spec("sitecustomize", [path for path in sys.path if path != os.path.dirname(__file__)])
    if spec and spec.loader:
        spec.loader.exec_module(module_from_spec(spec))


run_hidden_sitecustomize()
sys.meta_path.insert(0, Observer())  # type: ignore[arg-type]
