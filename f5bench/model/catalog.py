"""Finds the checkpoint for a model name or path, without loading its weights."""

import json
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from safetensors import SafetensorError, safe_open

from f5bench.core import InputError, Json, check_name, download, look_up, store
from f5bench.model.arch import ARCHITECTURES, PUBLISHED, Architecture, MelSpec
from f5bench.model.text import Vocabulary

METADATA_KEY = "f5bench"
BUNDLED = {name: store.ASSETS / f"{name}.safetensors" for name in ("f5_nano", "e2_nano")}


@dataclass(frozen=True)
class CheckpointInfo:
    path: Path
    arch: Architecture
    vocabulary: Vocabulary
    weights: str  # "ema" or "live"
    ours: bool = False  # written by f5bench, and not by upstream
    update: int | None = None
    published: str | None = None  # its name, if it is one of the published files

    @property
    def identity(self) -> Json:
        return {
            "checkpoint": store.digest(self.path),
            "weights": self.weights,
            "update": self.update,
            "arch": asdict(self.arch),
            "vocabulary": store.fingerprint(self.vocabulary.tokens),
        }


def model_names() -> list[str]:
    return [*BUNDLED, *(name for name in PUBLISHED if name in download.table())]


def _header(path: Path) -> Json | None:
    if path.suffix.lower() != ".safetensors":
        return None
    try:
        with safe_open(path, "numpy") as file:
            text = (file.metadata() or {}).get(METADATA_KEY)
    except SafetensorError as error:
        raise InputError(f"{path} is cut short or is no weight file: {error}") from error
    if text is None:
        return None
    header: Json = json.loads(text)
    store.check_format(header, path)
    return header


def _pick_weights(path: Path, asked: str | None, *, ours: bool) -> str:
    """The kind of weights that was asked for. The default is the EMA, if the file has it."""

    def inspect() -> str:
        from f5bench.model import layouts

        return " ".join(layouts.read(path, ours=ours).sets)

    available = store.remembered("weights", [store.digest(path)], inspect).split()
    if not available or asked not in (None, *available):
        raise InputError(f"{path} holds no {asked or 'model'} weights, only: {', '.join(available) or 'none'}")
    return asked or available[0]


def _vocabulary(vocab: Path, checkpoint: Path) -> Vocabulary:
    """Blank or repeated lines can be counted in two ways. The size of the checkpoint's embedding decides."""

    def inspect() -> str:
        from f5bench.model import layouts

        tensors = next(iter(layouts.read(checkpoint, ours=False).sets.values()), {})
        return str(len(tensors.get(layouts.UPSTREAM_EMBEDDING, ())) - 1)

    return Vocabulary.read(vocab).fitted(int(store.remembered("tokens", [store.digest(checkpoint)], inspect)))


def exists(model: str) -> bool:
    return model in model_names() or Path(model).exists()


def check_exists(model: str) -> None:
    if not exists(model):
        raise InputError(f"{model!r} is neither a checkpoint nor one of {', '.join(model_names())}")


def checkpoints(model: str) -> list[str]:
    """`model` itself, or the checkpoints in it if it is a training run's folder."""
    if model in model_names() or not Path(model).is_dir():
        return [model]
    if not (files := sorted(Path(model).glob("update_*.safetensors"))):
        raise InputError(f"{model} is a folder with no update_*.safetensors; to score its audio, use --audio")
    return [str(file) for file in files]


def needed_downloads(model: str, vocab: Path | None = None) -> list[str]:
    check_exists(model)
    if model in BUNDLED:
        return []
    if model in model_names():
        return [model] if vocab else [model, "vocab"]
    path = Path(checkpoints(model)[-1])
    return [] if vocab or _header(path) or path.with_name("vocab.txt").is_file() else ["vocab"]


def find(model: str, arch: str | None = None, vocab: Path | None = None, weights: str | None = None) -> CheckpointInfo:
    """Describe `model`, which is a name such as "f5_nano", a weight file, or a training run (its last checkpoint).

    `arch` and `vocab` are for a file that is neither ours nor published; the architecture is never guessed.
    `weights` is "ema" or "live".
    """
    if weights is not None:
        check_name("kind of weights", weights, ("ema", "live"))
    check_exists(model)
    model = checkpoints(model)[-1]
    path = (BUNDLED.get(model) or download.fetch_file(model)) if model in model_names() else Path(model)
    stated = None if arch is None else look_up("architecture", arch, ARCHITECTURES)
    if header := _header(path):
        own = Architecture(**header["arch"] | {"mel": MelSpec(**header["arch"]["mel"])})
        vocabulary, kind = Vocabulary(header["vocabulary"]), _pick_weights(path, weights, ours=True)
        given = Vocabulary.read(vocab).fitted(len(vocabulary)) if vocab else vocabulary
        if stated not in (None, own) or given.tokens != vocabulary.tokens:
            raise InputError(f"{path} carries another architecture or vocabulary: leave out --arch and --vocab")
        return CheckpointInfo(path, own, vocabulary, kind, ours=True, update=header["update"])
    known = model if model in PUBLISHED else download.name_of(store.digest(path))
    if known in PUBLISHED:
        if stated not in (None, PUBLISHED[known]):
            raise InputError(f"{path} is the published {known}, not {arch}: leave out --arch")
        stated = replace(PUBLISHED[known], **download.table()[known].arch)
    if stated is None:
        raise InputError(
            f"{path} does not state its architecture, and v0 and v1 weights look alike: "
            f"give --arch, one of {', '.join(PUBLISHED)}"
        )
    beside = path.with_name("vocab.txt")
    vocab = vocab or (beside if beside.is_file() else download.fetch_file("vocab"))
    return CheckpointInfo(
        path, stated, _vocabulary(vocab, path), _pick_weights(path, weights, ours=False), published=known
    )
