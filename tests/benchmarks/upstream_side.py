"""Upstream's half of `against_upstream.py`, which runs it in upstream's environment."""

import json
import sys
import time
from importlib.resources import files

import soundfile
import torch
import torchaudio
from ema_pytorch import EMA
from f5_tts import model as networks
from f5_tts.infer.utils_infer import load_checkpoint
from f5_tts.model.utils import convert_char_to_pinyin, get_tokenizer
from omegaconf import OmegaConf

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def build(job):
    config = OmegaConf.load(files("f5_tts") / "configs" / f"{job['arch']}.yaml").model
    ids, size = get_tokenizer(f"{job['folder']}/vocab.txt", "custom")
    return networks.CFM(getattr(networks, config.backbone)(**config.arch, text_num_embeds=size), vocab_char_map=ids)


def prompt_mel(model, job):
    samples, rate = soundfile.read(f"{job['folder']}/prompt.wav", dtype="float32")
    return model.mel_spec(torchaudio.functional.resample(torch.from_numpy(samples)[None], rate, 24_000).to(DEVICE)).mT


def mean_seconds(work, runs):
    started = time.perf_counter()
    for _ in range(runs):
        work()
    return (time.perf_counter() - started) / runs


def sampling(job):
    model = load_checkpoint(build(job), f"{job['folder']}/model.safetensors", DEVICE)
    frames = round(job["seconds"] * 24_000 / 256)

    @torch.inference_mode()
    def speak(steps=job["nfe"]):
        mel, tokens = prompt_mel(model, job), convert_char_to_pinyin([job["text"]])
        model.sample(mel, tokens, mel.shape[1] + frames, steps=steps, cfg_strength=2, sway_sampling_coef=-1)[0].cpu()

    speak(1)
    return mean_seconds(speak, job["runs"]) / (frames * 256 / 24_000)


def training(job):
    """The steps of its trainer's inner loop, at its defaults."""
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
    print({"sampling": sampling, "training": training}[asked["work"]](asked))
