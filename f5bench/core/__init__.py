"""What every other package builds on: types, settings, audio, storage, downloads and devices."""

from f5bench.core.errors import InputError, check_name, look_up, refuse
from f5bench.core.settings.sampling import Sampling
from f5bench.core.types import Audio, Case, Json, Metric, System, TestSet

__all__ = ["Audio", "Case", "InputError", "Json", "Metric", "Sampling", "System", "TestSet"]
__all__ += ["check_name", "look_up", "refuse"]
