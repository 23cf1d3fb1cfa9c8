"""The device that work runs on, and the precision that suits it."""

from __future__ import annotations

import ctypes
import functools
import gc
import os
import platform
import re
import resource
from contextlib import AbstractContextManager, nullcontext, suppress
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, Any

from f5bench.core import InputError, check_name, workers
from f5bench.core.settings.model import PRECISIONS, DeviceOption

if TYPE_CHECKING:
    import torch


def _torch() -> Any:
    """PyTorch takes seconds to import, and commands such as `report` import this module without needing it."""
    import torch

    return torch


def gpus() -> int:
    return _torch().cuda.device_count() if _torch().cuda.is_available() else 0


def choose(name: str) -> str:
    """Resolve `--device` to `cpu` or `cuda:N`. Each worker takes its own GPU. An unusable GPU is an error."""
    DeviceOption(device=name)
    if name == "cpu":
        return name
    from f5bench.core import nvidia  # which imports torch

    count = gpus()
    if not count:
        nvidia.check_no_gpu()
        if name == "auto":
            return "cpu"
    index = int(name.partition(":")[2] or workers.local_rank() % max(count, 1))
    if index >= count:
        raise InputError(f"there is no device {name}: PyTorch sees {count} GPUs")
    nvidia.check_kernels(index)
    return f"cuda:{index}"


def lacks_fast_fp16(name: str) -> bool:
    """Whether the chosen device is a GPU without tensor cores. CTranslate2 refuses fp16 on those."""
    from f5bench.core import nvidia

    return name != "cpu" and nvidia.lacks_tensor_cores(name)


def device(name: str) -> torch.device:
    return _torch().device(choose(name))


@functools.cache
def cpu_has(*instructions: str) -> bool:
    """Whether the processor has any of these instruction sets, such as "avx2"."""
    return any(_torch().cpu.get_capabilities().get(name) is True for name in instructions)


def has_bf16() -> bool:
    return cpu_has("avx512_bf16", "amx_bf16")


def has_fp16() -> bool:
    return cpu_has("avx512_fp16", "amx_fp16")


def has_vnni() -> bool:
    return cpu_has("avx512_vnni", "avx_vnni")


def precision(name: str, kind: str) -> str:
    """Resolve `--precision` for the device type `kind`. `auto` is fp16 on a GPU, as upstream."""
    check_name("precision", name, PRECISIONS)
    if name == "int8" and not (kind == "cpu" and cpu_has("avx2")):
        raise InputError("int8 needs an x86 CPU with AVX2 as the device")
    if name != "auto":
        return name
    if kind == "cuda":
        return "fp16"
    return "bf16" if has_bf16() else "fp32"


def describe(on: torch.device) -> str:
    torch = _torch()
    if on.type == "cuda":
        return torch.cuda.get_device_name(on)
    vectors = torch.backends.cpu.get_cpu_capability()
    return f"{torch.cpu.get_capabilities().get('cpu_name', 'CPU')} ({vectors}), {torch.get_num_threads()} threads"


def true_fp32() -> AbstractContextManager[None]:
    """Turn off TF32, with which a GPU rounds the inputs of fp32 convolutions to ten bits."""
    torch = _torch()
    return torch.backends.cudnn.flags(enabled=True, allow_tf32=False) if torch.cuda.is_available() else nullcontext()


def synchronise(on: torch.device) -> None:
    if on.type == "cuda":
        _torch().cuda.synchronize(on)


def share_cores() -> None:
    """Divide the node's cores among its workers, unless the user set OMP_NUM_THREADS. Launchers set it to 1."""
    if workers.count() > 1 and os.environ.get("OMP_NUM_THREADS", "1") == "1":
        import joblib

        on_node = int(os.environ.get("LOCAL_WORLD_SIZE", workers.count()))
        share = max(joblib.cpu_count(only_physical_cores=True) // on_node, 1)
        os.environ["OMP_NUM_THREADS"] = str(share)  # which the recogniser reads
        _torch().set_num_threads(share)


def load_cublas_12() -> None:
    """CTranslate2 opens this library by name, and finds a wheel's copy only if that is already loaded."""
    with suppress(metadata.PackageNotFoundError):  # the system may have a copy
        ctypes.CDLL(str(metadata.distribution("nvidia-cublas-cu12").locate_file("nvidia/cublas/lib/libcublas.so.12")))


def is_out_of_memory(error: BaseException) -> bool:
    """CTranslate2, cuBLAS and PyTorch's CPU allocator say so only in the message of a RuntimeError."""
    said = re.search("out of memory|ALLOC_FAILED|can't allocate memory", str(error))
    return isinstance(error, MemoryError | _torch().OutOfMemoryError) or bool(said)


def free_memory() -> None:
    """Return unused memory to the GPU. CTranslate2 and other processes cannot use what PyTorch keeps in its cache."""
    if _torch().cuda.is_initialized():
        gc.collect()
        _torch().cuda.empty_cache()


def reset_peak_memory(on: torch.device) -> None:
    """Restart `peak_memory` from the memory that is in use. For the CPU, only Linux can do this."""
    if on.type == "cuda":
        _torch().cuda.reset_peak_memory_stats(on)
        return
    gc.collect()
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)  # Otherwise, memory that earlier work has freed would count in the new peak.
    with suppress(OSError):
        Path("/proc/self/clear_refs").write_text("5")


def peak_memory(on: torch.device) -> int:
    """The peak in bytes since the last reset. It counts tensors on a GPU, and the whole process on the CPU."""
    if on.type == "cuda":
        return _torch().cuda.max_memory_allocated(on)
    if platform.system() == "Linux":
        return int(Path("/proc/self/status").read_bytes().partition(b"VmHWM:")[2].split()[0]) * 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if platform.system() == "Darwin" else 1024)
