"""On a worker, turn a job back into the script that the service would have run."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any
from zoneinfo import ZoneInfo

from engine.catalog.flow import Flow
from engine.catalog.objects import Objects
from engine.config.config import Config
from engine.config.stages import bucket_of
from engine.model.errors import HeadraceError
from engine.model.names import Name
from engine.model.objects import D, Entry, ObjectKind
from engine.model.stages import FILE_FORMAT, STAGE, StageDef
from engine.model.streams import STREAM
from engine.model.time import Clock
from engine.model.users import Grant
from engine.runs.attempts.body_run import BoundTask
from engine.runs.attempts.values import RunValues
from engine.stages.storage import printable
from engine.temporal.messages import Job
from watchers.objects import Stored


@dataclass(frozen=True, slots=True)
class _Excerpt:
    """The owner's view of the catalog, with the service's decisions about grants."""

    job: Job
    clock: Clock
    catalog: Objects
    config: Config

    def require(self, *needs: Grant) -> None:
        for need in needs:
            if problem := self.job.barred_stages.get(need.subject[1] or ""):
                raise problem.error()

    def sees(self, kind: str, entry: Entry[Any]) -> bool:
        return kind != STREAM.name or entry.name.key not in self.job.unseen_streams

    def find(self, kind: ObjectKind[D], name: Name) -> Entry[D]:
        entry = self.catalog.get(kind, name)
        if entry and self.sees(kind.name, entry):
            return entry
        raise self.catalog.not_found(kind, name, self.sees)

    def may_open(self, resolved: Path) -> bool:
        return self.job.opens_files and is_allowed(self.config, resolved)

    def may_start(self, flow: Name) -> None:
        if problem := self.job.barred_flows.get(flow.key):
            raise problem.error()

    def return_value(self, task: str) -> Any:
        return self.job.returned.get(task)


def bind(job: Job, config: Config) -> BoundTask:
    service = replace(config.service, project=job.project, timezone=ZoneInfo(job.zone))
    catalog = Objects([])
    for stream in job.streams:
        catalog.set(STREAM, stream.name.key, stream)
    for stage in job.stages:
        catalog.set(STAGE, stage.name.key, _placed(stage, config))
    for file_format in job.formats:
        catalog.set(FILE_FORMAT, file_format.name.key, file_format)
    excerpt = _Excerpt(job, Clock(), catalog, replace(config, service=service))
    flow = Flow(job.members)
    task = flow.root
    values = RunValues(job.run, flow, task, excerpt, ZoneInfo(job.task_zone))
    body, admits = flow.body(task.name.key), partial(_has_settled, excerpt)
    return BoundTask(excerpt, task, body, excerpt, values, admits, excerpt.may_start)


def is_allowed(config: Config, resolved: Path) -> bool:
    with suppress(HeadraceError):
        return bool(config.check_folder(resolved))
    return False


def _placed(stage: Entry[StageDef], config: Config) -> Entry[StageDef]:
    """The worker's own config says which of its machine's folders the service may read."""
    if own := config.objects.get((STAGE.name, stage.name.key)):
        definition = replace(stage.definition, url=own.definition.url)
        return replace(stage, definition=definition, from_config=True)
    return replace(stage, from_config=False)


def _object_has_settled(excerpt: _Excerpt, file: Stored) -> bool:
    for key, unsettled in excerpt.job.unsettled.items():
        stage = excerpt.catalog.of(STAGE).get(key)
        if stage and stage.from_config and stage.definition.is_bucket:
            root = bucket_of(excerpt.config, stage.name).url
            if file.url.startswith(root):
                path = file.url.removeprefix(root)
                watched = unsettled.folders.intersection(map(str, PurePosixPath(path).parents))
                if path in unsettled.paths or (watched and file.modified * 1_000 > unsettled.since):
                    return False
    return True


def _has_settled(excerpt: _Excerpt, file: Path | Stored) -> bool:
    if isinstance(file, Stored):
        return _object_has_settled(excerpt, file)
    for key, unsettled in excerpt.job.unsettled.items():
        stage = excerpt.catalog.of(STAGE).get(key)
        root = stage.definition.folder(excerpt.config.folder).resolve() if stage else None
        if root and file.is_relative_to(root):
            path = file.relative_to(root)
            if printable(path.as_posix()) in unsettled.paths:
                return False
            # A folder that has appeared since is as watched as the one that it is in.
            if not unsettled.folders.isdisjoint(printable(up.as_posix()) for up in path.parents):
                try:
                    return file.stat().st_ctime_ns <= unsettled.since
                except OSError:
                    return False
    return True
