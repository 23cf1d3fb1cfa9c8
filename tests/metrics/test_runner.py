import subprocess
import sys
import weakref

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from f5bench.core import InputError
from f5bench.core.settings.judges import Judges
from f5bench.metrics.dnsmos import Dnsmos
from f5bench.metrics.runner import in_batches
from f5bench.metrics.similarity import SpeakerSimilarity
from f5bench.metrics.wer import WordErrorRate
from tests.golden import inputs


def test_judges_leave_the_process_as_it_was(everything_published):
    code = """
import logging, random, sys, numpy, pathlib, torch
from f5bench import metrics
from f5bench.core.settings.judges import Judges

def state():
    generators = random.getstate(), numpy.random.get_state()[1].tolist(), torch.get_rng_state().tolist()
    tf32 = torch.backends.cuda.matmul.allow_tf32, torch.backends.cudnn.allow_tf32
    return *generators, tf32, torch.get_num_threads(), torch.is_grad_enabled(), logging.root.level

before = state()
for asked in (Judges(metrics=("wer", "sim", "utmos")), Judges(metrics=("sim",), speaker="ecapa_nano")):
    for judge in metrics.build(asked, "zh", "cpu"):
        judge.observe([pathlib.Path(sys.argv[1])])
        assert not (changed := [at for at, now in enumerate(state()) if now != before[at]]), (judge.judge, changed)
"""
    assert not subprocess.run([sys.executable, "-c", code, inputs.PROMPT], check=True, stdout=subprocess.PIPE).stdout


def test_release_frees_the_network_and_the_next_clip_loads_it_again(whisper):
    asr, speaker = (
        WordErrorRate(Judges(asr=str(whisper), protocol="f5"), "en", "cpu"),
        SpeakerSimilarity(Judges(speaker="ecapa_nano"), "en", "cpu"),
    )
    inner, network = asr._model.model.model, weakref.ref(speaker._model)
    before = speaker.observe([inputs.PROMPT])
    for judge in (asr, speaker, asr, Dnsmos(Judges(), "en", "cpu")):
        judge.release()
    assert not inner.model_is_loaded and network() is None
    assert speaker.observe([inputs.PROMPT]) == before
    assert asr._model.model.model.model_is_loaded


@pytest.mark.parametrize(
    "error", [torch.OutOfMemoryError(), MemoryError(), RuntimeError("CUDA failed with error out of memory")]
)
@given(count=st.integers(0, 20), size=st.integers(1, 16), room=st.integers(1, 16))
def test_a_batch_that_does_not_fit_is_halved_and_keeps_its_order(error, count, size, room):
    def judge(batch):
        if len(batch) > room or "too big" in batch:
            raise error
        return batch

    names = [str(number) for number in range(count)]
    assert in_batches(names, str, judge, size) == names
    with pytest.raises(InputError, match="too little memory to judge too big"):
        in_batches([*names, "too big", *names], str, judge, size)


def test_another_error_is_not_taken_for_a_lack_of_memory():
    with pytest.raises(RuntimeError, match="size"):
        in_batches([2, 3], torch.ones, torch.stack, 2)
