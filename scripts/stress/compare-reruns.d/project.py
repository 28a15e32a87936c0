"""A small C library for four build systems and two GPU compilers.

Each of its inputs is a number that is compiled in, or is absent.
"""

import base64
import hashlib
import io
import subprocess
import zipfile
from pathlib import Path

State = dict[str, int | None]

# The inputs of each kind. The first of a kind that has several can be edited, but not deleted.
KINDS = {
    "source": ["a.c", "b.c", "c.c"],
    "header": ["second/pick.h", "first/pick.h", "second/extra.h"],
    "generated input": ["inputs/a.txt", "inputs/b.txt"],
    "patch": ["patch"],
    "requirement": ["requirement"],
    "setting": ["setting"],
    "outside library": ["second/libsite.a", "first/libsite.a"],
    "outside header": ["second/site.h", "first/site.h"],
}
REQUIRED = {names[0] for names in KINDS.values() if len(names) > 1}

HEADER = """#include <pick.h>
#include <site.h>
#include "generated.h"
#if __has_include(<extra.h>)
#include <extra.h>
#else
#define EXTRA 0
#endif
#if __has_include(<dep.h>)
#include <dep.h>
#else
#define DEP 0
#endif
#ifdef __HIP__
#include <hip/hip_runtime.h>
#endif
#ifdef __cplusplus
extern "C" int site(void);
__global__ void kernel(int *out) { *out = PICK + SITE + GENERATED + EXTRA + DEP + SETTING; }
#else
int site(void);
#endif
"""
CONFIGURE = """import glob, importlib.util, os, sys
os.chdir(os.path.dirname(os.path.abspath(__file__)))
if sys.argv[1] == "header":
    open(sys.argv[2], "w").write("#define GENERATED %d" % sum(int(open(p).read()) for p in glob.glob("inputs/*")))
elif sys.argv[1] == "sources":
    print(*sorted(glob.glob("*.c")))
else:
    dep = importlib.util.find_spec("dep")
    print("-DSETTING=" + os.environ.get("SETTING", "0"), *["-I" + os.path.dirname(dep.origin)] if dep else [])
"""
CHECKS = "check = { imports = false, gpu-code = false }"
PACK = 'wheel.pack = { name = "p", version = "1", files = ["libp.so"] }\n'
MAKEFILE = """FLAGS := -Ifirst -Isecond $(shell python configure.py flags)
CFLAGS := -fPIC $(FLAGS)
OBJECTS := $(patsubst %.c,%.o,$(sort $(wildcard *.c)))
libp.so: $(OBJECTS)
\t$(CC) -shared $^ -lsite -o $@
$(OBJECTS): | generated.h
generated.h:
\tpython configure.py header $@
"""
WITH_MAKE = 'script = "make"\n' + PACK
# One source goes to the GPU compiler, which is enough to show when it runs.
NVCC_RULE = "a.o: a.c\n\tnvcc -arch=sm_80 -lineinfo -Xcompiler -fPIC $(FLAGS) -c $< -o $@ -x cu\n"
HIPCC_RULE = "a.o: a.c\n\tHIP_ROCCLR_HOME=/none $(ROCM_PATH)/bin/hipcc $(CFLAGS) -x hip -c $< -o $@\n"
TARGETS = {"cuda": "8.0", "hip": "gfx900"}

# Each build system's files and its lines in the profile. None of them declares all that it reads.
SYSTEMS = {
    "setuptools": (
        {
            "setup.py": """import subprocess, sys, setuptools
ask = lambda *words: subprocess.check_output([sys.executable, "configure.py", *words], text=True).split()
ask("header", "generated.h")
library = setuptools.Extension("libp", ask("sources"), ["first", "second"],
    libraries=["site"], extra_compile_args=ask("flags"))
setuptools.setup(name="p", version="1", packages=[], ext_modules=[library])
"""
        },
        "",
    ),
    "cmake": (
        {
            "CMakeLists.txt": """cmake_minimum_required(VERSION 3.18)
project(p C)
file(GLOB sources *.c)
execute_process(COMMAND python ${CMAKE_SOURCE_DIR}/configure.py flags OUTPUT_VARIABLE asked)
separate_arguments(asked UNIX_COMMAND "${asked}")
set(flags "${asked}" CACHE STRING "")
add_custom_command(OUTPUT generated.h
    COMMAND python ${CMAKE_SOURCE_DIR}/configure.py header ${CMAKE_BINARY_DIR}/generated.h)
add_library(p SHARED ${sources} generated.h)
target_include_directories(p PRIVATE first second ${CMAKE_BINARY_DIR})
target_compile_options(p PRIVATE ${flags})
target_link_libraries(p site)
"""
        },
        PACK,
    ),
    "make": ({"Makefile": MAKEFILE}, WITH_MAKE),
    "cuda": ({"Makefile": MAKEFILE + NVCC_RULE}, WITH_MAKE),
    "hip": ({"Makefile": MAKEFILE + HIPCC_RULE}, WITH_MAKE),
    "meson": (
        {
            "pyproject.toml": """[build-system]
requires = ["meson-python", "patchelf"]
build-backend = "mesonpy"
[project]
name = "p"
version = "1"
""",
            "meson.build": """project('p', 'c')
python = import('python').find_installation(pure: false)
configure = files('configure.py')
header = custom_target('header', output: 'generated.h',
    command: [python, configure, 'header', meson.current_build_dir() / 'generated.h'])
sources = run_command(python, configure, 'sources', check: true).stdout().split()
flags = run_command(python, configure, 'flags', check: true).stdout().split()
shared_module('p', sources, header, c_args: flags, link_args: '-lsite', include_directories: ['first', 'second'],
  install: true, install_dir: python.get_install_dir())
""",
        },
        "",
    ),
}


def files(system: str, state: State) -> dict[str, bytes]:
    """Every file of the project, its profile and its site, by path from the current folder."""
    own, table = SYSTEMS[system]
    site = Path("site").resolve()
    texts = {f"p/{name}": text for name, text in own.items()}
    texts |= {"p/configure.py": CONFIGURE, "p/all.h": HEADER, "p/first/keep": "", "p/fixed.c": "int fixed = 0;\n"}
    env = f'CPATH = "{site}/first:{site}/second", LIBRARY_PATH = "{site}/first:{site}/second"'
    binary = {}
    for name, number in state.items():
        stem = Path(name).stem
        if number is None:
            continue
        elif name == "patch":
            texts["p.patch"] = f"--- a/fixed.c\n+++ b/fixed.c\n@@ -1 +1 @@\n-int fixed = 0;\n+int fixed = {number};\n"
            table += 'patches = ["p.patch"]\n'
        elif name == "requirement":
            binary["wheels/dep-1-py3-none-any.whl"] = wheel(number)
            table += f'requires = ["{Path("wheels").resolve()}/dep-1-py3-none-any.whl"]\n'
        elif name == "setting":
            env += f', SETTING = "{number}"'
        elif stem == "libsite":
            binary[f"site/{name}"] = archive(number)
        elif name.endswith(".h"):
            texts[f"{'site' if stem == 'site' else 'p'}/{name}"] = f"#define {stem.upper()} {number}\n"
        elif name.endswith(".c"):
            total = f"{number} + PICK + SITE + GENERATED + EXTRA + DEP + SETTING + site()"
            texts[f"p/{name}"] = f'#include "all.h"\nint {stem}(void) {{ return {total}; }}\n'
        else:
            texts[f"p/{name}"] = str(number)
    texts["wheelkiln.toml"] = f'[component.p]\nsource.path = "p"\n{CHECKS}\nenv = {{ {env} }}\n{table}'
    return {name: text.encode() for name, text in texts.items()} | binary


def compile_inputs(state: State) -> dict[str, object]:
    """For each source, a value that changes exactly when its command or a file that it includes does."""
    flags = state["setting"], state["requirement"] is None
    found = [
        (state[f"first/{name}"], state[f"first/{name}"] or state[f"second/{name}"]) for name in ("pick.h", "site.h")
    ]
    generated = sum(state[name] or 0 for name in KINDS["generated input"])
    included = found, generated, state["second/extra.h"], state["requirement"]
    return {name: (flags, state[name], included) for name in KINDS["source"]} | {"fixed.c": (flags, state["patch"])}


def archive(number: int) -> bytes:
    path = Path(f"archives/{number}.a")
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        code = f"echo 'int site(void) {{ return {number}; }}' | cc -fPIC -xc -c - -o site.o; ar rcsD {path.name} site.o"
        subprocess.run(["sh", "-ec", code], cwd=path.parent, check=True)
    return path.read_bytes()


def wheel(number: int) -> bytes:
    """Every build of the requirement has the same name and version."""
    texts = {
        "dep/__init__.py": "",
        "dep/dep.h": f"#define DEP {number}\n",
        "dep-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: dep\nVersion: 1\n",
        "dep-1.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    rows = [f"{name},sha256={digest(text)},{len(text)}\n" for name, text in texts.items()]
    texts["dep-1.dist-info/RECORD"] = "".join(rows) + "dep-1.dist-info/RECORD,,\n"
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as packed:
        for name, text in texts.items():
            packed.writestr(zipfile.ZipInfo(name), text)
    return content.getvalue()


def digest(text: str) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(text.encode()).digest()).decode().rstrip("=")
