"""OpenAI's speech endpoint, streamed."""

import asyncio
from collections.abc import AsyncIterator
from dataclasses import dataclass, replace

from fastapi import FastAPI, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse, StreamingResponse

from f5bench.config.section import Section
from f5bench.core import InputError, Json, check_name
from f5bench.speak import encoding, local, passages
from f5bench.speak.speaker import Speaker

MAX_CHARACTERS = 4096  # as OpenAI's
_MAX_BODY_BYTES = 16 * MAX_CHARACTERS


@dataclass(frozen=True)
class Speech(Section):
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
    return Speech.of_json(body)


def build(speaker: Speaker, host: str) -> FastAPI:
    app = FastAPI(title="f5bench", openapi_url=None, middleware=local.guards(host))
    turn = asyncio.Lock()  # the model says one piece at a time, and clients take turns

    @app.exception_handler(InputError)
    def refuse(_: Request, error: InputError) -> JSONResponse:
        message = str(error).encode(errors="replace").decode()
        return JSONResponse({"error": {"message": message, "type": "invalid_request_error"}}, 400)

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
    async def speech(request: Request) -> StreamingResponse:
        asked = await _asked(request)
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
