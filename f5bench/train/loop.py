"""The training loop, on Accelerate.

Every random draw is seeded by the batch's number, so a resumed run needs no generator state to equal an unbroken one.
"""

import copy
import importlib.util
import logging
import math
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator
from accelerate.utils import gather_object
from torch import nn
from torch.optim.swa_utils import get_ema_multi_avg_fn
from torch.utils.data import DataLoader
from tqdm import tqdm

from f5bench.core import InputError, Json, devices, store, workers
from f5bench.core.settings.training import Training
from f5bench.model.precision import DTYPES
from f5bench.train import batches, run_folder, start
from f5bench.train.health import HealthMonitor, check_audio
from f5bench.train.manifest import Manifest
from f5bench.train.objective import Objective
from f5bench.train.training_log import TrainingLog, check_free

log = logging.getLogger(__name__)

_MAX_TRIES = 8  # of one update in fp16, each with half the loss scale


def _precision(name: str, device: torch.device) -> str:
    if name == "auto" and device.type == "cuda":
        return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp16"
    return devices.precision(name, device.type)


class Trainer:
    """Each step that can fail in one process alone ends with `workers.wait`, where the others learn of the error."""

    def __init__(self, settings: Training, data: Path, out: Path) -> None:
        if settings.logger and importlib.util.find_spec(settings.logger) is None:
            raise InputError(f"logging to {settings.logger} needs the `{settings.logger}` extra of f5bench")
        self.settings, self.out = settings, out
        self.accelerator = Accelerator(
            cpu=devices.choose(settings.device) == "cpu",
            mixed_precision="no",  # `precision` decides, whatever the launcher was told
            log_with=settings.logger,
            project_dir=str(out),
        )
        self.device = self.accelerator.device
        self._load(data)
        workers.wait()
        for module in self.network.modules():
            if isinstance(module, nn.Conv1d):  # its gradient comes channels-last, and DDP wants the weight's layout
                module.weight.register_hook(lambda gradient: gradient.clone(memory_format=torch.contiguous_format))
        self.objective = self.accelerator.prepare(Objective(self.network, settings).train())

    def _load(self, data: Path) -> None:
        settings, self.manifest = self.settings, Manifest(data)
        self.network, self.vocabulary = start.initial_network(settings, self.manifest)
        self.network.recompute = settings.recompute
        for module in self.network.modules():
            if isinstance(module, nn.Dropout):
                module.p = settings.dropout
        self.ema = copy.deepcopy(self.network.to(self.device)).requires_grad_(False).eval()
        self.optimiser = start.optimiser(self.network, settings)
        self._peak_rates = [group["lr"] for group in self.optimiser.param_groups]
        self.dtype = DTYPES[_precision(settings.precision, self.device)]
        self.scaler = torch.amp.GradScaler(self.device.type, enabled=self.dtype == torch.float16)
        self.dataset = batches.ClipDataset(self.manifest, self.network.arch, self.vocabulary)
        self.split = batches.split(self.manifest, self.network.arch, settings)
        identity = run_folder.identity(
            settings, self.manifest, self.network.arch, self.vocabulary, self.accelerator.num_processes
        )
        self.folder = run_folder.RunFolder(self.out, identity, settings, self.manifest)
        self.parts: dict[str, Any] = {
            "live": self.network,
            "ema": self.ema,
            "optimiser": self.optimiser,
            "scaler": self.scaler,
        }

    def run(self, *, resume: bool = False, replace: bool = False) -> None:
        """With `replace`, a different run in the folder is moved aside, where it would otherwise be an error."""
        main = self.accelerator.is_main_process
        with store.locked(self.out) if main else nullcontext():
            if main:
                self._check_folder(resume=resume, replace=replace)
            workers.wait()
            done = self.folder.restore(self.parts)
            if done < self.settings.updates:
                check_audio(self.dataset)
            workers.wait()
            training_log = self._begin(done) if main else None
            workers.wait()
            self._train(done, training_log)

    def _begin(self, done: int) -> TrainingLog:
        if not done:
            self.folder.save_state(0, {})  # marks the folder as this run's
            (self.out / "left_out.jsonl").unlink(missing_ok=True)  # of an attempt that saved nothing
        self.accelerator.init_trackers("logs", {key: str(value) for key, value in asdict(self.settings).items()})
        training_log = TrainingLog(self.out, self.accelerator)
        for reason, rows in self.split.left_out.items():
            training_log.leave_out(self.manifest, rows, reason)
        return training_log

    def _check_folder(self, *, resume: bool, replace: bool) -> None:
        if conflict := self.folder.conflict(resume=resume, same_length=replace):
            if not replace:
                raise InputError(f"{self.out} {conflict}")
            log.warning("%s %s. It is now %s", self.out, conflict.partition(";")[0], self.folder.set_aside())
        if not self.folder.started:
            check_free(self.out)

    def _train(self, done: int, training_log: TrainingLog | None) -> None:
        settings, loader, health = self.settings, self.loader(done), HealthMonitor(self.dataset)
        updates = range(done + 1, settings.updates + 1)
        bar = tqdm(
            updates, "Training", settings.updates, initial=done, unit="update", disable=None if training_log else True
        )
        for update in bar:
            values, unreadable = self.step(update, loader)
            last = update == settings.updates
            saving = last or update % settings.save_every == 0
            health.check(update, unreadable, made=values["loss"] is not None, saving=saving, last=last)
            if saving and health.learning:
                if training_log:
                    self._save(update, values, health.unreadable, training_log)
                health.unreadable.clear()
            elif training_log:
                training_log.record(update, values)
            workers.wait()
            bar.set_postfix(loss=values["loss"], refresh=False)
        if health.skipped:
            log.warning("%d of %d updates were skipped; log.jsonl has no loss for them", health.skipped, len(updates))
        for tracker in self.accelerator.trackers:
            tracker.finish()

    def loader(self, done: int) -> Iterator[batches.Batch]:
        processes = self.accelerator.num_processes
        first = done * self.settings.accumulate * processes + self.accelerator.process_index
        num_workers = 4 * (self.device.type == "cuda") if self.settings.workers is None else self.settings.workers
        return iter(
            DataLoader(
                self.dataset, None, sampler=self.split.sampler.batches(first, processes), num_workers=num_workers
            )
        )

    def _autocast(self) -> AbstractContextManager[Any]:
        return nullcontext() if self.dtype == torch.float32 else torch.autocast(self.device.type, self.dtype)

    def _backward(self, update: int, parts: list[batches.Batch]) -> tuple[float, list[float]]:
        """Returns the gradient's norm, and the sums of the loss, the frames and the batches over all processes."""
        settings, sums = self.settings, torch.zeros(3, device=self.device)
        for part, batch in enumerate(parts):
            torch.manual_seed(int(store.fingerprint(settings.seed, update, part, self.accelerator.process_index), 16))
            with self.accelerator.no_sync(self.objective) if part < settings.accumulate - 1 else nullcontext():
                with self._autocast():
                    loss, flow_loss = self.objective(clips := batch.clips.to(self.device))
                self.scaler.scale(loss * (batch.weight / settings.accumulate)).backward()
            sums += batch.weight * torch.stack([flow_loss, clips.frames.sum(), torch.ones_like(flow_loss)])
        self.scaler.unscale_(self.optimiser)
        norm = nn.utils.clip_grad_norm_(self.network.parameters(), settings.clip).item()
        return norm, self.accelerator.reduce(sums, "sum").tolist()

    def step(self, update: int, loader: Iterator[batches.Batch]) -> tuple[Json, list[tuple[int, str]]]:
        """Make the `update`-th update, if its gradient is finite. Returns figures, and the rows left out."""
        settings, started = self.settings, time.perf_counter()
        parts = [next(loader) for _ in range(settings.accumulate)]
        for _ in range(_MAX_TRIES if self.scaler.is_enabled() else 1):
            norm, (total_loss, frames, count) = self._backward(update, parts)
            self.scaler.update()
            if math.isfinite(norm) or not math.isfinite(total_loss):
                break
            self.optimiser.zero_grad()  # the gradient overflowed, though the loss did not
        for group, peak in zip(self.optimiser.param_groups, self._peak_rates, strict=True):
            group["lr"] = peak * settings.rate_share(update - 1)
        if usable := math.isfinite(norm) and count > 0:
            self.optimiser.step()
            # The average looks back a short way at first, or it would stay near the starting weights.
            average = get_ema_multi_avg_fn(min(settings.ema, 1 - update ** (-2 / 3)))
            average(list(self.ema.parameters()), list(self.network.parameters()), None)
        self.optimiser.zero_grad()
        values = {
            "loss": total_loss / count if usable else None,
            "gradient_norm": norm if usable else None,
            "lr": self.optimiser.param_groups[-1]["lr"],
            "epochs": update * settings.accumulate * self.accelerator.num_processes / len(self.split.sampler),
            "frames_per_second": frames / (time.perf_counter() - started),
        }
        return values, gather_object([row for batch in parts for row in batch.unreadable.items()])

    def _save(self, update: int, values: Json, unreadable: dict[int, str], training_log: TrainingLog) -> None:
        """The log is written first, since a resumed run never comes back to a saved update.

        Unreadable clips are listed only here, so a run that stopped for lack of its audio lists none of them.
        """
        for row, reason in unreadable.items():
            training_log.leave_out(self.manifest, [row], reason)
        networks = {"ema": self.ema, "live": self.network}
        losses = {f"validation_loss_{kind}": self._validate(network) for kind, network in networks.items()}
        training_log.record(update, values | losses)
        if self.settings.sample_nfe:
            row = (self.split.validation or [next(self.split.sampler.batches())])[0][-1]
            with suppress(InputError):  # an unreadable clip costs only the sample
                training_log.sample(update, self.ema, self.vocabulary, self.manifest[row], self.settings.sample_nfe)
        self.folder.save(update, networks, self.vocabulary, self.parts)

    @torch.no_grad()
    def _validate(self, network: Any) -> float | None:
        """Under the same masks, times and noise at every save."""
        was_training, objective = network.training, Objective(network, self.settings).eval()
        torch.manual_seed(0)
        read = [self.dataset[rows] for rows in self.split.validation]  # outside autocast, which would lower the mels
        with self._autocast():
            losses = [float(objective(batch.clips.to(self.device))[1]) for batch in read if batch.weight]
        network.train(was_training)
        return sum(losses) / len(losses) if losses else None
