"""HTTP requests that are retried after dropped connections, rate limits and server errors."""

import logging
import random
import re
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import httpx2
import huggingface_hub
from httpx2 import codes
from huggingface_hub import constants
from tqdm import tqdm

from f5bench.core import InputError
from f5bench.core.download.sources import hub

log = logging.getLogger(__name__)

_T = TypeVar("_T")
_FIRST_BACKOFF, _MAX_BACKOFF = 0.25, 15  # seconds
_CONNECT_SECONDS, _READ_SECONDS = 4, 30
# A request is retried for this many seconds without progress.
_PATIENCE = 90
_PATIENCE_UNANSWERED = 5  # if the host has never answered
_PATIENCE_RATE_LIMITED = 660  # two of the hub's five-minute windows


class Failed(InputError):
    """A download failed. The message is the cause, in one line."""


class Session(httpx2.Client):
    """An HTTP client that retries and resumes. Threads can share it."""

    def __init__(self) -> None:
        self._answered: set[bytes] = set()  # hosts
        self._given_up: dict[bytes, str] = {}  # the hosts that are not tried again, with the cause
        self._quiet_until = 0.0
        self._token = None if constants.HF_HUB_DISABLE_IMPLICIT_TOKEN else huggingface_hub.get_token()
        self.cancelled = threading.Event()  # set it to stop the threads that wait to retry
        super().__init__(
            follow_redirects=True,  # which drops the token when the host changes
            headers={"Accept-Encoding": "identity"},  # so that a range counts the file's own bytes
            timeout=httpx2.Timeout(max(_READ_SECONDS, constants.HF_HUB_DOWNLOAD_TIMEOUT), connect=_CONNECT_SECONDS),
            event_hooks={"response": [lambda response: self._answered.add(response.url.netloc)]},
        )

    def _headers_for(self, url: str) -> dict[str, str]:
        return {"Authorization": f"Bearer {self._token}"} if self._token and url.startswith(f"{hub()}/") else {}

    def json(self, url: str) -> Any:
        return self.retry(url, lambda: self.get(url, headers=self._headers_for(url)).raise_for_status().json())

    def save(self, url: str, path: Path, *, progress_bar: bool) -> str | None:
        """Download to `path`, resuming if it exists. Returns the file's SHA-256 if the hub states it."""

        def attempt() -> str | None:
            start = path.stat().st_size
            headers = self._headers_for(url) | ({"Range": f"bytes={start}-"} if start else {})
            with self.stream("GET", url, headers=headers) as response:
                if response.status_code != codes.RANGE_NOT_SATISFIABLE:  # which means nothing is left
                    _append(response.raise_for_status(), path, progress_bar)
                return _stated_digest(response)

        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
        return self.retry(url, attempt, lambda: path.stat().st_size)

    def retry(self, url: str, attempt: Callable[[], _T], received: Callable[[], int] = int) -> _T:
        """Return what `attempt` returns, or raise `Failed`. The time limit restarts when more bytes are `received`."""
        if url.startswith(f"{hub()}/") and constants.HF_HUB_OFFLINE:
            raise Failed("HF_HUB_OFFLINE is set")
        most_received, since, backoff = received(), time.monotonic(), _FIRST_BACKOFF
        spent: dict[float, float] = defaultdict(float)  # seconds; each kind of error has its own limit
        while True:
            try:
                host = httpx2.URL(url).netloc
                if host in self._given_up:
                    raise Failed(self._given_up[host])
                return attempt()
            except (httpx2.HTTPError, httpx2.InvalidURL, OSError, RuntimeError, ValueError) as raised:
                error = _root_cause(raised)
            if self.cancelled.is_set() or not _is_transient(error):
                raise Failed(_describe(error)) from error
            if received() > most_received:
                most_received, since = received(), time.monotonic()
                spent.clear()
            wait, patience = _retry_after(error) + random.SystemRandom().uniform(0, backoff), self._patience(error)
            spent[patience] += time.monotonic() + wait - since
            if spent[patience] > patience:
                self._given_up[host] = _describe(error)
                raise Failed(_describe(error)) from error
            since, backoff = time.monotonic() + wait, min(2 * backoff, _MAX_BACKOFF)
            self._sleep(wait)

    def _patience(self, error: BaseException) -> float:
        if isinstance(error, httpx2.RequestError):
            return _PATIENCE if error.request.url.netloc in self._answered else _PATIENCE_UNANSWERED
        return _PATIENCE_RATE_LIMITED if _status(error) == codes.TOO_MANY_REQUESTS or _retry_after(error) else _PATIENCE

    def _sleep(self, seconds: float) -> None:
        if seconds > _MAX_BACKOFF and time.monotonic() > self._quiet_until:
            self._quiet_until = time.monotonic() + seconds
            log.info("The server limits the rate of requests; the download continues in %.0f s", seconds)
        self.cancelled.wait(seconds)


def _append(response: httpx2.Response, path: Path, progress_bar: bool) -> None:
    # A server that does not support ranges sends the whole file again.
    with path.open("ab" if response.status_code == codes.PARTIAL_CONTENT else "wb") as file:
        length, hidden = response.headers.get("Content-Length"), None if progress_bar else True
        total = file.tell() + int(length) if length else None
        with tqdm(None, path.name, total, False, initial=file.tell(), unit="B", unit_scale=True, disable=hidden) as bar:
            for chunk in response.iter_bytes():
                bar.update(file.write(chunk))


def _stated_digest(response: httpx2.Response) -> str | None:
    """Only the hub's own ETag is a SHA-256. The ETag of the storage that it redirects to is not."""
    answers = [*response.history, response]
    tags = [answer.headers.get("X-Linked-ETag", "") for answer in answers] + [answers[0].headers.get("ETag", "")]
    found = re.search(r"\b[0-9a-f]{64}\b", " ".join(tags))
    return found[0] if found else None


def _root_cause(error: BaseException) -> BaseException:
    """The HTTP client's error, which huggingface_hub wraps in its own."""
    while not isinstance(error, httpx2.HTTPError) and error.__cause__ is not None:
        error = error.__cause__
    return error


def _status(error: BaseException) -> int:
    return error.response.status_code if hasattr(error, "response") else 0


def _is_transient(error: BaseException) -> bool:
    dropped = isinstance(error, httpx2.TimeoutException | httpx2.NetworkError | httpx2.RemoteProtocolError)
    return dropped or _status(error) in (408, 429) or _status(error) >= 500


def _retry_after(error: BaseException) -> int:
    """The seconds that the server asks us to wait."""
    headers = error.response.headers if hasattr(error, "response") else {}
    asked = re.fullmatch(r"(\d+)", headers.get("Retry-After", ""))
    if not asked and _status(error) == codes.TOO_MANY_REQUESTS:  # the hub sends RateLimit with every answer
        asked = re.search(r"\bt=(\d+)", headers.get("RateLimit", ""))
    return int(asked[1]) if asked else 0


def _describe(error: BaseException) -> str:
    if status := _status(error):
        return f"the server answered {status} {codes.get_reason_phrase(status)}"
    return (str(error).strip() or type(error).__name__).splitlines()[0][:120]
