"""HTTP requests that outlast dropped connections, rate limits and busy servers."""

import logging
import re
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http import HTTPStatus
from pathlib import Path
from typing import Any, TypeVar

import httpx2
import huggingface_hub
import tenacity
from huggingface_hub import constants
from tqdm import tqdm

from f5bench.core import InputError
from f5bench.core.download.sources import hub

log = logging.getLogger(__name__)

_Found = TypeVar("_Found")
_BACKOFF = tenacity.wait_random_exponential(multiplier=0.25, max=15)
_CONNECT_SECONDS, _READ_SECONDS = 4, 30
# For how many seconds a request is tried again while nothing arrives.
_PATIENCE_UNANSWERED = 5  # with a host that has never answered
_PATIENCE = 90
_PATIENCE_RATE_LIMITED = 660  # two of the hub's windows of five minutes


class Failed(InputError):
    """A download cannot be had. The message is the cause, in one line."""


class Session:
    """The requests of one download. Threads can share it."""

    def __init__(self) -> None:
        self._answered: set[bytes] = set()
        self._given_up: dict[bytes, str] = {}  # by host, the cause; such a host is not waited for again
        self._quiet_until = 0.0
        self._token = None if constants.HF_HUB_DISABLE_IMPLICIT_TOKEN else huggingface_hub.get_token()
        self._closed = threading.Event()
        self._client = httpx2.Client(
            follow_redirects=True,  # which drops the token when the host changes
            headers={"Accept-Encoding": "identity"},  # so that a range counts the file's own bytes
            timeout=httpx2.Timeout(max(_READ_SECONDS, constants.HF_HUB_DOWNLOAD_TIMEOUT), connect=_CONNECT_SECONDS),
            event_hooks={"response": [lambda response: self._answered.add(response.url.netloc)]},
        )

    def close(self) -> None:
        """Threads that wait to try again stop too."""
        self._closed.set()
        self._client.close()

    def json(self, address: str) -> Any:
        def attempt() -> Any:
            with self._get(address) as response:
                response.raise_for_status().read()
                return response.json()

        return self.retrying(address, attempt)

    def save(self, address: str, path: Path, *, progress_bar: bool) -> str | None:
        """Add to `path` what it lacks. Returns the SHA-256 that the hub states for the file, if it states one."""

        def attempt() -> str | None:
            with self._get(address, path.stat().st_size) as response:
                if response.status_code != HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:  # nothing is left to fetch
                    _append(response.raise_for_status(), path, progress_bar)
                return _stated_digest(response)

        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
        return self.retrying(address, attempt, lambda: path.stat().st_size)

    @contextmanager
    def _get(self, address: str, start: int = 0) -> Iterator[httpx2.Response]:
        headers = {"Range": f"bytes={start}-"} if start else {}
        if self._token and _is_on_hub(address):
            headers["Authorization"] = f"Bearer {self._token}"
        with self._client.stream("GET", address, headers=headers) as response:
            yield response

    def retrying(self, address: str, attempt: Callable[[], _Found], arrived: Callable[[], int] = int) -> _Found:
        """What `attempt` returns, or `Failed`. The patience starts afresh whenever more bytes have `arrived`."""
        if _is_on_hub(address) and constants.HF_HUB_OFFLINE:
            raise Failed("HF_HUB_OFFLINE is set")
        most, since = arrived(), time.monotonic()
        spent: dict[float, float] = defaultdict(float)  # so that a rate limit uses up no patience with other faults

        def out_of_patience(state: tenacity.RetryCallState) -> bool:
            nonlocal most, since
            if arrived() > most:
                most, since = arrived(), time.monotonic()
                spent.clear()
            patience, next_attempt = self._patience(_error_of(state)), time.monotonic() + state.upcoming_sleep
            spent[patience] += next_attempt - since
            since = next_attempt
            return spent[patience] > patience

        try:
            if (host := httpx2.URL(address).netloc) in self._given_up:
                raise Failed(self._given_up[host])
            retry = tenacity.retry_if_exception(lambda error: not self._closed.is_set() and _may_pass(_cause(error)))
            return tenacity.Retrying(sleep=self._sleep, stop=out_of_patience, wait=_wait, retry=retry)(attempt)
        except tenacity.RetryError as error:
            self._given_up[host] = _describe(_cause(error))
            raise Failed(self._given_up[host]) from error
        except (httpx2.HTTPError, httpx2.InvalidURL, OSError, RuntimeError, ValueError) as error:
            raise Failed(_describe(_cause(error))) from error

    def _patience(self, error: BaseException) -> float:
        if isinstance(error, httpx2.RequestError):
            return _PATIENCE if error.request.url.netloc in self._answered else _PATIENCE_UNANSWERED
        return _PATIENCE_RATE_LIMITED if _status(error) == HTTPStatus.TOO_MANY_REQUESTS or _asked(error) else _PATIENCE

    def _sleep(self, seconds: float) -> None:
        if seconds > _BACKOFF.max and time.monotonic() > self._quiet_until:
            self._quiet_until = time.monotonic() + seconds
            log.info("The server limits the rate of requests; the download goes on in %.0f s", seconds)
        self._closed.wait(seconds)


def _is_on_hub(address: str) -> bool:
    return address.startswith(f"{hub()}/")


def _append(response: httpx2.Response, path: Path, progress_bar: bool) -> None:
    # A server that knows no ranges sends the whole file again.
    with path.open("ab" if response.status_code == HTTPStatus.PARTIAL_CONTENT else "wb") as file:
        length = response.headers.get("Content-Length")
        with tqdm(
            desc=path.name,
            initial=file.tell(),
            total=file.tell() + int(length) if length else None,
            unit="B",
            unit_scale=True,
            leave=False,
            disable=None if progress_bar else True,
        ) as bar:
            for chunk in response.iter_bytes():
                bar.update(file.write(chunk))


def _stated_digest(response: httpx2.Response) -> str | None:
    """The tag that the storage behind the hub gives is of another kind, so only the hub's own answer counts."""
    answers = [*response.history, response]
    tags = [answer.headers.get("X-Linked-ETag", "") for answer in answers] + [answers[0].headers.get("ETag", "")]
    found = re.search(r"\b[0-9a-f]{64}\b", " ".join(tags))
    return found[0] if found else None


def _cause(error: BaseException) -> BaseException:
    """The HTTP client's error, which the hub library and tenacity wrap in their own."""
    while not isinstance(error, httpx2.HTTPError) and error.__cause__ is not None:
        error = error.__cause__
    return error


def _error_of(state: tenacity.RetryCallState) -> BaseException:
    assert state.outcome is not None
    error = state.outcome.exception()
    assert error is not None
    return _cause(error)


def _status(error: BaseException) -> int:
    return error.response.status_code if hasattr(error, "response") else 0


def _may_pass(error: BaseException) -> bool:
    dropped = isinstance(error, httpx2.TimeoutException | httpx2.NetworkError | httpx2.RemoteProtocolError)
    return dropped or _status(error) in (408, 429) or _status(error) >= 500


def _wait(state: tenacity.RetryCallState) -> float:
    return _asked(_error_of(state)) + _BACKOFF(state)


def _asked(error: BaseException) -> int:
    """The seconds that the server asks us to wait."""
    headers = error.response.headers if hasattr(error, "response") else {}
    asked = re.fullmatch(r"(\d+)", headers.get("Retry-After", ""))
    if not asked and _status(error) == HTTPStatus.TOO_MANY_REQUESTS:  # the hub sends RateLimit with every answer
        asked = re.search(r"\bt=(\d+)", headers.get("RateLimit", ""))
    return int(asked[1]) if asked else 0


def _describe(error: BaseException) -> str:
    if status := _status(error):
        return f"the server answered {status} {httpx2.codes.get_reason_phrase(status)}"
    return (str(error).strip() or type(error).__name__).splitlines()[0][:120]
