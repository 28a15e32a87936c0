"""The packages of the moves. Each extension holds the inputs that it was built from, and imports only if whole."""

import tarfile
import zipfile
from pathlib import Path

TOP = Path.cwd()
INDEX, HEADERS, FOLDER, OPTIONAL = TOP / "index", TOP / "include", TOP / "gamma", TOP / "optional"

SETUP = """import os, tables
from setuptools import Extension, setup
macros = [("TABLES", str(tables.VERSION)), ("OPTIONAL", str(int(os.path.exists({optional!r}))))]
extension = Extension("{name}.native", ["native.c"], define_macros=macros)
setup(name="{name}", version="{version}", packages=["{name}"], ext_modules=[extension],
      install_requires=["tables", "bulk"])
"""
NATIVE = """#include <Python.h>
#include <site.h>
static PyModuleDef definition = {{PyModuleDef_HEAD_INIT, "native", 0, -1}};
PyMODINIT_FUNC PyInit_native(void) {{
    PyObject *module = PyModule_Create(&definition);
    PyModule_AddObject(module, "inputs", Py_BuildValue("(iiiii)", {version}, {edit}, TABLES, SITE, OPTIONAL));
    return module;
}}
"""


def publish_wheel(name: str, version: int, files: dict[str, str]) -> None:
    info = f"{name}-{version}.dist-info"
    files[f"{info}/METADATA"] = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
    files[f"{info}/WHEEL"] = "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
    files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*files, f"{info}/RECORD"])
    with zipfile.ZipFile(INDEX / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
        for path, text in files.items():
            wheel.writestr(path, text)


def publish_dependencies() -> None:
    for version in (1, 2, 3):
        publish_wheel("tables", version, {"tables.py": f"VERSION = {version}\n"})
    # It has enough files for a stop or a full disk to come in the middle of its install.
    parts = {f"bulk/{number}.txt": "x" * 10_000 for number in range(400)}
    check = "import os\nassert sum(f.stat().st_size for f in os.scandir(__path__[0]) if 'txt' in f.name) == 4_000_000\n"
    publish_wheel("bulk", 1, {**parts, "bulk/__init__.py": check})


def write_project(folder: Path, name: str, version: int, edit: int = 0) -> None:
    (folder / name).mkdir(parents=True, exist_ok=True)
    (folder / "setup.py").write_text(SETUP.format(name=name, version=version, optional=str(OPTIONAL)))
    (folder / "native.c").write_text(NATIVE.format(version=version, edit=edit))
    (folder / name / f"part{version}.py").write_text("import bulk, tables\n")
    code = f"from . import part{version}\nfrom .native import inputs\nassert inputs[0] == {version}\n"
    (folder / name / "__init__.py").write_text(code)


def publish_sdist(name: str, version: int) -> None:
    folder = TOP / "made" / f"{name}-{version}"
    write_project(folder, name, version)
    (folder / "PKG-INFO").write_text(f"Metadata-Version: 2.2\nName: {name}\nVersion: {version}\n")
    with tarfile.open(INDEX / f"{folder.name}.tar.gz", "w:gz") as archive:
        archive.add(folder, folder.name)
