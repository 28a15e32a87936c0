"""A setuptools plugin that ends a build before its first compile if a source file or header is missing.

It words its findings as a compiler would, so that they are diagnosed alike.
"""

import importlib
import os
import re
import subprocess
import sys
from typing import Any, Callable, Dict, Iterator, List

# In a copy, a missing name does not count as one that the project has asked for.
VARIABLES = dict(os.environ)
SOURCE_ENDINGS = (".c", ".cc", ".cpp", ".cxx", ".cu", ".hip")
NOT_CODE = re.compile(r'R"(\w*)\(.*?\)\1"|//[^\n]*|/\*.*?\*/|("(?:\\.|[^"\\\n])*")', re.DOTALL)
DIRECTIVE = re.compile(r"^[ \t]*#[ \t]*(\w+)[ \t]*(.*)", re.MULTILINE)


def install(_distribution: object) -> None:
    # setuptools derives its command from this one.
    builder = importlib.import_module("distutils.command.build_ext").build_ext
    if builder.build_extensions.__module__ != __name__:
        builder.build_extensions = after_check(builder.build_extensions)


def after_check(build_extensions: Callable[[Any], None]) -> Callable[[Any], None]:
    def build(self: Any) -> None:
        # A project's own step may yet make the files.
        if type(self).build_extension.__module__.startswith(("setuptools", "distutils", "Cython", "torch.")):
            includes: Dict[str, List[str]] = {}
            for extension in self.extensions:
                if not getattr(extension, "optional", False):
                    check(extension, self.compiler, includes)
        build_extensions(self)

    return build


def certain_includes(path: str) -> Iterator[str]:
    """The names in quotes that the file includes under no condition but its own guard."""
    with open(path, errors="replace") as file:
        directives = DIRECTIVE.findall(NOT_CODE.sub(lambda found: found[2] or " ", file.read()))
    start = [(name, rest.strip()) for name, rest in directives[:2]]
    is_guarded = len(start) == 2 and start == [("ifndef", start[0][1]), ("define", start[0][1])]
    depth = -is_guarded
    for name, rest in directives:
        depth += name.startswith("if") - (name == "endif")
        if name.startswith("el") and depth == 0:
            return
        if name == "include" and depth <= 0 and rest.startswith('"'):
            yield rest.split('"')[1]


def header_folders(extension: Any, compiler: Any) -> List[str]:
    """Any folder that an option names counts, so that no header is missed by mistake."""
    options = [*getattr(compiler, "compiler_so", []), extension.extra_compile_args, VARIABLES.get("CXXFLAGS", "")]
    words = [re.sub("^-(I|isystem|iquote)", "", word) for word in re.split(r"""[\s,='"]+""", str(options))]
    homes = filter(None, map(VARIABLES.get, ("CUDA_HOME", "ROCM_PATH")))
    of_toolkits = [os.path.join(home, folder) for home in homes for folder in ("include", "include/cccl")]
    folders = [*extension.include_dirs, *compiler.include_dirs, *words, *of_toolkits]
    return list(filter(os.path.isdir, map(os.fspath, folders)))


def check(extension: Any, compiler: Any, includes: Dict[str, List[str]]) -> None:
    """`includes` holds what is known of each file so far."""
    pending = [path for path in map(os.fspath, extension.sources) if path.endswith(SOURCE_ENDINGS)]
    for path in pending:
        if not os.path.exists(path):
            sys.exit(f"error: {os.path.relpath(path)}: No such file or directory")

    folders, project, seen = header_folders(extension, compiler), os.path.join(os.getcwd(), ""), set()
    doubtful: Dict[str, str] = {}
    while pending:
        path = os.path.abspath(pending.pop())
        if path.startswith(project) and path not in seen:
            seen.add(path)
            if path not in includes:
                includes[path] = list(certain_includes(path))
            for name in includes[path]:
                places = (os.path.join(folder, name) for folder in [os.path.dirname(path), *folders])
                found = next(filter(os.path.isfile, places), None)
                if found:
                    pending.append(found)
                else:
                    doubtful.setdefault(name, path)

    for name, path in doubtful.items():
        if is_unknown_to_compiler(name) and not any(os.path.basename(name) in names for _, _, names in os.walk(".")):
            sys.exit(f"{os.path.relpath(path)}: fatal error: {name}: No such file or directory")


def is_unknown_to_compiler(name: str) -> bool:
    command = [VARIABLES.get("CXX", "c++").split()[0], "-E", "-P", "-x", "c++", "-"]
    text = f'#if !__has_include("{name}")\nlacking\n#endif\n'
    return "lacking" in subprocess.run(command, input=text, capture_output=True, text=True).stdout
