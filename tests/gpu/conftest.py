import pytest
import torch._dynamo  # at import it looks at torch.cuda, which must still be the real one
import torch.nn.attention.varlen  # noqa: F401

from tests.gpu.device import StandInGpu


@pytest.fixture
def gpu(monkeypatch):
    """One stand-in GPU. A fault that the test leaves in `gpu.faults` fails it."""
    with StandInGpu().installed(monkeypatch) as device:
        yield device
    assert not device.faults
