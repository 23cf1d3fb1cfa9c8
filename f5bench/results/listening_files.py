"""What the listening page needs beside the results: each case's own audio, and a spectrogram of every clip.

A page that is opened from a file may not read audio samples, so the spectrograms are drawn when clips are scored.
"""

from contextlib import suppress
from pathlib import Path

from f5bench.core import InputError, TestSet, audio, spectrogram, store, workers

PICTURES = "scores/spectrograms"
_SIZE = (240, 64)  # pixels


def _listing(out: Path, digest: str) -> Path:
    return out / "scores" / f"cases-{digest}.json"


def save(testset: TestSet, clips: dict[str, Path], out: Path) -> None:
    """List the prompts and recordings of `testset`. Draw them and `clips`, which are audio files by digest."""
    cases, clips = {}, dict(clips)
    for case in testset.cases:
        own = {"prompt": (testset.prompts[case.prompt], case.prompt)} if case.prompt_audio else {}
        if case.sim_reference:
            own["reference"] = testset.prompts[case.sim_reference], case.sim_reference
        own |= {"recording": (store.digest(case.recording), case.recording)} if case.recording else {}
        clips |= dict(own.values())
        cases[case.id] = {name: {"digest": pair[0], "audio": str(pair[1].absolute())} for name, pair in own.items()}
    if workers.is_first():
        store.write_json(_listing(out, testset.digest), {"cases": cases})
    drawn = {file.stem for file in (out / PICTURES).glob("*.jpg")}
    lacking = [digest for digest in clips if picture_name(digest) not in drawn]

    def draw(digest: str) -> None:
        # A recording that was not asked to be scored may be unreadable, which costs only its picture.
        with suppress(InputError), store.replacing(out / PICTURES / f"{picture_name(digest)}.jpg") as partial:
            spectrogram.picture(audio.read(clips[digest]), *_SIZE).save(partial, "JPEG", quality=70)

    store.over_files(draw, workers.share(lacking, "spectrograms"))


def load(out: Path, digest: str) -> dict[str, dict[str, dict[str, str]]]:
    """By case id, the "audio" file and the "digest" of its "prompt", its SIM "reference" and its "recording"."""
    return store.read_json(_listing(out, digest))["cases"] if _listing(out, digest).is_file() else {}


def picture_name(digest: str) -> str:
    return digest[:20]
