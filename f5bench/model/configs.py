"""Upstream's YAML configuration files, read and written. Imports no torch."""

import io
from dataclasses import MISSING, dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from ruamel.yaml import YAML

from f5bench.core import InputError, download, look_up, store
from f5bench.core.settings.base import SettingError, Settings, setting
from f5bench.model.arch import ARCHITECTURES, Architecture, MelSpec

SUFFIXES = (".yaml", ".yml")
_GROUPS = 16  # of the position convolutions
_SIZE = (1, 65_536)
_TRAINING = {
    "lr": ("optim", "learning_rate"),
    "warmup": ("optim", "num_warmup_updates"),
    "accumulate": ("optim", "grad_accumulation_steps"),
    "clip": ("optim", "max_grad_norm"),
    "batch size": ("datasets", "batch_size_per_gpu"),
}


class _MMDiT(Settings):
    """The arguments that all of upstream's backbones take, with upstream's defaults."""

    dim: int = setting(MISSING, "The width.", limits=_SIZE)
    depth: int = setting(8, "The number of blocks.", limits=(1, 1024))
    heads: int = setting(8, "The number of attention heads.", limits=_SIZE)
    dim_head: int = setting(64, "The size of each head.", limits=_SIZE)
    ff_mult: float = setting(4.0, "The feed-forward layer's width, as a multiple of dim.", limits=(1 / _GROUPS, 1024))
    qk_norm: Literal["rms_norm"] | None = None
    text_mask_padding: bool = True
    dropout: float | None = None
    # These do not change the result of a single utterance. f5bench gives that result in a batch too.
    attn_backend: Literal["torch", "flash_attn"] = "torch"
    attn_mask_enabled: bool = False
    checkpoint_activations: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.dim % _GROUPS or self.dim_head % 2:
            raise InputError(f"dim must be a multiple of {_GROUPS}, and dim_head must be even")

    def architecture(self, mel: MelSpec) -> Architecture:
        return Architecture(
            "mmdit",
            width=self.dim,
            depth=self.depth,
            ff_factor=int(self.ff_mult) if self.ff_mult.is_integer() else self.ff_mult,
            text_width=self.dim,
            text_blocks=0,
            mel=mel,
            head_count=None if self.heads * self.dim_head == self.dim else self.heads,
            head_size=self.dim_head,
            qk_norm=self.qk_norm is not None,
        )


class _TextPerFrame(_MMDiT):
    text_dim: int | None = setting(None, "The text's width. By default it is the number of mel bands.", limits=_SIZE)
    conv_layers: int = setting(0, "ConvNeXt blocks in the text encoder.", limits=(0, 1024))
    pe_attn_head: int | None = setting(None, "The number of heads that get RoPE.", limits=(0, _SIZE[1]))

    def architecture(self, mel: MelSpec) -> Architecture:
        if self.conv_layers and (self.text_dim or mel.bands) % 2:
            raise InputError("conv_layers needs an even text_dim")
        return replace(
            super().architecture(mel),
            text_width=self.text_dim or mel.bands,
            text_blocks=self.conv_layers,
            rotary_heads=None if (self.pe_attn_head or 0) >= self.heads else self.pe_attn_head,
            mask_filler=self.text_mask_padding,
        )


class _DiT(_TextPerFrame):
    text_embedding_average_upsampling: bool = False
    long_skip_connection: bool = False

    def architecture(self, mel: MelSpec) -> Architecture:
        if self.text_embedding_average_upsampling and not self.text_mask_padding:
            raise InputError("text_embedding_average_upsampling needs text_mask_padding")
        return replace(
            super().architecture(mel),
            backbone="dit",
            average_upsampling=self.text_embedding_average_upsampling,
            long_skip=self.long_skip_connection,
        )


class _UNetT(_TextPerFrame):
    skip_connect_type: Literal["concat", "add", "none"] = "concat"

    def architecture(self, mel: MelSpec) -> Architecture:
        if self.depth % 2:
            raise InputError("the depth of UNetT must be even")
        return replace(super().architecture(mel), backbone="unett", skip=self.skip_connect_type)


_BACKBONES: dict[str, type[_MMDiT]] = {"DiT": _DiT, "UNetT": _UNetT, "MMDiT": _MMDiT}


class _Mel(Settings):
    target_sample_rate: int = setting(24_000, "The sample rate, in Hz.", limits=(4000, 192_000))
    n_mel_channels: int = setting(100, "The number of bands.", limits=_SIZE)
    hop_length: int = setting(256, "Samples from one frame to the next.", limits=_SIZE)
    win_length: int = setting(1024, "Samples in the window.", limits=(4, _SIZE[1]))
    n_fft: int = setting(1024, "Samples in the Fourier transform.", limits=_SIZE)
    mel_spec_type: Literal["vocos", "bigvgan"] = "vocos"

    def spec(self) -> MelSpec:
        if max(self.win_length, self.hop_length) > self.n_fft:
            raise InputError("win_length and hop_length may be at most n_fft")
        window = None if self.win_length == self.n_fft else self.win_length
        sizes = self.target_sample_rate, self.n_fft, self.hop_length, self.n_mel_channels
        return MelSpec(*sizes, style=self.mel_spec_type, window=window)


class _Model(Settings):
    backbone: str
    arch: dict[str, Any]
    mel_spec: _Mel = field(default_factory=_Mel)
    tokenizer: Literal["pinyin", "char", "custom"] | None = None
    tokenizer_path: str | None = None


@dataclass(frozen=True)
class Config:
    """What an architecture's name or file says about a model."""

    arch: Architecture
    states_tokeniser: bool = False  # if not, `arch` has only a default
    vocab: Path | None = None  # upstream's tokenizer_path
    dropout: float | None = None


def is_file(arch: str) -> bool:
    return Path(arch).suffix.lower() in SUFFIXES


def names_backbone(path: Path) -> bool:
    try:
        return "backbone" in store.read_yaml(path)["model"]
    except (InputError, LookupError, TypeError):
        return False


def find(arch: str) -> Config:
    """Look up an architecture.

    Args:
        arch: a name, or the path or hf:// address of one of upstream's YAML files.

    Example:
        find("configs/mine.yaml").arch.depth
    """
    if arch in ARCHITECTURES:
        return Config(ARCHITECTURES[arch])
    if not is_file(arch):
        raise InputError(f"unknown architecture {arch!r}; give a .yaml file, or choose from {', '.join(ARCHITECTURES)}")
    return read(download.local_file(arch))


def _model_section(path: Path) -> dict[str, Any]:
    """Only this section's interpolations are resolved, since the others may need Hydra."""
    from omegaconf import OmegaConf
    from omegaconf.errors import OmegaConfBaseException

    values = store.read_yaml(path)
    if not isinstance(values, dict) or not isinstance(values.get("model"), dict):
        raise InputError(f"{path} has no `model` section with `backbone` and `arch`, as upstream's files have")
    if any(entry != "_self_" and "hydra/" not in str(entry) for entry in values.get("defaults") or ()):
        raise InputError(f"{path} takes values from other files by `defaults`; give the .hydra/config.yaml of its run")
    try:
        whole = OmegaConf.create(values, flags={"allow_objects": True})
        section = {key: whole.model[key] for key in values["model"] if key not in ("name", "vocoder")}
        return {
            key: OmegaConf.to_container(value, resolve=True) if OmegaConf.is_config(value) else value
            for key, value in section.items()
        }
    except OmegaConfBaseException as error:
        raise InputError(f"{path}: {str(error).splitlines()[0]}") from error


def read(path: Path) -> Config:
    """Read the `model` section of a file. A key in it that f5bench does not know is an error."""
    section = _model_section(path)
    try:
        model = _Model.of(section)
        options = look_up("backbone", model.backbone, _BACKBONES).of(model.arch)
        arch = options.architecture(model.mel_spec.spec())
    except InputError as error:
        is_unknown = isinstance(error, SettingError) and str(error).startswith("unknown key")
        cause = "f5bench does not support a key that may change the result: " if is_unknown else ""
        raise InputError(f"{path}: {cause}{error}") from error
    if model.tokenizer in ("pinyin", "char"):
        return Config(replace(arch, tokeniser=model.tokenizer), True, dropout=options.dropout)
    vocab = locate(model.tokenizer_path, path) if model.tokenizer == "custom" and model.tokenizer_path else None
    return Config(arch, vocab=vocab, dropout=options.dropout)


def training_values(path: Path) -> dict[str, float]:
    """The numbers that a file gives for training, by the names of the options of `f5bench train`."""
    values = store.read_yaml(path)
    found = {
        option: values[section].get(key)
        for option, (section, key) in _TRAINING.items()
        if isinstance(values.get(section), dict)
    }
    return {option: value for option, value in found.items() if isinstance(value, int | float)}


def locate(name: str | Path, config: Path) -> Path:
    """A file that `config` names. In upstream's examples, a path may start from any folder above `config`."""
    places = (folder / name for folder in (Path(), *config.absolute().parents))
    return next((place for place in places if place.is_file()), Path(name))


def to_yaml(arch: Architecture, name: str) -> str:
    """The file from which upstream, or `read`, builds `arch`."""
    backbone, kind = next(pair for pair in _BACKBONES.items() if pair[0].lower() == arch.backbone)
    options = {
        "dim": arch.width,
        "depth": arch.depth,
        "heads": arch.heads,
        "dim_head": arch.head_size,
        "ff_mult": arch.ff_factor,
        "qk_norm": "rms_norm" if arch.qk_norm else None,
        "text_dim": arch.text_width,
        "text_mask_padding": arch.mask_filler,
        "text_embedding_average_upsampling": arch.average_upsampling or None,  # older releases lack this key
        "conv_layers": arch.text_blocks,
        "pe_attn_head": arch.rotary_heads,
        "long_skip_connection": arch.long_skip or None,
        "skip_connect_type": arch.skip,
    }
    mel = arch.mel
    model = {
        "name": name,
        "tokenizer": arch.tokeniser,
        "tokenizer_path": None,
        "backbone": backbone,
        "arch": {key: value for key, value in options.items() if key in kind.types() and value is not None},
        "mel_spec": {
            "target_sample_rate": mel.rate,
            "n_mel_channels": mel.bands,
            "hop_length": mel.hop,
            "win_length": mel.window_size,
            "n_fft": mel.fft,
            "mel_spec_type": mel.style,
        },
        "vocoder": {"is_local": False, "local_path": None},
    }
    YAML().dump({"model": model}, text := io.StringIO())
    return text.getvalue()
