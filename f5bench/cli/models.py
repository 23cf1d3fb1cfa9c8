"""`info` and `export`."""

from dataclasses import dataclass
from pathlib import Path

from f5bench.cli.output import print_json, print_table
from f5bench.config.section import Section
from f5bench.core import InputError, Json
from f5bench.model import card, checkpoint, cost
from f5bench.model.arch import ARCHITECTURES
from f5bench.model.text import LETTERS, Vocabulary

_PUBLISHED_TOKENS = 2545
_SECONDS = 10


@dataclass(frozen=True)
class Budget(Section):
    updates: int
    hours: float | None = None
    data: Path | None = None
    batch_frames: int = 307_200

    def epochs(self, frames_per_second: float) -> float:
        from f5bench.train.manifest import Manifest

        seconds = float(Manifest(self.data).seconds().sum()) if self.data else (self.hours or 0) * 3600
        if not min(seconds, self.updates, self.batch_frames) > 0:
            raise InputError("epochs need --updates, --batch-frames and either --hours or --data, all above 0")
        return self.updates * self.batch_frames / (seconds * frames_per_second)


def _card(arguments: Json) -> card.Card:
    model, vocab = arguments.pop("model"), arguments.pop("vocab", None)
    return card.find(model, arguments.pop("arch", None), Path(vocab) if vocab else None, arguments.pop("weights", None))


def info_command(arguments: Json, words: list[str]) -> None:
    as_json, name = arguments.pop("json", False), arguments["model"]
    stored: Json = {}
    if name in ARCHITECTURES and name not in card.BUNDLED:  # nothing is downloaded
        arch, vocab = ARCHITECTURES[arguments.pop("model")], arguments.pop("vocab", None)
        tokens = len(Vocabulary.read(Path(vocab))) if vocab else len(LETTERS) if arch.durations else _PUBLISHED_TOKENS
    else:
        found = _card(arguments)
        arch, tokens = found.arch, len(found.vocabulary)
        stored = {"layout": checkpoint.load(found).layout, "weights": found.weights, "update": found.update}
    facts = {
        "model": name,
        **{key: getattr(arch, key) for key in ("backbone", "width", "depth", "heads", "tokeniser", "durations")},
        "vocabulary": tokens,
        "parameters": cost.parameters(arch, tokens),
        f"flops_per_pass_over_{_SECONDS}_s": cost.evaluation_flops(arch, _SECONDS),
        **stored,
    }
    if arguments:
        facts["epochs"] = Budget.of(arguments).epochs(arch.mel.frames_per_second)
    if as_json:
        print_json(facts)
    else:
        shown = {int: "{:,}", float: "{:.3g}"}
        print_table(
            [
                [key.replace("_", " "), shown.get(type(value), "{}").format(value)]
                for key, value in facts.items()
                if value is not None
            ]
        )


def export_command(arguments: Json, words: list[str]) -> None:
    checkpoint.export(_card(arguments), Path(arguments["out"]))
