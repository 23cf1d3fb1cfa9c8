"""The network, vocabulary and optimiser that a run begins with."""

import logging
from dataclasses import replace

import torch
from torch import nn

from f5bench.core import InputError, download
from f5bench.core.settings.training import Training
from f5bench.model import catalog, checkpoint, configs
from f5bench.model.arch import Architecture
from f5bench.model.backbone import Backbone
from f5bench.model.layers import ConvNeXtBlock, Linear
from f5bench.model.text import Vocabulary
from f5bench.train.manifest import Manifest
from f5bench.train.muon import Muon

log = logging.getLogger(__name__)


def _config(arch: str, settings: Training) -> configs.Config:
    """A YAML file gives the model. The run's settings come from the options alone, so any difference is pointed out."""
    config = configs.find(arch)
    if config.dropout not in (None, settings.dropout):
        raise InputError(f"{arch} has dropout {config.dropout}: give --dropout {config.dropout} too")
    if configs.is_file(arch):
        ours = vars(settings) | {
            "lr": settings.peak_rate,
            "batch size": settings.batch_samples or settings.batch_frames,
        }
        theirs = configs.training_values(download.local_file(arch))
        if others := [f"{name} {ours[name]:g}, not {value:g}" for name, value in theirs.items() if value != ours[name]]:
            log.warning("%s gives only the model. By its options, this run has %s", arch, "; ".join(others))
    return config


def initial_network(settings: Training, manifest: Manifest) -> tuple[Backbone, Vocabulary]:
    config = _config(settings.arch, settings) if settings.arch else None
    corpus_vocab = manifest.path.with_name("vocab.txt")
    tokens = catalog.read_vocabulary(settings.vocab or corpus_vocab)
    if settings.vocab and corpus_vocab.is_file():
        _check_tokeniser(tokens, Vocabulary.read(corpus_vocab), manifest)
    torch.manual_seed(settings.seed)
    if settings.init is not None:
        source = catalog.find_weights(settings.init, settings.arch, settings.init_vocab, settings.init_weights)
        known = source.vocabulary
        network = checkpoint.load(replace(source, arch=_for_corpus(source.arch, manifest))).network
    else:
        assert config is not None
        arch = _for_corpus(config.arch, manifest)
        aligner = catalog.find(settings.aligner) if arch.durations else None
        if aligner and (not aligner.arch.durations or aligner.arch.mel != arch.mel):
            raise InputError(f"{settings.aligner} has no aligner for the mel of {settings.arch}")
        known = aligner.vocabulary if aligner else tokens
        network = checkpoint.build(arch, len(known))
        if aligner:
            network.durations = checkpoint.load(aligner).network.durations
    vocabulary = tokens if settings.vocab else known.extended(tokens.tokens)
    return _extend_embeddings(network, known, vocabulary), vocabulary


def _for_corpus(arch: Architecture, manifest: Manifest) -> Architecture:
    """`arch` with the corpus's tokeniser, which may differ from its own only if it was chosen for the corpus."""
    if manifest.tokeniser != arch.tokeniser and (arch.tokeniser == "letters" or not manifest.is_tokeniser_chosen):
        raise InputError(
            f"{manifest.path} is for the {manifest.tokeniser} tokeniser, and the model uses {arch.tokeniser}: "
            "prepare it again with --for-model or --arch"
        )
    return replace(arch, tokeniser=manifest.tokeniser)


def _check_tokeniser(given: Vocabulary, of_corpus: Vocabulary, manifest: Manifest) -> None:
    """Refuse a vocabulary that has the corpus's Han characters only as pinyin, or the reverse."""
    possible = given.tokenisers()
    if possible and manifest.tokeniser not in possible and manifest.tokeniser in of_corpus.tokenisers():
        raise InputError(
            f"--vocab is a {possible[0]} vocabulary, and {manifest.path} is for the {manifest.tokeniser} tokeniser: "
            f"prepare it again with --tokenizer {possible[0]}, or train with its own vocabulary"
        )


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
