"""Speak the bundled sentences with three Piper voices.

    python -m recipes.mini f5bench/assets

Writes the test set `mini/`, and `tuning/`: other sentences in the same voices, for the quick profile's fine-tune.
Piper draws its own noise, so each run gives slightly different audio.
"""

import json
from pathlib import Path

import numpy as np
import soundfile
import typer
from huggingface_hub import hf_hub_download
from piper import PiperVoice, SynthesisConfig

from f5bench.core import Audio, audio

VOICES = {
    "ljspeech": "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx",
    "john": "en/en_US/john/medium/en_US-john-medium.onnx",
    "cori": "en/en_GB/cori/high/en_GB-cori-high.onnx",
}
RATE_HZ, RMS, EDGE_SECONDS = 16_000, 0.06, 0.15


def speak(voice: PiperVoice, text: str, path: Path) -> None:
    chunks = list(voice.synthesize(text, SynthesisConfig(noise_scale=0.5, noise_w_scale=0.3)))
    clip = Audio(np.concatenate([chunk.audio_float_array for chunk in chunks]), chunks[0].sample_rate)
    samples = audio.resample(clip, RATE_HZ).samples * (RMS / audio.rms(clip))
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, np.pad(samples, int(EDGE_SECONDS * RATE_HZ)), RATE_HZ)


def main(assets: Path) -> None:
    sections = Path(__file__).with_name("sentences.txt").read_text().strip().split("\n\n")
    prompts, targets, tuning = (section.splitlines()[1:] for section in sections)
    pairs, clips = [], ["audio_file|text|speaker"]
    for place, (name, file) in enumerate(VOICES.items()):
        hf_hub_download("rhasspy/piper-voices", f"{file}.json")
        voice = PiperVoice.load(hf_hub_download("rhasspy/piper-voices", file))
        own_prompts = prompts[place :: len(VOICES)]
        for number, text in enumerate(own_prompts):
            speak(voice, text, assets / "mini" / f"{name}-prompt-{number}.flac")
        for number, text in enumerate(targets[place :: len(VOICES)]):
            recording, prompt = f"{name}-{number}.flac", number % len(own_prompts)
            speak(voice, text, assets / "mini" / recording)
            pairs.append(
                {
                    "id": f"{name}-{number}",
                    "text": text,
                    "prompt_audio": f"{name}-prompt-{prompt}.flac",
                    "prompt_text": own_prompts[prompt],
                    "speaker": name,
                    "recording": recording,
                }
            )
        for number, text in enumerate(tuning[place :: len(VOICES)]):
            speak(voice, text, assets / "tuning" / f"{name}-{number}.ogg")
            clips.append(f"{name}-{number}.ogg|{text}|{name}")
    (assets / "mini" / "mini.jsonl").write_text("".join(json.dumps(pair) + "\n" for pair in pairs))
    (assets / "tuning" / "clips.csv").write_text("\n".join(clips) + "\n")


if __name__ == "__main__":
    typer.run(main)
