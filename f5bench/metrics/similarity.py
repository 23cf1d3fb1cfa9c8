"""Speaker similarity (SIM): the cosine between the speaker embeddings of a clip and of its reference."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from f5bench.core import Case, Json, check_name, download, store
from f5bench.core.settings.judges import JudgeOptions
from f5bench.core.types import MetricSpec
from f5bench.metrics.runner import Network, NetworkMetric

NOTES = {"ecapa_nano": "ecapa_nano is a small bundled judge. Its SIM is not comparable with the SIM in papers."}
_PUBLISHED = ("wavlm_ecapa", "speechbrain_ecapa")  # the first is the default


def _direction(observation: Json) -> NDArray[np.float64]:
    embedding = np.array(observation["embedding"], dtype=float)
    return embedding / max(float(np.linalg.norm(embedding)), 1e-12)


class SpeakerSimilarity(NetworkMetric):
    spec = MetricSpec("sim", True, margin=0.01, failure_loss=0.5, limits=(-1, 1))
    needs_prompt = True
    failure_score = 0.0

    @classmethod
    def downloads(cls, options: JudgeOptions, language: str) -> list[str]:
        model = options.speaker or _PUBLISHED[0]
        if not model.endswith(".safetensors"):  # such a file is a retrained ecapa_nano
            check_name("speaker judge", model, (*_PUBLISHED, "ecapa_nano"))
        return [model] if model in _PUBLISHED else []

    def __init__(self, options: JudgeOptions, language: str, device: str) -> None:
        self.model = options.speaker or _PUBLISHED[0]
        path = download.fetch_file(self.model) if self.downloads(options, language) else Path(self.model)
        super().__init__(store.ASSETS / "ecapa_nano.safetensors" if self.model == "ecapa_nano" else path, device)
        self.judge = Path(self.model).stem
        self.note = NOTES.get(self.judge)

    def load(self) -> Network:
        if self.model == "wavlm_ecapa":
            from f5bench.metrics.speaker import wavlm_ecapa

            return wavlm_ecapa.load(self.path)
        from f5bench.metrics.speaker import ecapa, speechbrain_ecapa

        return speechbrain_ecapa.load(self.path) if self.model == "speechbrain_ecapa" else ecapa.load(self.path)

    def observe(self, clips: Sequence[Path]) -> list[Json]:
        return [{"embedding": embedding} for embedding in self.run(clips)]

    def score(self, case: Case, clip: Json, prompt: Json | None) -> Json:
        assert prompt is not None
        one, other = np.array(clip["embedding"]), np.array(prompt["embedding"])
        return {"sim": float(one @ other / max(float(np.linalg.norm(one) * np.linalg.norm(other)), 1e-12))}

    def baseline(self, references: Iterable[tuple[str, Json]]) -> Callable[[Case, Json], Json]:
        """`sim_other` is a clip's mean SIM with the other speakers' references. Each of those speakers counts once."""
        sums: dict[str, NDArray[np.float64]] = defaultdict(lambda: np.zeros(1))
        counts: Counter[str] = Counter()
        for speaker, observation in references:
            sums[speaker] = sums[speaker] + _direction(observation)
            counts[speaker] += 1
        if len(counts) < 2:
            return super().baseline(())
        means = {speaker: sums[speaker] / count for speaker, count in counts.items()}
        total, others = np.sum(list(means.values()), 0), len(means) - 1
        return lambda case, clip: {"sim_other": float(_direction(clip) @ (total - means[case.speaker]) / others)}
