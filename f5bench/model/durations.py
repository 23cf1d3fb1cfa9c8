"""A duration predictor and aligner, which let a small model speak. They need the `letters` vocabulary.

The published models have neither. They learn the alignment implicitly, which takes thousands of GPU hours.
"""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torchaudio.functional import create_dct

from f5bench.model.layers import FILLER, TextEncoder, lengths_to_mask
from f5bench.model.text import LETTERS, PAUSE

SPACE_ID, PAUSE_ID = (LETTERS.index(token) + 1 for token in (" ", PAUSE))
STEPS_PER_FRAME = 2  # alignment steps in one frame; a token takes at least one
_CEPSTRA = 14
_FEATURES = 3 * _CEPSTRA
_WIDTH = 96
_SILENCE_GAIN = 10  # speeds up learning the silence model; otherwise the letters next to a pause absorb the pause


def length_regulator(tokens: Tensor, durations: Tensor, frames: int) -> Tensor:
    """Expand (batch, token, channel) to (batch, frame, channel). Tokens that share a frame are averaged by overlap."""
    ends = durations.cumsum(-1)[:, None]
    frame = torch.arange(frames, device=tokens.device)[:, None]
    overlap = torch.minimum(ends, frame + 1) - torch.maximum(ends - durations[:, None], frame)
    return overlap.clamp(min=0) @ tokens


def monotonic_alignment_search(scores: Tensor, step_counts: Tensor, token_counts: Tensor) -> Tensor:
    """The best monotonic path through (batch, step, token) `scores`, as token indices of shape (batch, step)."""
    table = scores.detach().transpose(0, 1).cpu().numpy()
    batch, size = table.shape[1:]
    total = np.full((batch, size + 1), -np.inf, np.float32)  # column 0 stands for "before the first token"
    total[:, 1] = table[0, :, 0]
    entered = np.zeros(table.shape, bool)
    for step in range(1, len(table)):
        np.greater(total[:, :-1], total[:, 1:], out=entered[step])
        total[:, 1:] = np.maximum(total[:, :-1], total[:, 1:]) + table[step]
    entered &= (np.arange(len(table))[:, None] < step_counts.cpu().numpy())[..., None]
    path = np.empty((batch, len(table)), np.int64)
    token, items = token_counts.cpu().numpy() - 1, np.arange(batch)
    for step in reversed(range(len(table))):
        path[:, step] = token
        token = token - entered[step, items, token]
    return torch.from_numpy(path).to(scores.device)


def cepstra(mel: Tensor, frames: Tensor) -> Tensor:
    """(batch, step, feature): mean-normalised cepstra, with their deltas and delta-deltas."""
    last = torch.minimum(torch.arange(mel.shape[1], device=mel.device), frames[:, None] - 1)
    x = mel.take_along_dim(last[..., None], 1) @ create_dct(_CEPSTRA, mel.shape[-1], "ortho").to(mel.device)
    x = x - (x * lengths_to_mask(frames, x.shape[1])[..., None]).sum(1, keepdim=True) / frames[:, None, None]
    x = x.mT * (torch.arange(1, _CEPSTRA + 1, device=mel.device)[:, None] / 6)  # to about unit variance
    x = F.interpolate(x, scale_factor=STEPS_PER_FRAME, mode="linear")
    wide = F.pad(x, (2, 2), mode="replicate")
    return torch.cat([x, wide[..., 3:-1] - wide[..., 1:-3], wide[..., 4:] - 2 * x + wide[..., :-4]], 1).mT


class DurationPredictor(nn.Module):
    """Predicts each token's duration, and a Gaussian over its cepstra that is used for alignment."""

    def __init__(self, vocabulary_size: int) -> None:
        super().__init__()
        self.encoder = TextEncoder(vocabulary_size, _WIDTH, 3, positions=False)
        self.sound = nn.Linear(_WIDTH, 2 * _FEATURES)
        self.length = nn.Linear(_WIDTH, 1)
        self.silence = nn.Parameter(torch.zeros(2 * _FEATURES))

    def forward(self, ids: Tensor) -> Tensor:
        """From (batch, token) ids to durations in frames, which are zero for padding."""
        mask = ids != FILLER
        return self.length(self.encoder(ids, mask))[..., 0].exp() * mask

    def scores(self, mel: Tensor, frames: Tensor, ids: Tensor) -> Tensor:
        """(batch, step, token): log-likelihoods. A pause or a space may match silence or its own Gaussian."""
        sounds = self.sound(self.encoder(ids, ids != FILLER))
        mean, log_precision = torch.cat([_SILENCE_GAIN * self.silence.expand(len(ids), 1, -1), sounds], 1).chunk(2, -1)
        log_precision = log_precision.clamp(max=4)
        precision = log_precision.exp()
        x = cepstra(mel, frames)
        constant = (log_precision - precision * mean.square()).sum(-1)[:, None] / 2
        coefficients = torch.cat([-precision / 2, precision * mean], -1)
        silence, own = torch.baddbmm(constant, torch.cat([x.square(), x], -1), coefficients.mT).tensor_split([1], -1)
        ids = ids[:, None]
        gaps = (ids == PAUSE_ID) | (ids == SPACE_ID)
        scores = torch.where(gaps & (silence > own), silence, own)
        any_gap = scores.masked_fill(~gaps, -torch.inf).amax(-1, keepdim=True)
        return torch.where(ids == PAUSE_ID, any_gap, scores)  # this stops a word from moving across a pause

    def loss(self, mel: Tensor, frames: Tensor, ids: Tensor, diagonal: float = 0.0) -> tuple[Tensor, Tensor]:
        """The alignment and duration loss, and the aligned (batch, token) durations, which sum to `frames`.

        `diagonal` is the weight of a prior that pulls the path to the diagonal, for the start of training.
        """
        token_mask = ids != FILLER
        counts, steps = token_mask.sum(-1), frames * STEPS_PER_FRAME
        scores = self.scores(mel, frames, ids)
        search = scores.detach()
        if diagonal:
            position = torch.arange(scores.shape[1], device=mel.device)[:, None] * (counts / steps)[:, None, None]
            search = search - diagonal * (position - torch.arange(ids.shape[1], device=mel.device)).square()
        path = monotonic_alignment_search(search, steps, counts)
        step_mask = lengths_to_mask(steps, path.shape[1])
        durations = torch.zeros(ids.shape, device=mel.device).scatter_add_(1, path, step_mask / STEPS_PER_FRAME)
        evenly_spread = token_mask * (frames / counts)[:, None]  # for a text so long that no path fits
        durations = torch.where((counts > steps)[:, None], evenly_spread, durations)
        ratio = durations[token_mask] / self(ids)[token_mask]
        deviance = (ratio - ratio.log() - 1).mean()  # the gamma deviance, which is smallest at the mean
        return 3 * deviance - scores.gather(2, path[..., None])[..., 0][step_mask].mean(), durations

    @torch.no_grad()
    def align(self, mel: Tensor, frames: Tensor, ids: Tensor) -> Tensor:
        return self.loss(mel, frames, ids)[1]

    @torch.no_grad()
    def infill_durations(self, mel: Tensor, infill_mask: Tensor, ids: Tensor) -> Tensor:
        """The (token,) durations of one clip, of which `infill_mask` marks the frames to generate.

        The unmasked frames are aligned first. The remaining tokens share each gap, in proportion to their predictions.
        """
        frames, masked = ids.new_tensor([len(mel)]), infill_mask.repeat_interleave(STEPS_PER_FRAME)
        scores = self.scores(torch.where(infill_mask[:, None], mel[~infill_mask].mean(0), mel)[None], frames, ids[None])
        scores = scores.masked_fill(masked[:, None], 0)  # any token fits a masked frame
        path = monotonic_alignment_search(scores, frames * STEPS_PER_FRAME, ids.new_tensor([len(ids)]))[0]
        durations, expected = torch.bincount(path[~masked], minlength=len(ids)) / STEPS_PER_FRAME, self(ids[None])[0]
        for start, end in F.pad(masked.int(), (1, 1)).diff().nonzero().view(-1, 2).tolist():
            inside = slice(int(path[start]), int(path[end - 1]) + 1)
            wanted = (expected[inside] - durations[inside]).clamp(min=0.1)
            durations[inside] += wanted / wanted.sum() * (end - start) / STEPS_PER_FRAME
        return durations
