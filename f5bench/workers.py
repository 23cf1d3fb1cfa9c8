"""The processes that `accelerate launch` or `torchrun` started for one command. Alone, a process is all of them.

They share work through the `--out` folder, and exchange nothing but the signal that a step is over.
"""

import os
from collections.abc import Sequence
from datetime import timedelta
from typing import TypeVar

_T = TypeVar("_T")


def count() -> int:
    return int(os.environ.get("WORLD_SIZE", 1)) if "LOCAL_RANK" in os.environ else 1


def rank() -> int:
    return int(os.environ["RANK"]) if count() > 1 else 0


def local_rank() -> int:
    """This process's place among those on its node."""
    return int(os.environ["LOCAL_RANK"]) if count() > 1 else 0


def is_first() -> bool:
    return rank() == 0


def wait() -> None:
    """Return once every process has called this."""
    if count() > 1:
        from torch import distributed

        if not distributed.is_initialized():
            distributed.init_process_group("gloo", timeout=timedelta(days=7))
        distributed.barrier()


def share(batches: Sequence[_T]) -> Sequence[_T]:
    """This process's part of `batches`, dealt in turn so that a list sorted by length is shared evenly.

    It waits for the others, so that none adds a record before all have seen which batches are left.
    """
    wait()
    return batches[rank() :: count()]
