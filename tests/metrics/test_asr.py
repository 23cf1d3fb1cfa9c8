import json
import shutil
from dataclasses import replace

import ctranslate2
import numpy as np
import pytest
import scipy.signal
import soundfile
import torch
from faster_whisper import decode_audio

from f5bench import testsets
from f5bench.core import InputError, audio, devices
from f5bench.core.settings.judges import Judges
from f5bench.metrics import wer
from f5bench.metrics.asr import files as asr_files
from f5bench.metrics.asr import paraformer, seed_whisper
from f5bench.metrics.asr.base import Transcription
from f5bench.metrics.asr.whisper import FasterWhisper
from f5bench.metrics.runner import read_16k
from f5bench.metrics.similarity import SpeakerSimilarity
from f5bench.metrics.wer import WordErrorRate
from tests import stand_ins
from tests.core.test_audio import written
from tests.golden import inputs, transcripts
from tests.support import MINI, write_tone

CASES = testsets.mini(None).cases


@pytest.fixture(scope="module")
def recogniser(whisper):
    return FasterWhisper(whisper, "en", "cpu")


def test_a_batch_hears_the_words_that_single_clips_do(recogniser):
    clips = [case.recording for case in CASES[:2]]
    found = recogniser.transcribe(clips)
    assert found[1:] == recogniser.transcribe(clips[1:])
    assert all(wer.errors(case.text, row.text, "en", "f5").wer < 0.15 for case, row in zip(CASES, found, strict=False))


def test_a_short_clip_is_padded_with_silence(recogniser):
    silence_padded = recogniser.model.feature_extractor(decode_audio(str(inputs.PROMPT)), padding=30 * 16_000)
    np.testing.assert_allclose(recogniser._features(inputs.PROMPT), silence_padded, atol=1e-5)


def test_a_clip_of_over_30_s_is_heard_whole(recogniser, tmp_path):
    samples = np.concatenate([audio.read(case.recording).samples for case in CASES[:10]])
    assert len(samples) > 34 * 16_000
    soundfile.write(tmp_path / "long.wav", samples, 16_000)
    [found] = recogniser.transcribe([tmp_path / "long.wav"])
    assert wer.errors(" ".join(case.text for case in CASES[:10]), found.text, "en", "f5").wer < 0.1


def test_the_sampled_fallback_is_repeatable(recogniser, monkeypatch):
    monkeypatch.setattr("f5bench.metrics.asr.whisper._COMPRESSION_RATIO_THRESHOLD", 0)  # nothing is acceptable
    attempts, decode = [], recogniser._decode
    monkeypatch.setattr(recogniser, "_decode", lambda *args: attempts.append(decode(*args)) or attempts[-1])
    assert recogniser.transcribe([inputs.PROMPT])[0].temperatures == [1.0]
    recogniser.transcribe([inputs.PROMPT])
    assert len(attempts) == 12 and attempts[:6] == attempts[6:]


def test_an_empty_clip_is_judged(recogniser, tmp_path):
    empty = write_tone(tmp_path / "empty.wav", 0)
    assert recogniser.transcribe([empty])[0].text == ""
    assert np.isfinite(
        SpeakerSimilarity(Judges(speaker="ecapa_nano"), "en", "cpu").observe([empty])[0]["embedding"]
    ).all()


def test_an_unusable_asr_is_named(tmp_path):
    with pytest.raises(InputError, match="tokenizer"):
        asr_files.locate(str(tmp_path))
    with pytest.raises(InputError, match="neither a folder nor a hub id"):
        asr_files.locate("large-v3")


def test_paraformer_equals_funasrs_own_route_in_any_order_and_loads_strictly(tmp_path):
    from funasr import AutoModel

    folder = stand_ins.paraformer_files(tmp_path / "model")[0].parent
    clips = [CASES[0].recording, write_tone(tmp_path / "silent.wav", level=0), write_tone(tmp_path / "empty.wav", 0)]
    ours = paraformer.Paraformer(folder, "cpu")
    found = ours.transcribe(clips)
    assert ours.transcribe(clips[::-1])[::-1] == found
    quietly = {"disable_update": True, "disable_pbar": True, "log_level": "WARNING", "ncpu": torch.get_num_threads()}
    theirs = AutoModel(model=str(folder), device="cpu", frontend_conf={"dither": 0.0}, **quietly)
    assert found[0].text == theirs.generate(read_16k(clips[0]))[0]["text"] != ""
    with pytest.raises(InputError, match=r"long\.wav lasts 301\.0 s; this judge's limit is 300 s"):
        ours.transcribe([written(tmp_path / "long.wav", np.zeros(301_000), 1000)])
    shutil.copytree(folder, tmp_path / "short")
    torch.save(dict(list(torch.load(folder / "model.pt").items())[1:]), tmp_path / "short/model.pt")
    with pytest.raises(InputError, match="missing"):
        paraformer.Paraformer(tmp_path / "short", "cpu")


def test_the_seedtts_protocol_runs_transformers_whisper_and_flags_what_it_cuts(whisper, tmp_path):
    first = audio.read(CASES[0].recording).samples
    soundfile.write(tmp_path / "24k.wav", scipy.signal.resample_poly(first, 3, 2), 24_000)
    soundfile.write(tmp_path / "long.wav", np.pad(first, (0, 30 * 16_000)), 16_000)
    judge = WordErrorRate(Judges(asr="openai/whisper-tiny", protocol="seedtts"), "en", "cpu")
    assert isinstance(judge._model, seed_whisper.SeedWhisper)
    rows = [judge.score(CASES[0], row, None) for row in judge.observe([tmp_path / "24k.wav", tmp_path / "long.wav"])]
    assert [(row["wer"] < 0.15, row["truncated"]) for row in rows] == [(True, False), (True, True)]
    assert "by faster-whisper" in WordErrorRate(Judges(asr=str(whisper), protocol="seedtts"), "en", "cpu").judge


def test_whisper_detects_the_language_and_takes_any_of_its_codes(whisper, recogniser):
    clips = [CASES[0].recording]
    assert FasterWhisper(whisper, None, "cpu").transcribe(clips) == [
        replace(recogniser.transcribe(clips)[0], language="en")
    ]
    assert FasterWhisper(whisper, "de", "cpu").language == "de"
    for unknown in ("xx", "yue"):  # only large-v3 knows Cantonese
        with pytest.raises(InputError, match=f"knows no language with the code '{unknown}'"):
            FasterWhisper(whisper, unknown, "cpu")


def test_whisper_gives_the_golden_transcripts(whisper, tmp_path):
    metric = WordErrorRate(Judges(asr=str(whisper), protocol="f5"), "en", "cpu")
    assert transcripts.observed(metric.observe, tmp_path) == json.loads(transcripts.FILE.read_text())


def test_with_one_gpu_the_default_asks_ctranslate2_for_cuda_after_loading_cublas(whisper, monkeypatch):
    on_cpu = WordErrorRate(Judges(asr=str(whisper), protocol="f5"), "en", "cpu").identity
    assert on_cpu == {
        "model": asr_files.locate(str(whisper)).fingerprint,
        "language": "en",
        "device": "cpu",
        "revision": 1,
    }
    steps, real = [], ctranslate2.models.Whisper

    def on_the_cpu(folder, device, device_index, compute_type, **_):
        steps.append((device, device_index, compute_type))
        return real(folder, compute_type="float32")

    monkeypatch.setattr(devices, "gpus", lambda: 1)
    monkeypatch.setattr("f5bench.core.nvidia._driver", lambda: None)
    monkeypatch.setattr(devices, "load_cublas_12", lambda: steps.append("cublas"))
    monkeypatch.setattr(ctranslate2.models, "Whisper", on_the_cpu)
    judge = WordErrorRate(Judges(asr=str(whisper), protocol="f5"), "en", "auto")
    judge.observe([])
    assert steps == ["cublas", ("cuda", 0, "float16")]
    assert judge.identity == on_cpu | {"device": "cuda"}


def test_whisper_survives_a_gpu_that_holds_one_clip(recogniser, monkeypatch):
    def encode(windows, real=recogniser._encode):
        if len(windows) > 1:
            raise RuntimeError("CUDA failed with error out of memory")
        return real(windows)

    monkeypatch.setattr(recogniser, "_encode", encode)
    golden = json.loads(transcripts.FILE.read_text())
    assert recogniser.transcribe([MINI / "john-0.flac"] * 2) == [Transcription(**golden["plain"])] * 2


def test_a_language_that_the_recogniser_does_not_know_is_refused_by_name(whisper, tmp_path):
    with pytest.raises(InputError, match=r"in Zulu .* Whisper does not know"):
        WordErrorRate(Judges(asr="never/fetched"), "zu", "cpu")
    for judges in (Judges(asr=str(whisper)), Judges(asr="openai/whisper-tiny", protocol="seedtts")):
        with pytest.raises(InputError, match=r"knows no language .*Cantonese"):
            WordErrorRate(judges, "yue", "cpu").observe([CASES[0].recording])
    for name in ("config.yaml", "tokens.json", "am.mvn", "model.pt"):
        (tmp_path / name).touch()
    with pytest.raises(InputError, match="does not know Japanese"):
        WordErrorRate(Judges(asr=str(tmp_path)), "ja", "cpu")


def test_only_a_published_text_is_scored_exactly_as_it_is_typed(whisper):
    judge, case = (
        WordErrorRate(Judges(asr=str(whisper), protocol="seedtts"), "en", "cpu"),
        replace(CASES[0], text="I don’t know"),
    )
    rows = [judge.score(replace(case, published=flag), {"text": "I don't know"}, None) for flag in (False, True)]
    assert [(row["wer"], row["wer_numbers"]) for row in rows] == [(0, 0), (1 / 3, 1 / 3)]


def test_seaco_paraformer_equals_funasrs_own_route(tmp_path):
    from funasr import AutoModel

    folder = stand_ins.seaco_paraformer_folder(tmp_path / "model")
    ours = paraformer.Paraformer(folder, "cpu")
    assert type(ours.network).__name__ == "SeacoParaformer"
    found = ours.transcribe([CASES[0].recording, write_tone(tmp_path / "empty.wav", 0)])
    quietly = {"disable_update": True, "disable_pbar": True, "log_level": "WARNING", "ncpu": torch.get_num_threads()}
    theirs = AutoModel(model=str(folder), device="cpu", frontend_conf={"dither": 0.0}, **quietly)
    assert found[0].text == theirs.generate(read_16k(CASES[0].recording))[0]["text"] != ""
