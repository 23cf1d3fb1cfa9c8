from itertools import combinations, pairwise

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from f5bench.core import Audio, audio
from f5bench.model import catalog, checkpoint, mel
from f5bench.model.durations import length_regulator, monotonic_alignment_search
from f5bench.model.text import letters
from tests.support import MINI


@given(st.integers(1, 4), st.integers(0, 4), st.integers(0, 1000))
def test_the_path_is_the_best_of_all(tokens, spare, seed):
    steps = tokens + spare
    scores = torch.randn(1, steps + 2, tokens + 1, generator=torch.Generator().manual_seed(seed))  # with padding
    path = monotonic_alignment_search(scores, torch.tensor([steps]), torch.tensor([tokens]))[0, :steps]
    totals = [
        sum(scores[0, start:end, token].sum() for token, (start, end) in enumerate(pairwise([0, *cuts, steps])))
        for cuts in combinations(range(1, steps), tokens - 1)
    ]
    assert scores[0, torch.arange(steps), path].sum().item() == pytest.approx(max(totals).item(), abs=1e-5)


def test_a_shared_frame_is_a_weighted_mean():
    expanded = length_regulator(torch.tensor([[[1.0], [5.0], [9.0]]]), torch.tensor([[1.25, 1.75, 0.0]]), 4)
    assert expanded.flatten().tolist() == [1, 4, 5, 0]


def test_the_bundled_aligner_finds_where_two_sentences_meet():
    found = catalog.find("f5_nano")
    first, second = (audio.read(MINI / f"john-prompt-{number}.flac") for number in (1, 0))
    joined = Audio(torch.cat([torch.from_numpy(clip.samples) for clip in (first, second)]).numpy(), first.rate)
    frames = mel.log_mel(joined, found.arch.mel, mel.level_gain(joined, found.arch.mel))
    said = "A warm wind came over the hills just before the sun went down."
    ids = found.vocabulary.ids(letters(f"{said} My brother keeps a small boat at the far end of the lake."))
    aligner = checkpoint.load(found).network.durations
    durations = aligner.align(frames[None], torch.tensor([len(frames)]), torch.tensor([ids]))[0]
    ends = durations.cumsum(0) / found.arch.mel.frames_per_second
    pause = len(letters(said)) - 1
    assert durations.sum() == len(frames)
    assert first.seconds - 0.5 < ends[pause - 1] < first.seconds < ends[pause] < first.seconds + 0.5
