"""The LibriSpeech speakers that the bundled models learn from, and those kept back to choose settings on."""

from pathlib import Path

from f5bench.train import corpora

TRAINING_SUBSETS = ("dev-clean", "train-clean-5")
HELD_OUT_SPEAKERS = frozenset({"84", "174", "1462", "1272", "2277", "2428"})  # of dev-clean


def speaker_of(clip: Path) -> str:
    return clip.name.split("-")[0]


def clips(root: Path, *, held_out: bool) -> list[Path]:
    """`root` is the folder that holds `LibriSpeech/`."""
    found = []
    for subset in TRAINING_SUBSETS:
        files = sorted((root / "LibriSpeech" / subset).glob("*/*/*.flac"))
        if not files:
            raise SystemExit(f"{root / 'LibriSpeech' / subset} holds no clips")
        found += files
    return [clip for clip in found if (speaker_of(clip) in HELD_OUT_SPEAKERS) == held_out]


def transcripts(files: list[Path]) -> list[str]:
    rows = (row for folder in {clip.parent for clip in files} for row in corpora.librispeech(folder))
    texts = {Path(row.audio): row.text for row in rows}
    return [texts[clip] for clip in files]
