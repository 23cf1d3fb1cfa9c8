"""Explains why PyTorch cannot use the machine's NVIDIA GPU, and what to install."""

import functools
import os
import re
from typing import NamedTuple

import pynvml
import torch

from f5bench.core import InputError

_OLDEST_CUDA = 12  # for which PyTorch is built
_NEWEST_FOR_CUDA_12_6 = 9  # compute capability
_REINSTALL = "pip uninstall -y torch torchaudio && pip install torch torchaudio"
_CUDA_12_6 = f"run `{_REINSTALL} --index-url https://download.pytorch.org/whl/cu126`"
_CUDA_13 = f"run `{_REINSTALL} --index-url https://download.pytorch.org/whl/cu130`"
_NEW_DRIVER = "install NVIDIA's driver 580 or newer"


class _Driver(NamedTuple):
    """What NVIDIA's driver reports, whether or not PyTorch can use it."""

    version: str
    cuda: int  # the newest major version of CUDA that it runs
    gpu: str  # the first GPU's name
    capability: tuple[int, int]  # and its compute capability


@functools.cache
def _driver() -> _Driver | None:
    """None if the machine shows no NVIDIA GPU."""
    try:
        pynvml.nvmlInit()
        first = pynvml.nvmlDeviceGetHandleByIndex(0)
        version, cuda = pynvml.nvmlSystemGetDriverVersion(), pynvml.nvmlSystemGetCudaDriverVersion() // 1000
        return _Driver(version, cuda, pynvml.nvmlDeviceGetName(first), pynvml.nvmlDeviceGetCudaComputeCapability(first))
    except pynvml.NVMLError as error:
        if error.value == pynvml.NVML_ERROR_LIB_RM_VERSION_MISMATCH:
            raise _unusable("NVIDIA's driver was updated while it was in use", "restart the machine") from error
        return None


def _unusable(cause: str, remedy: str) -> InputError:
    return InputError(f"PyTorch cannot use the GPU: {cause}.\n  To fix this, {remedy}.\n  Or use --device cpu.")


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


def check_no_gpu() -> None:
    """Raise if the machine has a GPU that PyTorch does not see. On the CPU, the work could take hours."""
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


def check_kernels(index: int) -> None:
    """Raise if PyTorch has no kernels for this GPU. PyTorch still calls it available, but fails to use it."""
    if (driver := _driver()) is None:
        return
    major, minor = torch.cuda.get_device_capability(index)
    built = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list()))
    # A binary runs on later GPUs of its own generation. PTX, named `compute`, runs on every later GPU.
    if not any((int(a), int(b)) <= (major, minor) and (kind == "compute" or int(a) == major) for kind, a, b in built):
        cause = f"torch {torch.__version__} has no kernels for {torch.cuda.get_device_name(index)} (sm_{major}{minor})"
        raise _unusable(cause, _build_for(driver, (major, minor)))


def lacks_tensor_cores(device: str) -> bool:
    return _driver() is not None and torch.cuda.get_device_capability(device) < (7, 0)
