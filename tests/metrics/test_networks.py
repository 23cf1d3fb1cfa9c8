import sys

import numpy as np
import pytest
import scipy.signal
import soundfile
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from f5bench import testsets
from f5bench.core import InputError, audio
from f5bench.core.settings.judges import Judges
from f5bench.metrics.dnsmos import Dnsmos
from f5bench.metrics.mos import utmos
from f5bench.metrics.runner import read_16k
from f5bench.metrics.similarity import SpeakerSimilarity
from f5bench.metrics.speaker import wavlm_ecapa
from tests import stand_ins
from tests.core.test_audio import SPEECH, encoded, streamed, written
from tests.golden import inputs
from tests.support import GOLDEN, MINI, relative_error, upstream_weights

CASES = testsets.mini(None).cases


def test_ecapa_nano_finds_each_voice_nearest_its_own_prompt():
    judge = SpeakerSimilarity(Judges(speaker="ecapa_nano"), "en", "cpu")
    voices = ["ljspeech", "john", "cori"]
    prompts = judge.observe([MINI / f"{voice}-prompt-0.flac" for voice in voices])
    for own, clip in enumerate(judge.observe([MINI / f"{voice}-1.flac" for voice in voices])):
        assert np.argmax([judge.score(CASES[0], clip, prompt)["sim"] for prompt in prompts]) == own


@pytest.fixture(params=["whole", "in pieces"])
def any_length(request, monkeypatch):
    """Sends a short clip the way that a long one goes."""
    if request.param == "in pieces":
        monkeypatch.setattr("f5bench.metrics.wav2vec2._CHUNK", 13 * 320)
        monkeypatch.setattr(wavlm_ecapa, "_MAX_SCORES", 3000)


def test_wavlm_ecapa_equals_the_original_and_loads_strictly(tmp_path, any_length):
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


def test_utmos_equals_the_original(tmp_path, any_length):
    network = utmos.load(stand_ins.saved(upstream_weights("utmos"), tmp_path / "utmos.pt")).eval()
    wave = torch.from_numpy(audio.read(inputs.PROMPT).samples)[None]
    with torch.no_grad():
        scores = torch.cat([network(wave[:, :length])[0] for length in inputs.UTMOS_LENGTHS])
    assert (scores - GOLDEN["utmos"]).abs().max() < 1e-4 < GOLDEN["utmos"].diff().abs().min()


def test_speechbrain_ecapa_equals_speechbrains_own_route(publish, tmp_path):
    from f5bench.metrics.speaker.speechbrain_parts import ECAPA_TDNN, Fbank

    features = sys.modules["speechbrain.processing.features"]
    sizes = {"channels": [16, 16, 16, 16, 48], "kernel_sizes": [5, 3, 3, 3, 1], "dilations": [1, 2, 3, 4, 1]}
    encoder = ECAPA_TDNN(80, attention_channels=128, lin_neurons=192, **sizes).eval()
    publish("speechbrain_ecapa", stand_ins.saved(encoder.state_dict(), tmp_path / "embedding_model.ckpt"))
    whole, mel = torch.ones(1), Fbank(n_mels=80)(torch.from_numpy(read_16k(inputs.PROMPT))[None])
    expected = encoder(features.InputNormalization(norm_type="sentence", std_norm=False)(mel, whole), whole)[0, 0]
    [found] = SpeakerSimilarity(Judges(speaker="speechbrain_ecapa"), "en", "cpu").observe([inputs.PROMPT])
    assert relative_error(torch.tensor(found["embedding"]), expected.detach()) < 1e-4
    with pytest.raises(InputError, match=r"long\.wav lasts 301\.0 s; this judge's limit is 300 s"):
        SpeakerSimilarity(Judges(speaker="speechbrain_ecapa"), "en", "cpu").observe(
            [written(tmp_path / "long.wav", np.zeros(301_000), 1000)]
        )


def test_dnsmos_prefers_clean_speech(tmp_path):
    samples = np.resize(audio.read(CASES[0].recording).samples, 150_000)
    soundfile.write(tmp_path / "clean.wav", samples, 16_000)
    soundfile.write(tmp_path / "noisy.wav", samples + np.random.default_rng(0).normal(0, 0.5, 150_000), 16_000, "FLOAT")
    clean, noisy = Dnsmos(Judges(), "en", "cpu").observe([tmp_path / "clean.wav", tmp_path / "noisy.wav"])
    assert 5 > clean["dnsmos"] > 2.5 > noisy["dnsmos"] > 0.5


def test_the_same_speech_scores_alike_however_it_is_delivered(tmp_path):
    odd = written(tmp_path / "odd_rate.wav", scipy.signal.resample_poly(SPEECH, 44_101, 16_000), 44_101)
    files = [MINI / "ljspeech-0.flac", streamed(tmp_path / "streamed.wav"), odd, encoded(tmp_path / "memo.m4a", "aac")]
    judge = SpeakerSimilarity(Judges(speaker="ecapa_nano"), "en", "cpu")
    prompt, *clips = judge.observe([MINI / "ljspeech-prompt-0.flac", *files])
    clean, *others = (judge.score(CASES[0], clip, prompt)["sim"] for clip in clips)
    assert others[0] == clean == pytest.approx(0.525, abs=1e-3)
    assert others == pytest.approx([clean] * 3, abs=0.03)


def test_wavlm_never_holds_a_long_clips_whole_attention(tmp_path):
    class Largest(TorchDispatchMode):
        values = 0

        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            result = function(*args, **kwargs or {})
            if isinstance(result, torch.Tensor):
                self.values = max(self.values, result.untyped_storage().nbytes() // result.element_size())
            return result

    network = wavlm_ecapa.load(stand_ins.saved({"model": upstream_weights("wavlm_ecapa")}, tmp_path / "w.pth")).eval()
    with torch.no_grad(), Largest() as largest:
        assert network(torch.from_numpy(np.resize(SPEECH, 120 * 16_000))[None]).isfinite().all()
    assert 0 < largest.values <= 2**25 < (120 * 50) ** 2
