"""Planted faults, to show that the stand-in can fail."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch.nn import functional as F

from f5bench.model import dit, kernels
from tests.gpu.device import DeviceFault
from tests.support import speak

PLANTED = {
    "mixed devices": lambda x: x + torch.ones(x.shape[-1]),
    "numpy": lambda x: x.numpy(),
    "inside a solve: __bool__": lambda x: bool(x.isfinite().all()),
    "inside a solve: __getitem__": lambda x: x[x > 0],
    "inside a solve: a copy between": lambda x: x.cpu(),
    "inside a solve: a copy from the host": lambda x: x.new_tensor([1.0]),
    "CPU generator": lambda x: torch.randn(3, device=x.device, generator=torch.Generator()),
    "wrong dtype: CUDA has no matmul": lambda x: x.long() @ x.long().mT,
    "wrong dtype: FlashAttention": lambda x: kernels.Packing(x.new_zeros(2).int(), None).attend((x[..., None],) * 3),
    "plan for each shape": lambda x: F.scaled_dot_product_attention(*[x[None].half()] * 3),
}


@pytest.mark.parametrize("fault", PLANTED)
def test_a_fault_in_a_block_is_found_in_a_background_thread_too(fault, gpu, tmp_path, monkeypatch):
    monkeypatch.setattr(dit.Block, "forward", lambda block, x, *_: PLANTED[fault](x))
    with ThreadPoolExecutor(1) as pool, pytest.raises(DeviceFault, match=fault):
        pool.submit(speak, "v1", tmp_path, [[0]], device="cuda").result()
    assert fault in gpu.faults.pop()


def test_it_knows_which_networks_are_on_it(gpu):
    first, second = torch.nn.Linear(2, 2).to("cuda"), torch.nn.LayerNorm(2).to("cuda")
    assert gpu.resident() == ["LayerNorm", "Linear"]
    first.to("cpu")
    assert gpu.resident() == ["LayerNorm"]
    del second
    assert gpu.resident() == []
    assert ["LayerNorm", "Linear"] in gpu.together
