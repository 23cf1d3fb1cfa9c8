"""The table of the kinds of system. To add one, write a `BaseSystem` in a file of its own and name it here."""

from f5bench.core import InputError, Json
from f5bench.core.settings.systems import SystemSpec
from f5bench.core.types import SystemFacts
from f5bench.systems.base import BaseSystem
from f5bench.systems.command import Command
from f5bench.systems.endpoint import Endpoint
from f5bench.systems.engine import PythonEngine
from f5bench.systems.external import without_credentials
from f5bench.systems.flow import FlowSystem
from f5bench.systems.imported import ImportedEngine
from f5bench.systems.recordings import Folder, GroundTruth
from f5bench.systems.resynthesis import Resynthesis

# The first kind that accepts a spec is taken.
KINDS: list[type[BaseSystem]] = [Command, Endpoint, ImportedEngine, Folder, GroundTruth, Resynthesis, FlowSystem]


def kind_of(spec: SystemSpec) -> type[BaseSystem]:
    return next(kind for kind in KINDS if kind.accepts(spec))


def has_model(spec: SystemSpec) -> bool:
    """Does `spec` name a checkpoint? Only a `FlowSystem` can say any text, and have its latency measured."""
    return kind_of(spec) is FlowSystem


def check_stands_alone(name: str, spec: SystemSpec) -> None:
    """DVC makes each system in a stage of its own, so none may depend on the others."""
    if kind_of(spec) is Resynthesis and spec.arch is None:
        raise InputError(f"systems.{name} needs `arch`: the architecture whose mel it goes through")
    if any(text and without_credentials(text) != text for text in (spec.endpoint, spec.command)):
        raise InputError(f"systems.{name} has a password or a key, which DVC would store; use `api_key_env`")


def describe_old(identity: Json, published: str | None) -> tuple[Json, SystemFacts]:
    """The identity and the facts of a result that release 0.3 stored. It kept an engine's own identity as it was."""
    keys: dict[type[BaseSystem], str] = {FlowSystem: "arch", Folder: "folder", Resynthesis: "mel", GroundTruth: "kind"}
    for kind, key in keys.items():
        if isinstance(identity, dict) and identity.get("kind") == kind.kind and key in identity:
            return identity, kind.facts_of(identity, published)
    return {"kind": PythonEngine.kind, "identity": identity}, SystemFacts()
