"""Evaluation and benchmarking of F5-TTS and E2-TTS."""

import importlib
from typing import TYPE_CHECKING, Any

from f5bench.core import Audio, Case, InputError, Metric, Sampling, System

if TYPE_CHECKING:
    from f5bench.api import evaluate
    from f5bench.speak.speaker import Speaker

__all__ = ["Audio", "Case", "InputError", "Metric", "Sampling", "Speaker", "System", "evaluate"]
_ON_FIRST_USE = {"evaluate": "api", "Speaker": "speak.speaker"}  # so that the command line starts quickly


def __getattr__(name: str) -> Any:
    if name not in _ON_FIRST_USE:
        raise AttributeError(f"module 'f5bench' has no attribute {name!r}")
    return getattr(importlib.import_module(f"f5bench.{_ON_FIRST_USE[name]}"), name)
