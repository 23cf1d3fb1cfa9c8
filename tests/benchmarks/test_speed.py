"""`make benchmark`. Synthesis is timed by the code of `f5bench rtf`."""

import subprocess
import sys

import pytest

from f5bench.core import Sampling
from f5bench.core.settings.evaluation import Timing
from f5bench.core.settings.sampling import Sweep
from f5bench.evaluation import timing
from f5bench.model import catalog
from f5bench.results import stored
from f5bench.systems.flow import FlowSystem
from tests.results import made_up


@pytest.mark.parametrize("nfe", [4, 16])
def test_one_utterance(nfe, benchmark):
    speak = timing.trial(FlowSystem("f5_nano", catalog.find("f5_nano"), None, "auto", "auto"), Timing())
    stages = benchmark.pedantic(speak, (Sampling(nfe=nfe),), rounds=3, warmup_rounds=1)
    assert len(stages) == len(timing.STAGES)


def test_a_report_on_100_settings_by_2020_utterances(benchmark, tmp_path):
    sweep = Sweep(nfe=(4, 8, 16, 32, 64), sway=(-1, -0.8, -0.5, 0), cfg=(1, 1.5, 2, 2.5, 3)).settings()
    stored.save([made_up.result(sampling=one, sim=0.7 - 0.3 / one.nfe, cases=2020) for one in sweep], tmp_path, None)
    command = [sys.executable, "-m", "f5bench", "report", "--out", tmp_path]
    benchmark.pedantic(subprocess.run, (command,), {"check": True, "stdout": subprocess.DEVNULL}, rounds=1)
    assert len((tmp_path / "leaderboard.csv").read_text().splitlines()) == 101
