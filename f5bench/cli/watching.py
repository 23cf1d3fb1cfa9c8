"""`watch`: one small file for each stage of the pipeline, which changes when anything that the stage reads changes.

DVC depends on these files. So it follows a list to its audio, and notices an upgrade, with no path declared to it.
"""

import hashlib
import json
import os
from collections.abc import Iterable, Iterator
from dataclasses import asdict, is_dataclass, replace
from itertools import islice
from pathlib import Path

from f5bench import systems, testsets
from f5bench.cli import profile
from f5bench.cli.commands import Watch
from f5bench.cli.parsing import Call
from f5bench.cli.profile import Profile, named_paths
from f5bench.core import Case, look_up, store
from f5bench.core.settings.evaluation import TestSetSpec
from f5bench.core.settings.systems import SystemSpec
from f5bench.core.settings.training import Corpus
from f5bench.model import catalog

CODE = {  # by stage, the packages that it runs, besides `core`
    "download": ("metrics", "systems", "testsets"),
    "prepare": ("testsets",),
    "corpus": ("model", "train"),
    "train": ("model", "train"),
    "synth": ("evaluation", "model", "systems", "testsets"),
    "score": ("evaluation", "metrics", "results", "stats", "testsets"),
    "rtf": ("evaluation", "inference", "model", "systems"),
    "report": ("report", "results", "stats"),
}
_ASSETS = {"download": ("published.yaml",), "report": ("published_figures.csv", "listen.html")}
_BUNDLED = catalog.BUNDLED | {"ecapa_nano": store.ASSETS / "ecapa_nano.safetensors"}
_CHUNK = 1000  # files whose digest is remembered together


def _fingerprint(*parts: object) -> str:
    """Like `store.fingerprint`, for values that may hold paths and settings."""

    def plain(value: object) -> object:
        return asdict(value) if is_dataclass(value) and not isinstance(value, type) else str(value)

    return store.fingerprint(json.dumps(parts, default=plain))


def _chunk_digest(files: list[str]) -> str:
    """Files are read again only if one of them was touched. A missing file is left for its stage to report."""
    present = [file for file in files if os.path.isfile(file)]  # noqa: PTH113 (a Path for each of many files is slow)
    states = [(status.st_size, status.st_ino, status.st_ctime_ns) for status in map(os.stat, present)]

    def read() -> str:
        return store.fingerprint(present, store.over_files(store.digest, list(map(Path, present))))

    return store.remembered("watched", [present, states], read)


def _digest(files: Iterable[str | Path]) -> str:
    """Of the names and the content of any number of files."""
    names, whole = map(str, files), hashlib.sha256()
    while chunk := list(islice(names, _CHUNK)):
        whole.update(_chunk_digest(chunk).encode())
    return whole.hexdigest()[:16]


def _files(paths: Iterable[Path]) -> Iterator[Path]:
    """The files that `paths` stand for: a folder has its content, and a bundled model its weights."""
    for path in paths:
        if str(path) in _BUNDLED:
            yield _BUNDLED[str(path)]
        elif path.is_dir():
            yield from sorted(path.rglob("[!.]*"))
        else:
            yield path


def _own_files(pipeline: Profile, paths: Iterable[Path]) -> str:
    """The digest of `paths`, apart from the models that the pipeline has yet to train."""
    return _digest(_files(path for path in paths if pipeline.trainer_of(path) is None))


def _system_paths(spec: SystemSpec) -> list[Path]:
    bundled = [Path(name) for name in _BUNDLED if name == spec.model]
    return bundled + systems.kind_of(spec).local_files(spec)


def _local_cases(spec: TestSetSpec) -> list[Case]:
    """A test set that is downloaded has none: the table of published files fixes its content."""
    is_downloaded = spec.name in testsets.TEST_SETS and spec.root is None and testsets.needed_downloads(spec)
    return [] if is_downloaded else testsets.listed(spec.name, spec.root, lang=spec.lang).cases


def _corpus(corpus: Corpus) -> str:
    """The digest of a corpus's rows and of their audio, wherever that is."""
    from f5bench.train import corpora  # it imports pyarrow, which a profile without training does not need

    if not corpus.source.exists():
        return ""  # the stage `corpus` says so
    rows, whole = look_up("corpus", corpus.kind, corpora.READERS)(corpus.source.resolve()), hashlib.sha256()
    while chunk := list(islice(rows, _CHUNK)):
        whole.update(f"{chunk}{_digest(row.audio for row in chunk)}".encode())
    return whole.hexdigest()[:16]


def _training_inputs(pipeline: Profile) -> dict[str, object]:
    inputs: dict[str, object] = {}
    for name in pipeline.training_order:
        model = pipeline.training[name]
        corpus_paths = [path for path in named_paths(model.corpus) if path != model.corpus.source]
        corpus_paths += catalog.side_files(model.corpus.for_model or "", model.corpus.arch)
        beside_init = catalog.side_files(model.settings.init or "", model.settings.arch)
        inputs[f"corpus-{name}"] = [
            model.corpus,
            _corpus(model.corpus),
            _own_files(pipeline, corpus_paths),
            [inputs[f"train-{source}"] for source in pipeline.trained_for(model.corpus)],
        ]
        inputs[f"train-{name}"] = [
            model.settings,
            inputs[f"corpus-{name}"],
            _own_files(pipeline, named_paths(model.settings) + beside_init),
            [inputs[f"train-{source}"] for source in pipeline.trained_for(model.settings)],
        ]
    return inputs


def _evaluation_inputs(pipeline: Profile) -> dict[str, object]:
    testset, device, specs = pipeline.testset, pipeline.device, pipeline.systems
    lists = [_local_cases(one) for one in testset.each]
    cases = [case for whole in lists for case in whole[: testset.limit]]
    texts = [testset, _fingerprint(lists)]
    prompts = _digest(dict.fromkeys(case.prompt_audio for case in cases if case.prompt_audio))
    all_audio = _digest(dict.fromkeys(path for case in cases for path in vars(case).values() if isinstance(path, Path)))
    chosen = [testsets.default_judges(one.name, pipeline.judges) for one in testset.each]
    judges = [pipeline.judges, _own_files(pipeline, dict.fromkeys(path for one in chosen for path in named_paths(one)))]
    kinds = {name: systems.kind_of(spec) for name, spec in specs.items()}
    speakers = {
        name: [spec, _own_files(pipeline, _system_paths(spec)), kinds[name].makes_audio and pipeline.settings(spec)]
        for name, spec in specs.items()
    }
    timed = [name for name, spec in specs.items() if systems.has_model(spec)]
    unswept = {name: replace(spec, sweep=None, extra=()) for name, spec in specs.items()}
    inputs: dict[str, object] = {
        "download": [texts, judges, unswept, device],
        "prepare": [texts, all_audio, any(kind.reads_recording for kind in kinds.values())],
        "score": [texts, all_audio, judges, specs, pipeline.sweep, device],
        "rtf": [pipeline.timing, {name: speakers[name] for name in timed}, device],
        "report": [pipeline.report, list(specs)],
    }
    for name, speaker in speakers.items():
        audio = all_audio if kinds[name].reads_recording else prompts
        inputs[f"synth-{name}"] = [texts, audio, speaker, pipeline.judges.allow_missing, device]
    return inputs


def _code(stage: str) -> str:
    sources = (f"{package}/**/*.py" for package in ("core", *CODE[stage]))
    return store.code_digest(*sources, *(f"assets/{name}" for name in _ASSETS.get(stage, ())))


def watch_command(call: Call) -> None:
    asked = call.read(Watch)
    pipeline = profile.read(asked.params)
    pipeline.ignore_in_git()
    if asked.trained:
        for name, spec in pipeline.systems.items():
            models = _digest(_files(filter(pipeline.trainer_of, _system_paths(spec))))
            store.write_json(pipeline.folder / "trained" / f"{name}.json", {"models": models})
    else:
        for name, inputs in (_evaluation_inputs(pipeline) | _training_inputs(pipeline)).items():
            record = {"inputs": _fingerprint(inputs), "code": _code(name.partition("-")[0])}
            store.write_json(pipeline.folder / "watched" / f"{name}.json", record)
