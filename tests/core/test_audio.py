import io
import tracemalloc

import av
import numpy as np
import pytest
import soundfile
import torch
from faster_whisper import decode_audio
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import resample_poly
from torchaudio.transforms import Resample

from f5bench.core import Audio, InputError, audio
from tests.support import MINI

SPEECH, RATE = soundfile.read(MINI / "ljspeech-0.flac", dtype="float32")
READERS = [audio.read, audio.read_channels, lambda path: audio.read_16_bit(path, 16_000)]


def noise(frames, channels=1):
    return np.random.default_rng(0).uniform(-0.9, 0.9, (frames, channels))


def written(path, samples, rate=RATE, subtype=None):
    soundfile.write(path, samples, rate, subtype)
    return path


def encoded(path, codec, samples=SPEECH, rate=RATE):
    frame = av.AudioFrame.from_ndarray(samples[None], "flt", "mono")
    frame.sample_rate, frame.pts = rate, 0
    with av.open(path, "w") as file:
        stream = file.add_stream(codec, rate, layout="mono")
        file.mux(stream.encode(frame))
        file.mux(stream.encode(None))
    return path


def streamed(path, size=0, samples=SPEECH, rate=RATE):
    """A WAV whose header was written before its length was known."""
    soundfile.write(buffer := io.BytesIO(), samples, rate, format="WAV")
    content = bytearray(buffer.getvalue())
    content[4:8], content[40:44] = (size or 36).to_bytes(4, "little"), size.to_bytes(4, "little")
    path.write_bytes(content)
    return path


@pytest.mark.parametrize("channels", [1, 2, 8])
@pytest.mark.parametrize(
    "kind",
    ["wav PCM_U8", "wav PCM_16", "wav PCM_24", "wav PCM_32", "wav FLOAT", "wav DOUBLE", "flac PCM_16", "flac PCM_24"],
)
def test_lossless_files_give_libsndfiles_samples_exactly(tmp_path, kind, channels):
    suffix, subtype = kind.split()
    path = written(tmp_path / f"a.{suffix}", noise(10_001, channels), 22_050, subtype)
    clip, whole = audio.read(path), audio.read_channels(path)
    assert clip.samples.dtype == np.float32
    np.testing.assert_array_equal(clip.samples, soundfile.read(path, dtype="float32", always_2d=True)[0].mean(1))
    np.testing.assert_array_equal(whole.samples, soundfile.read(path, always_2d=True)[0])
    assert (clip.rate, whole.rate, whole.subtype, audio.duration(path)) == (22_050, 22_050, subtype, 10_001 / 22_050)


@pytest.fixture(scope="module")
def one_of_each(tmp_path_factory):
    folder = tmp_path_factory.mktemp("formats")
    paths = [written(folder / f"a.{suffix}", SPEECH) for suffix in ("wav", "flac", "aiff", "mp3", "ogg")]
    paths += [streamed(folder / "streamed.wav"), encoded(folder / "a.m4a", "aac"), MINI / "ljspeech-0.flac"]
    return {path: audio.read(path).samples for path in paths}


@given(first=st.integers(0, len(SPEECH) + 2000), count=st.none() | st.integers(0, len(SPEECH)))
def test_a_part_is_exactly_that_part_of_the_whole(one_of_each, first, count):
    for path, whole in one_of_each.items():
        part = audio.read(path, first / RATE, None if count is None else count / RATE)
        np.testing.assert_array_equal(part.samples, whole[first:][:count], path.name)


@pytest.mark.parametrize("size", [0, 0x7FFFFFFF, 0xFFFFFFFF])
def test_a_streamed_wav_is_heard_whole_by_every_judge(tmp_path, size):
    path = streamed(tmp_path / "streamed.wav", size)
    np.testing.assert_array_equal(audio.read(path).samples, SPEECH)
    np.testing.assert_array_equal(audio.read_16_bit(path, RATE).samples, SPEECH)
    assert audio.duration(path) == len(SPEECH) / RATE


def test_a_streamed_flac_is_heard_whole_and_a_cut_one_is_refused(tmp_path):
    content = bytearray(written(path := tmp_path / "a.flac", SPEECH).read_bytes())
    path.write_bytes(content[: len(content) // 2])
    with pytest.raises(InputError, match=r"a\.flac cannot be read as audio"):
        audio.read(path)
    content[22:26] = bytes(4)  # the number of samples
    path.write_bytes(content)
    assert audio.duration(path) == audio.read(path).seconds == len(SPEECH) / RATE


@pytest.mark.parametrize(("name", "codec"), [("memo.m4a", "aac"), ("a.webm", "libopus"), ("a.mp3", "libmp3lame")])
def test_compressed_files_are_read_in_time_with_the_original(tmp_path, name, codec):
    path = encoded(tmp_path / name, codec)
    clip = audio.read(path)
    assert path.suffix in audio.SUFFIXES
    assert audio.duration(path) == clip.seconds == pytest.approx(len(SPEECH) / RATE, abs=0.07)
    assert np.corrcoef(audio.resample(clip, RATE).samples[: len(SPEECH)], SPEECH)[0, 1] > 0.95
    assert audio.read_channels(path).subtype is None


def test_eight_planar_channels_are_read(tmp_path):
    path = written(tmp_path / "a.ogg", np.tile(SPEECH[:8000, None], 8))
    assert np.corrcoef(audio.read(path).samples[:7000], SPEECH[:7000])[0, 1] > 0.95


def test_joined_mp3_files_are_heard_to_the_end(tmp_path):
    path = encoded(tmp_path / "a.mp3", "libmp3lame")
    path.write_bytes(path.read_bytes() * 3)
    assert audio.duration(path) == audio.read(path).seconds == pytest.approx(3 * len(SPEECH) / RATE, abs=0.5)
    path.write_bytes(path.read_bytes() + encoded(tmp_path / "b.mp3", "libmp3lame", rate=24_000).read_bytes())
    with pytest.raises(InputError, match="its rate or its channels change"):
        audio.read(path)


@pytest.mark.parametrize("name", ["http:a.wav", "50%d.wav", "voix é.WAV", "really a wav.mp3", "no suffix"])
def test_a_files_name_does_not_matter(tmp_path, name):
    np.testing.assert_array_equal(
        audio.read(written(tmp_path / "a.wav", SPEECH).rename(tmp_path / name)).samples, SPEECH
    )


def test_a_playlist_opens_no_other_file_or_address(tmp_path, server, monkeypatch):
    monkeypatch.chdir(tmp_path)
    other = encoded(tmp_path / "other.mp3", "libmp3lame")
    hls = "#EXTM3U\n#EXT-X-TARGETDURATION:9\n#EXTINF:9,\n{}\n#EXT-X-ENDLIST\n"
    lists = {
        "joined.wav": "ffconcat version 1.0\nfile other.mp3\n",
        "local.m3u8": hls.format(other),
        "remote.m3u8": hls.format(f"http://127.0.0.1:{server.server_port}/other.mp3"),
    }
    for name, text in lists.items():
        (tmp_path / name).write_text(text)
        with pytest.raises(InputError, match=f"{name} cannot be read as audio"):
            audio.read(tmp_path / name)
    assert not server.requests
    assert len(decode_audio("joined.wav")) and len(decode_audio("local.m3u8"))  # FFmpeg alone follows them


@pytest.mark.parametrize(
    ("rate", "channels", "subtype"),
    [(16_000, 1, "PCM_16"), (24_000, 1, "PCM_16"), (24_000, 1, "FLOAT"), (44_100, 2, "PCM_24"), (44_101, 1, "PCM_16")],
)
def test_whisper_gets_exactly_what_faster_whisper_decodes(tmp_path, rate, channels, subtype):
    path = written(tmp_path / "a.wav", noise(600_001, channels), rate, subtype)
    np.testing.assert_array_equal(audio.read_16_bit(path, 16_000).samples, decode_audio(str(path)))


@pytest.mark.parametrize("read", READERS)
def test_bad_files_are_refused_by_name(tmp_path, read):
    (tmp_path / "nothing.wav").touch()
    (tmp_path / "text.mp3").write_text("Internal Server Error\n" * 50)
    (tmp_path / "picture.wav").write_bytes(b"P5\n1 1\n255\n\0")
    written(tmp_path / "integer_scale.wav", SPEECH * 32768, subtype="FLOAT")
    written(tmp_path / "nan.wav", np.append(SPEECH, np.nan), subtype="FLOAT")
    written(tmp_path / "slow.wav", SPEECH[:100], 16)
    written(tmp_path / "long.wav", np.zeros(601_000), 1000)
    written(tmp_path / "long.aiff", np.zeros(601_000), 1000)
    causes = dict.fromkeys(["nothing.wav", "text.mp3", "picture.wav"], "cannot be read as audio")
    causes |= dict.fromkeys(["long.wav", "long.aiff"], "the limit is 600 s")
    causes |= {"integer_scale.wav": "full scale", "nan.wav": "NaN", "slow.wav": "rate 16", "absent": "does not exist"}
    for name, cause in causes.items():
        with pytest.raises(InputError, match=f"{name}.*{cause}"):
            read(tmp_path / name)


def test_a_file_with_no_samples_is_an_empty_clip(tmp_path):
    path = written(tmp_path / "empty.wav", SPEECH[:0])
    assert [len(read(path).samples) for read in READERS] == [0, 0, 0]
    assert audio.duration(path) == 0


@pytest.mark.parametrize(
    ("samples", "rate", "cause"),
    [
        (SPEECH * 127, RATE, "full scale"),
        (SPEECH + np.inf, RATE, "infinite"),
        (SPEECH[None], RATE, "one channel"),
        (SPEECH.astype(np.int16), RATE, "not int16"),
        ([0.0], RATE, "not list"),
        (SPEECH, 24, "rate 24"),
        (SPEECH, None, "rate None"),
        (np.zeros(601_000), 1000, "limit"),
    ],
)
def test_an_engines_waveform_is_checked(samples, rate, cause):
    with pytest.raises(InputError, match=f"^case 7 .*{cause}"):
        audio.check(Audio(samples, rate), "case 7")


def test_a_small_overshoot_is_accepted_and_clips(tmp_path):
    audio.check(clip := Audio(np.array([1.5, -1.5], np.float32), RATE), "a clip")
    (tmp_path / "a.wav").write_bytes(audio.encode_wav(clip))
    assert audio.read(tmp_path / "a.wav").samples.tolist() == [32767 / 32768, -1]


@pytest.mark.parametrize("source", [8000, 11_025, 22_050, 24_000, 44_100, 48_000])
def test_usual_rates_are_resampled_by_torchaudio(source):
    expected = Resample(source, 16_000)(torch.from_numpy(SPEECH))
    np.testing.assert_array_equal(audio.resample(Audio(SPEECH, source), 16_000).samples, expected)


@given(source=st.integers(40, 480).map(lambda n: 100 * n), length=st.integers(1, 3000))
def test_the_sparse_filter_is_torchaudios(source, length):
    clip = Audio(noise(length)[:, 0].astype(np.float32), source)
    expected = audio.resample(clip, 16_000).samples
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(audio, "_MAX_KERNEL", 0)
        np.testing.assert_allclose(audio.resample(clip, 16_000).samples, expected, atol=1e-4)


def test_an_odd_rate_needs_little_memory(monkeypatch):
    monkeypatch.delattr(audio, "_resampler")  # whose tensors tracemalloc would not see
    clip = Audio(resample_poly(SPEECH, 44_101, RATE), 44_101)
    tracemalloc.start()
    samples = audio.resample(clip, RATE).samples
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50e6
    assert np.corrcoef(samples[: len(SPEECH)], SPEECH)[0, 1] > 0.995
