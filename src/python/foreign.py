"""Prints, as JSON, the packages whose extensions no longer load with this torch, each with the loader's message.

The arguments are the names of the packages to leave out.
"""

import contextlib
import ctypes
import importlib
import importlib.metadata
import json
import os
import re
import sys
from typing import Dict, Optional

# The names of the libraries that a library needs are near its start.
SEARCHED_BYTES = 16 << 20
OF_TORCH = re.compile(r"undefined symbol: _Z\D*\d+(c10|at|torch|caffe2)\d|lib(c10|torch)\w*\.so: cannot open")


def links_torch(path: str) -> bool:
    with contextlib.suppress(OSError), open(path, "rb") as file:
        return re.search(rb"\0lib(c10|torch)\w*\.so\0", file.read(SEARCHED_BYTES)) is not None
    return False


def fault_of(path: str) -> Optional[str]:
    """A library is loaded in a child, since it registers its operators and may well abort."""
    reader, writer = os.pipe()
    if os.fork() == 0:
        try:
            ctypes.CDLL(path)
        except OSError as error:
            os.write(writer, os.fsencode(str(error).replace(path, os.path.basename(path))))
        finally:
            os._exit(0)
    os.close(writer)
    with os.fdopen(reader, errors="replace") as pipe:
        message = pipe.read()
    os.wait()
    return message if OF_TORCH.search(message) else None


def main() -> None:
    faults: Dict[str, str] = {}
    for package in importlib.metadata.distributions():
        name = re.sub(r"[-_.]+", "-", package.metadata["Name"] or "").lower()
        if name != "torch" and name not in sys.argv[1:] and not name.startswith("nvidia-"):
            paths = [str(package.locate_file(file)) for file in package.files or [] if file.suffix == ".so"]
            for path in filter(links_torch, paths):
                importlib.import_module("torch")
                fault = faults.get(name) or fault_of(path)
                faults.update({name: fault} if fault else {})
    print(json.dumps(faults))


if __name__ == "__main__":
    main()
