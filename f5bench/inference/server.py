"""OpenAI's speech endpoint, streamed."""

import asyncio
import json
import logging
import socket
from collections.abc import AsyncIterator, Callable, Collection
from dataclasses import replace

import uvicorn
from fastapi import FastAPI, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse, Response, StreamingResponse
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import ClientDisconnect

from f5bench.core import InputError, Json, check_name
from f5bench.core.settings.base import Settings
from f5bench.inference import chunking, encoding
from f5bench.inference.speaker import Speaker

log = logging.getLogger(__name__)

MAX_CHARACTERS = 4096  # as OpenAI's
_MAX_BODY_BYTES = 16 * MAX_CHARACTERS
_STOP_SECONDS = 3  # that unfinished requests get once the server is told to stop
_LOOPBACK = ["127.0.0.1", "localhost", "::1", "[::1]"]
# A client that knows only OpenAI's voices gets this server's first voice.
_STANDARD_VOICES = (
    *("alloy", "ash", "ballad", "cedar", "coral", "echo", "fable", "marin", "nova", "onyx", "sage", "shimmer", "verse"),
)


class VoiceId(Settings):
    id: str


class SpeechRequest(Settings):
    input: str
    voice: str | VoiceId | None = None
    response_format: str = "mp3"
    speed: float | None = None
    stream_format: str = "audio"
    model: str = ""  # there is one model, whatever a client calls it
    instructions: str = ""  # F5-TTS takes none

    def __post_init__(self) -> None:
        chunking.check(self.input, MAX_CHARACTERS)
        check_name("response_format", self.response_format, encoding.FORMATS)
        check_name("stream_format", self.stream_format, ["audio"])

    def voice_among(self, voices: Collection[str]) -> str | None:
        name = self.voice.id if isinstance(self.voice, VoiceId) else self.voice
        return None if name in _STANDARD_VOICES and name not in voices else name


async def _parse(request: Request) -> SpeechRequest:
    # Requiring JSON makes a browser ask for CORS permission, which this server never gives.
    if not request.headers.get("content-type", "").lower().startswith("application/json"):
        raise InputError("the body must be JSON, with Content-Type: application/json")
    body = b""
    async for part in request.stream():
        body += part
        if len(body) > _MAX_BODY_BYTES:
            raise InputError(f"the request is too large; the limit for the text is {MAX_CHARACTERS} characters")
    try:
        values = json.loads(body)
    except (ValueError, RecursionError) as error:
        raise InputError(f"not JSON: {error}") from error
    return SpeechRequest.of(values)


def _error(message: str, status: int) -> JSONResponse:
    kind = "invalid_request_error" if status < 500 else "server_error"
    return JSONResponse({"error": {"message": message.encode(errors="replace").decode(), "type": kind}}, status)


def host_check(host: str) -> list[Middleware]:
    """On loopback, refuse other host names. This stops another site's page from using DNS rebinding."""
    return [Middleware(TrustedHostMiddleware, allowed_hosts=_LOOPBACK)] if host in _LOOPBACK else []


def _app(speaker: Speaker, host: str) -> FastAPI:
    app = FastAPI(title="f5bench", openapi_url=None, middleware=host_check(host))
    lock = asyncio.Lock()  # The model synthesises one chunk at a time, so clients alternate.

    @app.exception_handler(InputError)
    def refuse(_: Request, error: InputError) -> JSONResponse:
        return _error(str(error), 400)

    @app.get("/v1/models")
    def models() -> Json:
        model = {"id": speaker.system.name, "object": "model", "created": 0, "owned_by": ""}
        return {"object": "list", "data": [model]}

    @app.get("/v1/audio/voices")
    def voices() -> Json:
        return {"voices": list(speaker.voices)}

    @app.post("/v1/audio/speech")
    async def speech(request: Request) -> Response:
        try:
            asked = await _parse(request)
        except ClientDisconnect:
            log.info("A client left before it had sent its whole request")
            return _error("the request is incomplete", 400)
        except asyncio.CancelledError:
            return _error("the server is stopping", 503)
        sampling = speaker.sampling if asked.speed is None else replace(speaker.sampling, speed=asked.speed)
        voice = asked.voice_among(speaker.voices)
        parts = await run_in_threadpool(speaker.stream, asked.input, voice, sampling, tags=False)
        chunks = encoding.encode(parts, asked.response_format)

        async def body() -> AsyncIterator[bytes]:
            while True:
                async with lock:
                    chunk = None if await request.is_disconnected() else await run_in_threadpool(next, chunks, None)
                if chunk is None:
                    return
                yield chunk

        return StreamingResponse(body(), media_type=encoding.FORMATS[asked.response_format][2])

    return app


def _is_not_cancellation(record: logging.LogRecord) -> bool:
    """When it stops, uvicorn logs a traceback for each request that it cancels. Those are hidden."""
    return not (record.exc_info and isinstance(record.exc_info[1], asyncio.CancelledError))


def build(speaker: Speaker, host: str) -> uvicorn.Server:
    """A server that a stalled client cannot keep from stopping."""
    config = uvicorn.Config(_app(speaker, host), log_level="warning", timeout_graceful_shutdown=_STOP_SECONDS)
    logging.getLogger("uvicorn.error").addFilter(_is_not_cancellation)
    return uvicorn.Server(config)


def serve(open_speaker: Callable[[], Speaker], host: str, port: int) -> None:
    """Serve until the process is stopped. The port is taken first, so that a busy one is reported at once."""
    with socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET) as listening:
        speaker, port = open_speaker(), listening.getsockname()[1]
        next(speaker.stream(next(iter(speaker.voices.values())).text))  # so that no client waits for the model to load
        log.info("Serving http://%s:%d/v1, with the voices %s", host, port, ", ".join(speaker.voices))
        build(speaker, host).run([listening])
