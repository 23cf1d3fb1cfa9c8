"""`make benchmark`. These time the code that `f5bench rtf` times."""

import pytest

from f5bench import timing
from f5bench.config.evaluation import Timing
from f5bench.core import Sampling
from f5bench.model import card
from f5bench.systems.flow import FlowSystem


@pytest.mark.parametrize("nfe", [4, 16])
def test_one_utterance(nfe, benchmark):
    speak = timing.trial(FlowSystem("f5_nano", card.find("f5_nano"), None, "auto", "auto"), Timing())
    stages = benchmark.pedantic(speak, (Sampling(nfe),), rounds=3, warmup_rounds=1)
    assert len(stages) == len(timing.STAGES)
