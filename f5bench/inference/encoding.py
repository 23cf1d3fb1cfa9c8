"""Audio formats that can be sent before their end is known."""

from collections.abc import Iterator
from types import SimpleNamespace

import av

from f5bench.core import Audio

RATE_HZ = 24_000  # OpenAI's clients assume it for `pcm`
# Each format's container, codec and media type.
FORMATS = {
    "mp3": ("mp3", "libmp3lame", "audio/mpeg"),
    "opus": ("ogg", "libopus", "audio/ogg"),
    "aac": ("adts", "aac", "audio/aac"),
    "flac": ("flac", "flac", "audio/flac"),
    "wav": ("wav", "pcm_s16le", "audio/wav"),
    "pcm": ("s16le", "pcm_s16le", "audio/pcm"),
}


def encode(parts: Iterator[Audio], name: str) -> Iterator[bytes]:
    """Yield the bytes of each part in the format `name`, and then the bytes that end the format."""
    kind, codec, _ = FORMATS[name]
    written = bytearray()
    pipe = SimpleNamespace(write=written.extend)  # It cannot seek, so bytes that were sent are never changed.
    with av.open(pipe, "w", kind, options={"flush_packets": "1"}) as container:
        stream = container.add_stream(codec, RATE_HZ, layout="mono")
        assert isinstance(stream, av.AudioStream)
        for part in parts:
            if len(part.samples):
                frame = av.AudioFrame.from_ndarray(part.samples.clip(-1, 1).astype("float32")[None], "flt", "mono")
                frame.sample_rate = part.rate
                container.mux(stream.encode(frame))
            yield bytes(written)
            written.clear()
        container.mux(stream.encode(None))
    yield bytes(written)
