import numpy as np
import pytest

import f5bench
from f5bench import audio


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
    ],
)
def test_bad_input_raises_one_kind_of_error(options, cause, tmp_path):
    with pytest.raises(f5bench.InputError, match=cause):
        f5bench.evaluate("mini", metrics=[Length()], limit=1, out=tmp_path, **options)
