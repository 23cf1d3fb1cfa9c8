"""A server that has OpenAI's speech API as a system."""

import logging
import os
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from tempfile import NamedTemporaryFile

import httpx2

from f5bench.core import Case, InputError, Json, Sampling, audio
from f5bench.core.settings.base import as_list
from f5bench.core.settings.evaluation import Evaluation
from f5bench.core.settings.systems import SystemSpec
from f5bench.core.types import SystemFacts
from f5bench.systems.base import Timed
from f5bench.systems.external import ExternalEngine, keys_in, without_credentials

log = logging.getLogger(__name__)

MAX_BYTES = 128 << 20  # of one response; ten minutes of 16-bit stereo at 48 kHz fit
BACKOFF = (0.5, 1.0, 2.0, 4.0, 8.0)  # seconds before each retry
_MAX_RETRY_AFTER, _CONNECT_SECONDS = 60, 10
_ERROR_BYTES, _SHOWN_CHARACTERS = 1 << 16, 300
_OTHERS = "*"  # in the table of voices, every speaker who has no entry


class _Transient(InputError):
    """A failure that may pass. `wait` is the number of seconds that the server asked for."""

    def __init__(self, message: str, wait: float = 0) -> None:
        super().__init__(message)
        self.wait = wait


def address(spec: SystemSpec) -> httpx2.URL:
    """The whole address of the speech route. The user may give only the host, or the API's base."""
    with suppress(httpx2.InvalidURL):
        url = httpx2.URL(spec.endpoint or "")
        if url.scheme in ("http", "https") and url.host and (url.port or 0) < 1 << 16:
            base = (url.path.rstrip("/") or "/v1").removesuffix("/audio/speech")
            return url.copy_with(path=f"{base}/audio/speech")
    raise InputError("an endpoint must be a URL that starts with http:// or https://, such as http://127.0.0.1:8000/v1")


def api_key(spec: SystemSpec) -> str:
    """OPENAI_API_KEY goes unasked only where OpenAI's own client would send it."""
    variable = spec.api_key_env
    if not variable:
        own, url = httpx2.URL(os.environ.get("OPENAI_BASE_URL") or "https://api.openai.com"), address(spec)
        is_meant = (url.scheme, url.netloc) == (own.scheme, own.netloc)
        key = os.environ.get("OPENAI_API_KEY", "").strip() if is_meant else ""
    elif not (key := os.environ.get(variable, "").strip()):  # The name is not shown, as it may be the key itself.
        raise InputError("--api-key-env takes the name of an environment variable, and that variable is not set")
    if not (key.isascii() and key.isprintable()):
        raise InputError("the endpoint's key has a character that a key cannot have")
    return key


def _voices(spec: SystemSpec) -> dict[str, str]:
    """By speaker, the voice to ask for."""
    if isinstance(spec.voice, dict):
        return spec.voice
    voices: dict[str, str] = {}
    for entry in as_list(spec.voice or "alloy"):
        speaker, _, voice = map(str.strip, entry.rpartition("="))
        if not voice or voices.setdefault(speaker or _OTHERS, voice) != voice:
            raise InputError(f"give one voice for each speaker, such as alloy,john=onyx, and not {spec.voice!r}")
    return voices


def _has_samples(body: bytes | bytearray) -> bool:
    """A server may send the header of a WAV file long before any audio."""
    if not b"RIFF".startswith(body[:4]):
        return True
    return 0 < body.find(b"data", 12) < len(body) - 8


class Endpoint(ExternalEngine):
    kind = "endpoint"

    @classmethod
    def accepts(cls, spec: SystemSpec) -> bool:
        return spec.endpoint is not None

    @classmethod
    def check(cls, name: str, spec: SystemSpec) -> None:
        address(spec), api_key(spec), _voices(spec)
        log.info("Any stored clips of %s are reused, so give it another name if its server has a new model", name)

    @classmethod
    def facts_of(cls, identity: Json, published: str | None) -> SystemFacts:
        voices = identity["voices"]
        voice = f"the voice {voices[_OTHERS]}" if voices.keys() == {_OTHERS} else "{speaker}"
        return SystemFacts(
            note=f"The server was asked for the model {identity['model']} and "
            f"{'a voice for each speaker' if '{speaker}' in voice else voice}, and was not given the prompt. "
            "Its RTF includes the network.",
            audio_can_change=True,  # another server may answer at the same address
        )

    def __init__(self, name: str, spec: SystemSpec, evaluation: Evaluation) -> None:
        super().__init__(name, spec.timeout)
        self._spec, self._url, self._voices = spec, address(spec), _voices(spec)
        self._model, self._is_down = spec.endpoint_model or "tts-1", False
        self.reads_speaker = self._voices.keys() != {_OTHERS} or "{speaker}" in self._voices[_OTHERS]

    @property
    def identity(self) -> Json:
        """Only the name tells apart two models that were served at one address."""
        url = without_credentials(str(self._url))
        return {"kind": self.kind, "url": url, "model": self._model, "voices": self._voices, "name": self.name}

    def problems(self, cases: Sequence[Case], sampling: Sampling) -> dict[str, str]:
        return {case.id: f"its speaker {case.speaker} has no voice" for case in cases if not self._voice(case)}

    def warn_about(self, cases: Sequence[Case]) -> None:
        if absent := self._voices.keys() - {_OTHERS, *(case.speaker for case in cases)}:
            log.warning("%s has a voice for %s, but no case has that speaker", self.name, ", ".join(sorted(absent)))

    def _voice(self, case: Case) -> str:
        return self._voices.get(case.speaker, self._voices.get(_OTHERS, "")).replace("{speaker}", case.speaker)

    @cached_property
    def _client(self) -> httpx2.Client:
        """It follows no redirect, so the key and the texts go only to the address that was given."""
        key = api_key(self._spec)
        logging.getLogger("httpx2").addFilter(self._shows_no_secret)
        return httpx2.Client(
            headers={"Accept-Encoding": "identity"} | ({"Authorization": f"Bearer {key}"} if key else {}),
            timeout=httpx2.Timeout(self.timeout, connect=min(self.timeout, _CONNECT_SECONDS)),
            trust_env=self._url.host not in ("127.0.0.1", "localhost", "::1"),  # a proxy cannot reach these
        )

    @staticmethod
    def _shows_no_secret(record: logging.LogRecord) -> bool:
        return without_credentials(record.getMessage()) == record.getMessage()

    def _shown(self, text: str, authorization: str = "") -> str:
        """A server's error message may repeat the key."""
        secrets = [authorization.partition(" ")[2], api_key(self._spec), self._url.password, *keys_in(str(self._url))]
        for secret in filter(None, secrets):
            text = text.replace(secret, "***")
        return without_credentials(" ".join(text.split()))[:_SHOWN_CHARACTERS]

    def say(self, case: Case) -> Timed:
        """Only the attempt that succeeds is timed. While the server cannot be reached, each case gets one attempt."""
        for pause in () if self._is_down else BACKOFF:
            try:
                return self._attempt(case)
            except _Transient as error:
                time.sleep(max(pause, min(error.wait, _MAX_RETRY_AFTER)))
        return self._attempt(case)

    def _attempt(self, case: Case) -> Timed:
        asked = {"model": self._model, "input": case.text.strip(), "voice": self._voice(case), "response_format": "wav"}
        too_slow = InputError(f"the endpoint passed its time limit of {self.timeout:g} s (--timeout)")
        client, body, first_audio = self._client, bytearray(), None
        started = time.perf_counter()
        try:
            with client.stream("POST", self._url, json=asked) as response:
                self._is_down = False
                if not response.is_success:
                    raise self._refusal(response)
                for part in response.iter_raw():
                    body += part
                    seconds = time.perf_counter() - started
                    if first_audio is None and _has_samples(body):
                        first_audio = seconds
                    if len(body) > MAX_BYTES:
                        raise InputError(f"the response is larger than the limit, {MAX_BYTES >> 20} MiB")
                    if seconds > self.timeout:
                        raise too_slow
        except httpx2.ReadTimeout:
            raise too_slow from None
        except httpx2.HTTPError as error:
            self._is_down = isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout)
            raise _Transient(f"no answer from {self.identity['url']}: {self._shown(str(error))}") from None
        if first_audio is None:
            raise InputError("the response holds no audio")
        with NamedTemporaryFile(prefix="f5bench-") as file:
            Path(file.name).write_bytes(body)
            try:
                return Timed(audio.read(Path(file.name)), seconds, first_audio)
            except InputError as error:
                raise InputError(str(error).replace(file.name, "the response")) from error

    def _refusal(self, response: httpx2.Response) -> InputError:
        status, said = response.status_code, next(response.iter_raw(_ERROR_BYTES), b"").decode(errors="replace")
        shown = self._shown(f"{response.reason_phrase} {said}", response.request.headers.get("Authorization", ""))
        message = f"the endpoint answered {status} {shown}"
        if status in (401, 403) and not api_key(self._spec):
            message += "; no key was sent, and --api-key-env names the variable that holds one"
        if status in (408, 429) or response.is_server_error:
            wait = response.headers.get("Retry-After", "")
            return _Transient(message, int(wait) if wait.isdecimal() else 0)
        return InputError(message)

    def release(self) -> None:
        if client := vars(self).pop("_client", None):
            client.close()
