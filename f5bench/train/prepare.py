"""From a corpus to a manifest, a vocabulary and a report, in parallel and in constant memory."""

import json
import os
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from pathlib import Path

from joblib import Parallel, cpu_count, delayed
from tqdm import tqdm

from f5bench import audio, download, store, testsets
from f5bench.config.training import Corpus
from f5bench.core import InputError, Json, look_up
from f5bench.model import card
from f5bench.model.arch import ARCHITECTURES
from f5bench.model.text import LETTERS, TOKENISERS, Vocabulary
from f5bench.train import corpora, manifest
from f5bench.train.corpora import Row

_CHUNK = 2000  # rows for a worker at a time; a corpus of one chunk starts no workers


@dataclass
class Tally:
    clips: int = 0
    seconds: float = 0.0
    tokens: Counter[str] = field(default_factory=Counter)
    rejected: Counter[str] = field(default_factory=Counter)
    shared: Counter[tuple[str, str]] = field(default_factory=Counter)  # clips, by test set and what they share with it

    def add(self, other: "Tally") -> None:
        for name, value in vars(other).items():
            setattr(self, name, getattr(self, name) + value)


@dataclass(frozen=True)
class Rules:
    tokeniser: str
    seconds: tuple[float, float]
    test_texts: dict[str, frozenset[str]]
    test_speakers: dict[str, frozenset[str]]


def _gist(text: str) -> str:
    return re.sub(r"[\W_]+", "", text).casefold()


def _judged(row: Row, rules: Rules) -> Row:
    """The row with its length, or with the reason to reject it."""
    if row.fault or (row := corpora.apply_emilia_rules(row)).fault:
        return row
    if not row.text.strip():
        return replace(row, fault="no text")
    if re.search(r"[\n\r\ud800-\udfff]", row.text + row.audio + row.speaker):
        return replace(row, fault="a line break, or bytes that are not UTF-8")
    if not os.path.isfile(row.audio):  # noqa: PTH113 (a Path for each of millions of rows is slow)
        return replace(row, fault="no such audio file")
    try:
        seconds = audio.duration(Path(row.audio)) if row.seconds is None else row.seconds
    except InputError:
        return replace(row, fault="audio that is unreadable or far too long")
    if not rules.seconds[0] <= seconds <= rules.seconds[1]:
        return replace(row, fault="not from {} to {} s long".format(*rules.seconds))
    return replace(row, seconds=seconds) if row.seconds is None else row


def _sift(rows: list[Row], rules: Rules) -> tuple[list[manifest.Clip], list[Row], Tally]:
    clips, rejected, tally = [], [], Tally()
    for row in (_judged(row, rules) for row in rows):
        if row.fault or row.seconds is None:
            rejected.append(row)
            continue
        status = os.stat(row.audio)  # noqa: PTH116
        clips.append(
            manifest.Clip(row.audio, row.seconds, row.text, row.speaker, row.start, status.st_mtime_ns ^ status.st_size)
        )
        tally.tokens.update(TOKENISERS[rules.tokeniser](row.text))
        gist = _gist(row.text)
        for name, texts in rules.test_texts.items():
            tally.shared[name, "text"] += gist in texts
            tally.shared[name, "speaker"] += row.speaker in rules.test_speakers[name]
    tally.clips, tally.seconds = len(clips), sum(clip.seconds for clip in clips)
    tally.rejected.update(str(row.fault) for row in rejected)
    return clips, rejected, tally


def _starting_point(corpus: Corpus) -> tuple[str, Vocabulary | None]:
    """The tokeniser, and the vocabulary to extend if there is one."""
    if corpus.for_model is not None:
        model = card.find(corpus.for_model, corpus.arch, corpus.vocab)
        return model.arch.tokeniser, model.vocabulary
    arch = look_up("architecture", corpus.arch or "F5TTS_v1_Base", ARCHITECTURES)
    return arch.tokeniser, Vocabulary.read(corpus.vocab) if corpus.vocab else Vocabulary(
        LETTERS
    ) if arch.durations else None


def _rules(corpus: Corpus, tokeniser: str) -> Rules:
    cached = ["librispeech_pc"] if download.is_cached("librispeech_pc") else []
    names = ("mini", *cached, *corpus.overlap)
    # Only the texts are needed, and with a folder given, LibriSpeech-PC fetches no audio.
    lists = {name: testsets.listed(name, Path() if name == "librispeech_pc" else None).cases for name in names}
    return Rules(
        tokeniser,
        corpora.SECONDS_LIMITS.get(corpus.kind, manifest.SECONDS_LIMITS),
        {
            name: frozenset(_gist(t) for c in cases for t in (c.text, c.prompt_text) if t)
            for name, cases in lists.items()
        },
        {name: frozenset(case.speaker for case in cases) for name, cases in lists.items()},
    )


def prepare(corpus: Corpus, out: Path) -> Json:
    """Write `manifest.arrow`, `vocab.txt`, `rejected.jsonl` and `report.json` in `out`, and return the report."""
    read = look_up("corpus", corpus.kind, corpora.READERS)
    if corpus.kind != "csv" and not corpus.source.is_dir():
        raise InputError(f"{corpus.source} is not a folder")
    if (out / "vocab.txt").exists() and not (out / "manifest.arrow").exists():
        raise InputError(f"{out / 'vocab.txt'} would be overwritten; prepare into another folder")
    tokeniser, known = _starting_point(corpus)
    rules, total, rows = _rules(corpus, tokeniser), Tally(), read(corpus.source.resolve())
    chunks = iter(lambda: list(islice(rows, _CHUNK)), [])

    def accepted(log: Path) -> Iterator[manifest.Clip]:
        first = list(islice(chunks, 2))
        workers = Parallel(cpu_count() if len(first) > 1 else 1, return_as="generator", batch_size=1)
        with log.open("w") as file, tqdm(desc="Reading", unit="row", disable=None) as bar:
            for clips, rejected, tally in workers(delayed(_sift)(chunk, rules) for chunk in chain(first, chunks)):
                entries = (
                    {"format": store.FORMAT, "place": r.place, "audio": r.audio, "reason": r.fault} for r in rejected
                )
                file.writelines(json.dumps(entry) + "\n" for entry in entries)
                total.add(tally)
                bar.update(len(clips) + len(rejected))
                yield from clips
        if not total.clips:
            reasons = "; ".join(f"{count} with {reason}" for reason, count in total.rejected.items())
            raise InputError(
                f"{corpus.source} has no usable clip as a {corpus.kind} corpus: {reasons or 'no rows found'}"
            )

    with store.locked(out):
        with store.replacing(out / "rejected.jsonl") as log:
            manifest.write(out / "manifest.arrow", accepted(log), tokeniser)
        vocabulary = (known or Vocabulary(" ")).extended(total.tokens)
        store.write(out / "vocab.txt", vocabulary.to_text())
        added = known.unknown(list(total.tokens)) if known else []
        report = {
            "clips": total.clips,
            "hours": total.seconds / 3600,
            "rejected": dict(total.rejected),
            "tokeniser": tokeniser,
            "vocabulary": len(vocabulary),
            "coverage": 1 - sum(total.tokens[token] for token in added) / total.tokens.total() if known else None,
            "added_tokens": sorted(added),
            "overlap": {n: {part: total.shared[n, part] for part in ("text", "speaker")} for n in rules.test_texts},
        }
        store.write_json(out / "report.json", report)
    return report
