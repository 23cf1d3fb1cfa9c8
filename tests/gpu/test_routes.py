"""The fast routes give the plain route's result, and one that does not is never taken."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from f5bench.core import Sampling
from f5bench.core.settings.sampling import SOLVER_STAGES
from f5bench.model import checkpoint, compiling, flow, kernels, layers
from f5bench.model.backbone import Conditioning
from f5bench.model.flow import Route
from f5bench.model.synthesiser import Synthesiser
from tests.gpu.device import CUDA, Graph
from tests.model import test_options
from tests.support import TINY, relative_error, speak, tiny_checkpoint

FASTEST = Route(packed=True, compiled=True, graphs=True)


def load(variant, folder, precision):
    info = tiny_checkpoint(variant, folder)
    return Synthesiser(checkpoint.load(info).network, info.vocabulary, CUDA, precision)


def solve(model, sampling, route):
    """The real frames of a batch of unequal lengths."""
    seeded, sizes = torch.Generator().manual_seed(0), (40, 24, 32)
    ids = [torch.randint(1, 20, (size // 4,), generator=seeded) for size in sizes]
    durations = [torch.full(item.shape, 4.0) for item in ids if model.arch.durations]
    batch = Conditioning.collate(
        [torch.randn(size, model.arch.mel.bands, generator=seeded) for size in sizes], ids, durations
    )
    noise = torch.randn(batch.mel.shape, generator=seeded).to(CUDA)
    mels = flow.sample(model.network, batch.to(CUDA), noise, sampling, route).cpu()
    return torch.cat([mel[:size] for mel, size in zip(mels, sizes, strict=True)])


@given(rows=st.lists(st.lists(st.booleans(), min_size=9, max_size=9).filter(any), min_size=1, max_size=4))
def test_packed_attention_equals_masked_attention_for_any_mask(gpu, rows):
    gpu.flash_types = (torch.float32,)
    mask = torch.tensor(rows, device=CUDA)
    qkv = torch.randn(*mask.shape, 3, 2, 64, generator=torch.Generator().manual_seed(0)).to(CUDA).unbind(2)
    assert (
        relative_error(kernels.attend(qkv, kernels.Packing.from_mask(mask))[mask], kernels.attend(qkv, mask)[mask])
        < 1e-5
    )


@pytest.mark.parametrize("variant", TINY)
@pytest.mark.parametrize("solver", SOLVER_STAGES)
def test_every_route_gives_the_masked_result_in_fp32_and_no_solve_waits(solver, variant, gpu, tmp_path):
    gpu.flash_types = (torch.float32,)
    model, sampling = load(variant, tmp_path, "fp32"), Sampling(nfe=-(-8 // SOLVER_STAGES[solver]), solver=solver)
    masked = solve(model, sampling, Route())
    assert not gpu.packed_calls
    for route in (Route(packed=True), FASTEST):
        assert relative_error(solve(model, sampling, route), masked) < 1e-4
    assert (gpu.solves, gpu.graphs, gpu.packed_calls > 0, gpu.compiled_calls > 0) == (3, 1, True, True)


@pytest.mark.parametrize("variant", TINY)
@pytest.mark.parametrize(("precision", "bound"), [("fp32", 1e-4), ("fp16", 0.005), ("bf16", 0.03)])
def test_a_gpu_gives_the_cpus_mel_by_its_default_route(variant, precision, bound, gpu, tmp_path, caplog):
    found = speak(variant, tmp_path, [[0, 1]], precision, device="cuda").cpu()
    assert relative_error(found, speak(variant, tmp_path, [[0, 1]])) < bound
    assert (gpu.packed_calls > 0, caplog.text) == (precision != "fp32", "")


def test_a_card_without_flash_attention_takes_the_plain_route(gpu, tmp_path):
    gpu.capability = (7, 5)
    speak("v1", tmp_path, [[0, 1]], "fp16", device="cuda")
    assert (gpu.solves, gpu.packed_calls) == (1, 0)


def test_a_graph_is_recorded_only_for_a_small_batch_with_enough_steps(gpu, tmp_path, monkeypatch):
    model = load("v1", tmp_path, "fp32")
    solve(model, Sampling(nfe=4), Route(graphs=True))
    monkeypatch.setattr(flow, "_MAX_GRAPH_FRAMES", 200)
    solve(model, Sampling(nfe=8), Route(graphs=True))
    assert gpu.graphs == 0
    solve(model, Sampling(nfe=8, cfg=0), Route(graphs=True))
    assert gpu.graphs == 1


def refuse(*_, **__):
    raise RuntimeError("no kernel image is available")


def unpadded(mask, original=kernels.Packing.from_mask):
    return original(torch.ones_like(mask))


WRONG = {
    "nothing": (None, FASTEST),
    "attends to padding": ((kernels.Packing, "from_mask", unpadded), Route(compiled=True, graphs=True)),
    "no packed kernel": ((kernels.Packing, "attend", refuse), Route(compiled=True, graphs=True)),
    "compiles to NaN": ((layers, "_apply_rope", lambda pairs, _: pairs * torch.nan), Route(packed=True, graphs=True)),
    "compiles wrongly": ((layers, "_apply_rope", lambda pairs, _: pairs), Route(packed=True, graphs=True)),
    "no compiler": ((torch, "compile", refuse), Route(packed=True, graphs=True)),
    "replays nothing": ((Graph, "replay", lambda _: None), Route(packed=True, compiled=True)),
}


@pytest.mark.parametrize("fault", WRONG)
def test_a_wrong_fast_route_is_left_out(fault, gpu, tmp_path, monkeypatch, caplog):
    planted, expected = WRONG[fault]
    if planted:
        monkeypatch.setattr(*planted)
    model = load("v1", tmp_path, "bf16")  # whose rounding hides the most
    model.choose_route(compiled=True)
    assert model.route == expected
    assert ("a slower route is taken" in caplog.text) == bool(planted)
    solves = gpu.solves
    model.choose_route(compiled=True)
    assert (model.route, gpu.solves) == (expected, solves)


def test_a_compiler_that_was_demanded_must_work(gpu, tmp_path, monkeypatch):
    def no_compiler(*_):
        raise torch._dynamo.exc.TorchDynamoException("Triton is missing")

    monkeypatch.setattr(torch, "compile", lambda *_, **__: no_compiler)
    with pytest.raises(compiling.CompileError, match="Triton is missing"):
        load("v1", tmp_path, "fp32").choose_route(compiled=True, must_compile=True)


@pytest.mark.parametrize("number", range(9))
def test_every_route_runs_upstreams_other_options(number, gpu, tmp_path):
    gpu.flash_types = (torch.float32,)
    info = test_options.described(number, tmp_path)
    model, sampling = Synthesiser(checkpoint.load(info).network, info.vocabulary, CUDA), Sampling(nfe=8)
    assert relative_error(solve(model, sampling, FASTEST), solve(model, sampling, Route())) < 1e-4
    assert gpu.packed_calls
    assert gpu.compiled_calls
