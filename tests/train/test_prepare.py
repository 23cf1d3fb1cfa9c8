import json
from pathlib import Path

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from f5bench import testsets
from f5bench.core import InputError, store
from f5bench.core.settings.training import Corpus
from f5bench.model.text import LETTERS, Vocabulary
from f5bench.train import corpora, prepare
from f5bench.train.manifest import Manifest
from tests.support import write_tone


def prepared(kind, source, **options):
    out = source.parent / "prepared"
    report = prepare.prepare(Corpus(kind, source, **options), out)
    manifest = Manifest(out)
    return report, [manifest[row] for row in range(len(manifest))]


def emilia_entry(name, text, language="en", seconds=1.0):
    return json.dumps({"wav": name, "text": text, "language": language, "duration": seconds, "speaker": "S1"})


@pytest.mark.parametrize(
    ("kind", "clip", "listing", "content", "speaker"),
    [
        ("ljspeech", "wavs/LJ1.wav", "metadata.csv", 'LJ1|"No. 1|"number one\n', "LJ"),
        ("ljspeech", "wavs/LJ1.wav", "metadata.csv", '"LJ1"|"""No. 1"|"""number one"\r\n||', "LJ"),
        ("librispeech", "dev/7/8/7-8-1.flac", "dev/7/8/7-8.trans.txt", '7-8-1 "NUMBER ONE\n', "7"),
        ("libritts", "dev/7/8/7_8_1.wav", "dev/7/8/7_8_1.normalized.txt", '"number one', "7"),
        ("wenetspeech4tts", "Premium/P0/wavs/X1.wav", "Premium/P0/txts/X1.txt", 'X1\t"number one\n[1, 2]', ""),
        ("emilia", "EN/B0/S1/mp3/a.mp3", "EN/B0.jsonl", emilia_entry("B0/S1/mp3/a.mp3", '"number one'), "S1"),
        ("emilia_webdataset", "EN-B0/a.mp3", "EN-B0/a.json", emilia_entry("elsewhere.mp3", '"number one'), "S1"),
    ],
)
def test_each_published_layout(kind, clip, listing, content, speaker, tmp_path):
    folder = tmp_path / "corpus"
    file = write_tone(folder / clip)
    file.with_name(f"._{file.name}").write_text("left by macOS")
    store.write(folder / listing, content)
    report, [found] = prepared(kind, folder)
    assert (Path(found.audio), found.seconds, found.text, found.speaker) == (file, 1, '"number one', speaker)
    assert report["rejected"] == {}


def test_emilias_filters(tmp_path):
    rows = [
        ("S1", "你好,好!", "zh"),
        ("S1", " ab" * 11 + "c", "en"),
        ("S1", "哈" * 11, "zh"),
        ("S1", "哈" * 12, "zh"),
        ("S1", "abcd" * 11, "en"),
        ("S1", "so ا", "en"),
        ("EN_B00013_S00913", "hello", "en"),
    ]
    for speaker, _, _ in rows:
        write_tone(tmp_path / "corpus" / "B" / speaker / "a.mp3")
    lines = [emilia_entry(f"B/{speaker}/a.mp3", text, language) for speaker, text, language in rows]
    store.write(tmp_path / "corpus" / "B.jsonl", "\n".join([*lines, "{cut"]))
    report, clips = prepared("emilia", tmp_path / "corpus")
    assert [clip.text for clip in clips] == ["你好，好！", " ab" * 11 + "c", "哈" * 11]
    assert report["rejected"] == {
        "repetitive text": 2,
        "characters of another language": 1,
        "speaker that upstream drops": 1,
        "not an Emilia record": 1,
    }
    assert "ni2" in Vocabulary.read(tmp_path / "prepared" / "vocab.txt").tokens


@given(
    delimiter=st.sampled_from("|,;\t"),
    mark=st.sampled_from(["", "\ufeff"]),
    ending=st.sampled_from(["\n", "\r\n"]),
    header=st.sampled_from([str.lower, str.upper, str.title]),
    blank=st.booleans(),
    headed=st.booleans(),
    speaker=st.sampled_from(["", "anna"]),
)
def test_a_csv_reads_the_same_however_it_was_saved(delimiter, mark, ending, header, blank, headed, speaker, tmp_path):
    rows = [[header("audio_file"), header("text"), header("speaker")]] * headed
    rows += [["a.wav", '"x|y,z; ""so"""', speaker], ["b.wav", '"An open quote', speaker]]
    lines = [line for row in rows for line in [delimiter] * blank + [delimiter.join(row)]]
    (tmp_path / "clips.csv").write_bytes((mark + ending.join(lines)).encode())
    found = [(Path(row.audio).name, row.text, row.speaker) for row in corpora.own_csv(tmp_path / "clips.csv")]
    assert found == [("a.wav", 'x|y,z; "so"', speaker), ("b.wav", '"An open quote', speaker)]


@pytest.mark.parametrize(("kind", "source"), [("csv", "metadata.csv"), ("csv", ""), ("ljspeech", "")])
def test_a_project_of_upstreams_fine_tuning_page(kind, source, tmp_path):
    files = [write_tone(tmp_path / "project" / "wavs" / f"{name}.wav") for name in ("clip_0", "take.1")]
    store.write(tmp_path / "project" / "metadata.csv", "clip_0|Yes, yes, yes; no.\ntake.1.wav|A path.\n")
    found = [(Path(clip.audio), clip.text) for clip in prepared(kind, tmp_path / "project" / source)[1]]
    assert found == list(zip(files, ["Yes, yes, yes; no.", "A path."], strict=True))


@pytest.mark.parametrize(
    "content", ["a.wav,Well, it is so.", "a.wav|7|你好", "a|anna|你好\nb|anna|再见", "a|No. 1|number one"]
)
def test_unnamed_columns_that_could_be_misread_are_refused(content, tmp_path):
    store.write(tmp_path / "clips.csv", content)
    with pytest.raises(InputError, match="no header"):
        prepared("csv", tmp_path / "clips.csv")


def test_a_voice_memo_is_read(tmp_path):
    frame = av.AudioFrame.from_ndarray(np.sin(np.arange(16_000, dtype=np.float32))[None] / 9, "fltp", "mono")
    frame.rate = 16_000
    with av.open(tmp_path / "memo.m4a", "w") as file:
        stream = file.add_stream("aac", 16_000, layout="mono")
        file.mux([*stream.encode(frame), *stream.encode(None)])
    store.write(tmp_path / "clips.csv", "memo.m4a|Hi")
    [clip] = prepared("csv", tmp_path / "clips.csv")[1]
    assert clip.seconds == pytest.approx(1, abs=0.1)


def test_a_quoted_text_may_span_lines(tmp_path):
    store.write(tmp_path / "clips.csv", 'audio_file,text\na.wav,"One\nand two"\nb.wav,Three')
    assert [row.text for row in corpora.own_csv(tmp_path / "clips.csv")] == ["One and two", "Three"]


def test_the_report_has_rejects_coverage_and_overlap(tmp_path, monkeypatch):
    monkeypatch.setattr(prepare, "_CHUNK", 3)  # so that workers share it
    write_tone(tmp_path / "a.wav")
    write_tone(tmp_path / "short.wav", 0.1)
    (tmp_path / "bad.wav").write_text("no audio")
    tested = testsets.mini(None).cases[0]
    rows = [f"a.wav|{tested.text.upper()}|x", f"a.wav|4 ß|{tested.speaker}", "a.wav|", "a.wav|one|two|three"]
    rows += [f"{name}.wav|Hi" for name in ("short", "bad", "absent")]
    store.write(tmp_path / "clips.csv", "\n".join(["audio_file|text|speaker", *rows]))
    report, clips = prepared("csv", tmp_path / "clips.csv", arch="f5_nano")
    assert (len(clips), len(report["rejected"]), report["overlap"]) == (2, 5, {"mini": {"text": 1, "speaker": 1}})
    assert 0.95 < report["coverage"] < 1
    assert Vocabulary.read(tmp_path / "prepared" / "vocab.txt").tokens == (*LETTERS, "4", "ß")
    rejected = [json.loads(line) for line in (tmp_path / "prepared" / "rejected.jsonl").read_text().splitlines()]
    assert [row["place"].split()[-1] for row in rejected] == ["4", "5", "6", "7", "8"]


@pytest.mark.parametrize(
    ("content", "cause"), [("speaker|text\nanna|Hi", "header"), ("audio_file|text\nb.wav|Hi", "no such audio")]
)
def test_an_unusable_corpus_leaves_the_earlier_manifest(content, cause, tmp_path):
    write_tone(tmp_path / "a.wav")
    store.write(tmp_path / "clips.csv", "audio_file|text\na.wav|Hi")
    prepared("csv", tmp_path / "clips.csv")
    store.write(tmp_path / "clips.csv", content)
    with pytest.raises(InputError, match=cause):
        prepared("csv", tmp_path / "clips.csv")
    assert len(Manifest(tmp_path / "prepared")) == 1


def test_a_corpus_with_no_usable_row_shows_some_and_lists_all(cli, tmp_path):
    store.write(tmp_path / "clips.csv", "\n".join(f"{number}.wav|Hi" for number in range(20)))
    said = cli.error("prepare", "--corpus", "csv", "--source", "clips.csv", "--out", "out")
    assert f"clips.csv, line 1: no such audio file: {tmp_path / '0.wav'}" in said
    assert [file.name for file in Path("out").iterdir()] == ["rejected.jsonl"]
    assert len(Path("out/rejected.jsonl").read_text().splitlines()) == 20
    write_tone(tmp_path / "0.wav")
    cli("prepare", "--corpus", "csv", "--source", "clips.csv", "--out", "out")


@pytest.mark.parametrize("entry", [("B/S1/a.mp3", "Hi \ud83d"), ("B/S1/\ud83d.mp3", "Hi")])
def test_half_a_surrogate_pair_gives_one_message(entry, cli, tmp_path):
    write_tone(tmp_path / "corpus/B/S1/a.mp3")
    store.write(tmp_path / "corpus/B.jsonl", emilia_entry(*entry))
    said = cli.error("prepare", "--corpus", "emilia", "--source", "corpus", "--out", "out")
    assert "line 1: a line break, or characters that are not valid Unicode" in said


@pytest.mark.parametrize("name", ["report.json", "vocab.txt", "rejected.jsonl", "manifest.arrow", "testset.json"])
@pytest.mark.parametrize("again", [False, True])
def test_a_users_own_file_is_never_overwritten(name, again, cli, tmp_path):
    write_tone(tmp_path / "a.wav")
    store.write(tmp_path / "clips.csv", "a.wav|Hi")
    what = ("--testset", "mini") if name == "testset.json" else ("--corpus", "csv", "--source", "clips.csv")
    for _ in range(2 * again):
        cli("prepare", *what, "--out", "out")
    store.write(Path("out", name), '{"format": 1, "mine": true}')
    before = {file: file.read_bytes() for file in Path("out").iterdir()}
    assert name in cli.error("prepare", *what, "--out", "out")
    assert {file: file.read_bytes() for file in Path("out").iterdir()} == before


def test_edited_audio_makes_a_different_manifest(tmp_path):
    store.write(tmp_path / "clips.csv", "audio_file|text\na.wav|Hi")
    write_tone(tmp_path / "a.wav")
    before = prepared("csv", tmp_path / "clips.csv")[1]
    assert prepared("csv", tmp_path / "clips.csv")[1] == before
    write_tone(tmp_path / "a.wav", level=0.2)
    assert prepared("csv", tmp_path / "clips.csv")[1] != before


def test_no_sentence_of_mini_is_in_the_bundled_corpus(cli):
    cli(
        "prepare",
        "--corpus",
        "csv",
        "--source",
        store.ASSETS / "tuning/clips.csv",
        "--for-model",
        "f5_nano",
        "--out",
        "c",
    )
    report = store.read_json(Path("c/report.json"))
    assert (report["clips"], report["coverage"], report["overlap"]["mini"]["text"]) == (30, 1, 0)
