"""The settings of a `Speaker`."""

from f5bench.core.settings.base import Settings, StrPath, setting
from f5bench.core.settings.model import DeviceOption, ModelOptions
from f5bench.core.settings.sampling import Sampling

CROSS_FADE = 0.15  # seconds


class TranscriptionOptions(Settings, heading="Transcription"):
    asr: str | None = setting(
        None,
        "Transcribes a clip that has no text. By default it is openai/whisper-base for English. For other languages "
        "it is openai/whisper-small, or large-v3 on a GPU.",
    )
    lang: str | None = setting(None, "The code of the language that is spoken, such as en. By default it is detected.")


class SpeakerOptions(TranscriptionOptions, Sampling, DeviceOption, ModelOptions, heading="Model", kw_only=False):
    model: StrPath = setting("f5_nano", "A model's name, a checkpoint, or the folder of a training run.")
