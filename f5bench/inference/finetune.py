"""A fine-tune that runs in a process of its own, beside the page."""

import multiprocessing
import os
from pathlib import Path

from f5bench.core import InputError, store
from f5bench.core.settings.training import Corpus, Training


def _work(corpus: Corpus, settings: Training, out: Path) -> None:
    from f5bench.train.loop import Trainer
    from f5bench.train.prepare import prepare

    try:
        prepare(corpus, out / "corpus")
        Trainer(settings, out / "corpus", out).run()
    except (InputError, OSError) as error:
        store.write(out / "error.txt", str(error))
        raise SystemExit(2) from error


class FineTune:
    def __init__(self, csv: Path, model: str, updates: int, rate: float, out: Path) -> None:
        settings = Training.of({"init": model, "updates": updates, "lr": rate, "sample_nfe": 0, "workers": 0})
        if not csv.is_file():
            raise InputError(f"{csv} is not a file")
        if os.path.lexists(out):
            raise InputError(f"{out} exists; choose a new folder")
        self.out, self.updates = out, updates
        job = Corpus("csv", csv, for_model=model), settings, out
        self.process = multiprocessing.get_context("spawn").Process(target=_work, args=job, daemon=True)
        self.process.start()

    def losses(self) -> list[tuple[int, float | None]]:
        log = store.Records(self.out / "log.jsonl")
        return [(update, log[str(update)]["loss"]) for update in range(1, self.updates + 1) if str(update) in log]

    def status(self) -> str:
        if self.process.is_alive():
            return f"Training: {len(self.losses())} of {self.updates} updates"
        if self.process.exitcode == 0:
            return f"Finished: {self.out} is now among the models"
        error = self.out / "error.txt"
        return f"Failed: {error.read_text() if error.exists() else 'see the terminal'}"
