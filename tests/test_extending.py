"""The examples of docs/extending.md, applied to a copy of the package."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
SECTIONS = dict(part.split("\n", 1) for part in (ROOT / "docs/extending.md").read_text().split("\n## ")[1:])


def apply(kind, block):
    """Returns the file that the block wrote or changed."""
    header, body = block.split("\n", 1)
    file = Path(header.split()[-1])
    if kind == "python":
        file.write_text(body)
    for hunk in body.split("@@\n") if kind == "diff" else []:
        old, new = ("\n".join(line[1:] for line in hunk.splitlines() if line[0] != other) for other in "+-")
        assert file.read_text().count(old) == 1, old
        file.write_text(file.read_text().replace(old, new))
    return file


@pytest.mark.parametrize("title", SECTIONS)
def test_an_example_changes_at_most_two_files_and_works(title, cli, tmp_path):
    shutil.copytree(ROOT / "f5bench", "f5bench", ignore=shutil.ignore_patterns("templates"))
    *changes, (_, script) = re.findall(r"```(\w+)\n(.*?)```", SECTIONS[title], re.DOTALL)
    assert 1 <= len({apply(*change) for change in changes}) <= 2
    if "sampler" in title:
        cli("eval", "--testset", "mini", "--limit", 2, "--nfe", 2, "--metrics", "sim")
    script = script.replace("f5bench eval", f"{sys.executable} -m f5bench eval")
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    done = subprocess.run(["bash", "-ec", script], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert script.partition("# prints: ")[2].strip() in done.stdout
    if "sampler" in title:  # the run at the default is the one that was made before the setting existed
        assert len(list(Path("data").rglob("run.json"))) == 2
