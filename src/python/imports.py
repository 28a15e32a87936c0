"""Imports modules from the installed wheels. A wheel among the arguments stands for its own modules.

After `--offline`, what such a wheel requires may be missing. `@FILE` stands for the lines of that file.
With `--only-with-dependencies`, nothing is imported if it has none.
"""

import ctypes
import gc
import importlib
import importlib.util
import linecache
import os
import re
import sys
import sysconfig
import traceback
import zipfile
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path
from typing import Dict, List, Set

NOT_THE_PRODUCT = {"benchmarks", "conftest", "doc", "docs", "examples", "setup", "test", "tests"}
SITE = Path(sysconfig.get_path("platlib"))

# How torch, Triton, the runtimes and the loader say that there is no GPU or no driver.
NO_GPU = re.compile(
    r"Found no NVIDIA driver|No (CUDA|HIP) GPUs are available|no (CUDA|ROCm)-capable device|0 active drivers"
    r"|driver (version is insufficient|is a stub)|cuda(Error)?(InsufficientDriver|NoDevice|StubLibrary)"
    r"|CUDA_ERROR_(NO_DEVICE|STUB_LIBRARY)|NVML Shared Library Not Found|lib(cuda|nvidia-ml)\.so[.1]*:? cannot"
)
ASKS_FOR_GPU = re.compile(r"cuda\.(is_available|device_count)\(\)")


def files_of(wheel: str) -> Set[str]:
    """The wheel's files, by their paths in site-packages."""
    with zipfile.ZipFile(wheel) as archive:
        paths = {re.sub(r"^[^/]+\.data/(purelib|platlib)/", "", name) for name in archive.namelist()}
    return {path for path in paths if not NOT_THE_PRODUCT.intersection(module_name(path).split("."))}


def module_name(path: str) -> str:
    folder, _, file = path.rpartition("/")
    return (folder.replace("/", ".") + "." + file.split(".")[0]).lstrip(".")


def is_extension(path: str) -> bool:
    """Whether a file is a module for this Python, and not a plain library."""
    name, dot, ending = os.path.basename(path).partition(".")
    if dot + ending == ".so":
        return b"PyInit_" + name.encode() + b"\0" in (SITE / path).read_bytes()
    return dot + ending in EXTENSION_SUFFIXES


def modules_of(wheel: str, files: Set[str]) -> List[str]:
    """The module that is named after the wheel, or else all of its public ones."""
    packages = {os.path.dirname(path) for path in files if path.endswith("/__init__.py")}
    # A namespace package imports whatever it holds, so the packages in it stand for it.
    names = {folder.replace("/", ".") for folder in packages if packages.isdisjoint(map(str, Path(folder).parents))}
    names |= {module_name(path) for path in files if "/" not in path and (path.endswith(".py") or is_extension(path))}
    modules = sorted(name for name in names if name.replace(".", "_").isidentifier())
    project = os.path.basename(wheel).split("-")[0].lower()
    named = [name for name in modules if name.lower().replace(".", "_") == project]
    return named or [name for name in modules if not name.startswith("_")] or modules


def tops_in_place(wheel: str) -> Set[str]:
    """An editable wheel holds no modules, only a way to find them."""
    with zipfile.ZipFile(wheel) as archive:
        lists = [archive.read(name) for name in archive.namelist() if name.endswith(".dist-info/top_level.txt")]
    names = set(b" ".join(lists).decode().split()) - NOT_THE_PRODUCT
    return set(filter(importlib.util.find_spec, names or {os.path.basename(wheel).split("-")[0].lower()}))


def extensions_in_place(top: str) -> Dict[str, str]:
    spec = importlib.util.find_spec(top)
    found = {spec.origin: top} if spec and spec.origin else {}
    for folder in spec and spec.submodule_search_locations or []:
        found.update(
            {str(path): module_name(f"{top}/{path.relative_to(folder)}") for path in Path(folder).rglob("*.so")}
        )
    return found


def load(name: str) -> None:
    print("import", name, flush=True)
    importlib.import_module(name)


def wants_gpu(error: BaseException) -> bool:
    """Whether the cause is that this machine has no GPU: the error says so, or follows straight on that question."""
    cuda = sys.modules.get("torch.cuda")
    if cuda.is_available() if cuda else any(map(os.path.exists, ["/dev/nvidiactl", "/dev/kfd"])):
        return False
    last = traceback.extract_tb(error.__traceback__)[-1]
    before = "".join(linecache.getline(last.filename, (last.lineno or 0) - back) for back in range(3))
    is_raised = str(last.line).startswith(("raise", "assert", "sys.exit", "exit"))
    if NO_GPU.search(str(error)) or (is_raised and ASKS_FOR_GPU.search(before)):
        return True
    return error.__context__ is not None and wants_gpu(error.__context__)


def load_unless_it_wants_gpu(name: str) -> bool:
    try:
        load(name)
    except (Exception, SystemExit) as error:
        if not wants_gpu(error):
            raise
        said = str(error).partition("\n")[0] or type(error).__name__
        note(f"{name} needs a GPU to be imported ({said}), so the rest of that import was not checked")
        return False
    return True


def note(message: object) -> None:
    print("wheelkiln: note:", message, flush=True)


def check_extensions(modules: Dict[str, str], is_imported: bool) -> None:
    """Finds the faults of extensions that their package imports late, or only if it can."""
    # A plain `.so` in a package may be gigabytes to search, and the import has tried it.
    tagged = [path for path in sorted(modules) if not path.endswith(module_name(path).rpartition(".")[2] + ".so")]
    paths, lacking = [path for path in (tagged if is_imported else sorted(modules)) if is_extension(path)], []
    for path in paths:
        try:
            ctypes.CDLL(str(SITE / path))
        except OSError as error:
            library = str(error).partition(":")[0]
            # An import may first load what defines the symbol, or a library of another package's.
            if "undefined symbol" in str(error):
                load(modules[path])
            elif wants_gpu(error):
                note(f"{path} needs the GPU's driver, so it was not loaded")
            elif "/" in library or not any(library in files for _, _, files in os.walk(SITE, followlinks=True)):
                lacking.append(f"{path} cannot be loaded: {error}")
    if paths and len(lacking) == len(paths):
        raise ImportError(lacking[0])
    # Beside others that load, an extension may belong to an optional back end.
    for message in lacking:
        note(message)


def check_wheel(wheel: str) -> None:
    files = files_of(wheel)
    names, modules = modules_of(wheel, files), {path: module_name(path) for path in files}
    if any("editable" in path and path.endswith(".pth") for path in files):
        tops, project = tops_in_place(wheel), os.path.basename(wheel).split("-")[0].lower()
        names = [project] if project in tops else sorted(tops)
        modules.update(found for top in tops for found in extensions_in_place(top).items())
    check_extensions(modules, all([load_unless_it_wants_gpu(name) for name in names]))


def has_requirements(wheel: str) -> bool:
    with zipfile.ZipFile(wheel) as archive:
        names = [name for name in archive.namelist() if name.endswith(".dist-info/METADATA")]
        return any(b"\nRequires-Dist:" in archive.read(name) for name in names)


def main() -> None:
    # Importing torch makes many objects, and collecting among them is a good part of its time.
    gc.disable()
    # Without -I, this script's own folder is searched first.
    sys.path[:] = [folder for folder in sys.path if folder != os.path.dirname(os.path.realpath(__file__))]
    listed = [line for word in sys.argv[1:] if word.startswith("@") for line in Path(word[1:]).read_text().splitlines()]
    if "--only-with-dependencies" in sys.argv and not listed:
        return
    for argument in [word for word in sys.argv[1:] if not word.startswith(("@", "--"))] + listed:
        if argument.endswith(".whl"):
            try:
                check_wheel(argument)
            except ModuleNotFoundError as error:
                is_own = (SITE / str(error.name).partition(".")[0]).exists()
                if is_own or "--offline" not in sys.argv or not has_requirements(argument):
                    raise
                note(f"the wheel was not imported, since `{error.name}` is not among the fetched packages")
        else:
            load_unless_it_wants_gpu(argument)
    if any(Path(os.environ.get("TORCH_EXTENSIONS_DIR", os.devnull)).glob("**/*.so")):
        note("it compiles kernels when it is imported; `wheelkiln run -- COMMAND` gives a program the toolkit for that")
    # Python collects once more as it ends. The libraries' destructors still run, so a crash in one still shows.
    gc.freeze()


if __name__ == "__main__":
    main()
