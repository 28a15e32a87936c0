"""A setuptools plugin for torch's extensions that were written without ninja, which wheelkiln always provides.

ninja compiles in the build folder, so a relative path would no longer start at the project.
"""

import os
import re
import sys
from typing import Any, Callable, List

PATH_OPTION = re.compile(r"(-I|-isystem=?|-iquote|-idirafter|-include|--include-path=?|--pre-include=?)(.*)")


def install(_distribution: object) -> None:
    builder = getattr(sys.modules.get("torch.utils.cpp_extension"), "BuildExtension", None)
    if builder and not hasattr(builder, "wheelkiln_has_full_paths"):
        builder.wheelkiln_has_full_paths = True
        builder.build_extensions = with_full_paths(builder.build_extensions)
        if ("WHEELKILN_NINJA", "off") in dict(os.environ).items():
            builder.use_ninja = property(lambda self: False, lambda self, value: None)


def full(path: str) -> str:
    """A path that leads nowhere from the project may have been written for the build folder."""
    return os.path.abspath(path) if os.path.exists(path) else path


def make_full(words: List[str]) -> None:
    for index, word in enumerate(words):
        option = PATH_OPTION.fullmatch(str(word))
        if option and option[2]:
            words[index] = option[1] + full(option[2].strip())
        elif option and index + 1 < len(words):
            words[index + 1] = full(words[index + 1])


def with_full_paths(build_extensions: Callable[[Any], None]) -> Callable[[Any], None]:
    def build(self: Any) -> None:
        if self.use_ninja:
            make_full(getattr(self.compiler, "compiler_so", []))
            for extension in self.extensions:
                extension.include_dirs = [full(os.fspath(folder)) for folder in extension.include_dirs]
                options = extension.extra_compile_args
                for words in options.values() if isinstance(options, dict) else [options]:
                    if isinstance(words, list):
                        make_full(words)
        build_extensions(self)

    return build
