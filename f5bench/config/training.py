"""What a training run is told."""

from dataclasses import dataclass
from pathlib import Path

from f5bench.config.section import Section
from f5bench.core import InputError, check_name

# Settings that may change when a run is resumed, since they do not alter what has been learnt so far.
RESUMABLE = ("updates", "save_every", "keep", "sample_nfe", "logger", "workers", "recompute", "device")


@dataclass(frozen=True)
class Corpus(Section):
    kind: str
    source: Path
    for_model: str | None = None
    arch: str | None = None
    vocab: Path | None = None
    overlap: tuple[str, ...] = ()


@dataclass(frozen=True)
class Training(Section):
    updates: int
    init: str | None = None  # a model to start from; its update count and schedule are not inherited
    init_weights: str | None = None
    init_vocab: Path | None = None
    arch: str | None = None
    vocab: Path | None = None
    aligner: str = "f5_nano"  # a new model that has durations takes them from this one
    batch_frames: int = 3200  # per process, padding included
    batch_samples: int | None = None  # if given, batches hold this many clips instead
    accumulate: int = 1
    optimiser: str = "adamw"
    lr: float | None = None  # None: 1e-5 for a fine-tune and 7.5e-5 for a new model
    warmup: int = 20_000  # updates, and at most a tenth of the run
    hold: float = 0.0  # share of the run before the linear decay begins
    clip: float = 1.0
    ema: float = 0.9999
    dropout: float = 0.1
    least_hidden: float = 0.7  # share of a clip that is masked, up to all of it
    drop_speech: float = 0.3
    drop_all: float = 0.2
    times: str = "uniform"
    precision: str = "auto"
    recompute: bool = False  # activation checkpointing
    validation_clips: int = 64  # at most a twentieth of the data
    sample_nfe: int = 16  # steps for the audio sample at each save; 0 makes none
    save_every: int = 5000
    keep: int | None = None  # numbered checkpoints; None keeps all
    logger: str | None = None
    workers: int | None = None  # None: 4 with a GPU, and none on the CPU
    device: str = "auto"
    seed: int = 0

    def __post_init__(self) -> None:
        check_name("optimiser", self.optimiser, ("adamw", "adamw8bit", "muon"))
        check_name("distribution of times", self.times, ("uniform", "logit_normal"))
        check_name("training precision", self.precision, ("auto", "fp32", "fp16", "bf16"))
        check_name("training device", self.device, ("auto", "cpu"))
        if self.logger is not None:
            check_name("logger", self.logger, ("tensorboard", "wandb"))
        if self.init is None and self.arch is None:
            raise InputError("training needs a model to start from (init) or an architecture (arch)")
        for name in ("updates", "batch_frames", "batch_samples", "accumulate", "lr", "clip", "save_every", "keep"):
            if (value := getattr(self, name)) is not None and not value > 0:
                raise InputError(f"{name} must be above 0, not {value}")
        for name in ("warmup", "validation_clips", "sample_nfe", "workers", "seed"):
            if (value := getattr(self, name)) is not None and value < 0:
                raise InputError(f"{name} must not be negative")
        for name in ("hold", "ema", "dropout", "least_hidden", "drop_speech", "drop_all"):
            if not 0 <= getattr(self, name) <= 1:
                raise InputError(f"{name} must be from 0 to 1, not {getattr(self, name)}")

    @property
    def peak_rate(self) -> float:
        return self.lr or (1e-5 if self.init else 7.5e-5)

    def rate_share(self, update: int) -> float:
        """The learning rate after `update` updates, as a share of the peak. It follows the present `updates`."""
        warmup = min(self.warmup, self.updates // 10)
        decay = max(self.updates - max(warmup, self.hold * self.updates), 1)
        return min((update + 1) / (warmup + 1), 1.0, (self.updates - update) / decay)
