"""Speech recognisers. Each is imported only when it is used, because their libraries are slow to import."""

from f5bench.metrics.asr.base import Recogniser
from f5bench.metrics.asr.files import AsrFiles


def load_recogniser(files: AsrFiles, language: str | None, device: str) -> Recogniser:
    """Load the model that `files.locate` found. If `language` is None, faster-whisper detects it in each clip."""
    if files.engine == "paraformer":
        from f5bench.metrics.asr.paraformer import Paraformer

        return Paraformer(files.folder, device)
    if files.engine == "seed_whisper":
        from f5bench.metrics.asr.seed_whisper import SeedWhisper

        assert language is not None
        return SeedWhisper(files.folder, language, device)
    from f5bench.metrics.asr.whisper import FasterWhisper

    return FasterWhisper(files.folder, language, device)
