"""Test sets that are folders. They are made here in the published layouts, with tones for audio."""

from pathlib import Path

import pytest

from f5bench import testsets
from f5bench.core import InputError, store
from f5bench.core.settings.evaluation import TestSetSpec
from f5bench.core.settings.judges import Judges
from tests.support import write_tone

GERMAN = ['"Der Zug fährt heute später, weil es geschneit hat."', "Wir haben den ganzen Abend im Garten gesessen."]
ENGLISH = "The morning train was late again, so we walked to the village."


def kaldi(root, subset, *, ids="uttid_", recordings=False):
    """German texts with English prompts. X-Voice's root lacks the `data/` that its paths start with."""
    folder = Path(root, "" if recordings else "data", subset)
    files = {"text": GERMAN, "prompt_text": [ENGLISH] * 2}
    for name in ("prompt", "gt")[: 1 + recordings]:
        files[f"{name}_wav.scp"] = [f"data/{subset.replace('/', '//')}/waveform/{name}_{n}.wav" for n in (1, 2)]
        for n in (1, 2):
            write_tone(folder / f"waveform/{name}_{n}.wav", pitch=100 * n)
    for name, values in files.items():
        store.write(folder / name, "".join(f"{ids}{n} {value}\n" for n, value in enumerate(values, 1)))
    return folder


def minimax(root):
    store.write(root / "text/german.txt", f"german_male|{GERMAN[0]}\n\ngerman_female|{GERMAN[1]}\n")
    store.write(root / "text/chinese.txt", "german_male|今天下雨。\n")
    store.write(root / "speaker/prompt_text.txt", "1.wav|Guten Tag.\n2.wav|Guten Abend.\n")
    write_tone(root / "speaker/german/german_male/1.wav")
    write_tone(root / "speaker/german/german_female/2.wav")
    return root


def load(name, **options):
    return testsets.load(TestSetSpec(str(name), **options))


def test_a_published_folder_is_its_named_set(tmp_path):
    cv3, xvoice = kaldi(tmp_path / "a", "zero_shot/de"), kaldi(tmp_path / "b", "zero_shot/de", recordings=True)
    assert load(cv3) == load("cv3_de", data_root=tmp_path / "a")
    assert load(xvoice) == load("xvoice_de", data_root=tmp_path / "b")
    first = load(cv3).cases[0]
    assert (first.text, first.prompt, first.published) == (GERMAN[0], cv3 / "waveform/prompt_1.wav", True)
    assert load(xvoice).cases[1].recording == xvoice / "waveform/gt_2.wav"
    assert not load(cv3).complete
    for root in (None, tmp_path / "b"):
        with pytest.raises(InputError, match=r"download .*CV3-Eval"):
            load("cv3_de", data_root=root)


def test_only_cv3s_english_leaves_the_f5_protocol(tmp_path):
    names = "cv3_en", str(kaldi(tmp_path, "cross_lingual_zeroshot/to_en")), "seedtts_en"
    assert [testsets.default_judges(name, Judges()).protocol for name in names] == ["cv3", "cv3", None]
    assert testsets.default_judges("cv3_en", Judges(protocol="f5")).protocol == "f5"


def test_a_cross_lingual_folder_has_the_language_of_its_target_texts(tmp_path):
    folder = kaldi(tmp_path, "zero_shot/en", ids="mine")
    (folder / "utt2spk").write_bytes("\ufeffmine2\tbo\r\n\r\nmine1   al\r\n".encode())
    own = load(folder)
    assert (own.language, own.name, own.judge_notes) == ("de", "zero_shot-en", {})
    assert [(case.speaker, case.published) for case in own.cases] == [("al", False), ("bo", False)]


def test_subsets_have_their_own_names_and_output_folders(tmp_path):
    specs = [TestSetSpec(str(kaldi(tmp_path, subset))) for subset in ("zero_shot/de", "speed/de", "volume/de")]
    specs += [TestSetSpec(str(minimax(tmp_path / "mm")), lang=code) for code in ("de", "zh")]
    names = ["cv3_de", "speed-de", "volume-de", "mm-de", "mm-zh"]
    assert [testsets.load(spec).name for spec in specs] == list(map(testsets.folder_name, specs)) == names


@pytest.mark.parametrize(
    ("file", "content", "cause"),
    [
        ("text", "u1 Eins\nu1 Zwei", "lines 1 and 2 have the same id"),
        ("text", "u1 Eins\nu2", "line 2: an id, a space and a value"),
        ("text", "", "has 0 rows"),
        ("prompt_wav.scp", "u1 a.wav", "lacks these ids .*\n  u2"),
        ("prompt_wav.scp", "u1 sox a.wav -t wav - |\nu2 b.wav", "never run"),
        ("prompt_wav.scp", "u1 a.wav\nu2 b.wav", "some prompts cannot be used"),
    ],
)
def test_a_broken_folder_is_refused(file, content, cause, tmp_path):
    folder = kaldi(tmp_path, "own", ids="u")
    (folder / file).write_text(content)
    with pytest.raises(InputError, match=cause):
        load(folder)


def test_minimax_is_read_from_a_folder_or_downloaded(tmp_path, hub, publish):
    folder = minimax(hub / "datasets/someone/set/resolve/main")
    for tree in ("text", "speaker"):
        publish(f"minimax_{tree}", repo="someone/set", tree=tree)
    sets = [load("minimax_de"), load("minimax_de", data_root=folder), load(folder, lang="de")]
    assert len({one.digest for one in sets}) == 1
    assert all("no official scorer" in one.judge_notes["wer"] for one in sets)
    assert [(case.id, case.speaker, case.text, case.prompt_text) for case in sets[0].cases] == [
        ("german_1", "german_male", GERMAN[0], "Guten Tag."),
        ("german_2", "german_female", GERMAN[1], "Guten Abend."),
    ]
    for lang in (None, "fr"):
        with pytest.raises(InputError, match="give --lang with one of its languages: de, zh"):
            load(folder, lang=lang)
    with pytest.raises(InputError, match="is no test set"):
        load(hub)


def test_the_board_says_where_a_judge_is_not_the_sets_own(cli, whisper):
    folder = kaldi("CV3-Eval", "zero_shot/de")
    for n in (1, 2):
        write_tone(Path(f"clips/uttid_{n}.wav"))
    cli("eval", "--testset", folder, "--audio", "clips", "--asr", whisper, "--speaker", "ecapa_nano", "--limit", 1)
    board = Path("data/eval/cv3_de/leaderboard.md").read_text()
    for words in ("cv3 protocol", "openai-whisper package", "ERes2Net", "small bundled judge"):
        assert words in board
