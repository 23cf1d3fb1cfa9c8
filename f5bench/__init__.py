"""Evaluation and benchmarking of F5-TTS and E2-TTS."""

from typing import TYPE_CHECKING, Any

from f5bench.core import Audio, Case, InputError, Metric, Sampling, System

if TYPE_CHECKING:
    from f5bench.api import evaluate

__all__ = ["Audio", "Case", "InputError", "Metric", "Sampling", "System", "evaluate"]


def __getattr__(name: str) -> Any:
    if name != "evaluate":
        raise AttributeError(f"module 'f5bench' has no attribute {name!r}")
    from f5bench.api import evaluate  # on first use, so that the command line starts quickly

    return evaluate
