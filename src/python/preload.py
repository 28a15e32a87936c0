"""Loads the libraries of private prefixes just before a module that needs them is imported.

`wheelkiln install` puts this in an environment, with a .pth file that calls `install`.
"""

import os
import sys


class Preloader:
    def __init__(self, modules: "list[str]", libraries: "list[str]") -> None:
        self.modules, self.libraries = modules, libraries

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name in self.modules:
            import ctypes

            libraries, self.libraries = self.libraries, []
            for library in libraries:
                ctypes.CDLL(os.path.join(sys.prefix, library))


def install(modules: "list[str]", libraries: "list[str]") -> None:
    sys.meta_path.insert(0, Preloader(modules, libraries))
