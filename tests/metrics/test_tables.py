"""A metric, a language or a test set is added by one line in its table."""

import shutil
from pathlib import Path

import pytest

from f5bench import metrics, testsets
from f5bench.core import audio
from f5bench.core.languages import LANGUAGES, Language
from f5bench.core.settings.evaluation import TestSetSpec
from f5bench.core.settings.judges import Judges
from f5bench.core.types import MetricSpec
from f5bench.metrics.base import BaseMetric
from f5bench.testsets import CaseList, Recipe, lists
from tests.support import MINI, write_tone


class Length(BaseMetric):
    spec = MetricSpec("length", higher_is_better=False, digits=2, margin=0.1)
    judge = "clock"
    failure_score = 0.0
    identity = {"revision": 1}  # noqa: RUF012

    def observe(self, clips):
        return [{"length": audio.read(clip).seconds} for clip in clips]


def test_a_new_metric_on_a_new_test_set(cli, monkeypatch):
    def load(data_root, limit, recordings):
        return CaseList(lists.read(Path("news.lst")), complete=True)

    monkeypatch.setitem(metrics.METRICS, "length", Length)
    monkeypatch.setitem(testsets.TEST_SETS, "news", Recipe(load, "en"))
    Path("news.lst").write_text("a|One\nb|Two")
    write_tone(Path("clips/a.wav"), 1)
    write_tone(Path("clips/b.wav"), 2)
    cli("eval", "--testset", "news", "--audio", "clips", "--metrics", "length", "--out", "out")
    board = Path("out/leaderboard.md").read_text()
    assert "LENGTH" in board and "1.50" in board


def test_a_language_can_have_its_own_recogniser(cli, whisper, monkeypatch):
    Path("german.lst").write_text("a|Der Zug fährt heute später, weil es über Nacht geschneit hat.")
    Path("clips").mkdir()
    shutil.copy(MINI / "john-0.flac", "clips/a.flac")
    command = "eval", "--testset", "german.lst", "--audio", "clips", "--metrics", "wer", "--out", "out"
    monkeypatch.setitem(LANGUAGES, "de", Language("words", asr=str(whisper)))
    cli(*command)
    board = Path("out/leaderboard.md").read_text()
    assert "German" in board and "WER %" in board and "cv3 protocol" in board
    [metric] = metrics.build(Judges(metrics=("wer",)), "de", "cpu")
    row = metric.score(lists.read(Path("german.lst"))[0], {"text": "der zug fährt heute früher"}, None)
    assert (metric.identity["language"], row["wer"], row["wer_numbers"]) == ("de", 7 / 11, 7 / 11)


@pytest.mark.parametrize(("language", "title"), [("en", "WER %"), ("zh", "CER %")])
def test_titles_notes_and_scores_for_a_failure(language, title, whisper):
    built = metrics.build(
        Judges(metrics=("dnsmos", "sim", "wer"), asr=str(whisper), speaker="ecapa_nano"), language, "cpu"
    )
    case = testsets.mini(None).cases[0]
    assert [(one.title, bool(one.note), one.score_missing(case)[one.name]) for one in built] == [
        (title, False, 1),
        ("SIM", True, 0),
        ("DNSMOS", False, 1),
    ]


def test_a_data_root_replaces_downloads(tmp_path):
    def needed(name, root=None):
        return testsets.needed_downloads(TestSetSpec(name, data_root=root))

    assert needed("librispeech_pc") == ["librispeech_pc", "librispeech_test_clean"]
    assert needed("librispeech_pc", tmp_path) == ["librispeech_pc"]
    (tmp_path / "librispeech_pc_test_clean_cross_sentence.lst").touch()
    assert needed("librispeech_pc", tmp_path) == needed("seedtts_hard", tmp_path) == needed("mini") == []
    assert needed("seedtts_hard") == ["seedtts_zh"]
