"""From a prompt and a text to mel frames."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

from f5bench.core import Audio, InputError, Sampling, devices, store
from f5bench.model import flow, mel, precision, script
from f5bench.model.backbone import Backbone, Given
from f5bench.model.durations import PAUSE_ID, TICKS, Durations
from f5bench.model.routes import Routes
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
        precision.lower(network, dtype)
        self.network, self.vocabulary, self.device = network.to(device).eval(), vocabulary, device
        self.arch = network.arch
        self.route, self._routes = flow.PLAIN, Routes(self.network, device, dtype)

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
                return self._timed(self.network.durations, prompt, text, speed, new_frames)
        known = len(prompt.mel)
        ids = torch.tensor(self.vocabulary.ids(script.tokens(prompt.text, text, self.arch)))
        frames = known + new_frames if new_frames else script.total_frames(known, prompt.text, text, speed)
        return Utterance(prompt, ids, max(frames, len(ids) + 1, known + 1))

    @torch.inference_mode()
    def _timed(self, model: Durations, prompt: Prompt, text: str, speed: float, new_frames: int | None) -> Utterance:
        said, to_say = (
            torch.tensor([self.vocabulary.ids(TOKENISERS[self.arch.tokeniser](part))], device=self.device)
            for part in (prompt.text, text)
        )
        known = len(prompt.mel)
        heard = model.align(prompt.mel[None].to(self.device), said.new_tensor([known]), said)
        voiced = said > PAUSE_ID
        pace = ((1 + heard[voiced].sum()) / (1 + model(said)[voiced].sum())).clamp(*_PACE_LIMITS)
        planned = model(to_say)[0] * pace / speed
        planned[0] = _OPENING_SECONDS * self.arch.mel.frames_per_second
        new_frames = new_frames or math.ceil(planned.sum())
        planned *= new_frames / planned.sum()
        heard[0, -1] += planned[0]  # the prompt's last pause and the target's first are one token
        ids, durations = torch.cat([said[0], to_say[0, 1:]]), torch.cat([heard[0], planned[1:]])
        return Utterance(prompt, ids.cpu(), known + new_frames, durations.cpu())

    def generate(self, utterances: Sequence[Utterance], noises: Sequence[Tensor], sampling: Sampling) -> list[Tensor]:
        """The frames after each prompt. A batch gives what its items would give one at a time."""
        given = Given.of(
            [F.pad(item.prompt.mel, (0, 0, 0, item.frames - len(item.prompt.mel))) for item in utterances],
            [item.ids for item in utterances],
            [item.durations for item in utterances if item.durations is not None],
        )
        mels = self._solve(given, pad_sequence(list(noises), batch_first=True), sampling)
        return [whole[len(item.prompt.mel) : item.frames] for whole, item in zip(mels, utterances, strict=True)]

    def infill(self, whole: Prompt, hidden: Tensor, sampling: Sampling) -> Tensor:
        """`whole.mel` with its `hidden` frames made anew, so that it says `whole.text`."""
        ids = torch.tensor(self.vocabulary.ids(TOKENISERS[self.arch.tokeniser](whole.text)))
        if len(ids) >= len(hidden) * (TICKS if self.arch.durations else 1):
            raise InputError("the new text is too long for the recording")
        mel, hidden = whole.mel.to(self.device), hidden.to(self.device)
        timing = self.network.durations
        durations = [] if timing is None else [timing.around(mel, hidden, ids.to(self.device)).cpu()]
        given = Given.of([mel * ~hidden[:, None]], [ids], durations)
        made = self._solve(given, seeded_noise(sampling.seed, "edit", *mel.shape)[None], sampling)[0]
        return torch.where(hidden[:, None], made, mel)

    def _solve(self, given: Given, noise: Tensor, sampling: Sampling) -> Tensor:
        with devices.true_fp32():
            given, noise = given.to(self.device), noise.to(self.device)
            return flow.sample(self.network, given, noise, sampling, self.route)

    def noise(self, utterance: Utterance, seed: int, key: str) -> Tensor:
        return seeded_noise(seed, key, utterance.frames, self.arch.mel.bands)
