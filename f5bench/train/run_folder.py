"""A training run's folder: numbered checkpoints, and the state that resumes the run."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch

from f5bench.core import Json, store, weights
from f5bench.core.settings.training import RESUMABLE, Training
from f5bench.model import catalog, checkpoint
from f5bench.model.arch import Architecture
from f5bench.model.backbone import Backbone
from f5bench.model.text import Vocabulary
from f5bench.train import prepared
from f5bench.train.manifest import Manifest


def identity(
    settings: Training, manifest: Manifest, arch: Architecture, vocabulary: Vocabulary, processes: int
) -> Json:
    """What must stay the same for a run to be continued."""
    fixed = {key: value for key, value in asdict(settings).items() if key not in RESUMABLE}
    source = settings.init or (settings.aligner if arch.durations else None)
    init = source and catalog.find(source, settings.arch if settings.init else None, settings.init_vocab).path
    return fixed | {
        "init": store.digest(init) if init else None,
        "init_vocab": None,
        "vocab": store.fingerprint(vocabulary.tokens),
        "data": manifest.digest,
        "processes": processes,
    }


class RunFolder:
    def __init__(self, folder: Path, identity: Json, settings: Training, manifest: Manifest) -> None:
        self.folder, self.identity, self.settings, self.manifest = folder, identity, settings, manifest
        self._state = folder / "resume.pt"
        self._written: list[str] = []  # nothing else is ever deleted

    @property
    def started(self) -> bool:
        """Has a run begun in this folder?"""
        return self._state.exists()

    def conflict(self, *, resume: bool, same_length: bool = False) -> str | None:
        """Why the run cannot go on in this folder, if it cannot."""
        if not self.started:
            taken = any(self.folder.glob("update_*.safetensors"))
            return (
                "holds checkpoints with no resume.pt; use another folder, and --init to build on one" if taken else None
            )
        state = self._read()
        if not state["update"] and not any(self.folder.glob("update_*.safetensors")):
            return None  # an attempt that saved nothing
        if not resume:
            return "holds a run; continue it with --resume, or use another folder"
        changed = [key for key, value in self.identity.items() if state["identity"].get(key) != value]
        earlier = prepared.find_earlier(self.manifest, state["identity"]["data"]) if "data" in changed else None
        if earlier and self.manifest.has_same_data(earlier):
            changed.remove("data")
            earlier = None
        if changed:
            advice = f"to continue it on its own data, give --data {earlier.path.parent}; " if earlier else ""
            return f"holds a run that differs in {', '.join(changed)}; {advice}to build on it, give it as --init"
        if state["update"] > self.settings.updates or (same_length and state["updates"] != self.settings.updates):
            return f"holds a run of {state['updates']} updates, {state['update']} of them done"
        return None

    def set_aside(self) -> Path:
        """Move the folder's content to a new folder beside it."""
        names = (self.folder.with_name(f"{self.folder.name}.replaced-{number}") for number in range(1, 10_000))
        target = next(name for name in names if not name.exists())
        target.mkdir()
        for entry in list(self.folder.iterdir()):
            entry.rename(target / entry.name)
        return target

    def _read(self) -> Json:
        state = weights.read(self._state)
        store.check_format(state, self._state)
        return state

    def restore(self, parts: dict[str, Any]) -> int:
        """Load each of `parts`, and return the number of updates that are done."""
        if not self.started or not (state := self._read())["update"]:
            return 0
        for name, part in parts.items():
            part.load_state_dict(state[name])
        self._written = state["written"]
        return int(state["update"])

    def save_state(self, update: int, parts: dict[str, Any]) -> None:
        state = {"format": store.FORMAT, "identity": self.identity, "update": update, "updates": self.settings.updates}
        state |= {"written": self._written} | {name: part.state_dict() for name, part in parts.items()}
        with store.replacing(self._state) as partial, partial.open("wb") as file:
            try:
                torch.save(state, file)
            except RuntimeError as error:  # its own error hides that of a full disk
                raise error.__context__ or error from None

    def save(self, update: int, networks: dict[str, Backbone], vocabulary: Vocabulary, parts: dict[str, Any]) -> None:
        """The checkpoint comes before the state, so a kill between the two only repeats some work."""
        name = f"update_{update:08}.safetensors"
        checkpoint.save(self.folder / name, networks, vocabulary, update)
        self._written.append(name)
        self.save_state(update, parts)
        for old in self._written[: -self.settings.keep] if self.settings.keep else []:
            (self.folder / old).unlink(missing_ok=True)
