"""`info` and `export`."""

from f5bench.cli.commands import Budget, Checkpoint, Export
from f5bench.cli.output import print_json, print_table
from f5bench.cli.parsing import Call
from f5bench.core import InputError
from f5bench.model import catalog, checkpoint, configs, cost
from f5bench.model.arch import ARCHITECTURES
from f5bench.model.text import LETTERS
from f5bench.train.manifest import Manifest

_PUBLISHED_TOKENS = 2545
_SECONDS = 10


def _epochs(budget: Budget, frames_per_second: float) -> float:
    seconds = float(Manifest(budget.data).seconds().sum()) if budget.data else (budget.hours or 0) * 3600
    if not budget.updates or not min(seconds, budget.updates, budget.batch_frames) > 0:
        raise InputError("epochs need --updates, --batch-frames and either --hours or --data, all above 0")
    return budget.updates * budget.batch_frames / (seconds * frames_per_second)


def _find(asked: Checkpoint) -> catalog.CheckpointInfo:
    return catalog.find_asked(asked.model, asked, asked.one_weights)


def info_command(call: Call) -> None:
    asked, budget = call.read(Checkpoint), call.read(Budget)
    name, vocab = asked.model, asked.vocabulary
    stored: dict[str, object] = {}
    if configs.is_file(name) or (name in ARCHITECTURES and name not in catalog.BUNDLED):  # no weights are read
        config = configs.find(name)
        arch, vocab = config.arch, vocab or config.vocab
        tokens = len(catalog.read_vocabulary(vocab)) if vocab else len(LETTERS) if arch.durations else _PUBLISHED_TOKENS
    else:
        found = _find(asked)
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
    if budget != Budget():
        facts["epochs"] = _epochs(budget, arch.mel.frames_per_second)
    if call.wants_json:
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


def export_command(call: Call) -> None:
    asked = call.read(Export)
    checkpoint.export(_find(asked), asked.out)
