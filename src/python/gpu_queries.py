"""Answers a build script's questions about the GPU with the targets in WHEELKILN_GPUS. No driver is touched.

As a module it answers for `torch.cuda`. As `gpu_queries.py PROGRAM TOOLKIT_VERSION ARGUMENT...` it is that program.
Every Python of a build imports it, so it imports next to nothing itself.
"""

import os
import sys
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType, SimpleNamespace

# Scripts look for a product's name too.
NAMES = {
    "6.0": "Tesla P100",
    "7.0": "Tesla V100",
    "7.5": "Tesla T4",
    "8.0": "NVIDIA A100",
    "8.6": "NVIDIA A40",
    "8.9": "NVIDIA L40",
    "9.0": "NVIDIA H100",
    "10.0": "NVIDIA B200",
}
# A target does not tell these, so every GPU gets the same.
MEMORY_MIB = 16384
MULTIPROCESSORS = 80
DRIVERS = {"11": "520.61.05", "12": "575.57.08"}
NEWEST_DRIVER = "580.65.06"


def describe(target: str) -> SimpleNamespace:
    """The properties of a GPU, under torch's names."""
    if target.startswith("gfx"):
        processor = target.partition(":")[0]
        major, minor, name = int(processor[3:-2]), int(processor[-2], 16), f"AMD {processor}"
    else:
        processor = target.partition("+")[0].rstrip("af")
        major, minor = map(int, processor.split("."))
        name = NAMES.get(processor, f"NVIDIA sm_{major}{minor}")
    sizes = {"total_memory": MEMORY_MIB << 20, "multi_processor_count": MULTIPROCESSORS}
    sizes.update({"max_threads_per_multi_processor": 1024, "regs_per_multiprocessor": 65536, "L2_cache_size": 4 << 20})
    sizes.update({"shared_memory_per_block": 48 << 10, "is_integrated": 0, "is_multi_gpu_board": 0})
    warp_size = 64 if target.startswith("gfx") and major < 10 else 32
    return SimpleNamespace(name=name, major=major, minor=minor, gcnArchName=target, warp_size=warp_size, **sizes)


def gpus() -> "list[SimpleNamespace]":
    """The oldest is first, since code for what the first GPU can do must run on them all."""
    found = map(describe, os.environ.get("WHEELKILN_GPUS", "").replace(";", " ").replace(",", " ").split())
    return sorted(found, key=lambda gpu: (gpu.major, gpu.minor))


def answer_in(cuda: ModuleType) -> None:
    found, current = gpus(), [0]

    def index(device: object) -> int:
        number = str(device).rpartition(":")[2]
        return int(number) if number.isdigit() else current[-1]

    def gpu(device: object = None) -> SimpleNamespace:
        return found[index(device)]

    def replace(name: str, answer: "object") -> None:
        real = getattr(cuda, name, None)

        def function(*args: object, **options: object) -> object:
            # The rest of torch would go on to start the driver.
            caller = sys._getframe(1).f_globals.get("__name__", "")
            is_torch = caller.partition(".")[0] == "torch" and caller != "torch.utils.cpp_extension"
            return (real if is_torch else answer)(*args, **options)  # type: ignore[operator]

        function.__name__ = name
        setattr(cuda, name, function)

    replace("is_available", lambda: bool(found))
    replace("device_count", lambda: len(found))
    if found:
        for name in ("init", "synchronize", "empty_cache"):
            replace(name, lambda *_, **__: None)
        replace("set_device", lambda device: current.append(index(device)))
        replace("current_device", lambda: current[-1])
        replace("mem_get_info", lambda device=None: (gpu(device).total_memory,) * 2)
        replace("get_device_properties", gpu)
        replace("get_device_name", lambda device=None: gpu(device).name)
        replace("get_device_capability", lambda device=None: (gpu(device).major, gpu(device).minor))
        replace("is_bf16_supported", lambda *_, **__: gpu().major >= 8)


class AfterImport:
    def find_spec(self, name: str, path: "list[str] | None" = None, target: None = None) -> "ModuleSpec | None":
        spec = PathFinder.find_spec(name, path) if name == "torch.cuda" else None
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_and_answer(module: ModuleType) -> None:
                execute(module)
                answer_in(module)

            spec.loader.exec_module = execute_and_answer  # type: ignore[method-assign]
        return spec


def start() -> None:
    is_started = any(isinstance(finder, AfterImport) for finder in sys.meta_path)
    if os.environ.get("WHEELKILN_GPUS", "off") != "off" and not is_started:
        sys.meta_path.insert(0, AfterImport())  # type: ignore[arg-type]


def nvidia_smi(toolkit: str, arguments: "list[str]") -> "list[str]":
    words = [part for argument in arguments for part in argument.split("=", 1)]
    options = dict(zip(words, [*words[1:], ""]))
    driver, style = DRIVERS.get(toolkit.partition(".")[0], NEWEST_DRIVER), options.get("--format", "")
    chosen = options.get("-i") or options.get("--id")
    found = [(index, gpu) for index, gpu in enumerate(gpus()) if not chosen or str(index) in chosen.split(",")]
    uuid = "GPU-00000000-0000-0000-0000-{:012}".format
    if "--query-gpu" in options:
        fields, memory = options["--query-gpu"].split(","), f"{MEMORY_MIB}{'' if 'nounits' in style else ' MiB'}"
        rows = [] if "noheader" in style else [fields]
        for index, gpu in found:
            facts = {"index": index, "count": len(gpus()), "uuid": uuid(index), "driver_version": driver}
            facts.update({"name": gpu.name, "gpu_name": gpu.name, "compute_cap": f"{gpu.major}.{gpu.minor}"})
            facts.update({"memory.total": memory, "memory.free": memory})
            rows.append([str(facts.get(field.strip(), "[N/A]")) for field in fields])
        return [", ".join(row) for row in rows]
    if "-L" in options or "--list-gpus" in options:
        return [f"GPU {index}: {gpu.name} (UUID: {uuid(index)})" for index, gpu in found]
    if "-q" in options or "--query" in options:
        names = [f"    Product Name : {gpu.name}" for _, gpu in found]
        return [f"Driver Version : {driver}", f"CUDA Version : {toolkit}", f"Attached GPUs : {len(found)}", *names]
    heading = f"| NVIDIA-SMI {driver}    Driver Version: {driver}    CUDA Version: {toolkit} |"
    return [heading, *(f"|   {index}  {gpu.name} |" for index, gpu in found)]


def rocminfo() -> "list[str]":
    lines = ["ROCk module is loaded"]
    for number, gpu in enumerate(gpus(), 1):
        facts = {"Name": gpu.gcnArchName.partition(":")[0], "Marketing Name": gpu.name, "Device Type": "GPU"}
        facts.update({"Compute Unit": MULTIPROCESSORS, "Wavefront Size": f"{gpu.warp_size}({gpu.warp_size:#x})"})
        lines += ["*******", f"Agent {number}", "*******"]
        lines += [f"  {name + ':':<25}{value}" for name, value in facts.items()]
        lines += ["  ISA Info:", "    ISA 1", f"      {'Name:':<25}amdgcn-amd-amdhsa--{gpu.gcnArchName}"]
    return lines


def output_of(program: str, toolkit: str, *arguments: str) -> "list[str]":
    if program == "nvidia-smi":
        return nvidia_smi(toolkit, list(arguments))
    if program == "rocminfo":
        return rocminfo()
    if program == "nvptx-arch":
        return [f"sm_{gpu.major}{gpu.minor}" for gpu in gpus()]
    if program == "__nvcc_device_query":
        return [",".join(f"{gpu.major}{gpu.minor}" for gpu in gpus())]
    return [gpu.gcnArchName.partition(":")[0] for gpu in gpus()]


if __name__ == "__main__":
    print(*output_of(*sys.argv[1:]), sep="\n")
