"""The training loop, on Accelerate. Every random draw is seeded by its batch's number, so resuming is exact."""

import copy
import importlib.util
import logging
import math
import time
from collections.abc import Iterator
from contextlib import nullcontext, suppress
from dataclasses import asdict
from pathlib import Path

import numpy as np
import torch
from accelerate import Accelerator
from accelerate.utils import gather_object
from torch import nn
from torch.optim.swa_utils import get_ema_multi_avg_fn
from torch.utils.data import DataLoader
from tqdm import tqdm

from f5bench.core import Audio, InputError, Sampling, audio, devices, store, workers
from f5bench.core.settings.training import Training
from f5bench.model.backbone import Backbone
from f5bench.model.precision import DTYPES
from f5bench.model.synthesiser import Synthesiser
from f5bench.model.vocoders import GriffinLim
from f5bench.train import batches, start
from f5bench.train.health import HealthMonitor, check_audio
from f5bench.train.manifest import Manifest
from f5bench.train.objective import Objective
from f5bench.train.run_folder import RunFolder

log = logging.getLogger(__name__)

LogValues = dict[str, float | None]
_MAX_TRIES = 8  # attempts at one update in fp16; each one halves the loss scale


class Trainer:
    """Trains on the prepared corpus `data`, and writes the run to the folder `out`.

    Work that can fail in a single process is followed by `workers.wait`, which passes the error to the others.

    Example:
        Trainer(Training(updates=1000, init="f5_nano"), Path("data/mine"), Path("models/mine")).run()
    """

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
        if settings.precision == "auto" and self.device.type == "cuda":
            self.dtype = torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
        else:
            self.dtype = DTYPES[devices.precision(settings.precision, self.device.type)]
        self.scaler = torch.amp.GradScaler(self.device.type, enabled=self.dtype == torch.float16)
        self.dataset = batches.ClipDataset(self.manifest, self.network.arch, self.vocabulary)
        self.split = batches.split(self.manifest, self.network.arch, settings)
        self.folder = RunFolder(self.out, settings, self.dataset, self.accelerator.num_processes)
        self.parts = {"live": self.network, "ema": self.ema, "optimiser": self.optimiser, "scaler": self.scaler}

    def run(self, *, resume: bool = False, replace: bool = False) -> None:
        """Train to the last update. A different run in the folder is an error, or is moved aside with `replace`."""
        main = self.accelerator.is_main_process
        with store.locked(self.out) if main else nullcontext():
            if main:
                self.folder.check(resume=resume, replace=replace)
            workers.wait()
            done = self.folder.restore(self.parts)
            if done < self.settings.updates:
                check_audio(self.dataset)
            workers.wait()
            if main:
                self.folder.begin(done)
                self.accelerator.init_trackers("logs", {key: str(item) for key, item in asdict(self.settings).items()})
                for reason, rows in self.split.left_out.items():
                    self.folder.leave_out(rows, reason)
            workers.wait()
            self._train(done, main=main)

    def _train(self, done: int, *, main: bool) -> None:
        settings, loader, health = self.settings, self.loader(done), HealthMonitor(self.dataset)
        updates = range(done + 1, settings.updates + 1)
        bar = tqdm(updates, "Training", settings.updates, initial=done, unit="update", disable=None if main else True)
        for update in bar:
            values, unreadable = self.step(update, loader)
            last = update == settings.updates
            saving = last or update % settings.save_every == 0
            health.check(update, unreadable, made=values["loss"] is not None, saving=saving, last=last)
            if saving and health.learning:
                if main:
                    self._save(update, values, health.unreadable)
                health.unreadable.clear()
            elif main:
                self._log(update, values)
            workers.wait()
            bar.set_postfix(loss=values["loss"], refresh=False)
        if health.skipped:
            log.warning("%d of %d updates were skipped; log.jsonl has no loss for them", health.skipped, len(updates))
        for tracker in self.accelerator.trackers:
            tracker.finish()

    def loader(self, done: int) -> Iterator[batches.Batch]:
        processes = self.accelerator.num_processes
        first = done * self.settings.accumulate * processes + self.accelerator.process_index
        default_workers = 4 if self.device.type == "cuda" else 0
        num_workers = default_workers if self.settings.workers is None else self.settings.workers
        sampler = self.split.sampler.batches(first, processes)
        return iter(DataLoader(self.dataset, None, sampler=sampler, num_workers=num_workers))

    def _backward(self, update: int, parts: list[batches.Batch]) -> tuple[float, list[float]]:
        """Returns the gradient's norm, and the sums of the loss, the frames and the batches over all processes."""
        settings, sums = self.settings, torch.zeros(3, device=self.device)
        for part, batch in enumerate(parts):
            torch.manual_seed(int(store.fingerprint(settings.seed, update, part, self.accelerator.process_index), 16))
            clips = batch.clips.to(self.device)
            with self.accelerator.no_sync(self.objective) if part < settings.accumulate - 1 else nullcontext():
                with torch.autocast(self.device.type, self.dtype, enabled=self.dtype != torch.float32):
                    loss, flow_loss = self.objective(clips)
                self.scaler.scale(loss * (batch.weight / settings.accumulate)).backward()
            sums += batch.weight * torch.stack([flow_loss, clips.frames.sum(), torch.ones_like(flow_loss)])
        self.scaler.unscale_(self.optimiser)
        norm = nn.utils.clip_grad_norm_(self.network.parameters(), settings.clip).item()
        return norm, self.accelerator.reduce(sums, "sum").tolist()

    def step(self, update: int, loader: Iterator[batches.Batch]) -> tuple[LogValues, list[tuple[int, str]]]:
        """Make one update, unless its gradient is not finite. Return the values to log, and the unreadable rows."""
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
        usable = math.isfinite(norm) and count > 0
        if usable:
            self.optimiser.step()
            # The EMA decay starts low. Otherwise the average would stay near the initial weights.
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

    def _log(self, update: int, values: LogValues) -> None:
        self.folder.log.add([(str(update), values)])
        self.accelerator.log({name: value for name, value in values.items() if value is not None}, update)

    def _save(self, update: int, values: LogValues, unreadable: dict[int, str]) -> None:
        """Write the logs before the checkpoint, because a resumed run never repeats a saved update."""
        for row, reason in unreadable.items():  # only here, so that a run whose audio has gone lists nothing
            self.folder.leave_out([row], reason)
        losses = {"validation_loss_ema": self._validate(self.ema), "validation_loss_live": self._validate(self.network)}
        self._log(update, values | losses)
        if self.settings.sample_nfe:
            with suppress(InputError):  # if the clip is unreadable, there is no sample
                self._write_sample(update)
        self.folder.save(update, self.parts)

    def _write_sample(self, update: int) -> None:
        """Synthesise one clip's text in its own voice. Griffin-Lim is the vocoder, so nothing is downloaded."""
        entry = self.manifest[(self.split.validation or [next(self.split.sampler.batches())])[0][-1]]
        model = Synthesiser(self.ema, self.vocabulary, self.device)
        item = model.utterance(model.prompt(self.dataset.audio(entry), entry.text), entry.text)
        [frames] = model.generate([item], [model.noise(item, 0, "sample")], Sampling(nfe=self.settings.sample_nfe))
        clip = GriffinLim(model.arch.mel, self.device)(frames, item.prompt.gain)
        content = audio.encode_wav(Audio(np.nan_to_num(clip.samples), clip.rate))
        store.write(self.folder.free_path(f"samples/update_{update:08}.wav"), content)

    @torch.no_grad()
    def _validate(self, network: Backbone) -> float | None:
        """The flow loss on the validation clips, with the same masks, times and noise at every save."""
        was_training, objective = network.training, Objective(network, self.settings).eval()
        torch.manual_seed(0)
        read = [self.dataset[rows] for rows in self.split.validation]  # outside autocast, so that the mels stay in fp32
        with torch.autocast(self.device.type, self.dtype, enabled=self.dtype != torch.float32):
            losses = [float(objective(batch.clips.to(self.device))[1]) for batch in read if batch.weight]
        network.train(was_training)
        return sum(losses) / len(losses) if losses else None
