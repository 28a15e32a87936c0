"""Loads the libraries of private prefixes and of the GPU toolkit just before a module that needs them is imported.

wheelkiln puts this in an environment as a package, with a .pth file that calls `install`.
"""

import os
import sys


def is_loaded(soname: str) -> bool:
    import ctypes

    try:
        return bool(ctypes.CDLL(soname, os.RTLD_NOLOAD))
    except OSError:
        return False


def load(library: str) -> "str | None":
    """Returns the path that it has loaded."""
    import ctypes
    import glob

    # The published torch brings NVIDIA's libraries as packages, and must get those and not the toolkit's.
    site, name = glob.escape(os.path.dirname(os.path.dirname(__file__))), glob.escape(os.path.basename(library))
    is_toolkits = os.path.isabs(library) or "/toolchain-" in library
    packaged = glob.glob(os.path.join(site, "nvidia", "*", "lib", name)) if is_toolkits else []
    # Each package has its own copy of a downloaded toolchain's library, and a process must get only one.
    if is_toolkits and is_loaded(os.path.basename(library)):
        return None
    # Another environment may expose this one's packages, as a build's does, and then `sys.prefix` is the other's.
    own_prefix = os.path.realpath(os.path.join(os.path.dirname(__file__), *[os.pardir] * 4))
    copies = [os.path.join(prefix, library) for prefix in (sys.prefix, own_prefix)]
    path = next(filter(os.path.exists, packaged + copies), copies[0])
    try:
        ctypes.CDLL(path)
    except OSError:
        # On another node the loader may find the library elsewhere, and it says so if it does not.
        return None
    return path


def show_to_children(folder: str) -> None:
    listed = [each for each in os.environ.get("LD_LIBRARY_PATH", "").split(":") if each]
    # A conda environment's folder would replace the system's libraries in every program.
    if folder not in listed and not os.path.exists(os.path.join(folder, "libstdc++.so.6")):
        os.environ["LD_LIBRARY_PATH"] = ":".join([*listed, folder])


class Preloader:
    def __init__(self, modules: "list[str]", libraries: "list[str]", has_programs: bool) -> None:
        self.modules, self.libraries, self.has_programs = modules, libraries, has_programs

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name in self.modules:
            libraries, self.libraries = self.libraries, []
            for path in map(load, libraries):
                if path and self.has_programs:
                    show_to_children(os.path.dirname(path))


def install(modules: "list[str]", libraries: "list[str]", has_programs: bool = False) -> None:
    sys.meta_path.insert(0, Preloader(modules, libraries, has_programs))
