"""wheelkiln's example package: it squares numbers, on the CPU or on a GPU."""

import ctypes
from pathlib import Path
from typing import List, Sequence

_here = Path(__file__).parent
_library = ctypes.CDLL(str(_here / "libhello.so"))
_library.hello_backend.restype = ctypes.c_char_p
_library.hello_square_on_gpu.restype = ctypes.c_char_p

greeting: str = (_here / "greeting.txt").read_text(encoding="utf-8")
backend: str = _library.hello_backend().decode()


def square(numbers: Sequence[float], gpu: bool = False) -> List[float]:
    values = (ctypes.c_float * len(numbers))(*numbers)
    if not gpu:
        _library.hello_square(values, len(values))
        return list(values)
    error = _library.hello_square_on_gpu(values, len(values))
    if error:
        raise RuntimeError(error.decode())
    return list(values)
