"""From a prompt and a text to mel frames."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

from f5bench.core import Audio, InputError, Sampling, devices, store
from f5bench.model import flow, mel, precision, prompting
from f5bench.model.backbone import Backbone, Conditioning
from f5bench.model.durations import PAUSE_ID, STEPS_PER_FRAME
from f5bench.model.routes import RouteSelector
from f5bench.model.text import Vocabulary

_PACE_LIMITS = (0.8, 1.3)  # how far the prompt's pace may shrink or stretch predicted durations
_OPENING_SECONDS = 0.15  # of silence, before the first word


@dataclass(frozen=True)
class Prompt:
    mel: Tensor  # (frame, band)
    text: str
    gain: float  # the factor that was applied to its volume


@dataclass(frozen=True)
class Utterance:
    prompt: Prompt
    ids: Tensor  # (token,); the prompt's text, then the new text
    frames: int  # the prompt's frames plus those to generate
    durations: Tensor | None = None  # (token,)


def seeded_noise(seed: int, key: str, frames: int, bands: int) -> Tensor:
    """Gaussian noise of shape (frame, band). It depends on the seed and the key, and not on the batch or device."""
    return torch.randn(frames, bands, generator=torch.Generator().manual_seed(int(store.fingerprint(seed, key), 16)))


class Synthesiser:
    """Generates mel frames with `network`, which it converts to `dtype` and moves to `device` in place.

    Example:
        item = model.utterance(model.prompt(clip, "What the clip says."), "Something new.")
        [frames] = model.generate([item], [model.noise(item, seed=0, key="a")], Sampling(nfe=16))
    """

    def __init__(self, network: Backbone, vocabulary: Vocabulary, device: torch.device, dtype: str = "fp32") -> None:
        precision.convert(network, dtype)
        self.network, self.vocabulary, self.device = network.to(device).eval(), vocabulary, device
        self.arch = network.arch
        self.route, self._routes = flow.PLAIN, RouteSelector(self.network, device, dtype)

    def choose_route(self, *, compiled: bool, graphs: bool = True, must_compile: bool = False) -> None:
        """Turn on speed-ups. On a GPU, each one is first checked against the plain result."""
        self.route = self._routes.fastest(compiled=compiled, graphs=graphs, must_compile=must_compile)

    def prompt(self, clip: Audio, text: str) -> Prompt:
        gain = mel.level_gain(clip, self.arch.mel)
        return Prompt(mel.log_mel(clip, self.arch.mel, gain), text, gain)

    def utterance(self, prompt: Prompt, text: str, speed: float = 1.0, new_frames: int | None = None) -> Utterance:
        """Tokenise `text` and choose its length, which is `new_frames` or else follows the prompt's speaking rate."""
        if self.arch.durations:
            with devices.true_fp32():
                return self._with_durations(prompt, text, speed, new_frames)
        ids = torch.tensor(self.vocabulary.ids(prompting.tokens(prompt.text, text, self.arch)))
        start = len(prompt.mel)
        frames = start + new_frames if new_frames else prompting.total_frames(start, prompt.text, text, speed)
        return Utterance(prompt, ids, max(frames, len(ids) + 1, start + 1))

    def _encode(self, text: str) -> Tensor:
        return torch.tensor(self.vocabulary.encode(text, self.arch.tokeniser), device=self.device)

    @torch.inference_mode()
    def _with_durations(self, prompt: Prompt, text: str, speed: float, new_frames: int | None) -> Utterance:
        predictor, prompt_ids, text_ids = self.network.durations, self._encode(prompt.text), self._encode(text)
        assert predictor is not None
        frames = prompt_ids.new_tensor([len(prompt.mel)])
        aligned = predictor.align(prompt.mel[None].to(self.device), frames, prompt_ids[None])[0]
        letters = prompt_ids > PAUSE_ID
        pace = (1 + aligned[letters].sum()) / (1 + predictor(prompt_ids[None])[0, letters].sum())
        predicted = predictor(text_ids[None])[0] * pace.clamp(*_PACE_LIMITS) / speed
        predicted[0] = _OPENING_SECONDS * self.arch.mel.frames_per_second
        new_frames = new_frames or math.ceil(predicted.sum())
        predicted *= new_frames / predicted.sum()
        aligned[-1] += predicted[0]  # the prompt's last pause and the new text's first pause become one token
        ids, durations = torch.cat([prompt_ids, text_ids[1:]]), torch.cat([aligned, predicted[1:]])
        return Utterance(prompt, ids.cpu(), len(prompt.mel) + new_frames, durations.cpu())

    def generate(self, utterances: Sequence[Utterance], noises: Sequence[Tensor], sampling: Sampling) -> list[Tensor]:
        """The (frame, band) mel that follows each prompt. Batching changes the results only by rounding."""
        cond = Conditioning.collate(
            [F.pad(item.prompt.mel, (0, 0, 0, item.frames - len(item.prompt.mel))) for item in utterances],
            [item.ids for item in utterances],
            [item.durations for item in utterances if item.durations is not None],
        )
        mels = self._solve(cond, pad_sequence(list(noises), batch_first=True), sampling)
        return [whole[len(item.prompt.mel) : item.frames] for whole, item in zip(mels, utterances, strict=True)]

    def infill(self, whole: Prompt, infill_mask: Tensor, sampling: Sampling) -> Tensor:
        """Regenerate the frames of `whole.mel` that the (frame,) `infill_mask` marks, so that it says `whole.text`."""
        ids = self._encode(whole.text)
        if len(ids) >= len(infill_mask) * (STEPS_PER_FRAME if self.arch.durations else 1):
            raise InputError("the new text is too long for the recording")
        mel, infill_mask = whole.mel.to(self.device), infill_mask.to(self.device)
        predictor = self.network.durations
        durations = [] if predictor is None else [predictor.infill_durations(mel, infill_mask, ids).cpu()]
        cond = Conditioning.collate([mel * ~infill_mask[:, None]], [ids.cpu()], durations)
        generated = self._solve(cond, seeded_noise(sampling.seed, "edit", *mel.shape)[None], sampling)[0]
        return torch.where(infill_mask[:, None], generated, mel)

    def _solve(self, cond: Conditioning, noise: Tensor, sampling: Sampling) -> Tensor:
        with devices.true_fp32():
            return flow.sample(self.network, cond.to(self.device), noise.to(self.device), sampling, self.route)

    def noise(self, utterance: Utterance, seed: int, key: str) -> Tensor:
        return seeded_noise(seed, key, utterance.frames, self.arch.mel.bands)
