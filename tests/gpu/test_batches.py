"""A run's batches on the stand-in GPU, where reading and vocoding overlap the solve."""

import threading
from dataclasses import replace

import numpy as np
import pytest
import torch

from f5bench.core import Audio, InputError, Sampling
from f5bench.model import catalog
from f5bench.model.synthesiser import Synthesiser
from f5bench.model.vocoders import GriffinLim, Vocoder
from f5bench.systems import runner
from f5bench.systems.flow import FlowSystem
from f5bench.testsets import mini

CASES = [replace(case, text=case.text[:20]) for case in mini(None).cases[:4]]
BATCHES = [CASES[:2], CASES[2:3], CASES[3:]]
STEP = Sampling(nfe=1)


@pytest.fixture
def build(nano, gpu, monkeypatch):
    monkeypatch.setattr(GriffinLim, "ITERATIONS", 1)
    return lambda device="cuda": FlowSystem("nano", catalog.find(str(nano)), None, "fp32", device)


def test_the_next_batch_is_solved_while_this_one_is_vocoded(build, monkeypatch):
    system, second_began, first_vocoded, solves = build(), threading.Event(), threading.Event(), []
    expected = [system.render(dict(system._read(batch, STEP)), STEP) for batch in BATCHES]

    def generate(*arguments, original=Synthesiser.generate):
        solves.append(torch.backends.cudnn.allow_tf32)
        if len(solves) == 2:
            second_began.set()
            assert first_vocoded.wait(60)
        return original(*arguments)

    def vocode(*arguments, original=Vocoder.__call__):
        assert second_began.wait(60)
        first_vocoded.set()
        return original(*arguments)

    monkeypatch.setattr(Synthesiser, "generate", generate)
    monkeypatch.setattr(Vocoder, "__call__", vocode)
    for found, alone in zip(system.speak_batches(BATCHES, STEP), expected, strict=True):
        assert all(np.array_equal(a.samples, b.samples) for a, b in zip(found, alone, strict=True))
    assert solves == [False] * 3


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize("fault", ["NaN", "too little memory"])
def test_a_case_that_fails_blocks_no_other(fault, device, build, monkeypatch):
    def noise(model, item, seed, key, original=Synthesiser.noise):
        if key == shortest and fault != "NaN":
            raise torch.OutOfMemoryError
        return original(model, item, seed, key) * (torch.nan if key == shortest else 1)

    system = build(device)
    shortest = system.plan(CASES, STEP)[-1][-1].id
    monkeypatch.setattr(Synthesiser, "noise", noise)
    system.get_ready(CASES, STEP, [])
    [outcomes] = system.speak_batches([CASES], STEP)
    assert [isinstance(outcome, Audio) for outcome in outcomes] == [case.id != shortest for case in CASES]
    assert any(fault in str(outcome) and shortest in str(outcome) for outcome in outcomes)
    with pytest.raises(InputError, match=fault):
        system.get_ready([case for case in CASES if case.id == shortest], STEP)


def test_a_vocoder_that_does_not_fit_beside_a_solve_runs_between_solves(build, monkeypatch):
    def vocode(*arguments, original=Vocoder.__call__):
        if threading.current_thread() is threading.main_thread():
            raise torch.OutOfMemoryError
        return original(*arguments)

    monkeypatch.setattr(Vocoder, "__call__", vocode)
    assert [[type(clip) for clip in clips] for clips in build().speak_batches(BATCHES[1:], STEP)] == [[Audio]] * 2


def test_no_setting_meets_a_shape_for_the_first_time_inside_its_timer(build, monkeypatch):
    system, shapes = build(), []

    def generate(model, items, noises, sampling, original=Synthesiser.generate):
        shapes.append((sampling.cfg > 0, *(item.frames for item in items)))
        return original(model, items, noises, sampling)

    monkeypatch.setattr(Synthesiser, "generate", generate)
    for sampling in (STEP, Sampling(nfe=1, cfg=0), Sampling(nfe=1, speed=2)):
        system.get_ready(CASES[:2], sampling)
        met = set(shapes)
        list(system.speak_batches(system.plan(CASES[:2], sampling), sampling))
        assert set(shapes) == met
    shapes.clear()
    system.get_ready(CASES[:2], Sampling(nfe=2))
    assert len(shapes) == 1  # the shortest case alone, since these batches are known


def test_a_long_run_is_compiled_whatever_came_before_it(build, gpu, monkeypatch):
    monkeypatch.setattr(runner, "_LEAST_COMPILED_WIDTH", 1)
    monkeypatch.setitem(runner._WORTH_COMPILING, "cuda", 1e7)
    system, machines = build(), []
    for nfe in (1, 256, 1):
        system.get_ready(CASES[:1], Sampling(nfe=nfe))
        machines.append(system.machine.removeprefix("Stand-in GPU, "))
    assert (machines, gpu.graphs) == (["plain route", "compiled", "plain route"], 0)


def test_release_frees_the_device_after_an_abandoned_run(build, gpu):
    system = build()
    next(system.speak_batches(BATCHES, STEP))
    assert gpu.resident() == ["DiT"]
    system.release()
    assert (gpu.resident(), gpu.emptied) == ([], 1)
