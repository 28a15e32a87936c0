"""A setuptools plugin that compiles an extension's files at the same time. The objects keep their order."""

import copy
import importlib
import os
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Callable, List


def install(_distribution: object) -> None:
    compiler = importlib.import_module("distutils.ccompiler").CCompiler
    if is_setuptools_own(compiler.compile):
        compiler.compile = in_parallel(compiler.compile)


def is_setuptools_own(method: Any) -> bool:
    return "distutils" in str(getattr(method, "__module__", "")).replace("_", "").split(".")


def in_parallel(compile_all: Callable[..., List[str]]) -> Callable[..., List[str]]:
    def compile(self: Any, *args: Any, **options: Any) -> List[str]:
        # A project's own version often swaps the compiler for one file and back, which two threads cannot do.
        if not is_setuptools_own(self._compile):
            return compile_all(self, *args, **options)

        jobs: List[Future[None]] = []
        with ThreadPoolExecutor(int(os.environ.get("WHEELKILN_SETUPTOOLS_JOBS", "1"))) as pool:
            queuing = copy.copy(self)
            queuing._compile = lambda *file: jobs.append(pool.submit(self._compile, *file))
            try:
                objects = compile_all(queuing, *args, **options)
                for job in jobs:
                    job.result()
            finally:
                for job in jobs:
                    job.cancel()
        return objects

    return compile
