import subprocess
import sys

import numpy as np
import pytest
import soundfile
import torch
from faster_whisper import decode_audio

from f5bench import audio, testsets
from f5bench.core import InputError
from f5bench.metrics import wavlm_ecapa, wer, whisper_files
from f5bench.metrics.similarity import SpeakerSimilarity
from f5bench.metrics.whisper import Whisper
from tests.golden import inputs
from tests.support import GOLDEN, MINI, relative_error, upstream_weights, write_tone

CASES = testsets.mini(None).cases


@pytest.fixture(scope="module")
def recogniser(whisper):
    return Whisper(whisper, "en", "cpu", 2)


def test_a_batch_hears_the_words_that_single_clips_do(recogniser):
    clips = [case.recording for case in CASES[:2]]
    heard = recogniser.transcribe(clips)
    assert heard[1:] == recogniser.transcribe(clips[1:])
    assert all(
        wer.errors(case.text, row["text"], "en", "f5").wer < 0.15 for case, row in zip(CASES, heard, strict=False)
    )


def test_a_short_clip_is_padded_with_silence(recogniser):
    silence_padded = recogniser.model.feature_extractor(decode_audio(str(inputs.PROMPT)), padding=30 * 16_000)
    np.testing.assert_allclose(recogniser._features(inputs.PROMPT), silence_padded, atol=1e-5)


def test_a_clip_of_over_30_s_is_heard_whole(recogniser, tmp_path):
    samples = np.concatenate([audio.read(case.recording).samples for case in CASES[:10]])
    assert len(samples) > 34 * 16_000
    soundfile.write(tmp_path / "long.wav", samples, 16_000)
    [heard] = recogniser.transcribe([tmp_path / "long.wav"])
    assert wer.errors(" ".join(case.text for case in CASES[:10]), heard["text"], "en", "f5").wer < 0.1


def test_the_sampled_fallback_is_repeatable(recogniser, monkeypatch):
    monkeypatch.setattr("f5bench.metrics.whisper._MOST_COMPRESSION", 0)  # nothing is acceptable
    attempts, decode = [], recogniser._decode
    monkeypatch.setattr(recogniser, "_decode", lambda *given: attempts.append(decode(*given)) or attempts[-1])
    assert recogniser.transcribe([inputs.PROMPT])[0]["temperatures"] == [1.0]
    first, attempts[:] = list(attempts), []
    recogniser.transcribe([inputs.PROMPT])
    second = attempts
    assert first == second


def test_an_empty_clip_is_judged(recogniser, tmp_path):
    empty = write_tone(tmp_path / "empty.wav", 0)
    assert recogniser.transcribe([empty])[0]["text"] == ""
    assert np.isfinite(SpeakerSimilarity("ecapa_nano", "cpu").observe([empty])[0]["embedding"]).all()


def test_an_unusable_asr_is_named(tmp_path):
    with pytest.raises(InputError, match="tokenizer"):
        whisper_files.locate(str(tmp_path))
    with pytest.raises(InputError, match="neither a folder nor a hub id"):
        whisper_files.locate("large-v3")


def test_ecapa_nano_finds_each_voice_nearest_its_own_prompt():
    judge = SpeakerSimilarity("ecapa_nano", "cpu")
    voices = ["ljspeech", "john", "cori"]
    prompts = judge.observe([MINI / f"{voice}-prompt-0.flac" for voice in voices])
    for own, clip in enumerate(judge.observe([MINI / f"{voice}-1.flac" for voice in voices])):
        assert np.argmax([judge.score(CASES[0], clip, prompt)["sim"] for prompt in prompts]) == own


def test_importing_speechbrain_leaves_tf32_alone():
    code = "import torch, f5bench.metrics.ecapa; assert not torch.backends.cuda.matmul.allow_tf32"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_wavlm_ecapa_equals_the_original_and_loads_strictly(tmp_path):
    weights, path = upstream_weights("wavlm_ecapa"), tmp_path / "wavlm_large_finetune.pth"
    torch.save(
        {"model": weights | {"loss_calculator.projection.weight": torch.ones(5, 256)}, "best_valid_eer": 0.5}, path
    )
    with torch.no_grad():
        embedding = wavlm_ecapa.load(path).eval()(torch.from_numpy(audio.read(inputs.PROMPT).samples)[None])[0]
    assert relative_error(embedding, GOLDEN["wavlm_ecapa"]) < 1e-4
    del weights["feature_extract.model.encoder.layer_norm.bias"]
    torch.save({"model": weights}, tmp_path / "short.pth")
    with pytest.raises(InputError, match="missing"):
        wavlm_ecapa.load(tmp_path / "short.pth")
