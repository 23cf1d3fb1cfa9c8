"""The device that work runs on, and the precision that suits it."""

from __future__ import annotations

from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING

from f5bench.core import PRECISIONS, InputError, check_device, check_name

if TYPE_CHECKING:
    import torch


def device(name: str) -> torch.device:
    import torch

    check_device(name)
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    chosen = torch.device(name)
    if chosen.type == "cuda" and (chosen.index or 0) >= torch.cuda.device_count():
        raise InputError(f"there is no device {name}: PyTorch sees {torch.cuda.device_count()} GPUs")
    return chosen


def cpu_has(*instructions: str) -> bool:
    """Does the processor have any of these?"""
    import torch

    return any(torch.cpu.get_capabilities().get(name) for name in instructions)


def precision(name: str, on: torch.device) -> str:
    """`auto` is fp16 on a GPU, as upstream, and bf16 on a CPU that has instructions for it."""
    check_name("precision", name, PRECISIONS)
    if name == "int8" and not (on.type == "cpu" and cpu_has("avx2")):
        raise InputError("int8 needs an x86 CPU with AVX2 as the device")
    if name != "auto":
        return name
    if on.type == "cuda":
        return "fp16"
    return "bf16" if cpu_has("avx512_bf16", "amx_bf16") else "fp32"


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
