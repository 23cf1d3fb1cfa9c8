"""Finds the checkpoint for a model name or path, without loading its weights."""

import json
from dataclasses import dataclass, replace
from pathlib import Path

from safetensors import SafetensorError, safe_open

from f5bench.core import InputError, Json, check_name, download, store
from f5bench.core.settings.model import CheckpointOptions
from f5bench.model import configs
from f5bench.model.arch import ARCHITECTURES, PUBLISHED, Architecture
from f5bench.model.configs import Config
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
    states_tokeniser: bool = False  # its header or its YAML file names the tokeniser

    @property
    def identity(self) -> Json:
        return {
            "checkpoint": store.digest(self.path),
            "weights": self.weights,
            "update": self.update,
            "arch": self.arch.stored(),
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


def is_file(model: str) -> bool:
    """Is `model` one weight file, on this machine or on the hub?"""
    return download.is_address(model) or Path(model).is_file()


def exists(model: str) -> bool:
    return model in model_names() or download.is_address(model) or Path(model).exists()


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


def _beside(model: str, name: str) -> Path | None:
    return file if (file := Path(model).with_name(name)).is_file() else None


def _config_beside(model: str) -> Path | None:
    """A file of such a name may belong to another program. It counts only if it names a backbone."""
    files = (_beside(model, f"{stem}{suffix}") for stem in (Path(model).stem, "config") for suffix in configs.SUFFIXES)
    return next((file for file in files if file and configs.names_backbone(file)), None)


def _config(model: str, arch: str | None) -> Config | None:
    source = arch or (None if model in model_names() else _config_beside(model))
    return configs.find(str(source)) if source else None


def states_architecture(model: str) -> bool:
    """Does this weight file carry its architecture, or have a YAML file beside it?"""
    return Path(model).is_file() and bool(_header(Path(model)) or _config_beside(model))


def states_vocabulary(model: str) -> bool:
    """Does this weight file come with its vocabulary as well as its architecture?"""
    return states_architecture(model) and bool(_header(Path(model)) or _beside(model, "vocab.txt"))


def side_files(model: str, arch: str | None = None) -> list[Path]:
    """The local files that describe the weight file `model`, though no option names them."""
    if not Path(model).is_file() or _header(Path(model)):
        return []
    config = _config(model, arch)
    files = (None if arch else _config_beside(model), config and config.vocab, _beside(model, "vocab.txt"))
    return [file for file in files if file and file.is_file()]


def _own_vocab(model: str, config: Config | None) -> Path | None:
    """Where the vocabulary of a checkpoint is, if no option says so. None stands for the published one."""
    named = config and config.vocab
    if named and named.is_file():
        return named
    if download.is_address(model):
        is_published = download.file_at(model).name in PUBLISHED
        return None if is_published else Path(model).with_name("vocab.txt")
    beside = None if model in model_names() else _beside(model, "vocab.txt")
    if named and not beside:
        raise InputError(f"the tokenizer_path of {model}, {named}, is not a file: give its vocabulary as --vocab")
    return beside


def needed_downloads(model: str, vocab: Path | None = None, arch: str | None = None) -> list[str]:
    """The published files that `model` needs. `find` fetches those that have an hf:// address."""
    check_exists(model)
    if model in BUNDLED:
        return []
    if model in model_names():
        return [model] if vocab else [model, "vocab"]
    model = checkpoints(model)[-1]
    if vocab or (Path(model).is_file() and _header(Path(model))):
        return []
    return [] if _own_vocab(model, _config(model, arch)) else ["vocab"]


def _differs(stated: Config | None, own: Architecture) -> bool:
    return stated is not None and replace(stated.arch, tokeniser=own.tokeniser) != own


def find_weights(
    model: str, arch: str | None = None, vocab: Path | None = None, weights: str | None = None
) -> CheckpointInfo:
    """Like `find`, but the tokeniser stays the architecture's own. Training takes it from the corpus."""
    if weights is not None:
        check_name("kind of weights", weights, ("ema", "live"))
    check_exists(model)
    model = checkpoints(model)[-1]
    stated = None if arch is None else configs.find(arch)  # a fault in it is reported before a long download
    path = (BUNDLED.get(model) or download.fetch_file(model)) if model in model_names() else download.local_file(model)
    if header := _header(path):
        own = Architecture.from_stored(header["arch"])
        vocabulary, kind = Vocabulary(header["vocabulary"]), _pick_weights(path, weights, ours=True)
        given = read_vocabulary(vocab).fitted(len(vocabulary)) if vocab else vocabulary
        if _differs(stated, own) or given.tokens != vocabulary.tokens:
            raise InputError(f"{path} carries another architecture or vocabulary: leave out --arch and --vocab")
        return CheckpointInfo(path, own, vocabulary, kind, ours=True, update=header["update"], states_tokeniser=True)
    known = model if model in PUBLISHED else download.name_of(store.digest(path))
    if known in PUBLISHED:
        own = replace(PUBLISHED[known], **download.table()[known].arch)
        if _differs(stated, PUBLISHED[known]) and _differs(stated, own):
            raise InputError(f"{path} is the published {known}, not {arch}: leave out --arch")
        stated = Config(own)
    if (config := stated or _config(model, None)) is None:
        raise InputError(
            f"{model} does not state its architecture, and v0 and v1 weights look alike: "
            f"give --arch, which is its YAML file or one of {', '.join(PUBLISHED)}"
        )
    vocab = download.local_file(vocab or _own_vocab(model, config) or download.fetch_file("vocab"))
    vocabulary, kind = _vocabulary(vocab, path), _pick_weights(path, weights, ours=False)
    return CheckpointInfo(
        path, config.arch, vocabulary, kind, published=known, states_tokeniser=config.states_tokeniser
    )


def read_vocabulary(source: Path) -> Vocabulary:
    """`source` is a path or an hf:// address."""
    return Vocabulary.read(download.local_file(source))


def default_tokeniser(vocabulary: Vocabulary, arch: Architecture, *, is_stated: bool) -> str:
    """The one that the vocabulary was made by, if it shows that, and otherwise the architecture's."""
    possible = vocabulary.tokenisers()
    if len(possible) > 1 and not is_stated:
        raise InputError(
            "the vocabulary has both pinyin syllables and Han characters: give --tokenizer pinyin or --tokenizer char, "
            "whichever the model was trained with"
        )
    return possible[0] if len(possible) == 1 and arch.tokeniser != "letters" else arch.tokeniser


def find(
    model: str,
    arch: str | None = None,
    vocab: Path | None = None,
    weights: str | None = None,
    tokenizer: str | None = None,
) -> CheckpointInfo:
    """Describe a model, without loading its weights.

    Args:
        model: a name, a weight file, its hf:// address, or a training run (its last checkpoint).
        arch: a name or a YAML file, for a file that is neither ours nor published. It is never guessed.
        vocab: the vocabulary of such a file.
        weights: "ema" or "live".
        tokenizer: "pinyin" or "char". By default the vocabulary decides, or else the architecture.

    Example:
        find("ckpts/model_last.pt", "configs/mine.yaml").arch.tokeniser
    """
    info = find_weights(model, arch, vocab, weights)
    own = info.arch.tokeniser
    if info.ours or own == "letters":
        if tokenizer not in (None, own):
            raise InputError(f"{model} was trained with the {own} tokeniser: leave out --tokenizer")
        return info
    if tokenizer is None:
        tokenizer = default_tokeniser(info.vocabulary, info.arch, is_stated=info.states_tokeniser)
    elif (possible := info.vocabulary.tokenisers()) and tokenizer not in possible:
        has = "Han characters and no pinyin syllables" if tokenizer == "pinyin" else "pinyin in place of Han characters"
        raise InputError(f"--tokenizer {tokenizer} contradicts the vocabulary of {model}, which has {has}")
    return replace(info, arch=replace(info.arch, tokeniser=tokenizer))


def find_asked(model: str, asked: CheckpointOptions, weights: str | None = None) -> CheckpointInfo:
    return find(model, asked.arch, asked.vocabulary, weights, asked.tokenizer)


def architecture(model: str, asked: CheckpointOptions) -> Architecture:
    """The layers and the mel of `model`. No published file is downloaded to learn them."""
    if not download.is_address(model) and (asked.arch or model in ARCHITECTURES):
        return configs.find(asked.arch or model).arch
    return find_weights(model, asked.arch, asked.vocabulary).arch
