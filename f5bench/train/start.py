"""The network, vocabulary and optimiser that a run begins with."""

import torch
from torch import nn

from f5bench.core import InputError, look_up
from f5bench.core.settings.training import Training
from f5bench.model import catalog, checkpoint
from f5bench.model.arch import ARCHITECTURES
from f5bench.model.backbone import Backbone
from f5bench.model.layers import ConvNeXtBlock, Linear
from f5bench.model.text import Vocabulary
from f5bench.train.manifest import Manifest
from f5bench.train.muon import Muon


def initial_network(settings: Training, manifest: Manifest) -> tuple[Backbone, Vocabulary]:
    torch.manual_seed(settings.seed)
    corpus_vocab = manifest.path.with_name("vocab.txt")
    if settings.init is not None:
        source = catalog.find(settings.init, settings.arch, settings.init_vocab, settings.init_weights)
        arch, known = source.arch, source.vocabulary
        network = checkpoint.load(source).network
    elif look_up("architecture", str(settings.arch), ARCHITECTURES).durations:
        arch, source = ARCHITECTURES[str(settings.arch)], catalog.find(settings.aligner)
        if not source.arch.durations or source.arch.mel != arch.mel:
            raise InputError(f"{settings.aligner} has no aligner for the mel of {settings.arch}")
        known = source.vocabulary
        network = checkpoint.build(arch, len(known))
        network.durations = checkpoint.load(source).network.durations
    else:
        arch, known = ARCHITECTURES[str(settings.arch)], Vocabulary.read(settings.vocab or corpus_vocab)
        network = checkpoint.build(arch, len(known))
    if manifest.tokeniser != arch.tokeniser:
        raise InputError(
            f"{manifest.path} is for the {manifest.tokeniser} tokeniser, and the model uses {arch.tokeniser}: "
            "prepare it again with --for-model or --arch"
        )
    tokens = Vocabulary.read(settings.vocab or corpus_vocab)
    vocabulary = tokens if settings.vocab else known.extended(tokens.tokens)
    return _extend_embeddings(network, known, vocabulary), vocabulary


def _extend_embeddings(network: Backbone, old: Vocabulary, new: Vocabulary) -> Backbone:
    """Give each new token a random embedding, with the mean and standard deviation of the trained ones."""
    if new.tokens[: len(old)] != old.tokens:
        raise InputError(
            f"the vocabulary must begin with the {len(old)} tokens of the starting model, in their order; "
            "`f5bench prepare --for-model` extends a model's vocabulary"
        )
    for module in network.modules():
        if isinstance(module, nn.Embedding):
            rows = module.weight.detach()
            added = rows.mean(0) + rows.std(0) * torch.randn(len(new) - len(old), rows.shape[1])
            module.weight, module.num_embeddings = nn.Parameter(torch.cat([rows, added])), len(new) + 1
    return network


def optimiser(network: Backbone, settings: Training) -> torch.optim.Optimizer:
    if settings.optimiser == "muon":
        matrices = [module.weight for module in network.modules() if isinstance(module, Linear)]
        blocks = [block for block in network.text.blocks if isinstance(block, ConvNeXtBlock)]
        matrices += [layer.weight for block in blocks for layer in (block.up, block.down)]
        taken = set(matrices)
        return Muon(matrices, [weight for weight in network.parameters() if weight not in taken], settings.peak_rate)
    if settings.optimiser == "adamw8bit":
        try:
            from bitsandbytes.optim import AdamW8bit
        except ImportError as error:
            raise InputError("the adamw8bit optimiser needs the `adam8bit` extra of f5bench") from error
        return AdamW8bit(network.parameters(), settings.peak_rate)
    return torch.optim.AdamW(network.parameters(), settings.peak_rate, fused=True)
