import math
from itertools import pairwise

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from f5bench.core import InputError, Sampling, audio, devices
from f5bench.core.settings.sampling import EPSS_POINTS, MAX_SWAY, SOLVER_STAGES
from f5bench.model import checkpoint, flow, mel, solvers
from f5bench.model.arch import ARCHITECTURES
from f5bench.model.backbone import Conditioning
from f5bench.model.layers import Dropout
from f5bench.model.synthesiser import Synthesiser, seeded_noise
from f5bench.model.vocoders import GriffinLim
from f5bench.systems.vocoding import NUMERICS_REVISION
from tests.golden import inputs
from tests.support import MINI, TINY, VOCABULARY, relative_error, speak

CPU = torch.device("cpu")
# For each numerics revision: the mean, deviation and mean step of a sampled mel, then Griffin-Lim's error.
NUMERICS = {1: ([0.11473, 1.847, 1.37874], 0.04138)}


@pytest.mark.parametrize("variant", TINY)
def test_a_batch_of_unequal_lengths_equals_one_at_a_time(variant, tmp_path):
    assert relative_error(speak(variant, tmp_path, [[0, 1, 2]]), speak(variant, tmp_path, [[0], [1], [2]])) < 1e-4


@pytest.mark.parametrize("variant", ["v0", "e2"])
@pytest.mark.parametrize(("precision", "bound"), [("fp16", 0.005), ("bf16", 0.03), ("int8", 0.08)])
def test_lower_precisions_stay_near_fp32_and_keep_its_state(variant, precision, bound, tmp_path):
    if precision == "int8" and not devices.cpu_has("avx2"):
        pytest.skip("int8 needs AVX2")
    lowered = speak(variant, tmp_path, [[0, 1]], precision)
    assert lowered.dtype == torch.float32
    assert 1e-5 < relative_error(lowered, speak(variant, tmp_path, [[0, 1]])) < bound


@pytest.mark.parametrize("precision", ["fp16", "bf16"])
def test_half_precision_leaves_the_grid_and_the_rotary_angles_in_fp32(precision):
    network, times = checkpoint.build(TINY["v1"], 5), []
    exact = network.rotary.freqs_cis(3000)
    model = Synthesiser(network, VOCABULARY, CPU, precision)
    assert torch.equal(network.rotary.freqs_cis(3000), exact)
    network.time.register_forward_pre_hook(lambda _, inputs: times.append(inputs[0]))
    flow.sample(
        model.network,
        Conditioning.collate([torch.zeros(4, 100)], [torch.ones(2).long()]),
        torch.zeros(1, 4, 100),
        Sampling(),
    )
    assert times[0].tolist() == pytest.approx(Sampling().grid[:-1], rel=1e-6)


def test_numerics_revision(tmp_path):
    """If this fails after a wanted change, raise NUMERICS_REVISION and add its figures, so stored clips are remade."""
    figures, vocoder_error = NUMERICS[NUMERICS_REVISION]
    sampled = speak("nano", tmp_path, [[0, 1, 2]])
    found = [sampled.mean().item(), sampled.std().item(), sampled.diff(dim=0).abs().mean().item()]
    spec = TINY["nano"].mel
    frames = mel.log_mel(audio.read(inputs.PROMPT), spec)
    error = (mel.log_mel(GriffinLim(spec, CPU)(frames), spec) - frames).abs().mean().item()
    assert found == pytest.approx(figures, abs=2e-4), (found, error)
    assert error == pytest.approx(vocoder_error, rel=0.05)


@pytest.mark.parametrize(("solver", "order"), [("euler", 1), ("midpoint", 2), ("heun3", 3), ("rk4", 4)])
def test_each_solver_has_its_order(solver, order):
    def error(steps):
        end = solvers.integrate(
            lambda x, t: 3 * x, torch.ones((), dtype=torch.float64), Sampling(nfe=steps, sway=0, solver=solver)
        )
        return abs(end.item() - math.exp(3))

    assert math.log2(error(16) / error(32)) == pytest.approx(order, abs=0.25)


@given(st.integers(1, 128), st.floats(-1, MAX_SWAY - 1e-3), st.sampled_from(list(SOLVER_STAGES)))
def test_the_grid_rises_from_0_to_1(nfe, sway, solver):
    sampling = Sampling(nfe=nfe, sway=sway, solver=solver)
    grid = torch.tensor(sampling.grid).tolist()
    assert (grid[0], grid[-1], len(grid)) == (0, 1, nfe + 1)
    assert all(earlier < later for earlier, later in pairwise(grid))
    assert len(solvers.evaluation_times(sampling)) == sampling.evaluations


def test_the_pruned_grid_is_used_only_when_asked_for():
    assert Sampling(nfe=16, sway=0).grid == [step / 16 for step in range(17)]
    assert all(len(Sampling(nfe=nfe, schedule="epss").grid) == nfe + 1 for nfe in EPSS_POINTS)


@pytest.mark.parametrize(
    "bad", [{"sway": -1.01}, {"sway": 1.8}, {"sway": math.nan}, {"nfe": 0}, {"schedule": "epss"}, {"solver": "eular"}]
)
def test_bad_sampling_is_refused(bad):
    with pytest.raises(InputError, match=next(iter(bad))):
        Sampling(**bad)


def test_noise_follows_the_seed_and_the_case_alone():
    first = seeded_noise(0, "a", 20, 4)
    torch.manual_seed(123)
    assert torch.equal(first, seeded_noise(0, "a", 20, 4))
    assert not torch.equal(first, seeded_noise(1, "a", 20, 4))
    assert not torch.equal(first, seeded_noise(0, "b", 20, 4))


@pytest.mark.parametrize("arch", ["f5_nano", "F5TTS_v1_Base"])
def test_griffin_lim_returns_the_mel_and_the_level(arch):
    spec, clip = ARCHITECTURES[arch].mel, audio.read(MINI / "cori-0.flac")
    gain = mel.level_gain(clip, spec)
    frames = mel.log_mel(clip, spec, gain)
    heard = GriffinLim(spec, CPU)(frames, gain)
    assert audio.rms(heard) == pytest.approx(audio.rms(clip), rel=0.2)
    loud = frames > frames.median()
    assert (mel.log_mel(heard, spec, gain) - frames)[loud].abs().mean() * spec.spread < 0.25


def test_a_single_frame_can_be_vocoded():
    clip = GriffinLim(ARCHITECTURES["F5TTS_Base"].mel, CPU)(torch.zeros(1, 100))
    assert len(clip.samples) > 0
    assert np.isfinite(clip.samples).all()


def test_dropout_keeps_its_share_and_the_mean():
    torch.manual_seed(0)
    dropped = Dropout(0.1)(torch.ones(999, 201))
    assert [float((dropped[:, at::4] == 0).float().mean()) for at in range(4)] == pytest.approx([0.1] * 4, abs=0.005)
    assert float(dropped.mean()) == pytest.approx(1, abs=0.005)
    assert Dropout(0.1).eval()(dropped) is dropped
