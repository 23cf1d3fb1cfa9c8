"""Every command, vocoder and judge on the stand-in GPU. The `gpu` fixture fails a test that breaks a rule."""

import json
from pathlib import Path

import pytest
import torch
import uvicorn
from accelerate.state import AcceleratorState
from fastapi.testclient import TestClient
from safetensors.torch import load_file

from f5bench.core import audio, store
from f5bench.core.settings.evaluation import Evaluation, TestSetSpec
from f5bench.core.settings.judges import Judges
from f5bench.core.settings.systems import SystemSpec
from f5bench.metrics.similarity import SpeakerSimilarity
from f5bench.metrics.wer import WordErrorRate
from f5bench.model import catalog, checkpoint, kernels
from f5bench.model.arch import MelSpec
from f5bench.systems import vocoding
from f5bench.systems.resynthesis import Resynthesis
from tests import stand_ins
from tests.cli.test_paper_protocol import BIGVGAN
from tests.golden import inputs
from tests.gpu.test_routes import unpadded
from tests.support import GOLDEN, MINI, relative_error, tiny_checkpoint, write_corpus

QUICK = ("--testset", "mini", "--limit", 2, "--nfe", 1)
SYNTHESIS = {"DiT", "UNetT", "MMDiT", "Vocos", "BigVGAN"}


def hardware_of(folder):
    lines = [line for file in Path(folder).rglob("clips.jsonl") for line in file.read_text().splitlines()]
    return {json.loads(line)["value"]["hardware"] for line in lines}


def test_eval_has_the_networks_of_one_stage_on_the_device_at_a_time(cli, everything_published, gpu):
    systems = ("--model", "F5TTS_v1_Base", "--model", "E2TTS_Base", "--model", "resynthesis")
    rows = cli.json("eval", "--testset", "seedtts_zh", *systems, "--nfe", 1, "--metrics", "wer,sim,utmos")
    assert [row["scored"] for row in rows] == [2, 2, 2]
    stages = {tuple(names) for names in gpu.together if names}
    judging = {names for names in stages if not set(names) <= SYNTHESIS}
    assert [len(names) for names in judging] == [1, 1, 1], judging
    assert stages - judging <= {("DiT",), ("UNetT",), ("Vocos",), ("DiT", "Vocos"), ("UNetT", "Vocos")}
    assert {("DiT", "Vocos"), ("UNetT", "Vocos")} <= stages
    assert (gpu.resident(), gpu.emptied > 0) == ([], True)


def test_synth_score_and_doctor(cli, nano, whisper, gpu):
    options = (*QUICK, "--model", nano, "--asr", whisper, "--precision", "bf16", "--out", "out")
    cli("synth", *options, "--metrics", "sim")
    assert hardware_of("out") == {"Stand-in GPU, packed attention"}
    assert cli.json("score", *options, "--metrics", "sim")[0]["scored"] == 2
    assert "Stand-in GPU, packed attention" in cli("doctor", *options).out
    assert ["Whisper"] in gpu.together
    assert [names for names in gpu.together if len(names) > 1] == []


def test_a_wrong_fast_route_reaches_neither_synth_nor_say(cli, nano, gpu, monkeypatch):
    say = ("say", "--text", "Keep it.", "--model", nano, "--nfe", 1, "--out")
    gpu.capability = (7, 5)
    cli(*say, "plain.wav")
    gpu.capability = (9, 0)
    monkeypatch.setattr(kernels.Packing, "from_mask", unpadded)
    assert "a slower route is taken" in cli(*say, "checked.wav").err
    assert Path("checked.wav").read_bytes() == Path("plain.wav").read_bytes()
    cli("synth", *QUICK, "--model", nano, "--out", "out")
    assert hardware_of("out") == {"Stand-in GPU, plain route"}


def test_rtf_with_compiling_and_graphs(cli, nano, gpu):
    [row] = cli.json(
        "rtf", "--model", nano, "--nfe", 8, "--seconds", 1, "--prompt-seconds", 1, "--runs", 1, "--compile", "always"
    )
    assert (row["precision"], row["compiled"]) == ("fp16", True)
    assert gpu.graphs > 1


def test_say_edit_and_serve(cli, nano, gpu, monkeypatch):
    model, answers = ("--model", nano, "--nfe", 1), []

    def serve(server, _):
        with TestClient(server.config.app, base_url="http://127.0.0.1") as client:
            answers.append(client.post("/v1/audio/speech", json={"model": "tts-1", "voice": "john", "input": "Yes."}))

    monkeypatch.setattr(uvicorn.Server, "run", serve)
    cli("say", "--text", "Keep it.", *model, "--out", "said.wav")
    cli("edit", MINI / "john-0.flac", *model, "--new-text", "My boat.", "--spans", "0.5-1", "--out", "edited.wav")
    cli("serve", *model, "--port", 0)
    assert min(audio.read(Path(name)).seconds for name in ("said.wav", "edited.wav")) > 0.2
    assert [answer.status_code for answer in answers] == [200]
    assert gpu.solves >= 4


@pytest.mark.parametrize(("precision", "optimiser"), [("bf16", "muon"), ("fp16", "adamw")])
def test_train_and_info(precision, optimiser, cli, nano, gpu, tmp_path, request):
    AcceleratorState._reset_state(reset_partial_state=True)  # Accelerate remembers its device for the whole process
    request.addfinalizer(lambda: AcceleratorState._reset_state(reset_partial_state=True))
    options = ("--data", write_corpus(tmp_path / "corpus"), "--init", nano, "--batch-frames", 80, "--workers", 0)
    options += ("--precision", precision, "--optimiser", optimiser, "--sample-nfe", 1, "--lr", 1e-3, "--out", "run")
    cli("train", *options, "--updates", 2)
    cli("train", *options, "--updates", 3, "--resume")
    assert any("DiT" in names for names in gpu.together)
    before, after = load_file(nano), load_file(catalog.checkpoints("run")[-1])
    assert not torch.equal(before["ema.output.weight"], after["live.output.weight"])
    assert cli.json("info", "run")["update"] == 3


def test_export_needs_no_device(cli, gpu, tmp_path):
    source = tiny_checkpoint("v1", tmp_path)
    checkpoint.save(Path("ours.safetensors"), {"ema": checkpoint.load(source).network}, source.vocabulary)
    cli("export", "ours.safetensors", "exported")
    assert any(Path("exported").glob("*.safetensors"))
    assert not any(gpu.together)


@pytest.mark.parametrize("name", ["vocos", "bigvgan", "griffin_lim"])
def test_a_vocoder_gives_the_cpus_audio(name, publish, gpu, tmp_path):
    if name == "vocos":
        publish(name, *stand_ins.vocos_files(tmp_path))
    elif name == "bigvgan":
        bigvgan = pytest.importorskip("bigvgan")
        (tmp_path / "config.json").write_text(json.dumps(BIGVGAN))
        weights = {"generator": bigvgan.BigVGAN(bigvgan.AttrDict(BIGVGAN)).state_dict()}
        publish(name, stand_ins.saved(weights, tmp_path / "bigvgan_generator.pt"), tmp_path / "config.json")
    found = [vocoding.load_vocoder(name, MelSpec(), device)(GOLDEN["mel/vocos"]).samples for device in ("cuda", "cpu")]
    assert relative_error(*map(torch.from_numpy, found)) < 1e-4
    assert any(gpu.together) == (name != "griffin_lim")


def test_resynthesis_has_a_fingerprint_for_each_kind_of_device(gpu):
    spec = SystemSpec("resynthesis", arch="f5_nano")
    plans = (Evaluation(testset=TestSetSpec("mini"), systems={}, device=on) for on in ("cpu", "auto"))
    on_cpu, on_gpu = (Resynthesis("x", spec, plan).identity for plan in plans)
    assert on_gpu == on_cpu | {"device": "cuda"} != on_cpu


def test_speechbrain_ecapa_gives_the_cpus_embedding(publish, gpu, tmp_path):
    from f5bench.metrics.speaker.speechbrain_parts import ECAPA_TDNN

    encoder = ECAPA_TDNN(80, channels=[1024] * 4 + [3072])
    publish("speechbrain_ecapa", stand_ins.saved(encoder.state_dict(), tmp_path / "embedding_model.ckpt"))
    found = [
        SpeakerSimilarity(Judges(speaker="speechbrain_ecapa"), "en", device).observe([inputs.PROMPT])
        for device in ("auto", "cpu")
    ]
    assert found[0] == found[1]
    assert any(gpu.together)


def test_the_seedtts_protocols_whisper_gives_the_cpus_transcript(gpu):
    found = [
        WordErrorRate(Judges(asr="openai/whisper-tiny", protocol="seedtts"), "en", on).observe([inputs.PROMPT])
        for on in ("auto", "cpu")
    ]
    assert found[0] == found[1]
    assert any(gpu.together)


def test_seaco_paraformer_gives_the_cpus_transcript(gpu, tmp_path):

    from f5bench.metrics.asr import paraformer

    folder = stand_ins.seaco_paraformer_folder(tmp_path / "model")
    found = [paraformer.Paraformer(folder, on).transcribe([inputs.PROMPT]) for on in ("auto", "cpu")]
    assert found[0] == found[1]
    assert ["SeacoParaformer"] in gpu.together


def test_an_edits_aligner_gives_the_cpus_spans(gpu, tmp_path, monkeypatch, request):
    from transformers import Wav2Vec2Config, Wav2Vec2ForCTC

    from f5bench.inference import alignment

    tokens = ["<pad>", "<s>", "</s>", "<unk>", "|", *"ABOTMY"]
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 1, "num_hidden_layers": 1}
    Wav2Vec2ForCTC(Wav2Vec2Config(vocab_size=len(tokens), conv_dim=[8] * 7, **sizes)).save_pretrained(tmp_path)
    store.write_json(tmp_path / "vocab.json", {token: index for index, token in enumerate(tokens)})
    monkeypatch.setattr(alignment.asr_files, "from_hub", lambda *_: tmp_path)
    monkeypatch.setattr(alignment, "_MIN_MATCH", 0)  # the weights are random
    alignment._aligner.cache_clear()
    request.addfinalizer(alignment._aligner.cache_clear)
    clip = audio.read(inputs.PROMPT)
    found = [alignment.changes(clip, "A boat", "My boat", torch.device(on)) for on in ("cuda", "cpu")]
    assert found[0] == found[1]
    assert ["Wav2Vec2ForCTC"] in gpu.together
