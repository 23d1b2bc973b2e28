"""What a load is given, and what it hands back."""

from collections.abc import Awaitable, Callable, Collection
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from datetime import tzinfo
from pathlib import Path

from engine.loading.loader import Check
from engine.loading.targets import Target
from engine.loading.transfer import Transfer
from engine.loading.values.readers import Reader
from engine.loading.values.style import Style
from engine.model.names import Name
from engine.model.results import Result
from engine.model.stages import BucketDef, FileFormatDef, StageDef
from engine.stages.folder import no_bucket
from watchers.objects import Admits

#: Wraps the load of one file, and gives what merges its rows in place of `Transfer.load`.
Merging = Callable[
    [Transfer, Check | None], AbstractAsyncContextManager[Callable[[], Awaitable[None]]]
]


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
    #: Given for MERGE_ON.
    merging: Merging | None = None
    #: Given for SCHEMA_EVOLUTION: see `Plan.reader`.
    reader: Callable[[Target, Style], Reader] | None = None
    #: The paths of the files that SCHEMA_EVOLUTION found. Any other waits for the next load.
    paths: Collection[str] | None = None


@dataclass(frozen=True, slots=True)
class Loaded:
    result: Result
    #: The files to hand to `purge` once the transaction has committed.
    purge: list[dict[str, str]] = field(default_factory=list)
