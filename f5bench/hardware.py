"""The device that work runs on, and the precision that suits it."""

from __future__ import annotations

import ctypes
import gc
import os
import platform
import re
import resource
from contextlib import AbstractContextManager, nullcontext, suppress
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING

from f5bench import workers
from f5bench.core import PRECISIONS, InputError, Json, check_device, check_name

if TYPE_CHECKING:
    import torch


def _machine() -> Json:
    import torch

    flags = sorted(name for name, value in torch.cpu.get_capabilities().items() if value is True)
    return {"gpus": torch.cuda.device_count() if torch.cuda.is_available() else 0, "instructions": flags}


def gpus() -> int:
    return int(_machine()["gpus"])


def choose(name: str) -> str:
    """`cpu` or `cuda:N`. Several processes on a node take a GPU each."""
    check_device(name)
    if name == "cpu" or (name == "auto" and not gpus()):
        return "cpu"
    index = int(name.partition(":")[2] or workers.local_rank() % max(gpus(), 1))
    if index >= gpus():
        raise InputError(f"there is no device {name}: PyTorch sees {gpus()} GPUs")
    return f"cuda:{index}"


def device(name: str) -> torch.device:
    import torch

    return torch.device(choose(name))


def cpu_has(*instructions: str) -> bool:
    """Does the processor have any of these?"""
    return any(name in _machine()["instructions"] for name in instructions)


def has_bf16() -> bool:
    return cpu_has("avx512_bf16", "amx_bf16")


def has_fp16() -> bool:
    return cpu_has("avx512_fp16", "amx_fp16")


def has_vnni() -> bool:
    return cpu_has("avx512_vnni", "avx_vnni")


def precision(name: str, kind: str) -> str:
    """`auto` is fp16 on a GPU, as upstream, and bf16 on a CPU that has instructions for it."""
    check_name("precision", name, PRECISIONS)
    if name == "int8" and not (kind == "cpu" and cpu_has("avx2")):
        raise InputError("int8 needs an x86 CPU with AVX2 as the device")
    if name != "auto":
        return name
    if kind == "cuda":
        return "fp16"
    return "bf16" if has_bf16() else "fp32"


def describe(on: torch.device) -> str:
    import torch

    if on.type == "cuda":
        return torch.cuda.get_device_name(on)
    vectors = torch.backends.cpu.get_cpu_capability()
    return f"{torch.cpu.get_capabilities().get('cpu_name', 'CPU')} ({vectors}), {torch.get_num_threads()} threads"


def true_fp32() -> AbstractContextManager[None]:
    """Unless told otherwise, a GPU rounds the inputs of fp32 convolutions to ten bits."""
    import torch

    return torch.backends.cudnn.flags(enabled=True, allow_tf32=False) if torch.cuda.is_available() else nullcontext()


def synchronise(on: torch.device) -> None:
    import torch

    if on.type == "cuda":
        torch.cuda.synchronize(on)


def share_cores() -> None:
    """Give each worker its share of the node's cores. Accelerate and torchrun would leave it one thread.

    Any other value of OMP_NUM_THREADS is the user's own, and stays.
    """
    if workers.count() > 1 and os.environ.get("OMP_NUM_THREADS", "1") == "1":
        import joblib
        import torch

        on_node = int(os.environ.get("LOCAL_WORLD_SIZE", workers.count()))
        share = max(joblib.cpu_count(only_physical_cores=True) // on_node, 1)
        os.environ["OMP_NUM_THREADS"] = str(share)  # which the recogniser reads
        torch.set_num_threads(share)


def load_cublas_12() -> None:
    """CTranslate2 opens this library by name, and finds a wheel's copy only if that is already loaded."""
    with suppress(metadata.PackageNotFoundError):  # the system may have a copy
        ctypes.CDLL(str(metadata.distribution("nvidia-cublas-cu12").locate_file("nvidia/cublas/lib/libcublas.so.12")))


def is_out_of_memory(error: BaseException) -> bool:
    """CTranslate2, cuBLAS and PyTorch's CPU allocator say so only in the message of a RuntimeError."""
    import torch

    said = re.search("out of memory|ALLOC_FAILED|can't allocate memory", str(error))
    return isinstance(error, MemoryError | torch.OutOfMemoryError) or bool(said)


def free_memory() -> None:
    """Return unused memory to the GPU. CTranslate2 and other processes cannot use what PyTorch keeps in its cache."""
    import torch

    if torch.cuda.is_initialized():
        gc.collect()
        torch.cuda.empty_cache()


def reset_peak_memory(on: torch.device) -> None:
    """Start `peak_memory` again from what is in use. For the CPU, only Linux can do this."""
    import torch

    if on.type == "cuda":
        torch.cuda.reset_peak_memory_stats(on)
    else:
        with suppress(OSError):
            Path("/proc/self/clear_refs").write_text("5")


def peak_memory(on: torch.device) -> int:
    """Bytes, since the last reset: of tensors on a GPU, and otherwise of the whole process."""
    import torch

    if on.type == "cuda":
        return torch.cuda.max_memory_allocated(on)
    if platform.system() == "Linux":
        return int(Path("/proc/self/status").read_bytes().partition(b"VmHWM:")[2].split()[0]) * 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if platform.system() == "Darwin" else 1024)
