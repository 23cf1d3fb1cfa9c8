"""`init`. Apart from the profiles, the templates are links to this project's own files, and a wheel holds copies."""

import hashlib
import logging
import re
import shlex
from importlib.util import find_spec
from pathlib import Path

from f5bench.cli.commands import Init
from f5bench.cli.parsing import Call
from f5bench.core import InputError, store

log = logging.getLogger(__name__)

_PACKAGE = store.ASSETS.parent
_TEMPLATES = _PACKAGE / "templates"
_LINK = ".f5bench"  # to the installed package, so that a profile can name a bundled file without a machine's path
_SETUP = {"dvc.yaml": "stages.yaml", ".dvc/config": "dvc_config", ".dvc/.gitignore": "dvc_gitignore"}
_IGNORED = {".gitignore": f"/{_LINK}", ".dvcignore": "__pycache__/"}
_OURS = {"dvc.yaml": r"f5bench \w+ --params", "params.yaml": r"(?m)^profile:"}  # what marks each file as ours
_RELEASED_STAGES = {"edfb2994c2d2f6f1ff0511909af1b3ab0e4276cdd008619846fd8dcd8dd43441"}  # SHA-256 of 0.3's dvc.yaml


def _profiles() -> dict[str, str]:
    """By name, the text of each profile that is installed."""
    files = _TEMPLATES.glob("profile_*.yaml")
    return {
        file.stem.removeprefix("profile_"): store.read_text(file).replace("f5bench/assets/", f"{_LINK}/assets/")
        for file in files
    }


def _check_folder(folder: Path) -> None:
    first = next((folder / name for name in _OURS if (folder / name).exists()), None)
    if first and not re.search(_OURS[first.name], store.read_text(first)):
        raise InputError(f"{first} belongs to another pipeline; give a new folder, as in `f5bench init bench`")
    if (link := folder / _LINK).exists() and not link.is_symlink():
        raise InputError(f"{link} is in the way of a link to the installed f5bench")


def _replaceable(folder: Path, *, has_chosen_profile: bool) -> set[str]:
    """The files that give way to new ones. None of them was edited."""
    names, params, stages = set(), folder / "params.yaml", folder / "dvc.yaml"
    if has_chosen_profile and params.exists():
        if store.read_text(params) not in _profiles().values():
            raise InputError(f"{params} would be lost; move it away first, or leave out --profile to keep it")
        names.add(params.name)
    if stages.exists():
        text = store.read_text(stages)
        missing = [
            name for name in re.findall(rf"{re.escape(_LINK)}/([\w./]+)", text) if not (_PACKAGE / name).exists()
        ]
        if hashlib.sha256(text.encode()).hexdigest() in _RELEASED_STAGES:
            names.add(stages.name)
        elif missing:
            log.warning(
                "%s cannot run, because this f5bench has no %s. It was edited, so it is not replaced. Rename it, run "
                "`f5bench init` again, and copy your edits into the new file. Finished work is reused.",
                stages,
                ", ".join(dict.fromkeys(missing)),
            )
    return names


def init_command(call: Call) -> None:
    asked = call.read(Init)
    folder = asked.folder
    _check_folder(folder)
    replaceable = _replaceable(folder, has_chosen_profile="profile" in call.given)
    files = {name: store.read_text(_TEMPLATES / source) for name, source in _SETUP.items()}
    files["params.yaml"] = _profiles()[asked.profile]
    if not any((place / ".git").exists() for place in (folder.resolve(), *folder.resolve().parents)):
        files[".dvc/config.local"] = "[core]\n    no_scm = true\n"
    for name, text in files.items():
        if (folder / name).exists():
            log.info("%s is %s", folder / name, "replaced" if name in replaceable else "kept as it is")
        if name in replaceable or not (folder / name).exists():
            store.write(folder / name, text)
    with store.replacing(folder / _LINK) as partial:
        partial.symlink_to(_PACKAGE)
    for name, line in _IGNORED.items():
        listed = store.read_text(folder / name).splitlines() if (folder / name).exists() else []
        if line not in listed:
            with (folder / name).open("a") as lines:
                lines.write("\n" * bool(listed) + f"{line}\n")
    install = "" if find_spec("dvc") else "install the `pipeline` extra of f5bench, "
    log.info("Edit %s, %sand run: cd %s && dvc repro", folder / "params.yaml", install, shlex.quote(str(folder)))
