"""What a load is given, and what it hands back."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import tzinfo
from pathlib import Path

from engine.model.names import Name
from engine.model.results import Result
from engine.model.stages import BucketDef, FileFormatDef, StageDef
from engine.stages.folder import no_bucket
from watchers.objects import Admits


@dataclass(frozen=True, slots=True)
class LoadContext:
    """What a load needs from the service: definitions, the clock and callbacks."""

    stage: Callable[[Name], StageDef]
    file_format: Callable[[Name], FileFormatDef]
    #: The config's folder, at which a stage's relative path starts.
    base: Path
    zone: tzinfo
    now: int
    progress: Callable[[str], None] = lambda _: None
    #: Whether a file may be taken yet. Called in a worker thread.
    admits: Admits = lambda _: True
    #: Whether a resolved path is the service's own, such as its config. Called likewise.
    is_private: Callable[[Path], bool] = lambda _: False
    #: How to reach a stage that is on S3, by this process's own config. Called likewise.
    bucket: Callable[[Name], BucketDef] = no_bucket
    #: Whether the transaction ends with the load, so that no later statement can meet a constraint.
    is_last: bool = False


@dataclass(frozen=True, slots=True)
class Loaded:
    result: Result
    #: The files to hand to `purge` once the transaction has committed.
    purge: list[dict[str, str]] = field(default_factory=list)
