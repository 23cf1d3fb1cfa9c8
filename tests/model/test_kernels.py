"""Every processor's route is taken here, whatever this one is."""

from itertools import product

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional as F

from f5bench.core import InputError, Sampling, devices, store
from f5bench.model import catalog, compiling, kernels
from f5bench.model.layers import Linear, lengths_to_mask
from f5bench.systems import runner
from f5bench.systems.flow import FlowSystem
from f5bench.testsets import mini
from tests.support import relative_error, speak

needs_x86 = pytest.mark.skipif(not devices.cpu_has("avx2"), reason="needs an x86 CPU")


@given(st.lists(st.integers(1, 70), min_size=1, max_size=3), st.integers(1, 3), st.sampled_from([1, 8]))
def test_bf16_attention_ignores_padding_and_keeps_large_scores(lengths, heads, size):
    seeded = torch.Generator().manual_seed(sum(lengths))
    qkv = torch.randn(3, len(lengths), max(lengths), heads, 64, generator=seeded).mul(size).bfloat16()
    with torch.no_grad():
        found = kernels.attend(tuple(qkv), lengths_to_mask(torch.tensor(lengths), max(lengths)))
    for item, length in enumerate(lengths):
        alone = F.scaled_dot_product_attention(*qkv[:, item, :length].transpose(1, 2).double())
        assert relative_error(found[item, :length].double(), alone.transpose(0, 1).flatten(1)) < 0.005


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_upcasting_gives_what_the_half_type_does(dtype, monkeypatch):
    monkeypatch.setattr(kernels, "UPCAST_DTYPES", (dtype,))
    seeded, multiplied = torch.Generator().manual_seed(0), []
    parts = [torch.randn(shape, generator=seeded).to(dtype) for shape in ((9, 128), (64, 128), (64,))]

    def multiply(*operands):
        multiplied.extend(operand.dtype for operand in operands)
        return F.linear(*operands)

    monkeypatch.setattr(kernels, "linear", multiply)
    layer = Linear(128, 64).to(dtype)
    layer.load_state_dict({"weight": parts[1], "bias": parts[2]})
    found = layer(parts[0])
    assert multiplied == [torch.float32] * 3
    torch.testing.assert_close(found, F.linear(*parts))


@torch.no_grad()
def test_gelu_is_the_tanh_form_at_every_size():
    x = torch.cat([torch.linspace(-12, 12, 999), torch.tensor([-1e20, 1e20])])
    torch.testing.assert_close(kernels.gelu(x), F.gelu(x, approximate="tanh"), atol=1e-6, rtol=1e-6)


@needs_x86
@pytest.mark.parametrize("variant", ["v1", "e2"])
def test_onednn_gives_the_same_mel(variant, tmp_path, monkeypatch):
    found = []
    for route in (False, True):
        monkeypatch.setattr(kernels, "ONEDNN_FP32", route)
        found.append(speak(variant, tmp_path, [[0, 1]]))
    assert relative_error(*found) < 1e-5


@needs_x86
def test_int8_beside_bf16_stays_near_fp32_and_has_its_own_fingerprint(tmp_path, monkeypatch):
    found, identities = [], []
    for has in (False, True):
        monkeypatch.setattr(devices, "has_bf16", lambda has=has: has)
        found.append(speak("v1", tmp_path, [[0, 1]], "int8"))
        identities.append(FlowSystem("x", catalog.find("f5_nano"), None, "int8", "cpu").identity)
    assert 0 < relative_error(*found) < 0.08
    assert relative_error(found[1], speak("v1", tmp_path, [[0, 1]])) < 0.08
    assert identities[0] != identities[1]


@needs_x86
def test_int8_has_a_fingerprint_for_each_width_of_its_weights(monkeypatch):
    identities = {}
    for bf16, vnni in product((False, True), repeat=2):
        monkeypatch.setattr(devices, "has_bf16", lambda has=bf16: has)
        monkeypatch.setattr(devices, "has_vnni", lambda has=vnni: has)
        identities[bf16, vnni] = FlowSystem("x", catalog.find("f5_nano"), None, "int8", "cpu").identity
    assert len({store.fingerprint(identity) for identity in identities.values()}) == 4
    assert "weight_bits" not in identities[False, False] | identities[True, True]  # so their stored clips are reused


@needs_x86
def test_compiled_blocks_give_the_same_mel_at_any_length(tmp_path):
    batches = [[0, 1], [2]]
    compiled = speak("v0", tmp_path, batches, "int8", compiled=True)
    assert 0 < relative_error(compiled, speak("v0", tmp_path, batches, "int8")) < 0.03


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("variant", ["v1", "e2"])
@pytest.mark.parametrize(("precision", "bound"), [("fp32", 1e-4), ("fp16", 0.005)])
@pytest.mark.parametrize("compiled", [False, True])
def test_a_gpu_gives_the_cpus_mel(variant, precision, bound, compiled, tmp_path):
    found = speak(variant, tmp_path, [[0, 1], [2]], precision, compiled=compiled, device="cuda")
    assert relative_error(found.cpu(), speak(variant, tmp_path, [[0, 1], [2]])) < bound


def test_only_a_long_run_is_compiled_and_a_machine_that_cannot_compile_runs_it(monkeypatch):
    monkeypatch.setattr(runner, "_LEAST_COMPILED_WIDTH", 1)
    tries, cases = [], mini(None).cases

    def without_a_compiler(*_):
        tries.append(True)
        raise RuntimeError("No working C++ compiler found")

    real = torch.compile
    monkeypatch.setattr(compiling.torch, "compile", lambda *a, **k: real(*a, **k, backend=without_a_compiler))
    system = FlowSystem("f5_nano", catalog.find("f5_nano"), None, "bf16", "cpu")
    system.get_ready(cases, Sampling(nfe=4))
    assert not tries
    system.get_ready(cases, Sampling(nfe=1024))
    assert tries
    assert next(system.speak_batches([cases[:1]], Sampling(nfe=1)))[0].seconds > 1
    with pytest.raises(InputError, match=r"No working C\+\+ compiler"):
        FlowSystem("f5_nano", catalog.find("f5_nano"), None, "bf16", "cpu", "always").get_ready(
            cases[:1], Sampling(nfe=1)
        )
