"""The command line. Each command imports only what it needs, so that `--help` is quick."""

import atexit
import ctypes
import gc
import io
import logging
import platform
import sys
from collections.abc import Sequence
from types import ModuleType

from cyclopts import CycloptsError

from f5bench.cli.parsing import parse
from f5bench.core import InputError, workers

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


def keep_freed_memory() -> None:
    """glibc gives large blocks back to the system at once, so every layer's output would fault its pages in anew."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 256 << 20)
        mallopt(_M_TRIM_THRESHOLD, 1 << 30)
        mallopt(_M_ARENA_MAX, 1)  # the arenas of other threads, such as the recogniser's, ignore both


def collect_less() -> None:
    """Importing torch makes a million lasting objects, which Python would search many times over, and again at exit."""
    gc.set_threshold(10_000, 20, 20)
    atexit.register(gc.freeze)


def _module(command: str) -> ModuleType:
    """The module that has the function `<command>_command`."""
    module: ModuleType
    if command == "init":
        from f5bench.cli import project as module
    elif command == "watch":
        from f5bench.cli import watching as module
    elif command == "wer":
        from f5bench.cli import transcripts as module
    elif command in ("report", "remove", "compare"):
        from f5bench.cli import results as module
    elif command == "import":
        from f5bench.cli import importing as module
    elif command in ("prepare", "train"):
        from f5bench.cli import training as module
    elif command in ("info", "export"):
        from f5bench.cli import models as module
    elif command in ("say", "edit", "serve", "ui"):
        from f5bench.cli import speaking as module
    else:
        from f5bench.cli import evaluation as module
    return module


def main(argv: Sequence[str] | None = None) -> int:
    log, handler = logging.getLogger("f5bench"), logging.StreamHandler()
    log.setLevel(logging.INFO if workers.is_first() else logging.ERROR)
    log.handlers, log.propagate = [handler], False
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # as in every file, whatever the locale
    keep_freed_memory()
    collect_less()
    try:
        call = parse(list(sys.argv[1:] if argv is None else argv))
        status: int | None = getattr(_module(call.command), f"{call.command}_command")(call) if call else 0
    except (CycloptsError, InputError, OSError) as error:
        print(f"f5bench: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("f5bench: interrupted; finished work is kept", file=sys.stderr)
        return 130
    return status or 0
