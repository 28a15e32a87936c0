"""Imports modules from the installed wheels. A wheel among the arguments stands for its own modules."""

import importlib
import os
import sys
import zipfile
from typing import List

NOT_THE_PRODUCT = {"benchmarks", "doc", "docs", "examples", "test", "tests"}


def modules_of(wheel: str) -> List[str]:
    """The module that is named after the wheel, or else all of its public ones."""
    with zipfile.ZipFile(wheel) as archive:
        tops = {name.split("/")[0] for name in archive.namelist() if name.endswith((".py", ".so"))}
    names = {top.split(".")[0] if top.endswith((".py", ".so")) else top for top in tops}
    modules = sorted(name for name in names - NOT_THE_PRODUCT if name.isidentifier())
    project = os.path.basename(wheel).split("-")[0].lower()
    named = [name for name in modules if name.lower() == project]
    return named or [name for name in modules if not name.startswith("_")] or modules


def main() -> None:
    for argument in sys.argv[1:]:
        for name in modules_of(argument) if argument.endswith(".whl") else [argument]:
            print("import", name, flush=True)
            importlib.import_module(name)


if __name__ == "__main__":
    main()
