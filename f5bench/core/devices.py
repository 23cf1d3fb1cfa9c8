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
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING

from f5bench.core import InputError, check_name, workers
from f5bench.core.settings.evaluation import PRECISIONS, DeviceOption

if TYPE_CHECKING:
    import torch

_OLDEST_CUDA = 12  # for which PyTorch is built
_NEWEST_FOR_CUDA_12_6 = 9  # compute capability
_REINSTALL = "pip uninstall -y torch torchaudio && pip install torch torchaudio"
_CUDA_12_6 = f"run `{_REINSTALL} --index-url https://download.pytorch.org/whl/cu126`"
_CUDA_13 = f"run `{_REINSTALL} --index-url https://download.pytorch.org/whl/cu130`"
_NEW_DRIVER = "install NVIDIA's driver 580 or newer"


@dataclass(frozen=True)
class _Driver:
    """What NVIDIA's driver reports, whether or not PyTorch can use it."""

    version: str
    cuda: int  # the newest major version of CUDA that it runs
    gpu: str  # the first GPU's name
    capability: tuple[int, int]  # and its compute capability


@functools.cache
def _driver() -> _Driver | None:
    """None if the machine shows no NVIDIA GPU."""
    import pynvml

    try:
        pynvml.nvmlInit()
        first = pynvml.nvmlDeviceGetHandleByIndex(0)
        version, cuda = pynvml.nvmlSystemGetDriverVersion(), pynvml.nvmlSystemGetCudaDriverVersion() // 1000
        return _Driver(version, cuda, pynvml.nvmlDeviceGetName(first), pynvml.nvmlDeviceGetCudaComputeCapability(first))
    except pynvml.NVMLError as error:
        if error.value == pynvml.NVML_ERROR_LIB_RM_VERSION_MISMATCH:
            raise _unusable(
                "NVIDIA's driver was updated while the old one was loaded", "restart the machine"
            ) from error
        return None


def _unusable(cause: str, remedy: str) -> InputError:
    return InputError(f"PyTorch cannot use the GPU: {cause}.\n  To mend this, {remedy}.\n  Or use --device cpu.")


def _build_for(driver: _Driver, capability: tuple[int, int]) -> str:
    """How to get a build of PyTorch that suits the GPU. torchaudio must be built for the same CUDA."""
    if capability < (5, 0):
        return "use a newer GPU"
    if capability >= (7, 5) and driver.cuda >= 13:
        return _CUDA_13
    if capability[0] > _NEWEST_FOR_CUDA_12_6:
        return f"{_NEW_DRIVER}, and {_CUDA_13}"
    if driver.cuda < _OLDEST_CUDA:
        return _NEW_DRIVER if capability >= (7, 5) else f"install NVIDIA's driver 580, and {_CUDA_12_6}"
    return _CUDA_12_6


def _refuse_an_unseen_gpu() -> None:
    """For when PyTorch sees no GPU. Falling back to the CPU would turn minutes into hours."""
    import torch

    visible = os.environ.get("CUDA_VISIBLE_DEVICES", "0")
    if not re.match(r"\s*(\d|GPU-|MIG-)", visible) or not (driver := _driver()):  # "" and "-1" hide every GPU
        return
    remedy = _build_for(driver, driver.capability)
    if torch.version.cuda is None:
        raise _unusable(f"this machine has a GPU ({driver.gpu}), but torch {torch.__version__} has no CUDA", remedy)
    if int(torch.version.cuda.partition(".")[0]) > driver.cuda:
        raise _unusable(f"the driver {driver.version} is too old for PyTorch's CUDA {torch.version.cuda}", remedy)
    remedy = "check that CUDA_VISIBLE_DEVICES names a GPU that `nvidia-smi -L` lists"
    remedy += ', and run `python -c "import torch; torch.cuda.init()"` to see the error'
    raise _unusable(f"this machine has a GPU ({driver.gpu}), but CUDA does not start", remedy)


def _refuse_a_gpu_without_kernels(index: int) -> None:
    """PyTorch calls such a GPU available, and fails at its first kernel."""
    import torch

    if not (driver := _driver()):
        return
    major, minor = torch.cuda.get_device_capability(index)
    built = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list()))
    # A binary runs on later GPUs of its own generation. PTX, named `compute`, runs on every later GPU.
    if not any((int(a), int(b)) <= (major, minor) and (kind == "compute" or int(a) == major) for kind, a, b in built):
        cause = f"torch {torch.__version__} has no kernels for {torch.cuda.get_device_name(index)} (sm_{major}{minor})"
        raise _unusable(cause, _build_for(driver, (major, minor)))


@functools.cache
def _instructions() -> frozenset[str]:
    import torch

    return frozenset(name for name, value in torch.cpu.get_capabilities().items() if value is True)


def gpus() -> int:
    import torch

    return torch.cuda.device_count() if torch.cuda.is_available() else 0


def choose(name: str) -> str:
    """`cpu` or `cuda:N`. Several processes on a node take a GPU each. A GPU that PyTorch cannot use is refused."""
    DeviceOption(device=name)
    if name == "cpu":
        return name
    if not (count := gpus()):
        _refuse_an_unseen_gpu()
        if name == "auto":
            return "cpu"
    index = int(name.partition(":")[2] or workers.local_rank() % max(count, 1))
    if index >= count:
        raise InputError(f"there is no device {name}: PyTorch sees {count} GPUs")
    _refuse_a_gpu_without_kernels(index)
    return f"cuda:{index}"


def lacks_fast_fp16(name: str) -> bool:
    """Is the chosen device a GPU from before tensor cores? CTranslate2 refuses fp16 on those."""
    import torch

    return name != "cpu" and _driver() is not None and torch.cuda.get_device_capability(name) < (7, 0)


def device(name: str) -> torch.device:
    import torch

    return torch.device(choose(name))


def cpu_has(*instructions: str) -> bool:
    """Does the processor have any of these?"""
    return any(name in _instructions() for name in instructions)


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
