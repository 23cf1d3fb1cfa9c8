"""Write a test list from the held-out dev-clean speakers, for choosing settings without touching test-clean.

python -m recipes.held_out DATA > held_out.jsonl
"""

import json
import random
from pathlib import Path

import typer

from f5bench.core import audio
from recipes import librispeech

PAIRS_A_SPEAKER = 6


def main(data: Path) -> None:
    random.seed(0)
    files = librispeech.clips(data.resolve(), held_out=True)
    texts = dict(zip(files, map(str.capitalize, librispeech.transcripts(files)), strict=True))
    seconds = {file: audio.duration(file) for file in files}
    pairs = []
    for speaker in sorted(librispeech.HELD_OUT_SPEAKERS):
        own = [file for file in files if librispeech.speaker_of(file) == speaker]
        targets = random.sample([file for file in own if 4.5 < seconds[file] <= 10], PAIRS_A_SPEAKER)
        prompts = [file for file in own if 2.5 <= seconds[file] <= 4.5]
        pairs.append([(speaker, random.choice(prompts), target) for target in targets])
    for speaker, prompt, target in (pair for turn in zip(*pairs, strict=True) for pair in turn):
        row = {"id": target.stem, "text": f"{texts[target]}.", "speaker": speaker, "recording": str(target)}
        print(json.dumps(row | {"prompt_audio": str(prompt), "prompt_text": f"{texts[prompt]}."}))


if __name__ == "__main__":
    typer.run(main)
