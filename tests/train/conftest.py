import pytest

from tests.support import write_corpus


@pytest.fixture
def train(nano, tmp_path):
    """The words of a short fine-tune."""
    options = ("--init", nano, "--batch-frames", 80, "--lr", 1e-3, "--sample-nfe", 0, "--precision", "fp32")
    return [str(word) for word in ("train", "--data", write_corpus(tmp_path / "corpus"), *options, "--out", "run")]
