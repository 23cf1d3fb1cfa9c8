"""The settings of the judges."""

from collections.abc import Sequence
from pathlib import Path

from f5bench.core.settings.base import DEPENDS, Settings, setting

PROTOCOLS = ("f5", "seedtts", "cv3")


class JudgeChoice(Settings, heading="Judges"):
    metrics: Sequence[str] = setting(("wer", "sim"), "What to measure, such as wer,sim,utmos,dnsmos.")
    asr: str | None = setting(
        None,
        "The speech recogniser: a hub id, a folder, or seaco_paraformer. By default it is Whisper large-v3, "
        "Paraformer for Mandarin, and openai/whisper-base for mini.",
    )
    speaker: str | None = setting(
        None, "The speaker model: wavlm_ecapa (the default), speechbrain_ecapa, or ecapa_nano (the default for mini)."
    )


class ProtocolOption(Settings, heading="Judges"):
    protocol: str | None = setting(
        None,
        "Whose way to run Whisper and to normalise the text. By default it is f5 for English and Mandarin, and cv3 "
        "for other languages and for CV3-Eval's sets.",
        choices=PROTOCOLS,
    )


class ClaimOption(Settings, heading="Judges"):
    fixed_voices: bool = setting(False, "Make intervals and tests about these speakers only, not about new ones.")


class JudgeOptions(ClaimOption, ProtocolOption, JudgeChoice, heading="Judges"):
    allow_missing: bool = setting(
        False, "Count a clip that is missing, broken or cannot be made as a failure, and go on."
    )


class Judges(JudgeOptions):
    depends: Path | None = setting(None, DEPENDS)
