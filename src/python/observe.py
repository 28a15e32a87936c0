"""Lists the modules, libraries and variables that a build's Python code asks for, whether it finds them or not.

A .pth file starts it in the build's own environment, even under `python -I`. It is also on PYTHONPATH as
`sitecustomize`, for the programs of the user's environment. wheelkiln appends a call of `start`.
"""

import gc
import os
import sys
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import module_from_spec

STANDARD_LIBRARY = os.path.dirname(os.__file__)


def normalise(name: str) -> str:
    return name.lower().replace("-", "_").replace(".", "_")


def is_called_by(function: str) -> bool:
    frame = sys._getframe()
    while frame.f_back and frame.f_code.co_name != function:
        frame = frame.f_back
    return frame.f_code.co_name == function


def is_called_by_project() -> bool:
    """Whether the nearest caller outside `os` and its base classes is in no installed package."""
    frame = sys._getframe(2)
    while frame.f_back and frame.f_globals.get("__name__") in ("os", "collections.abc", "_collections_abc"):
        frame = frame.f_back
    file = frame.f_code.co_filename
    return "-packages" not in file and not file.startswith((STANDARD_LIBRARY, "<frozen"))


class WheelkilnObserver:
    def __init__(self, list_path: str) -> None:
        self.list_path = list_path

    def note(self, paths: "list[str]") -> None:
        paths = [path for path in paths if "-packages" in path or not path.startswith(STANDARD_LIBRARY)]
        self.write("i", [path for path in paths if os.path.isabs(path)])

    def write(self, kind: str, names: "list[str]") -> None:
        if names:
            with open(self.list_path, "ab", buffering=0) as file:
                file.write(os.fsencode("".join(f"{kind}0 {name}\0" for name in names)))

    def note_library(self, event: str, arguments: "tuple[object, ...]") -> None:
        if event == "ctypes.dlopen" and isinstance(arguments[0], str):
            self.write("i" if os.path.isabs(arguments[0]) else "l", [arguments[0]])

    def watch_variables(self) -> None:
        """No reading of a project's files finds a name that its code puts together."""
        get = os._Environ.__getitem__

        def get_and_note(variables: "os._Environ[str]", name: str) -> str:
            kind = "v"
            try:
                value, kind = get(variables, name), "V"
                return value
            finally:
                if is_called_by_project():
                    self.write(kind, [os.fsdecode(name)])

        os._Environ.__getitem__ = get_and_note  # type: ignore[method-assign, assignment]

    def find_spec(self, name: str, path: "list[str] | None" = None, target: None = None) -> "ModuleSpec | None":
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:  # type: ignore[arg-type]
            spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec:
                self.note([spec.origin or ""])
                return spec
        last = name.rpartition(".")[2]
        self.note([os.path.join(folder, last + ending) for folder in path or sys.path for ending in ("", ".py")])
        return None

    def find_distributions(self, context: object = None) -> "list[None]":
        """Notes whose metadata is asked for, and leaves the answer to the other finders."""
        name = normalise(getattr(context, "name", None) or "")
        # Every setuptools build lists the entry points, and wheelkiln compares the plugins among those itself.
        if not name and not is_called_by("entry_points"):
            self.note(sys.path)
        for folder in filter(os.path.isdir, sys.path if name else []):
            found = [entry for entry in os.listdir(folder) if normalise(entry.partition("-")[0]) == name]
            infos = [os.path.join(folder, entry, "METADATA") for entry in found if entry.endswith(".dist-info")]
            self.note(infos or [os.path.join(folder, name), os.path.join(folder, name + ".py")])
        return []


def run_hidden_sitecustomize() -> None:
    spec = PathFinder.find_spec("sitecustomize", [path for path in sys.path if path != os.path.dirname(__file__)])
    if spec and spec.loader:
        spec.loader.exec_module(module_from_spec(spec))


def refuse_ready_wheel(event: str, arguments: "tuple[str, ...]") -> None:
    """Many a setup.py downloads a wheel if its project has one, and compiles only if the server has none."""
    if event == "urllib.Request" and arguments[0].partition("?")[0].endswith(".whl"):
        import io
        from email.message import Message
        from urllib.error import HTTPError

        print("wheelkiln: note: it asked for a ready wheel, and was told that there is none", file=sys.stderr)
        raise HTTPError(arguments[0], 404, "wheelkiln builds from source", Message(), io.BytesIO())


def start(list_path: str) -> None:
    if __name__ == "sitecustomize":
        run_hidden_sitecustomize()
    if all(type(finder).__name__ != WheelkilnObserver.__name__ for finder in sys.meta_path):
        # Importing torch makes many objects, and collecting among them so often is a good part of its time.
        gc.set_threshold(100_000)
        observer = WheelkilnObserver(list_path)
        sys.meta_path.insert(0, observer)  # type: ignore[arg-type]
        observer.watch_variables()
        sys.addaudithook(observer.note_library)
        sys.addaudithook(refuse_ready_wheel)
