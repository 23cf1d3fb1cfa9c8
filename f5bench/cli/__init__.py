"""The command line. Heavy imports wait until a command runs."""

import atexit
import ctypes
import gc
import importlib
import io
import logging
import platform
import sys
from collections.abc import Sequence

from f5bench import workers
from f5bench.cli.parser import parse
from f5bench.core import InputError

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


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    arguments = parse(words)
    module, function = arguments.pop("handler")
    log, handler = logging.getLogger("f5bench"), logging.StreamHandler()
    log.setLevel(logging.INFO if workers.is_first() else logging.ERROR)
    log.handlers, log.propagate = [handler], False
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # as in every file, whatever the locale
    keep_freed_memory()
    collect_less()
    try:
        status: int | None = getattr(importlib.import_module(f"f5bench.cli.{module}"), function)(arguments, words)
    except (InputError, OSError) as error:
        print(f"f5bench: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("f5bench: interrupted; finished work is kept", file=sys.stderr)
        return 130
    return status or 0
