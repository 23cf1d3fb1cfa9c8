"""The training loss, with its random masks, times and noise."""

from dataclasses import replace

import torch
from torch import Tensor, nn

from f5bench.core.settings.training import Training
from f5bench.model import flow
from f5bench.model.backbone import Backbone, Conditioning

_DURATIONS_WEIGHT = 0.01  # the predictor has its own weights, so this only keeps it from causing gradient clipping


class Objective(nn.Module):
    def __init__(self, network: Backbone, settings: Training) -> None:
        super().__init__()
        self.network, self.settings = network, settings

    def forward(self, clips: Conditioning) -> tuple[Tensor, Tensor]:
        """Return the total loss, and its flow-matching part for the log."""
        settings, frames = self.settings, clips.frames
        share, position, prompt_draw, all_draw, times = torch.rand(5, len(frames), device=frames.device)
        if settings.times == "logit_normal":
            times = torch.sigmoid(1.2 * torch.randn_like(times) - 0.6)
        span = (frames * (settings.least_hidden + share * (1 - settings.least_hidden))).long()
        offset = torch.arange(clips.mel.shape[1], device=frames.device) - ((frames - span) * position).long()[:, None]
        infill_mask = (offset >= 0) & (offset < span[:, None])
        has_text = all_draw >= settings.drop_all
        duration_loss, durations = torch.zeros((), device=frames.device), None
        if self.network.durations is not None:
            with torch.autocast(frames.device.type, enabled=False):
                duration_loss, durations = self.network.durations.loss(clips.mel, frames, clips.ids)
        clips = replace(clips, has_text=has_text, durations=durations)
        has_prompt = has_text & (prompt_draw >= settings.drop_speech)
        flow_loss = flow.loss(self.network, clips, infill_mask, has_prompt, torch.randn_like(clips.mel), times)
        return flow_loss + _DURATIONS_WEIGHT * duration_loss, flow_loss.detach()
