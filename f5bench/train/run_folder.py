"""A training run's folder: checkpoints, the state for resuming, the log and the list of clips that were left out."""

import logging
from collections.abc import Iterable
from dataclasses import asdict
from itertools import count
from pathlib import Path
from typing import Any

import torch

from f5bench.core import InputError, Json, store, weights
from f5bench.core.settings.training import RESUMABLE, Training
from f5bench.model import catalog, checkpoint, configs
from f5bench.train import ownership
from f5bench.train.batches import ClipDataset
from f5bench.train.manifest import find_earlier

log = logging.getLogger(__name__)


def _unused_name(path: Path) -> Path:
    names = (path.with_name(f"{path.name}.replaced-{number}") for number in count(1))
    return next(name for name in names if not name.exists())


class RunFolder:
    def __init__(self, folder: Path, settings: Training, dataset: ClipDataset, processes: int) -> None:
        self.folder, self.settings = folder, settings
        self.manifest, self.vocabulary = dataset.manifest, dataset.vocabulary
        self._state = folder / "resume.pt"
        self._written: list[str] = []  # this run's checkpoints; no other file is ever deleted
        source = settings.init or (settings.aligner if dataset.arch.durations else None)
        init = (
            source and catalog.find_weights(source, settings.arch if settings.init else None, settings.init_vocab).path
        )
        # These values must stay the same when the run is resumed.
        self.identity = {key: value for key, value in asdict(settings).items() if key not in RESUMABLE} | {
            "init": store.digest(init) if init else None,
            "init_vocab": None,
            "arch": store.fingerprint(dataset.arch.stored()) if configs.is_file(str(settings.arch)) else settings.arch,
            "tokeniser": dataset.arch.tokeniser,
            "vocab": store.fingerprint(self.vocabulary.tokens),
            "data": self.manifest.digest,
            "processes": processes,
        }

    def check(self, *, resume: bool, replace: bool) -> None:
        """Refuse a folder that holds a user's files or another run. With `replace`, move another run aside."""
        if conflict := self._conflict(resume=resume, same_length=replace):
            if not replace:
                raise InputError(f"{self.folder} {conflict}")
            target = _unused_name(self.folder)
            target.mkdir()
            for entry in list(self.folder.iterdir()):
                entry.rename(target / entry.name)
            log.warning("%s %s. It is now %s", self.folder, conflict.partition(";")[0], target)
        if not self._state.exists():
            for name in ("log.jsonl", "left_out.jsonl"):
                ownership.check_record(self.folder / name, "key")
            samples = self.folder / "samples"
            taken = [samples] if samples.is_file() else sorted(samples.glob("update_*.wav"))
            if taken and not (self.folder / "log.jsonl").exists():
                raise ownership.refusal(taken[0])

    def _conflict(self, *, resume: bool, same_length: bool) -> str | None:
        """The reason why the run cannot continue in this folder, or None."""
        has_checkpoints = any(self.folder.glob("update_*.safetensors"))
        if not self._state.exists():
            advice = "use another folder, and --init to build on one"
            return f"holds checkpoints with no resume.pt; {advice}" if has_checkpoints else None
        state = self._read()
        if not state["update"] and not has_checkpoints:
            return None  # an attempt that saved nothing
        if not resume:
            return "holds a run; continue it with --resume, or use another folder"
        stored = {"tokeniser": self.identity["tokeniser"]} | state["identity"]  # release 0.3 does not store it
        changed = [key for key, value in self.identity.items() if stored.get(key) != value]
        earlier = find_earlier(self.manifest, state["identity"]["data"]) if "data" in changed else None
        if earlier and self.manifest.has_same_data(earlier):
            changed.remove("data")
            earlier = None
        if changed:
            advice = f"to continue it on its own data, give --data {earlier.path.parent}; " if earlier else ""
            return f"holds a run that differs in {', '.join(changed)}; {advice}to build on it, give it as --init"
        if state["update"] > self.settings.updates or (same_length and state["updates"] != self.settings.updates):
            return f"holds a run of {state['updates']} updates, {state['update']} of them done"
        return None

    def _read(self) -> Json:
        state = weights.read(self._state)
        store.check_format(state, self._state)
        return state

    def restore(self, parts: dict[str, Any]) -> int:
        """Load each of `parts`, and return the number of updates that are done."""
        state = self._read() if self._state.exists() else {}
        if not state.get("update"):
            return 0
        for name, part in parts.items():
            part.load_state_dict(state[name])
        self._written = state["written"]
        return int(state["update"])

    def _save_state(self, update: int, parts: dict[str, Any]) -> None:
        state = {"format": store.FORMAT, "identity": self.identity, "update": update, "updates": self.settings.updates}
        state |= {"written": self._written} | {name: part.state_dict() for name, part in parts.items()}
        with store.replacing(self._state) as partial, partial.open("wb") as file:
            try:
                torch.save(state, file)
            except RuntimeError as error:  # its own error hides that of a full disk
                raise error.__context__ or error from None

    def begin(self, done: int) -> None:
        """Mark the folder as this run's, and open its logs. Only the main process calls this and the methods below."""
        if not done:
            self._save_state(0, {})
            (self.folder / "left_out.jsonl").unlink(missing_ok=True)  # from an attempt that saved nothing
        self.log = store.Records(self.folder / "log.jsonl")
        self._left_out = store.Records(self.folder / "left_out.jsonl")

    def leave_out(self, rows: Iterable[int], reason: str) -> None:
        if new := [int(row) for row in rows if str(row) not in self._left_out]:
            self._left_out.add((str(row), {"audio": self.manifest[row].audio, "reason": reason}) for row in new)
            log.warning("%d clips are left out (%s); %s lists them", len(new), reason, self._left_out.path)

    def free_path(self, name: str) -> Path:
        """The path for a new file. A file that is already there may be the user's, so it is renamed."""
        path = self.folder / name
        if path.exists():
            log.warning("%s already exists, so it is renamed to %s", path, path.rename(_unused_name(path)))
        return path

    def save(self, update: int, parts: dict[str, Any]) -> None:
        """The checkpoint is written before the state, so a kill between the two only repeats some work."""
        path = self.free_path(f"update_{update:08}.safetensors")
        checkpoint.save(path, {kind: parts[kind] for kind in ("ema", "live")}, self.vocabulary, update)
        self._written.append(path.name)
        while self.settings.keep and len(self._written) > self.settings.keep:
            (self.folder / self._written.pop(0)).unlink(missing_ok=True)
        self._save_state(update, parts)
