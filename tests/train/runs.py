"""Reading what a training run wrote."""

import json
from pathlib import Path

from safetensors.torch import load_file

from f5bench.model import catalog


def last_weights(folder):
    return load_file(catalog.checkpoints(folder)[-1])


def logged(folder, name):
    records = [json.loads(line) for line in Path(folder, "log.jsonl").read_text().splitlines()]
    return list({record["key"]: record["value"][name] for record in records if name in record["value"]}.values())
