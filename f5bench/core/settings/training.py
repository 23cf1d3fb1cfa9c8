"""The settings of a corpus and of a training run."""

from collections.abc import Sequence
from dataclasses import MISSING
from math import inf
from pathlib import Path

from f5bench.core.errors import InputError
from f5bench.core.settings.base import Settings, setting
from f5bench.core.settings.model import TOKENIZERS

# Settings that may change when a run is resumed, since they do not alter what has been learnt so far.
RESUMABLE = ("updates", "save_every", "keep", "sample_nfe", "logger", "workers", "recompute", "device")
_SHARE, _COUNT, _POSITIVE, _TINY = (0, 1), (0, inf), (1, inf), (1e-12, inf)


class Corpus(Settings, heading="Training corpus", kw_only=False):
    kind: str = setting(
        MISSING, "csv, ljspeech, librispeech, libritts, emilia, emilia_webdataset, wenetspeech4tts or prepared."
    )
    source: Path = setting(MISSING, "The corpus's folder, or its CSV file.")
    for_model: str | None = setting(None, "Use this model's tokeniser, and extend its vocabulary.")
    arch: str | None = setting(None, "The architecture or YAML file to prepare for. By default, F5TTS_v1_Base.")
    vocab: Path | None = setting(None, "Extend this vocabulary.")
    overlap: Sequence[str] = setting((), "Also look for this test set's texts and speakers.", repeated=True)
    tokenizer: str | None = setting(None, "By default, the model's, but char for Japanese.", choices=TOKENIZERS)


class Training(Settings, heading="Training", kw_only=False):
    updates: int = setting(MISSING, "The length of the whole run, in updates.", limits=_POSITIVE)
    init: str | None = setting(None, "Start from this model's weights, with a new schedule and update count.")
    init_weights: str | None = setting(None, "Which weights of --init. By default the EMA.", choices=("ema", "live"))
    init_vocab: Path | None = setting(None, "The vocabulary of --init, unless it is beside it or the published one.")
    arch: str | None = setting(None, "The architecture of a new model or of --init: a name, or upstream's YAML file.")
    vocab: Path | None = setting(None, "The vocabulary to train with. By default it is the corpus's vocab.txt.")
    aligner: str = setting("f5_nano", "A new model that has a duration predictor takes it from this model.")
    batch_frames: int = setting(3200, "Mel frames in a batch, with padding, for each process.", limits=_POSITIVE)
    batch_samples: int | None = setting(None, "Clips in a batch, in place of --batch-frames.", limits=_POSITIVE)
    accumulate: int = setting(1, "Batches in one update.", limits=_POSITIVE)
    optimiser: str = setting("adamw", "The optimiser.", choices=("adamw", "adamw8bit", "muon"))
    lr: float | None = setting(None, "The peak learning rate. By default 7.5e-5, or 1e-5 with --init.", limits=_TINY)
    warmup: int = setting(20_000, "Updates of warm-up. It takes at most a tenth of the run.", limits=_COUNT)
    hold: float = setting(0.0, "The share of the run before the learning rate starts to fall.", limits=_SHARE)
    clip: float = setting(1.0, "The gradient's norm is clipped to this.", limits=_TINY)
    ema: float = setting(0.9999, "The decay of the weights' exponential moving average.", limits=_SHARE)
    dropout: float = setting(0.1, "The dropout probability.", limits=_SHARE)
    least_hidden: float = setting(0.7, "The smallest share of a clip that is masked for infilling.", limits=_SHARE)
    drop_speech: float = setting(0.3, "The probability of dropping the prompt's audio.", limits=_SHARE)
    drop_all: float = setting(0.2, "The probability of dropping both the prompt and the text.", limits=_SHARE)
    times: str = setting("uniform", "How the flow's time is drawn.", choices=("uniform", "logit_normal"))
    precision: str = setting("auto", "auto is bf16 where the device has it.", choices=("auto", "fp32", "fp16", "bf16"))
    recompute: bool = setting(False, "Use activation checkpointing, which saves memory and takes longer.")
    validation_clips: int = setting(64, "Clips to hold out; at most a twentieth of the corpus.", limits=_COUNT)
    sample_nfe: int = setting(16, "Steps for the audio sample at each save. 0 makes no sample.", limits=_COUNT)
    save_every: int = setting(5000, "Updates between two checkpoints.", limits=_POSITIVE)
    keep: int | None = setting(None, "How many checkpoints to keep. By default all are kept.", limits=_POSITIVE)
    logger: str | None = setting(None, "Log there as well as in log.jsonl.", choices=("tensorboard", "wandb"))
    workers: int | None = setting(None, "Processes that read audio. By default 4 with a GPU, or none.", limits=_COUNT)
    device: str = setting("auto", "auto takes a GPU if the machine has one.", choices=("auto", "cpu"))
    seed: int = setting(0, "The seed of the first weights, the batch order and the noise.", limits=_COUNT)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.init is None and self.arch is None:
            raise InputError("training needs a model to start from (init) or an architecture (arch)")

    @property
    def peak_rate(self) -> float:
        return self.lr or (1e-5 if self.init else 7.5e-5)

    def rate_share(self, update: int) -> float:
        """The learning rate after `update` updates, as a share of the peak. It follows the present `updates`."""
        warmup = min(self.warmup, self.updates // 10)
        decay = max(self.updates - max(warmup, self.hold * self.updates), 1)
        return min((update + 1) / (warmup + 1), 1.0, (self.updates - update) / decay)
