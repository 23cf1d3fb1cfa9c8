"""`init`. The templates are links to this project's own pipeline, and a wheel holds copies of it."""

import logging
import re
import shlex
from importlib.util import find_spec

from f5bench.cli.commands import (
    Init,
)
from f5bench.cli.parsing import Call
from f5bench.core import InputError, store

log = logging.getLogger(__name__)

_PACKAGE = store.ASSETS.parent
_LINK = ".f5bench"  # to the installed package, so that DVC sees an upgrade and no file holds a machine's path
_PIPELINE = {"dvc.yaml": "stages.yaml", "params.yaml": "profiles.yaml"}
_SETUP = {".dvc/config": "dvc_config", ".dvc/.gitignore": "dvc_gitignore"}
_IGNORED = {".gitignore": f"/{_LINK}", ".dvcignore": "__pycache__/"}


def _template(name: str) -> str:
    """Without the profile that needs `recipes/`, which is not installed."""
    parts = store.read_text(_PACKAGE / "templates" / name).split("\n\n")
    text = "\n\n".join(part for part in parts if "recipes/" not in part).replace("f5bench/", f"{_LINK}/")
    return re.sub(r"(?m)^profile: .*", "profile: *quick", text)


def init_command(call: Call) -> None:
    folder = call.read(Init).folder
    link = folder / _LINK
    first = next((folder / name for name in _PIPELINE if (folder / name).exists()), None)
    if first and f"{_LINK}/" not in store.read_text(first):
        raise InputError(f"{first} belongs to another pipeline; give a new folder, as in `f5bench init bench`")
    if link.exists() and not link.is_symlink():
        raise InputError(f"{link} is in the way of a link to the installed f5bench")
    files = {name: _template(source) for name, source in (_PIPELINE | _SETUP).items()}
    if not any((place / ".git").exists() for place in (folder.resolve(), *folder.resolve().parents)):
        files[".dvc/config.local"] = "[core]\n    no_scm = true\n"
    for name, text in files.items():
        if (folder / name).exists():
            log.info("%s is kept as it is", folder / name)
        else:
            store.write(folder / name, text)
    with store.replacing(link) as partial:
        partial.symlink_to(_PACKAGE)
    for name, line in _IGNORED.items():
        listed = store.read_text(folder / name).splitlines() if (folder / name).exists() else []
        if line not in listed:
            with (folder / name).open("a") as lines:
                lines.write("\n" * bool(listed) + f"{line}\n")
    install = "" if find_spec("dvc") else "install the `pipeline` extra of f5bench, "
    log.info("Edit %s, %sand run: cd %s && dvc repro", folder / "params.yaml", install, shlex.quote(str(folder)))
