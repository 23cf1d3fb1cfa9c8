import json
import time
from types import SimpleNamespace

import numpy as np
import pytest

import f5bench
from f5bench.core import audio
from f5bench.evaluation import synthesis
from tests.support import MINI, write_tone


class Hum:
    name, has_sampler = "hum | <b>", True

    def __init__(self, level=0.1):
        self.level, self.identity = level, {"level": str(level)}

    def speak(self, cases, sampling):
        samples = np.full(8000 * sampling.nfe, self.level, np.float32)
        return [f5bench.Audio(samples, 8000) for _ in cases]


class Length:
    name, judge, higher_is_better, needs_prompt, identity = "length", "clock", True, False, {"unit": "s"}

    def observe(self, clips):
        return [{"seconds": audio.duration(clip)} for clip in clips]

    def score(self, case, clip, prompt):
        return {"length": clip["seconds"]}


def test_python_gives_the_command_lines_figures(cli, nano):
    frame = f5bench.evaluate("mini", nano, nfe=np.array([1, 2]), limit=2, metrics="sim", out="python")
    rows = cli.json("eval", "--testset", "mini", "--model", nano, "--nfe", "1,2", "--limit", 2, "--metrics", "sim")
    assert list(frame.columns) == list(rows[0])
    assert frame.sim.tolist() == [row["sim"] for row in rows]


def test_a_users_own_system_and_metric(tmp_path):
    options = {"metrics": [Length()], "nfe": [1, 3], "limit": 2, "out": tmp_path}
    assert f5bench.evaluate("mini", Hum(), **options)["length"].tolist() == [1, 3]
    assert "| hum \\| \\<b\\> |" in (tmp_path / "leaderboard.md").read_text()
    rows = f5bench.evaluate("mini", Hum(), per_utterance=True, **options)
    assert rows[["nfe", "length"]].to_numpy().tolist() == [[1, 1], [1, 1], [3, 3], [3, 3]]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"nfes": 4}, "choose from .*nfe"),
        ({"model": [Hum(), Hum(0.2)]}, "name of its own"),
        ({"model": Hum(np.nan)}, "finite"),
        ({"model": Hum(20_000)}, "full scale"),
    ],
)
def test_bad_input_raises_one_kind_of_error(options, cause, tmp_path):
    with pytest.raises(f5bench.InputError, match=cause):
        f5bench.evaluate("mini", metrics=[Length()], limit=1, out=tmp_path, **options)


class Echo:
    """Slow on its first call. Its pitch follows the speaker's name."""

    name, identity, calls = "echo", {"kind": "flow"}, 0

    def speak(self, cases, sampling):
        self.calls += 1
        Clock.now += 100 if self.calls == 1 else 0.5
        return [f5bench.Audio(np.full(8000 * len(case.speaker), 0.1, np.float32), 8000) for case in cases]


class Clock:
    now = 0


def test_an_engine_is_timed_warm_with_no_settings_and_follows_the_speaker(tmp_path, monkeypatch):
    monkeypatch.setattr(synthesis, "time", SimpleNamespace(perf_counter=lambda: Clock.now, time=time.time))
    rows = []
    for speaker in ("a", "bb"):
        case = {"id": "a", "text": "Say this.", "prompt_audio": str(MINI / "john-0.flac"), "speaker": speaker}
        (tmp_path / "list.jsonl").write_text(json.dumps(case))
        rows.append(f5bench.evaluate(tmp_path / "list.jsonl", Echo(), metrics=[Length()], out=tmp_path).iloc[0])
    assert [(row["length"], row["rtf"], row["nfe"], row["sway"]) for row in rows] == [
        (1, 0.5, None, None),
        (2, 0.25, None, None),
    ]


def test_an_engine_may_write_each_clip_to_one_path_and_crash_on_a_case(tmp_path):
    class Writer:
        name, identity = "writer", {}

        def speak(self, cases, sampling):
            if cases[0].id.endswith("1"):
                raise ValueError("no such phoneme")
            return [write_tone(tmp_path / "scratch.wav", seconds=1 + int(cases[0].id[-1]))]

    class Forgiving(Length):
        def score_missing(self, case):
            return {"length": 0}

    options = {"metrics": [Forgiving()], "limit": 3, "out": tmp_path / "out", "per_utterance": True}
    with pytest.raises(ValueError, match="no such phoneme"):
        f5bench.evaluate("mini", Writer(), **options)
    assert f5bench.evaluate("mini", Writer(), allow_missing=True, **options)["length"].tolist() == [1, 0, 3]


@pytest.mark.parametrize("members", [{"name": "speed"}, {"score": lambda *_: {"length": 1, "text": "mine"}}])
def test_a_metric_cannot_take_the_name_of_another_column(members, tmp_path):
    with pytest.raises(f5bench.InputError, match="named"):
        f5bench.evaluate("mini", Hum(), metrics=[type("Mine", (Length,), members)()], limit=1, out=tmp_path)


def test_an_engine_may_reuse_its_buffer_and_a_metric_may_give_numpy_numbers(tmp_path):
    buffer = np.zeros(8000, np.float32)

    class Reusing:
        name, identity = "reusing", {}

        def speak(self, cases, sampling):
            buffer[:] = 0.125 * (1 + int(cases[0].id[-1]))
            return [f5bench.Audio(buffer, 8000)]

    class Level(Length):
        def observe(self, clips):
            return [{"seconds": audio.read(clip).samples.max()} for clip in clips]

    rows = f5bench.evaluate("mini", Reusing(), metrics=[Level()], limit=4, out=tmp_path, per_utterance=True)
    assert rows["length"].tolist() == [0.125, 0.25, 0.375, 0.5]


def test_earlier_rows_of_the_board_follow_a_change_to_a_users_score(tmp_path):
    class Longer(Length):
        def score(self, case, clip, prompt):
            return {"length": 1000 * clip["seconds"]}

    for name, metric in {"a": Length(), "b": Longer()}.items():
        f5bench.evaluate(
            "mini", type("Named", (Hum,), {"name": name})(), metrics=[metric], nfe=1, limit=2, out=tmp_path
        )
    assert [row["length"] for row in json.loads((tmp_path / "leaderboard.json").read_text())["rows"]] == [1000, 1000]
