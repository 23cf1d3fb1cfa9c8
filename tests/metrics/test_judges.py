import json
import shutil
import subprocess
import sys
import weakref
from dataclasses import replace

import ctranslate2
import numpy as np
import pytest
import scipy.signal
import soundfile
import torch
from faster_whisper import decode_audio
from hypothesis import given
from hypothesis import strategies as st
from torch.utils._python_dispatch import TorchDispatchMode

from f5bench import testsets
from f5bench.core import InputError, audio, devices, store
from f5bench.core.settings.evaluation import Judges
from f5bench.metrics import wer
from f5bench.metrics.asr import files as asr_files
from f5bench.metrics.asr import paraformer, seed_whisper
from f5bench.metrics.asr.whisper import Recogniser
from f5bench.metrics.mos import utmos
from f5bench.metrics.naturalness import Dnsmos
from f5bench.metrics.runner import in_batches, read_16k
from f5bench.metrics.similarity import SpeakerSimilarity
from f5bench.metrics.speaker import wavlm_ecapa
from f5bench.metrics.wer import WordErrorRate
from tests import stand_ins
from tests.golden import inputs, transcripts
from tests.support import GOLDEN, MINI, relative_error, upstream_weights, write_tone
from tests.test_audio import SPEECH, encoded, streamed, written

CASES = testsets.mini(None).cases


@pytest.fixture(scope="module")
def recogniser(whisper):
    return Recogniser(whisper, "en", "cpu")


def test_a_batch_hears_the_words_that_single_clips_do(recogniser):
    clips = [case.recording for case in CASES[:2]]
    found = recogniser.transcribe(clips)
    assert found[1:] == recogniser.transcribe(clips[1:])
    assert all(
        wer.errors(case.text, row["text"], "en", "f5").wer < 0.15 for case, row in zip(CASES, found, strict=False)
    )


def test_a_short_clip_is_padded_with_silence(recogniser):
    silence_padded = recogniser.model.feature_extractor(decode_audio(str(inputs.PROMPT)), padding=30 * 16_000)
    np.testing.assert_allclose(recogniser._features(inputs.PROMPT), silence_padded, atol=1e-5)


def test_a_clip_of_over_30_s_is_heard_whole(recogniser, tmp_path):
    samples = np.concatenate([audio.read(case.recording).samples for case in CASES[:10]])
    assert len(samples) > 34 * 16_000
    soundfile.write(tmp_path / "long.wav", samples, 16_000)
    [found] = recogniser.transcribe([tmp_path / "long.wav"])
    assert wer.errors(" ".join(case.text for case in CASES[:10]), found["text"], "en", "f5").wer < 0.1


def test_the_sampled_fallback_is_repeatable(recogniser, monkeypatch):
    monkeypatch.setattr("f5bench.metrics.asr.whisper._MOST_COMPRESSION", 0)  # nothing is acceptable
    attempts, decode = [], recogniser._decode
    monkeypatch.setattr(recogniser, "_decode", lambda *args: attempts.append(decode(*args)) or attempts[-1])
    assert recogniser.transcribe([inputs.PROMPT])[0]["temperatures"] == [1.0]
    first, attempts[:] = list(attempts), []
    recogniser.transcribe([inputs.PROMPT])
    second = attempts
    assert first == second


def test_an_empty_clip_is_judged(recogniser, tmp_path):
    empty = write_tone(tmp_path / "empty.wav", 0)
    assert recogniser.transcribe([empty])[0]["text"] == ""
    assert np.isfinite(
        SpeakerSimilarity(Judges(speaker="ecapa_nano"), "en", "cpu").observe([empty])[0]["embedding"]
    ).all()


def test_an_unusable_asr_is_named(tmp_path):
    with pytest.raises(InputError, match="tokenizer"):
        asr_files.locate(str(tmp_path))
    with pytest.raises(InputError, match="neither a folder nor a hub id"):
        asr_files.locate("large-v3")


def test_ecapa_nano_finds_each_voice_nearest_its_own_prompt():
    judge = SpeakerSimilarity(Judges(speaker="ecapa_nano"), "en", "cpu")
    voices = ["ljspeech", "john", "cori"]
    prompts = judge.observe([MINI / f"{voice}-prompt-0.flac" for voice in voices])
    for own, clip in enumerate(judge.observe([MINI / f"{voice}-1.flac" for voice in voices])):
        assert np.argmax([judge.score(CASES[0], clip, prompt)["sim"] for prompt in prompts]) == own


def test_judges_leave_the_process_as_it_was(everything_published):
    code = """
import logging, random, sys, numpy, pathlib, torch
from f5bench import metrics
from f5bench.core.settings.evaluation import Judges

def state():
    generators = random.getstate(), numpy.random.get_state()[1].tolist(), torch.get_rng_state().tolist()
    tf32 = torch.backends.cuda.matmul.allow_tf32, torch.backends.cudnn.allow_tf32
    return *generators, tf32, torch.get_num_threads(), torch.is_grad_enabled(), logging.root.level

before = state()
for asked in (Judges(("wer", "sim", "utmos")), Judges(("sim",), speaker="ecapa_nano")):
    for judge in metrics.build(asked, "zh", "cpu"):
        judge.observe([pathlib.Path(sys.argv[1])])
        assert not (changed := [at for at, now in enumerate(state()) if now != before[at]]), (judge.judge, changed)
"""
    assert not subprocess.run([sys.executable, "-c", code, inputs.PROMPT], check=True, stdout=subprocess.PIPE).stdout


@pytest.fixture(params=["whole", "in pieces"])
def any_length(request, monkeypatch):
    """Sends a short clip the way that a long one goes."""
    if request.param == "in pieces":
        monkeypatch.setattr("f5bench.metrics.waveform_encoder._PIECE", 13 * 320)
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


def test_paraformer_equals_funasrs_own_route_in_any_order_and_loads_strictly(tmp_path):
    from funasr import AutoModel

    folder = stand_ins.paraformer_files(tmp_path / "model")[0].parent
    clips = [CASES[0].recording, write_tone(tmp_path / "silent.wav", level=0), write_tone(tmp_path / "empty.wav", 0)]
    ours = paraformer.Paraformer(folder, "cpu")
    found = ours.transcribe(clips)
    assert ours.transcribe(clips[::-1])[::-1] == found
    quietly = {"disable_update": True, "disable_pbar": True, "log_level": "WARNING", "ncpu": torch.get_num_threads()}
    theirs = AutoModel(model=str(folder), device="cpu", frontend_conf={"dither": 0.0}, **quietly)
    assert found[0]["text"] == theirs.generate(read_16k(clips[0]))[0]["text"] != ""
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
    assert isinstance(judge._recogniser, seed_whisper.Recogniser)
    rows = [judge.score(CASES[0], row, None) for row in judge.observe([tmp_path / "24k.wav", tmp_path / "long.wav"])]
    assert [(row["wer"] < 0.15, row["truncated"]) for row in rows] == [(True, False), (True, True)]
    assert "by faster-whisper" in WordErrorRate(Judges(asr=str(whisper), protocol="seedtts"), "en", "cpu").judge


def test_dnsmos_prefers_clean_speech(tmp_path):
    samples = np.resize(audio.read(CASES[0].recording).samples, 150_000)
    soundfile.write(tmp_path / "clean.wav", samples, 16_000)
    soundfile.write(tmp_path / "noisy.wav", samples + np.random.default_rng(0).normal(0, 0.5, 150_000), 16_000, "FLOAT")
    clean, noisy = Dnsmos(Judges(), "en", "cpu").observe([tmp_path / "clean.wav", tmp_path / "noisy.wav"])
    assert 5 > clean["dnsmos"] > 2.5 > noisy["dnsmos"] > 0.5


def test_whisper_detects_the_language_and_takes_any_of_its_codes(whisper, recogniser):
    clips = [CASES[0].recording]
    assert Recogniser(whisper, None, "cpu").transcribe(clips) == [recogniser.transcribe(clips)[0] | {"language": "en"}]
    assert Recogniser(whisper, "de", "cpu").language == "de"
    for unknown in ("xx", "yue"):  # only large-v3 knows Cantonese
        with pytest.raises(InputError, match=f"knows no language with the code '{unknown}'"):
            Recogniser(whisper, unknown, "cpu")


def test_whisper_gives_the_golden_transcripts(recogniser, tmp_path):
    assert transcripts.observed(recogniser.transcribe, tmp_path) == json.loads(transcripts.FILE.read_text())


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


def test_release_frees_the_network_and_the_next_clip_loads_it_again(whisper):
    asr, speaker = (
        WordErrorRate(Judges(asr=str(whisper), protocol="f5"), "en", "cpu"),
        SpeakerSimilarity(Judges(speaker="ecapa_nano"), "en", "cpu"),
    )
    inner, network = asr._recogniser.model.model, weakref.ref(speaker._embed._network)
    before = speaker.observe([inputs.PROMPT])
    for judge in (asr, speaker, asr, Dnsmos(Judges(), "en", "cpu")):
        judge.release()
    assert not inner.model_is_loaded and network() is None
    assert speaker.observe([inputs.PROMPT]) == before
    assert asr._recogniser.model.model.model_is_loaded


@pytest.mark.parametrize(
    "error", [torch.OutOfMemoryError(), MemoryError(), RuntimeError("CUDA failed with error out of memory")]
)
@given(count=st.integers(0, 20), size=st.integers(1, 16), room=st.integers(1, 16))
def test_a_batch_that_does_not_fit_is_halved_and_keeps_its_order(error, count, size, room):
    def judge(batch):
        if len(batch) > room or "too big" in batch:
            raise error
        return batch

    names = [str(number) for number in range(count)]
    assert in_batches(names, str, judge, size) == names
    with pytest.raises(InputError, match="too little memory to judge too big"):
        in_batches([*names, "too big", *names], str, judge, size)


def test_another_error_is_not_taken_for_a_lack_of_memory():
    with pytest.raises(RuntimeError, match="size"):
        in_batches([2, 3], torch.ones, torch.stack, 2)


def test_whisper_survives_a_gpu_that_holds_one_clip(recogniser, monkeypatch):
    def encode(windows, real=recogniser._encode):
        if len(windows) > 1:
            raise RuntimeError("CUDA failed with error out of memory")
        return real(windows)

    monkeypatch.setattr(recogniser, "_encode", encode)
    golden = json.loads(transcripts.FILE.read_text())
    assert recogniser.transcribe([MINI / "john-0.flac"] * 2) == [golden["plain"]] * 2


def test_a_language_that_the_protocols_do_not_define_is_refused_by_name():
    with pytest.raises(InputError, match="English and Mandarin, and the text is German"):
        WordErrorRate(Judges(asr="never/fetched", protocol="f5"), "de", "cpu")


def test_only_a_published_text_is_scored_exactly_as_it_is_typed(whisper):
    judge, case = (
        WordErrorRate(Judges(asr=str(whisper), protocol="seedtts"), "en", "cpu"),
        replace(CASES[0], text="I don’t know"),
    )
    rows = [judge.score(replace(case, published=flag), {"text": "I don't know"}, None) for flag in (False, True)]
    assert [(row["wer"], row["wer_numbers"]) for row in rows] == [(0, 0), (1 / 3, 1 / 3)]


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


def test_seaco_paraformer_equals_funasrs_own_route(tmp_path):
    from funasr import AutoModel

    folder = stand_ins.paraformer_files(tmp_path / "model")[0].parent
    config = store.read_yaml(folder / "config.yaml")
    config |= {"model": "SeacoParaformer", "predictor": "CifPredictorV3", "seaco_decoder": config["decoder"]}
    config["model_conf"] |= {"inner_dim": 16, "bias_encoder_type": "lstm", "bias_encoder_bid": False}
    config["predictor_conf"] |= {"upsample_times": 3, "upsample_type": "cnn_blstm", "use_cif1_cnn": False}
    config["seaco_decoder_conf"] = config["decoder_conf"] | {"use_output_layer": False, "wo_input_layer": True}
    store.write(folder / "config.yaml", json.dumps(config))
    config["tokenizer_conf"]["token_list"] = str(folder / "tokens.json")
    built, _ = AutoModel.build_model(**config, device="cpu", ncpu=torch.get_num_threads())
    torch.save(built.state_dict(), folder / "model.pt")
    ours = paraformer.Paraformer(folder, "cpu")
    assert type(ours.network).__name__ == "SeacoParaformer"
    found = ours.transcribe([CASES[0].recording, write_tone(tmp_path / "empty.wav", 0)])
    quietly = {"disable_update": True, "disable_pbar": True, "log_level": "WARNING", "ncpu": torch.get_num_threads()}
    theirs = AutoModel(model=str(folder), device="cpu", frontend_conf={"dither": 0.0}, **quietly)
    assert found[0]["text"] == theirs.generate(read_16k(CASES[0].recording))[0]["text"] != ""
