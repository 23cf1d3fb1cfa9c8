"""Store a training run's EMA weights at half size, as the package bundles them.

python -m recipes.bundle RUN f5bench/assets/f5_nano.safetensors
"""

from pathlib import Path

import typer

from f5bench.model import catalog, checkpoint


def main(run: str, out: Path) -> None:
    source = catalog.find(run, weights="ema")
    checkpoint.save(out, {"ema": checkpoint.load(source).network}, source.vocabulary, source.update or 0, compact=True)


if __name__ == "__main__":
    typer.run(main)
