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
from f5bench.model.durations import PAUSE_ID, STEPS_PER_FRAME, DurationPredictor
from f5bench.model.routes import RouteSelector
from f5bench.model.text import TOKENISERS, Vocabulary

_PACE_LIMITS = (0.8, 1.3)  # how far the prompt's pace may shrink or stretch predicted durations
_OPENING_SECONDS = 0.15  # of silence, before the first word


@dataclass(frozen=True)
class Prompt:
    mel: Tensor
    text: str
    gain: float  # by which it was levelled


@dataclass(frozen=True)
class Utterance:
    """A prompt followed by the frames to fill."""

    prompt: Prompt
    ids: Tensor
    frames: int
    durations: Tensor | None = None


def seeded_noise(seed: int, key: str, frames: int, bands: int) -> Tensor:
    """The same in any order, batch or process, and on any device."""
    return torch.randn(frames, bands, generator=torch.Generator().manual_seed(int(store.fingerprint(seed, key), 16)))


class Synthesiser:
    def __init__(self, network: Backbone, vocabulary: Vocabulary, device: torch.device, dtype: str = "fp32") -> None:
        """Takes `network` over: its weights are lowered to the precision `dtype` and moved."""
        precision.convert(network, dtype)
        self.network, self.vocabulary, self.device = network.to(device).eval(), vocabulary, device
        self.arch = network.arch
        self.route, self._routes = flow.PLAIN, RouteSelector(self.network, device, dtype)

    @property
    def compiled(self) -> bool:
        return self.route.compiled

    def choose_route(self, *, compiled: bool, graphs: bool = True, must_compile: bool = False) -> None:
        """Leave the plain route. On a GPU a faster one is taken only after it has given the plain route's result."""
        self.route = self._routes.fastest(compiled=compiled, graphs=graphs, must_compile=must_compile)

    def prompt(self, clip: Audio, text: str) -> Prompt:
        gain = mel.level_gain(clip, self.arch.mel)
        return Prompt(mel.log_mel(clip, self.arch.mel, gain), text, gain)

    def utterance(self, prompt: Prompt, text: str, speed: float = 1.0, new_frames: int | None = None) -> Utterance:
        """`new_frames` fixes the length of the speech, which otherwise follows the prompt's pace."""
        if self.network.durations is not None:
            with devices.true_fp32():
                return self._with_durations(self.network.durations, prompt, text, speed, new_frames)
        prompt_frames = len(prompt.mel)
        ids = torch.tensor(self.vocabulary.ids(prompting.tokens(prompt.text, text, self.arch)))
        frames = (
            prompt_frames + new_frames
            if new_frames
            else prompting.total_frames(prompt_frames, prompt.text, text, speed)
        )
        return Utterance(prompt, ids, max(frames, len(ids) + 1, prompt_frames + 1))

    @torch.inference_mode()
    def _with_durations(
        self, model: DurationPredictor, prompt: Prompt, text: str, speed: float, new_frames: int | None
    ) -> Utterance:
        prompt_ids, text_ids = (
            torch.tensor([self.vocabulary.ids(TOKENISERS[self.arch.tokeniser](part))], device=self.device)
            for part in (prompt.text, text)
        )
        prompt_frames = len(prompt.mel)
        aligned = model.align(prompt.mel[None].to(self.device), prompt_ids.new_tensor([prompt_frames]), prompt_ids)
        voiced = prompt_ids > PAUSE_ID
        pace = ((1 + aligned[voiced].sum()) / (1 + model(prompt_ids)[voiced].sum())).clamp(*_PACE_LIMITS)
        predicted = model(text_ids)[0] * pace / speed
        predicted[0] = _OPENING_SECONDS * self.arch.mel.frames_per_second
        new_frames = new_frames or math.ceil(predicted.sum())
        predicted *= new_frames / predicted.sum()
        aligned[0, -1] += predicted[0]  # the prompt's last pause and the target's first are one token
        ids, durations = torch.cat([prompt_ids[0], text_ids[0, 1:]]), torch.cat([aligned[0], predicted[1:]])
        return Utterance(prompt, ids.cpu(), prompt_frames + new_frames, durations.cpu())

    def generate(self, utterances: Sequence[Utterance], noises: Sequence[Tensor], sampling: Sampling) -> list[Tensor]:
        """The frames after each prompt. A batch gives what its items would give one at a time."""
        cond = Conditioning.collate(
            [F.pad(item.prompt.mel, (0, 0, 0, item.frames - len(item.prompt.mel))) for item in utterances],
            [item.ids for item in utterances],
            [item.durations for item in utterances if item.durations is not None],
        )
        mels = self._solve(cond, pad_sequence(list(noises), batch_first=True), sampling)
        return [whole[len(item.prompt.mel) : item.frames] for whole, item in zip(mels, utterances, strict=True)]

    def infill(self, whole: Prompt, infill_mask: Tensor, sampling: Sampling) -> Tensor:
        """`whole.mel` with its `infill_mask` frames made anew, so that it says `whole.text`."""
        ids = torch.tensor(self.vocabulary.ids(TOKENISERS[self.arch.tokeniser](whole.text)))
        if len(ids) >= len(infill_mask) * (STEPS_PER_FRAME if self.arch.durations else 1):
            raise InputError("the new text is too long for the recording")
        mel, infill_mask = whole.mel.to(self.device), infill_mask.to(self.device)
        predictor = self.network.durations
        durations = (
            [] if predictor is None else [predictor.infill_durations(mel, infill_mask, ids.to(self.device)).cpu()]
        )
        cond = Conditioning.collate([mel * ~infill_mask[:, None]], [ids], durations)
        generated = self._solve(cond, seeded_noise(sampling.seed, "edit", *mel.shape)[None], sampling)[0]
        return torch.where(infill_mask[:, None], generated, mel)

    def _solve(self, cond: Conditioning, noise: Tensor, sampling: Sampling) -> Tensor:
        with devices.true_fp32():
            cond, noise = cond.to(self.device), noise.to(self.device)
            return flow.sample(self.network, cond, noise, sampling, self.route)

    def noise(self, utterance: Utterance, seed: int, key: str) -> Tensor:
        return seeded_noise(seed, key, utterance.frames, self.arch.mel.bands)
