"""Upstream's half of `against_upstream.py`, which runs it in upstream's environment."""

import json
import sys
import time
from importlib.resources import files
from statistics import mean
from unittest.mock import patch

import soundfile
import torch
import torchaudio
from f5_tts import model as networks
from f5_tts.eval import utils_eval
from f5_tts.model.utils import convert_char_to_pinyin, get_tokenizer

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
WAVLM_LARGE = {
    "extractor_mode": "layer_norm",
    "encoder_layers": 24,
    "encoder_embed_dim": 1024,
    "encoder_ffn_embed_dim": 4096,
    "encoder_attention_heads": 16,
    **dict.fromkeys(("layer_norm_first", "normalize", "relative_position_embedding", "gru_rel_pos"), True),
    "num_buckets": 320,
    "max_distance": 800,
}


def read(path):
    """In place of `torchaudio.load`, which needs FFmpeg."""
    samples, rate = soundfile.read(path, dtype="float32")
    return torch.from_numpy(samples)[None], rate


def build(job):
    from omegaconf import OmegaConf

    config = OmegaConf.load(files("f5_tts") / "configs" / f"{job['arch']}.yaml").model
    ids, size = get_tokenizer(f"{job['folder']}/vocab.txt", "custom")
    return networks.CFM(getattr(networks, config.backbone)(**config.arch, text_num_embeds=size), vocab_char_map=ids)


def loaded(job):
    from f5_tts.infer.utils_infer import load_checkpoint

    return load_checkpoint(build(job), f"{job['folder']}/model.safetensors", DEVICE)


def prompt_mel(model, job):
    return model.mel_spec(torchaudio.functional.resample(*read(f"{job['folder']}/prompt.wav"), 24_000).to(DEVICE)).mT


def mean_seconds(work, runs):
    started = time.perf_counter()
    for _ in range(runs):
        work()
    return (time.perf_counter() - started) / runs


def latency(job):
    model = loaded(job)
    frames = round(job["seconds"] * 24_000 / 256)

    @torch.inference_mode()
    def speak(steps=job["nfe"]):
        mel, tokens = prompt_mel(model, job), convert_char_to_pinyin([job["text"]])
        model.sample(mel, tokens, mel.shape[1] + frames, steps=steps, cfg_strength=2, sway_sampling_coef=-1)[0].cpu()

    speak(1)
    return mean_seconds(speak, job["runs"]) / (frames * 256 / 24_000)


def speaking(job):
    """Its evaluation's pairs with their prompts encoded, and a function that says one of them."""
    from f5_tts.infer.utils_infer import load_vocoder

    model, vocoder = loaded(job), load_vocoder("vocos", True, job["vocos"], DEVICE)

    @torch.inference_mode()
    def speak(pair, steps=job["nfe"]):
        _, _, mel, [known], [total], tokens = pair
        frames = model.sample(mel.to(DEVICE), tokens, total, steps=steps, cfg_strength=2, sway_sampling_coef=-1)[0]
        return vocoder.decode(frames[:, known:].mT.float()).cpu()

    return utils_eval.get_inference_prompt(utils_eval.get_seedtts_testset_metainfo(job["list"])), speak


def throughput(job):
    """The seconds that its evaluation takes over the pairs, one at a time, on a warm model."""
    pairs, speak = speaking(job)
    speak(pairs[0], 1)
    return mean_seconds(lambda: [speak(pair) for pair in pairs], 1)


def synthesis(job):
    pairs, speak = speaking(job)
    for pair in pairs:
        soundfile.write(f"{job['folder']}/{pair[0][0]}.wav", speak(pair)[0].numpy(), 24_000)


def speaker_files(job):
    """The two files that its speaker judge reads."""
    from s3prl.upstream.wavlm.WavLM import WavLM, WavLMConfig

    torch.save({"cfg": WAVLM_LARGE, "model": WavLM(WavLMConfig(WAVLM_LARGE)).state_dict()}, f"{job['folder']}/wavlm.pt")
    with local_wavlm(job):
        judge = utils_eval.ECAPA_TDNN_SMALL(feat_dim=1024, feat_type="wavlm_large")
    torch.save({"model": judge.state_dict()}, f"{job['folder']}/wavlm_large_finetune.pth")


def local_wavlm(job):
    from s3prl.upstream.wavlm.expert import UpstreamExpert

    return patch.object(torch.hub, "load", lambda *_, **__: UpstreamExpert(f"{job['folder']}/wavlm.pt"))


def clips(job):
    rows = utils_eval.get_seedtts_testset_metainfo(job["list"])
    return [(recording, prompt, text) for _, _, prompt, text, recording in rows]


def wer(job):
    from faster_whisper import WhisperModel

    recogniser = WhisperModel(job["asr"], DEVICE, compute_type="float16" if DEVICE == "cuda" else "float32")
    with patch.object(utils_eval, "load_asr_model", return_value=recogniser):  # its own insists on a GPU
        return 100 * mean(row["wer"] for row in utils_eval.run_asr_wer((0, "en", clips(job), "")))


def sim(job):
    with local_wavlm(job):
        return mean(row["sim"] for row in utils_eval.run_sim((0, clips(job), job["speaker"])))


def training(job):
    """The steps of its trainer's inner loop, at its defaults."""
    from ema_pytorch import EMA

    model = build(job).to(DEVICE).train()
    average, optimiser = (
        EMA(model, include_online_model=False),
        torch.optim.AdamW(model.parameters(), 7.5e-5, fused=True),
    )

    def update():
        mel = torch.cat([prompt_mel(model, job) for _ in range(job["clips"])])
        loss = model(mel, [job["text"]] * job["clips"])[0]
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimiser.step()
        optimiser.zero_grad()
        average.update()
        loss.item()
        return mel.shape[0] * mel.shape[1]

    return update() / mean_seconds(update, job["runs"])


if __name__ == "__main__":
    asked = json.loads(sys.argv[1])
    torchaudio.load = read
    print(json.dumps(globals()[asked["work"]](asked)))
