from pathlib import Path

import av
import numpy as np
import pytest
import soundfile

import f5bench
from f5bench import testsets
from f5bench.core import audio
from f5bench.core.settings.judges import Judges
from f5bench.inference import editing
from f5bench.metrics import wer
from f5bench.metrics.similarity import SpeakerSimilarity
from f5bench.model import checkpoint
from tests.support import MINI, VOCABULARY, tiny_checkpoint, write_tone

CASE = testsets.mini(None).cases[0]


@pytest.fixture(scope="module")
def speaker(whisper):
    return f5bench.Speaker(nfe=4, asr=whisper)


@pytest.fixture
def published(tmp_path):
    """The options for a model that learns its own alignment."""
    path = tmp_path / "tiny.safetensors"
    checkpoint.save(path, {"ema": checkpoint.load(tiny_checkpoint("v1", tmp_path)).network}, VOCABULARY)
    return "--model", path, "--vocoder", "griffin_lim", "--nfe", 1


def test_a_long_text_with_digits_is_understood(speaker):
    text = "The OLD man had 25 horses, and he kept them by the river. " + CASE.text
    assert len(speaker.chunks(text, None, 1, tags=True)) == 2
    assert wer.number_normalised(text, speaker.transcribe(speaker.say(text)), "en", "f5") < 0.15


def test_a_toml_story_uses_each_voice_and_transcribes_what_lacks_text(cli, whisper):
    Path("story.toml").write_text(
        f'ref_audio = "{MINI}/john-prompt-0.flac"\nref_text = ""\nnfe_step = 4\noutput_file = "story.wav"\n'
        f'gen_text = "{CASE.text} [her] {CASE.text}"\n'
        f'[voices.her]\nref_audio = "{CASE.prompt_audio}"\nref_text = "{CASE.prompt_text}"'
    )
    cli("say", "--config", "story.toml", "--asr", whisper, "--spectrogram", "story.png")
    assert Path("story.png").read_bytes().startswith(b"\x89PNG")
    samples, judge = audio.read(Path("story.wav")).samples, SpeakerSimilarity(Judges(speaker="ecapa_nano"), "en", "cpu")
    prompts = judge.observe([MINI / "john-prompt-0.flac", CASE.prompt_audio])
    for own, part in enumerate([samples[:40_000], samples[-40_000:]]):
        soundfile.write("part.wav", part, 16_000)
        assert (
            np.argmax([judge.score(CASE, *judge.observe([Path("part.wav")]), prompt)["sim"] for prompt in prompts])
            == own
        )


def test_a_fixed_length_is_kept(cli, published):
    cli("say", *published, "--text", "My brother keeps a boat. " * 12, "--seconds", 9, "--out", "x.wav")
    assert audio.duration(Path("x.wav")) == pytest.approx(9, abs=0.05)


def test_a_long_reference_is_cut_and_transcribed_again(speaker, tmp_path):
    soundfile.write(tmp_path / "long.wav", np.tile(audio.read(CASE.recording).samples, 5), 16_000)
    voice = speaker.voice(tmp_path / "long.wav", "Text of the whole.")
    assert 6 <= voice.clip.seconds <= 12
    assert "fire" in voice.text


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (("--text", " ... "), "no word"),
        (("--text", "a" * 100_001), "the limit is 100000"),
        (("--text", "Hi \ud83d."), "not valid Unicode: character 4"),
        (("--ref-audio", CASE.recording, "--ref-text", "Hi \udcff."), "not valid Unicode"),
        (("--text", "a" + "\u0301" * 99), "more than 32"),
        (("--voice", "bob"), "choose from ljspeech, john, cori"),
        (("--text", "[bob] Hello."), "'bob'"),
        (("--text", "Привет"), "lacks most"),
        (("--ref-audio", "silent.wav"), "is silent"),
        (("--ref-audio", "x.wav"), "is a reference"),
        (("--spectrogram", "silent.wav"), "choose from .png"),
        (("--seconds", "600"), "cannot be made to last"),
        (("--nfe", "4,8"), "'4,8'"),
    ],
)
def test_bad_input_gets_one_error(words, cause, cli, nano):
    write_tone(Path("silent.wav"), level=0)
    assert cause in cli.error("say", "--model", nano, "--text", "Hello.", "--out", "x.wav", *words)
    assert not Path("x.wav").exists()


@pytest.mark.parametrize(
    ("words", "kept"),
    [
        (("say", "--text-file", "in.wav", "--out", "in.wav"), "the text file"),
        (("say", "--text-file", "in.wav", "--out", "link.wav"), "the text file"),
        (("say", "--text-file", "in.png", "--out", "x.wav", "--spectrogram", "in.png"), "the text file"),
        (("say", "--text", "Hi.", "--ref-audio", "in.png", "--out", "x.wav", "--spectrogram", "in.png"), "a reference"),
        (("say", "--config", "in.wav", "--out", "in.wav"), "the configuration file"),
        (("say", "--config", "in.png", "--out", "in.wav"), "the text file"),
        (("edit", "in.wav", "--new-text", "Hi.", "--out", "link.wav"), "the recording itself"),
        (("edit", CASE.recording, "--new-text", "Hi.", "--vocab", "in.wav", "--out", "in.wav"), "the vocabulary"),
    ],
)
def test_no_output_replaces_an_input(words, kept, cli):
    files = {Path("in.wav"): 'gen_text = "Hello."', Path("in.png"): 'gen_file = "in.wav"'}
    for path, text in files.items():
        path.write_text(text)
    Path("link.wav").hardlink_to("in.wav")
    assert f"is {kept}; write to another file" in cli.error(*words)
    assert {path: path.read_text() for path in files} == files


def test_a_given_span_grows_for_more_words(speaker, tmp_path):
    new_text, out = CASE.text.replace("fire", "big open kitchen window"), tmp_path / "new.wav"
    [(start, end)] = speaker.edit(CASE.recording, out, new_text, CASE.text)
    aligned = audio.duration(out)
    speaker.edit(CASE.recording, out, new_text, spans=[(start, end)])
    assert audio.duration(out) == pytest.approx(aligned, abs=0.3)
    assert aligned > audio.duration(CASE.recording) + 0.8
    assert "kitchen window" in speaker.transcribe(audio.read(out))


def test_an_edit_finds_its_word_and_is_heard(speaker, tmp_path):
    [(start, end)] = speaker.edit(CASE.recording, tmp_path / "new.wav", CASE.text.replace("fire", "window"), CASE.text)
    old, new = audio.read(CASE.recording), audio.read(tmp_path / "new.wav")
    assert "window" in speaker.transcribe(new)
    head, tail = round((start - editing.FADE) * old.rate), round((old.seconds - end - editing.FADE) * old.rate) - 1
    assert np.array_equal(old.samples[:head], new.samples[:head])
    assert np.array_equal(old.samples[-tail:], new.samples[-tail:])
    with pytest.raises(f5bench.InputError, match="does not seem to say"):
        speaker.edit(CASE.recording, tmp_path / "new.wav", "Pick up milk.", "Pick up cheese and apples for Monday.")


def test_given_spans_leave_every_other_sample_and_the_format(cli, published):
    soundfile.write("in.wav", np.random.default_rng(0).uniform(-1, 1, (88_200, 2)), 44_100, "PCM_24")
    options = ("edit", "in.wav", *published, "--new-text", "My boat.", "--out", "out.flac")
    cli(*options, "--spans", "0-0.2=0.2,1-1.5=0.5")
    old, new = (soundfile.read(name, dtype="int32")[0] for name in ("in.wav", "out.flac"))
    changed = np.flatnonzero((old != new).any(1)) / 44_100
    assert ((changed < 0.22) | ((changed >= 0.98) & (changed < 1.52))).all()
    assert len(changed) > 0.7 * 44_100
    assert "in order" in cli.error(*options, "--spans", "1-3")
    assert "the limit is 60 s" in cli.error(*options, "--spans", "1-2=600")
    assert "recording itself" in cli.error(*options, "--out", "in.wav")


@pytest.mark.parametrize("subtype", ["PCM_U8", "PCM_32", "FLOAT", "DOUBLE", "ULAW"])
def test_an_edit_rounds_no_sample(subtype, cli, published):
    soundfile.write("in.wav", np.random.default_rng(0).uniform(-1, 1, (16_000, 2)), 16_000, subtype)
    options = ("edit", "in.wav", *published, "--new-text", "My boat.", "--spans", "0.8-1=0.3")
    cli(*options, "--out", "out.wav")
    old, new = (soundfile.read(name)[0] for name in ("in.wav", "out.wav"))
    assert np.array_equal(old[:12_000], new[:12_000])
    if subtype in ("PCM_32", "FLOAT", "DOUBLE"):
        assert "write a .wav" in cli.error(*options, "--out", "out.flac")


def test_a_voice_memo_is_edited_into_a_wav(cli, published):
    with av.open("memo.m4a", "w") as memo:
        frame = av.AudioFrame.from_ndarray(audio.read(CASE.recording).samples[None], "flt", "mono")
        frame.sample_rate = 16_000
        stream = memo.add_stream("aac", 16_000, layout="mono")
        memo.mux(stream.encode(frame) + stream.encode(None))
    new_text = CASE.text.replace("fire", "big open kitchen window")
    cli(
        "edit",
        "memo.m4a",
        *published,
        "--text",
        CASE.text,
        "--new-text",
        new_text,
        "--spans",
        "1.2-1.5",
        "--out",
        "x.wav",
    )
    old, new = audio.read(Path("memo.m4a")), audio.read(Path("x.wav"))
    assert np.array_equal(old.samples[:18_000], new.samples[:18_000])
    assert 0.8 < new.seconds - old.seconds < 1.6
