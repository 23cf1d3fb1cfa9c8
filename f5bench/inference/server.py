"""OpenAI's speech endpoint, streamed."""

import asyncio
import json
import logging
from collections.abc import AsyncIterator
from dataclasses import dataclass, replace

import uvicorn
from fastapi import FastAPI, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse, Response, StreamingResponse
from starlette.requests import ClientDisconnect

from f5bench.core import InputError, Json, check_name
from f5bench.core.settings.base import Settings
from f5bench.inference import encoding, local, passages
from f5bench.inference.speaker import Speaker

log = logging.getLogger(__name__)

MAX_CHARACTERS = 4096  # as OpenAI's
_MAX_BODY_BYTES = 16 * MAX_CHARACTERS
_STOP_SECONDS = 3  # that unfinished requests get once the server is told to stop


@dataclass(frozen=True)
class Speech(Settings):
    input: str
    voice: str | None = None
    response_format: str = "mp3"
    speed: float | None = None
    stream_format: str = "audio"
    model: str = ""  # there is one model, whatever a client calls it
    instructions: str = ""  # F5-TTS takes none

    def __post_init__(self) -> None:
        passages.check(self.input, MAX_CHARACTERS)
        check_name("response_format", self.response_format, encoding.FORMATS)
        check_name("stream_format", self.stream_format, ["audio"])


async def _asked(request: Request) -> Speech:
    # A browser sends another site's JSON only after asking, which this server never allows.
    if not request.headers.get("content-type", "").lower().startswith("application/json"):
        raise InputError("the body must be JSON, with Content-Type: application/json")
    body = b""
    async for part in request.stream():
        if len(body := body + part) > _MAX_BODY_BYTES:
            raise InputError(f"the request is too large; the limit for the text is {MAX_CHARACTERS} characters")
    try:
        values = json.loads(body)
    except (ValueError, RecursionError) as error:
        raise InputError(f"not JSON: {error}") from error
    return Speech.of(values)


def _error(message: str, status: int) -> JSONResponse:
    kind = "invalid_request_error" if status < 500 else "server_error"
    return JSONResponse({"error": {"message": message.encode(errors="replace").decode(), "type": kind}}, status)


def build(speaker: Speaker, host: str) -> FastAPI:
    app = FastAPI(title="f5bench", openapi_url=None, middleware=local.guards(host))
    turn = asyncio.Lock()  # the model says one piece at a time, and clients take turns

    @app.exception_handler(InputError)
    def refuse(_: Request, error: InputError) -> JSONResponse:
        return _error(str(error), 400)

    @app.get("/v1/models")
    def models() -> Json:
        return {
            "object": "list",
            "data": [{"id": speaker.system.name, "object": "model", "created": 0, "owned_by": ""}],
        }

    @app.get("/v1/audio/voices")
    def voices() -> Json:
        return {"voices": list(speaker.voices)}

    @app.post("/v1/audio/speech")
    async def speech(request: Request) -> Response:
        try:
            asked = await _asked(request)
        except ClientDisconnect:
            log.info("A client left before it had sent its whole request")
            return _error("the request is incomplete", 400)
        except asyncio.CancelledError:
            return _error("the server is stopping", 503)
        sampling = speaker.sampling if asked.speed is None else replace(speaker.sampling, speed=asked.speed)
        parts = await run_in_threadpool(speaker.stream, asked.input, asked.voice, sampling, tags=False)
        chunks = encoding.encoded(parts, asked.response_format)

        async def sent() -> AsyncIterator[bytes]:
            while True:
                async with turn:
                    chunk = None if await request.is_disconnected() else await run_in_threadpool(next, chunks, None)
                if chunk is None:
                    return
                yield chunk

        return StreamingResponse(sent(), media_type=encoding.FORMATS[asked.response_format][2])

    return app


def _is_news(record: logging.LogRecord) -> bool:
    """uvicorn says in one line how many requests it cancelled on stopping, and then gives each one's traceback."""
    return not (record.exc_info and isinstance(record.exc_info[1], asyncio.CancelledError))


def of(speaker: Speaker, host: str) -> uvicorn.Server:
    """A server that a stalled client cannot keep from stopping."""
    config = uvicorn.Config(build(speaker, host), log_level="warning", timeout_graceful_shutdown=_STOP_SECONDS)
    logging.getLogger("uvicorn.error").addFilter(_is_news)
    return uvicorn.Server(config)
