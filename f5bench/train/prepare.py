"""From a corpus to a manifest, a vocabulary and a report, in parallel and in constant memory."""

import functools
import json
import logging
import os
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from pathlib import Path

import regex
from joblib import Parallel, cpu_count, delayed
from tqdm import tqdm

from f5bench import testsets
from f5bench.core import InputError, Json, audio, download, look_up, refuse, store
from f5bench.core.settings.training import Corpus
from f5bench.model import catalog, configs
from f5bench.model.configs import Config
from f5bench.model.text import LETTERS, TOKENISERS, Vocabulary
from f5bench.train import corpora, manifest, ownership
from f5bench.train.corpora import Row

log = logging.getLogger(__name__)

_SHOWN = 5  # rejected rows in a message
_CHUNK = 2000  # rows for a worker at a time; a corpus of one chunk starts no workers


@dataclass
class Counts:
    clips: int = 0
    seconds: float = 0.0
    tokens: Counter[str] = field(default_factory=Counter)
    rejected: Counter[str] = field(default_factory=Counter)
    shared: Counter[tuple[str, str]] = field(default_factory=Counter)  # clips, by test set and what they share with it

    def add(self, other: "Counts") -> None:
        for name, value in vars(other).items():
            setattr(self, name, getattr(self, name) + value)


@dataclass(frozen=True)
class Rules:
    tokeniser: str
    seconds: tuple[float, float]
    test_texts: dict[str, set[str]]
    test_speakers: dict[str, set[str]]


def _comparable_text(text: str) -> str:
    return re.sub(r"[\W_]+", "", text).casefold()


def _check_row(row: Row, rules: Rules, stamp: Callable[[str], int]) -> manifest.Clip | Row:
    """The row's clip, or the row with the reason to reject it."""
    row = corpora.apply_emilia_rules(row)
    if row.fault:
        return row
    if not row.text.strip():
        return replace(row, fault="no text")
    if re.search(r"[\n\r\ud800-\udfff]", row.text + row.audio + row.speaker):
        return replace(row, fault="a line break, or characters that are not valid Unicode")
    if not os.path.isfile(row.audio):  # noqa: PTH113 (a Path for each of millions of rows is slow)
        return replace(row, fault="no such audio file")
    try:
        seconds = audio.duration(Path(row.audio)) if row.seconds is None else row.seconds
        if not rules.seconds[0] <= seconds <= rules.seconds[1]:
            return replace(row, fault="not from {} to {} s long".format(*rules.seconds))
        return manifest.Clip(row.audio, seconds, row.text, row.speaker, row.start, stamp(row.audio))
    except (InputError, OSError):
        return replace(row, fault="audio that is unreadable or far too long")


def _check_chunk(rows: list[Row], rules: Rules) -> tuple[list[manifest.Clip], list[Row], Counts]:
    clips, rejected, counts = [], [], Counts()
    stamp = functools.cache(manifest.stamp)  # many clips may be parts of one file
    for clip in (_check_row(row, rules, stamp) for row in rows):
        if isinstance(clip, Row):
            rejected.append(clip)
            continue
        clips.append(clip)
        counts.tokens.update(TOKENISERS[rules.tokeniser](clip.text))
        text = _comparable_text(clip.text)
        for name, texts in rules.test_texts.items():
            counts.shared[name, "text"] += text in texts
            counts.shared[name, "speaker"] += clip.speaker in rules.test_speakers[name]
    counts.clips, counts.seconds = len(clips), sum(clip.seconds for clip in clips)
    counts.rejected.update(str(row.fault) for row in rejected)
    return clips, rejected, counts


def _model(corpus: Corpus) -> tuple[Config, Vocabulary | None]:
    """The model that the corpus is for, and the vocabulary to extend if there is one."""
    if corpus.for_model is not None:
        model = catalog.find_weights(corpus.for_model, corpus.arch, corpus.vocab)
        return Config(model.arch, model.states_tokeniser), model.vocabulary
    config = configs.find(corpus.arch or "F5TTS_v1_Base")
    if vocab := corpus.vocab or config.vocab:
        return config, catalog.read_vocabulary(vocab)
    return config, Vocabulary(LETTERS) if config.arch.durations else None


def _tokeniser(corpus: Corpus, model: Config, known: Vocabulary | None, sample: list[Row]) -> str:
    """Pinyin would give kanji their Mandarin readings, so a Japanese corpus gets characters by default."""
    if model.arch.tokeniser == "letters":
        if corpus.tokenizer:
            raise InputError("this model reads only English letters: leave out --tokenizer, or choose another model")
        return "letters"
    if corpus.tokenizer:
        return corpus.tokenizer
    with_han = [row.text for row in sample if regex.search(r"\p{Han}", row.text)]
    if 2 * sum(bool(regex.search(r"[\p{Hiragana}\p{Katakana}]", text)) for text in with_han) > len(with_han):
        log.info("The corpus is Japanese, so the char tokeniser keeps its kanji")
        return "char"
    return catalog.default_tokeniser(known or Vocabulary(" "), model.arch, is_stated=model.states_tokeniser)


def _rules(corpus: Corpus, tokeniser: str) -> Rules:
    cached = ["librispeech_pc"] if download.is_cached("librispeech_pc") else []
    texts, speakers = {}, {}
    for name in ("mini", *cached, *corpus.overlap):
        cases = testsets.listed(name, None).cases
        texts[name] = {_comparable_text(text) for case in cases for text in (case.text, case.prompt_text) if text}
        speakers[name] = {case.speaker for case in cases}
    return Rules(tokeniser, corpora.SECONDS_LIMITS.get(corpus.kind, manifest.SECONDS_LIMITS), texts, speakers)


def _accepted(rows: Iterator[Row], rules: Rules, total: Counts, rejects: Path) -> Iterator[manifest.Clip]:
    """The usable clips. The other rows are written to `rejects`, and all are counted in `total`."""
    chunks = iter(lambda: list(islice(rows, _CHUNK)), [])
    first = list(islice(chunks, 2))
    workers = Parallel(cpu_count() if len(first) > 1 else 1, return_as="generator", batch_size=1)
    with (
        store.replacing(rejects) as partial,
        partial.open("w") as file,
        tqdm(desc="Reading", unit="row", disable=None) as bar,
    ):
        for clips, rejected, counts in workers(delayed(_check_chunk)(chunk, rules) for chunk in chain(first, chunks)):
            for row in rejected:
                entry = {"format": store.FORMAT, "place": row.place, "audio": row.audio, "reason": row.fault}
                print(json.dumps(entry), file=file)
            total.add(counts)
            bar.update(len(clips) + len(rejected))
            yield from clips


def _refuse_unusable(corpus: Corpus, total: Counts, rejects: Path) -> None:
    summary = f"{corpus.source} has no usable clip as a {corpus.kind} corpus"
    reasons = "; ".join(f"{reason}: {count}" for reason, count in total.rejected.items())
    with rejects.open() as lines:
        rows = [json.loads(line) for line in islice(lines, _SHOWN)]
    shown = [": ".join(filter(None, (row["place"], row["reason"], row["audio"]))) for row in rows]
    shown = [line.encode(errors="backslashreplace").decode() for line in shown]
    refuse(f"{summary} ({reasons}). {rejects} lists every row, beginning with", shown)
    raise InputError(f"{summary}: no rows were found")


def _check_folder(folder: Path) -> None:
    """Refuse a folder in which `prepare` would write over a user's file."""
    table, vocabulary, report = (folder / name for name in ("manifest.arrow", "vocab.txt", "report.json"))
    ownership.check_record(report, "clips")
    ownership.check_record(folder / "rejected.jsonl", "place")
    if table.exists():
        try:
            manifest.Manifest(table)
        except InputError as error:
            raise InputError(f"{error}. It is left as it is: move it, or give another --out") from error
    if vocabulary.exists():
        written = store.read_json(report).get("vocabulary_digest") if report.exists() else None
        if not table.exists() or written not in (None, store.digest(vocabulary)):
            raise ownership.refusal(vocabulary)


def prepare(corpus: Corpus, out: Path) -> Json:
    """Write `manifest.arrow`, `vocab.txt`, `rejected.jsonl` and `report.json` in `out`, and return the report."""
    read = look_up("corpus", corpus.kind, corpora.READERS)
    if corpus.kind != "csv" and not corpus.source.is_dir():
        raise InputError(f"{corpus.source} is not a folder")
    _check_folder(out)
    model, known = _model(corpus)
    rows = read(corpus.source.resolve())
    sample = list(islice(rows, _CHUNK))
    tokeniser = _tokeniser(corpus, model, known, sample)
    chosen = corpus.tokenizer is not None or tokeniser != model.arch.tokeniser
    rules, total, rejects = _rules(corpus, tokeniser), Counts(), out / "rejected.jsonl"
    with store.locked(out):
        with store.replacing(out / "manifest.arrow") as new:
            clips = _accepted(chain(sample, rows), rules, total, rejects)
            manifest.write(new, clips, tokeniser, stamped=True, chosen=chosen)
            if not total.clips:
                _refuse_unusable(corpus, total, rejects)
            vocabulary = (known or Vocabulary(" ")).extended(total.tokens)
            if kept := manifest.keep_earlier(out, manifest.Manifest(new), vocabulary.to_text()):
                log.info("The earlier manifest and vocabulary are kept in %s, for the runs that use them", kept)
            (out / "report.json").unlink(missing_ok=True)  # a kill must not leave it beside another vocabulary
        store.write(out / "vocab.txt", vocabulary.to_text())
        added = known.unknown(list(total.tokens)) if known else []
        report = {
            "clips": total.clips,
            "hours": total.seconds / 3600,
            "rejected": dict(total.rejected),
            "tokeniser": tokeniser,
            "vocabulary": len(vocabulary),
            "vocabulary_digest": store.digest(out / "vocab.txt"),
            "coverage": 1 - sum(total.tokens[token] for token in added) / total.tokens.total() if known else None,
            "added_tokens": sorted(added),
            "overlap": {n: {part: total.shared[n, part] for part in ("text", "speaker")} for n in rules.test_texts},
        }
        store.write_json(out / "report.json", report)
    return report
