"""Reading weight files safely, and loading them strictly."""

import pickle
import zipfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from f5bench.core import InputError, refuse

_SHOWN = 4
_Network = TypeVar("_Network", bound=nn.Module)


def read(path: Path) -> dict[str, Any]:
    """Read a safetensors or PyTorch file onto the CPU. No code in a pickle is ever run."""
    try:
        if path.suffix.lower() == ".safetensors":
            return load_file(path)
        content = torch.load(path, map_location="cpu", weights_only=True, mmap=zipfile.is_zipfile(path))
    except pickle.UnpicklingError as error:
        raise InputError(f"{path} is not a file of weights alone, and loading it could run code") from error
    except (SafetensorError, RuntimeError, EOFError, OSError, LookupError, ValueError) as error:
        raise InputError(f"{path} is cut short, or is not a weight file") from error
    if not isinstance(content, dict):
        raise InputError(f"{path} holds a {type(content).__name__}, not weights by name")
    return content


def check(found: Mapping[str, Any], wanted: Mapping[str, Tensor], source: Path) -> None:
    """Every tensor must be present, expected, of the right shape and finite."""
    problems = [f"missing: {name}" for name in wanted if name not in found]
    problems += [f"not expected: {name}" for name in found if name not in wanted]
    problems += [
        f"{name} is {tuple(found[name].shape)}, not {tuple(tensor.shape)}"
        for name, tensor in wanted.items()
        if name in found and found[name].shape != tensor.shape
    ]
    refuse(f"{source} does not fit the architecture", problems, _SHOWN)
    broken = [name for name, tensor in found.items() if not torch.stack(torch.aminmax(tensor)).isfinite().all()]
    refuse(f"{source} holds NaN or infinite weights", broken, _SHOWN)


def load(network: nn.Module, found: Mapping[str, Any], source: Path) -> None:
    check(found, network.state_dict(), source)
    network.load_state_dict(found)


def assemble(build: Callable[[], _Network], found: Mapping[str, Any], source: Path) -> _Network:
    """Build a network around the tensors `found`, with no random initialisation and no copy."""
    with torch.device("meta"):
        network = build()
    check(found, wanted := network.state_dict(), source)
    network.load_state_dict({name: tensor.to(wanted[name].dtype) for name, tensor in found.items()}, assign=True)
    return network
