"""`train`."""

import logging
from pathlib import Path

from f5bench import workers
from f5bench.cli.options import chosen, relaunch, required, take_profile
from f5bench.config.training import Training
from f5bench.core import Json

log = logging.getLogger(__name__)


@workers.failing_together()
def train_command(arguments: Json, words: list[str]) -> None:
    if profile := take_profile(arguments):
        relaunch(profile, words)
        names = chosen(arguments, profile.training)
        jobs = [(profile.training[n].settings, profile.folder / "corpora" / n, profile.models / n) for n in names]
        resume = True
    else:
        data, out = (Path(required(arguments, key)) for key in ("data", "out"))
        resume = arguments.pop("resume", False)
        jobs = [(Training.of(arguments), data, out)]
    from f5bench.train.loop import Trainer

    for settings, data, out in jobs:
        Trainer(settings, data, out).run(resume=resume, replace=profile is not None)
        log.info("Trained to %d updates; `f5bench eval --model %s` scores each checkpoint", settings.updates, out)
