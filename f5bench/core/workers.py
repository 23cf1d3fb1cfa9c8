"""The processes that `accelerate launch` or `torchrun` started for one command. A lone process is the only worker.

Workers share their work through the output folder. They tell each other only that a step is over, or that it failed.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import TypeVar

from f5bench.core import InputError

_T = TypeVar("_T")


class _Stopped(InputError):
    """An error that all running workers already know about."""


def count() -> int:
    return int(os.environ.get("WORLD_SIZE", 1)) if "LOCAL_RANK" in os.environ else 1


def rank() -> int:
    return int(os.environ["RANK"]) if count() > 1 else 0


def local_rank() -> int:
    """This process's index on its node."""
    return int(os.environ["LOCAL_RANK"]) if count() > 1 else 0


def is_first() -> bool:
    return rank() == 0


def wait(plan: str | None = None, error: str | None = None) -> None:
    """Return once every worker has called this. All must give the same `plan`, and an `error` stops them all."""
    if count() == 1:
        return
    from torch import distributed

    messages: list[tuple[str | None, str | None]] = [(None, None)] * count()
    try:
        if not distributed.is_initialized():
            distributed.init_process_group("gloo", timeout=timedelta(days=7))
        distributed.all_gather_object(messages, (plan, error))
    except RuntimeError as cause:
        raise _Stopped(error or "another worker stopped. Finished work is kept; run the command again") from cause
    if errors := [theirs for _, theirs in messages if theirs]:
        raise _Stopped(errors[0])
    if any(theirs != plan for theirs, _ in messages):
        raise _Stopped(
            "the workers do not agree on the work. Every node needs the same options, the same kind of device, "
            "and the same shared --out folder"
        )


def share(batches: Sequence[_T], plan: str) -> Sequence[_T]:
    """This worker's part of `batches`. It takes every nth, so a list sorted by length is shared evenly.

    It waits for the others, so that none adds a record before all have seen which batches are left.
    """
    wait(f"{plan} {len(batches)}")
    return batches[rank() :: count()]


@contextmanager
def failing_together() -> Iterator[None]:
    """Bad input in one worker stops them all, and one worker on each node raises the error."""
    try:
        try:
            yield
            wait()
        except (InputError, OSError) as error:
            if not isinstance(error, _Stopped):
                wait(error=str(error))
            raise
    except _Stopped:
        if local_rank():
            raise SystemExit(2) from None
        raise
