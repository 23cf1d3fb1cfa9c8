"""The table of architectures. The field names are stored in checkpoints and cache keys. Imports no torch."""

from dataclasses import dataclass, replace
from typing import Literal

HEAD_SIZE = 64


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

    @property
    def frames_per_second(self) -> float:
        return self.rate / self.hop


@dataclass(frozen=True)
class Architecture:
    backbone: Literal["dit", "unett", "mmdit"]
    width: int
    depth: int
    ff_factor: int
    text_width: int
    text_blocks: int  # ConvNeXt blocks in the text encoder
    rotary_heads: int | None = None  # the number of heads that get RoPE; None means all
    mask_filler: bool = True  # upstream's text_mask_padding
    tokeniser: Literal["pinyin", "char", "letters"] = "pinyin"
    durations: bool = False  # uses a duration predictor, which no published model does
    mel: MelSpec = MelSpec()

    @property
    def heads(self) -> int:
        return self.width // HEAD_SIZE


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
