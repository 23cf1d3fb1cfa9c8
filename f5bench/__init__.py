"""Evaluation and benchmarking of F5-TTS and E2-TTS."""

from typing import TYPE_CHECKING

from f5bench.core import Audio, Case, InputError, Metric, Sampling, System

__all__ = ["Audio", "Case", "InputError", "Metric", "Sampling", "Speaker", "System", "evaluate"]

if TYPE_CHECKING:
    from f5bench.api import evaluate
    from f5bench.inference.speaker import Speaker
else:

    def __getattr__(name: str) -> object:
        """These two are imported on first use, so that the command line starts quickly."""
        if name == "evaluate":
            from f5bench.api import evaluate as found
        elif name == "Speaker":
            from f5bench.inference.speaker import Speaker as found
        else:
            raise AttributeError(f"module 'f5bench' has no attribute {name!r}")
        return found
