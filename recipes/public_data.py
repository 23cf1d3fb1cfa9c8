"""Download the corpora that the bundled models learn from, and link them into a folder, unless they are there.

python -m recipes.public_data DATA
"""

from pathlib import Path

import typer

from f5bench.core import InputError, download

# Each place in DATA, with its download and its place in that archive.
PLACES = {
    "LibriSpeech/dev-clean": ("librispeech_dev_clean", "LibriSpeech/dev-clean"),
    "LibriSpeech/train-clean-5": ("librispeech_train_clean_5", "LibriSpeech/train-clean-5"),
    "an4/wav": ("an4", "*/wav"),
}


def main(data: Path) -> None:
    lacking = {data / place: source for place, source in PLACES.items() if not (data / place).exists()}
    try:
        download.fetch(name for name, _ in lacking.values())
    except InputError as error:
        raise SystemExit(str(error)) from error
    for link, (name, pattern) in lacking.items():
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(next(download.fetch_file(name).glob(pattern)))


if __name__ == "__main__":
    typer.run(main)
