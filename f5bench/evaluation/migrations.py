"""Reusing what release 0.3 stored, wherever it was right."""

from contextlib import suppress
from pathlib import Path

from f5bench.core import InputError, audio, store, workers
from f5bench.evaluation import keys
from f5bench.evaluation.clips import is_copy_of_prompt
from f5bench.evaluation.synthesis import Run
from f5bench.results import stored

_SAME_SECONDS = 0.1  # decoders differ by less than this in the padding that they keep
_MOST_CLIPPED = 0.1  # share of samples at full scale; more means that the engine's floats were on another scale


def misread_files(folder: Path) -> set[str]:
    """The digests of the audio files that 0.3 decoded only in part. What its judges observed in them is not used."""
    note = folder / "scores" / "misread.json"
    found = set(store.read_json(note)["digests"]) if note.exists() else set()
    if not note.exists():
        for listing in folder.glob("audio/**/clips.jsonl"):
            for _, record in store.Records(listing).items():
                with suppress(InputError):
                    file, is_old = Path(record["file"]), "hardware" not in record
                    if is_old and file.is_absolute() and abs(audio.duration(file) - record["seconds"]) > _SAME_SECONDS:
                        found.add(record["digest"])
        if workers.is_first():
            store.write_json(note, {"digests": sorted(found)})
    return found


def adopt_engine_clips(run: Run, folder: Path) -> None:
    """0.3 left the speaker out of an engine's keys. A clip is kept if a stored result shows the same speaker for it.

    Its time is dropped, because the engine was timed cold.
    """
    old_keys = {
        case: key
        for case in run.testset.cases
        if run.keys[case.id] not in run.records
        and (key := store.fingerprint(*keys.case_parts(case, run.testset, recording=not run.system.has_sampler)))
        in run.records
    }
    if old_keys and workers.is_first():
        said = {(row.digest, row.speaker) for result in stored.every(folder).values() for row in result.rows}
        for case, key in old_keys.items():
            record = run.records[key]
            with suppress(InputError):
                clip = audio.read(run.folder / record["file"])
                was_clipped = (abs(clip.samples) > 0.999).sum() > _MOST_CLIPPED * len(clip.samples)
                if (record["digest"], case.speaker) in said and not was_clipped and not is_copy_of_prompt(clip, case):
                    run.records.add([(run.keys[case.id], record | {"elapsed": None})])
    workers.wait()
    run.reload()
