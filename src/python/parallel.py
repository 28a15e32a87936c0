"""A setuptools plugin that compiles an extension's files at the same time, and without Python's own -g.

The objects keep their order.
"""

import copy
import gc
import importlib
import os
import re
import sys
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Callable, List, Set, Tuple


def install(_distribution: object) -> None:
    # What has been imported stays to the end, so no collection need look at it again.
    gc.freeze()
    drop_debug_information()
    compiler = importlib.import_module("distutils.ccompiler").CCompiler
    if is_setuptools_own(compiler.compile):
        compiler.compile = in_parallel(compiler.compile)
    builder = getattr(sys.modules.get("torch.utils.cpp_extension"), "BuildExtension", None)
    if builder and not hasattr(builder, "wheelkiln_queues_commands"):
        builder.wheelkiln_queues_commands = True
        builder.build_extensions = with_queued_commands(builder.build_extensions)


def drop_debug_information() -> None:
    """Python's own flags have -g, which nearly doubles the time of a file that includes torch."""
    # Older versions of setuptools keep a copy.
    for module in ("sysconfig", "distutils.sysconfig"):
        variables = importlib.import_module(module).get_config_vars()
        variables["CFLAGS"] = re.sub(r"(?<!\S)-g[123]?(?!\S)", "", variables.get("CFLAGS") or "")


def new_pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(int(os.environ.get("WHEELKILN_SETUPTOOLS_JOBS", "1")))


def is_setuptools_own(method: Any) -> bool:
    return "distutils" in str(getattr(method, "__module__", "")).replace("_", "").split(".")


def in_parallel(compile_all: Callable[..., List[str]]) -> Callable[..., List[str]]:
    def compile(self: Any, *args: Any, **options: Any) -> List[str]:
        # A project's own version often swaps the compiler for one file and back, which two threads cannot do.
        if not is_setuptools_own(self._compile):
            return compile_all(self, *args, **options)

        jobs: List[Future[None]] = []
        with new_pool() as pool:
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


def with_queued_commands(build_extensions: Callable[[Any], None]) -> Callable[[Any], None]:
    """With ninja off, torch swaps the compiler for each file. So one thread makes the commands, and others run them."""

    def build(self: Any) -> None:
        # A project's own step may read a library as soon as it is linked.
        is_plain = type(self).build_extension.__module__.startswith(("setuptools", "distutils", "Cython", "torch."))
        if self.use_ninja or not is_plain or self.parallel:
            return build_extensions(self)

        method = "call" if hasattr(self.compiler, "call") else "spawn"
        run = getattr(self.compiler, method)
        queued: List[Tuple[Future[None], str, Set[str]]] = []

        def run_after(earlier: "List[Future[None]]", command: List[str], options: Any) -> None:
            for job in earlier:
                job.result()
            run(command, **options)

        def queue(command: List[str], **options: Any) -> None:
            words = list(map(str, command))
            output = words[words.index("-o") + 1] if "-o" in words else ""
            # A link may find an earlier library through -l, so links keep their order.
            named = set(words) | (set() if "-c" in words else {"a link"})
            earlier = [job for job, made, read in queued if made in named or output in read or "a link" in named & read]
            queued.append((pool.submit(run_after, earlier, words, options), output, named))

        with new_pool() as pool:
            setattr(self.compiler, method, queue)
            try:
                build_extensions(self)
                for job, _, _ in queued:
                    job.result()
            finally:
                delattr(self.compiler, method)
                for job, _, _ in queued:
                    job.cancel()

    return build
