"""The table of architectures. The field names are stored in checkpoints and cache keys. Imports no torch."""

from dataclasses import asdict, dataclass, replace
from typing import Literal

from f5bench.core import Json

# These fields are stored only where they differ from their defaults, so that no checkpoint or cache key changes.
_OPTIONAL = {"window", "head_count", "head_size", "qk_norm", "long_skip", "average_upsampling", "skip"}


def _stored(record: "MelSpec | Architecture") -> Json:
    values = asdict(record).items()
    return {name: value for name, value in values if name not in _OPTIONAL or value != getattr(type(record), name)}


@dataclass(frozen=True)
class MelSpec:
    rate: int = 24_000
    fft: int = 1024
    hop: int = 256
    bands: int = 100
    style: Literal["vocos", "bigvgan"] = "vocos"
    floor: float = 1e-5
    centre: float = 0.0  # the network sees (log mel - centre) / spread
    spread: float = 1.0
    lower_loud: bool = False  # also turn loud prompts down; the published models only turn quiet ones up
    window: int | None = None  # in samples; None means `fft`

    def stored(self) -> Json:
        return _stored(self)

    @property
    def window_size(self) -> int:
        return self.window or self.fft

    @property
    def edge(self) -> int:
        """The samples of padding at each end of a clip."""
        return self.fft // 2 if self.style == "vocos" else (self.fft - self.hop) // 2

    @property
    def frames_per_second(self) -> float:
        return self.rate / self.hop


@dataclass(frozen=True)
class Architecture:
    backbone: Literal["dit", "unett", "mmdit"]
    width: int
    depth: int
    ff_factor: float
    text_width: int
    text_blocks: int  # ConvNeXt blocks in the text encoder
    rotary_heads: int | None = None  # the number of heads that get RoPE; None means all
    mask_filler: bool = True  # upstream's text_mask_padding
    tokeniser: str = "pinyin"  # pinyin, char or letters
    durations: bool = False  # uses a duration predictor, which no published model does
    mel: MelSpec = MelSpec()
    head_count: int | None = None  # None means as many as fill the width
    head_size: int = 64
    qk_norm: bool = False  # RMS norm of the queries and keys
    long_skip: bool = False  # DiT: the last layer also sees the first block's input
    average_upsampling: bool = False  # DiT: the text is stretched evenly over the frames
    skip: Literal["concat", "add", "none"] = "concat"  # UNetT: how a skip connection joins

    def stored(self) -> Json:
        return _stored(self) | {"mel": self.mel.stored()}

    @classmethod
    def from_stored(cls, values: Json) -> "Architecture":
        return replace(cls(**values), mel=MelSpec(**values["mel"]))

    @property
    def heads(self) -> int:
        return self.head_count or self.width // self.head_size


_F5_V1 = Architecture("dit", width=1024, depth=22, ff_factor=2, text_width=512, text_blocks=4)
_F5_V0 = replace(_F5_V1, rotary_heads=1, mask_filler=False)
_E2 = replace(_F5_V0, backbone="unett", depth=24, ff_factor=4, text_width=100, text_blocks=0)
_NANO_MEL = MelSpec(rate=16_000, fft=800, hop=400, bands=64, floor=0.01, centre=-0.75, spread=1.85, lower_loud=True)
_NANO_SIZE = Architecture("dit", width=256, depth=6, ff_factor=2, text_width=192, text_blocks=3)
_F5_NANO = replace(_NANO_SIZE, tokeniser="letters", durations=True, mel=_NANO_MEL)

PUBLISHED = {
    "F5TTS_v1_Base": _F5_V1,
    "F5TTS_Base": _F5_V0,
    "F5TTS_Base_bigvgan": replace(_F5_V0, mel=MelSpec(style="bigvgan")),
    "E2TTS_Base": _E2,
    "F5TTS_v1_Small": replace(_F5_V1, width=768, depth=18, tokeniser="char"),
    "F5TTS_Small": replace(_F5_V0, width=768, depth=18),
    "E2TTS_Small": replace(_E2, width=768, depth=20),
}
ARCHITECTURES = {
    **PUBLISHED,
    "MMDiT_Small": Architecture("mmdit", width=512, depth=16, ff_factor=2, text_width=512, text_blocks=0),
    "f5_nano": _F5_NANO,
    "e2_nano": replace(_F5_NANO, backbone="unett"),
}
