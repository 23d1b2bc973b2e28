"""Gather what a worker needs to know for one attempt, and no more."""

import time
import uuid
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

import anyio.to_thread

from engine.catalog.access import usage
from engine.catalog.flow import Member
from engine.config.stages import bucket_of
from engine.config.watched import names_a_stage
from engine.language.statements.copy import CopyInto
from engine.model.errors import HeadraceError
from engine.model.events import EVENT
from engine.model.names import Name
from engine.model.objects import D, Entry, ObjectKind
from engine.model.stages import FILE_FORMAT, STAGE, StageDef
from engine.model.streams import STREAM
from engine.model.tasks import TaskDef
from engine.runs.attempts.body_run import BoundTask
from engine.runs.attempts.values import RunValues
from engine.stages.folder import open_bucket, open_stage
from engine.stages.storage import StagedFile, printable
from engine.steps.kinds import steps_of
from engine.temporal.messages import Unsettled
from engine.temporal.wire import Problem
from watchers.objects import Stored


def run_facts(bound: BoundTask, values: RunValues) -> dict[str, Any]:
    """Give the fields of a Job that answer SYSTEM$ functions. Large ones go only if it asks."""
    task, run, members = bound.task, values.given, values.flow.members
    text = " ".join([task.condition or "", *(step.text for step in bound.body.steps)]).upper()
    above = list(values.ancestors()) if "SYSTEM$GET_PREDECESSOR" in text else []
    return {
        "task_zone": values.zone.key,
        "run": replace(
            run,
            event=run.event if "SYSTEM$EVENT" in text else {},
            config=run.config if "SYSTEM$GET_TASK_GRAPH_CONFIG" in text else {},
            carried={},
        ),
        "members": [
            replace(members[task.name.key], definition=_as_it_runs(task)),
            *(_outline(members[key]) for key in above if key != task.name.key),
        ],
        "returned": {k: v for k in above if (v := values.progress.return_value(k)) is not None},
    }


def definitions(bound: BoundTask) -> dict[str, Any]:
    """Give the fields of a Job that stand in for the catalog and for the owner's grants."""
    access, steps = bound.access, steps_of(bound.body)

    def visible(kind: ObjectKind[D]) -> list[Entry[D]]:
        return [e for e in bound.env.catalog.of(kind).values() if access.sees(kind.name, e)]

    stages = [name for step in steps for name in step.stages]
    flows = [name for step in steps for name in step.flows]
    streams = bound.env.catalog.of(STREAM)
    return {
        # A trigger or a routine may read any of them, even one of another warehouse.
        "streams": [
            replace(entry, definition=replace(entry.definition, comment=None, start=None))
            for entry in streams.values()
        ],
        "unseen_streams": [
            k for k, entry in streams.items() if not access.sees(STREAM.name, entry)
        ],
        "stages": visible(STAGE) if stages else [],
        "formats": visible(FILE_FORMAT) if stages else [],
        "barred_stages": _barred(stages, lambda name: access.require(usage(STAGE.name, name))),
        "barred_flows": _barred(flows, bound.may_start),
        "opens_files": access.may_open(Path("/")),
    }


async def unsettled_files(bound: BoundTask) -> dict[str, Unsettled]:
    """The watcher's cursor may be far too large to send, so its verdicts go instead."""
    config, found = bound.env.config, {}

    def judge(stage: StageDef) -> Unsettled:
        since = time.time_ns()
        folder = open_stage(stage, config.folder, config.is_private)
        paths = [file.path for file in folder.list()]
        parents = {".", *(str(PurePosixPath(path).parent) for path in paths)}
        # Only in a watched folder is a file that does not exist turned away.
        absent = uuid.uuid4().hex
        watched = (
            each
            for each in parents
            if not bound.admits(folder.as_watched(StagedFile(f"{each}/{absent}")))
        )
        held = (path for path in paths if not bound.admits(folder.as_watched(StagedFile(path))))
        return Unsettled(frozenset(map(printable, watched)), since, frozenset(map(printable, held)))

    for step in bound.body.steps:
        if isinstance(copy := step.statement, CopyInto) and copy.stage.key not in found:
            if (entry := bound.env.catalog.get(STAGE, copy.stage)) is None:
                continue
            if (stage := entry.definition).is_bucket:
                found[copy.stage.key] = await anyio.to_thread.run_sync(
                    _judge_objects, bound, stage, copy.prefix, abandon_on_cancel=True
                )
                continue
            with suppress(HeadraceError):  # the worker will say so, if it is as bad there
                found[copy.stage.key] = await anyio.to_thread.run_sync(judge, stage)
    return found


def _judge_objects(bound: BoundTask, stage: StageDef, prefix: str) -> Unsettled:
    """`since` is the time of the newest object that may be taken, so by the store's own clock."""
    bucket = bucket_of(bound.env.config, stage.name)

    def is_watched(folder: str) -> bool:
        path = PurePosixPath(folder, uuid.uuid4().hex)
        return not bound.admits(Stored(f"{bucket.url}{path}", 1, "", 2**62))

    if not any(names_a_stage(e.definition.path) for e in bound.env.catalog.of(EVENT).values()):
        return Unsettled(frozenset(), 0, frozenset())  # no bucket is watched, so ask none
    start = prefix.rpartition("/")[0] or "."
    try:
        storage = open_bucket(bucket)
        files = storage.list(prefix)
    except HeadraceError:
        if is_watched(start):
            raise
        files = []  # only the worker may have its keys
    held = {file.path for file in files if not bound.admits(storage.as_watched(file))}
    parents = {file.path: str(PurePosixPath(file.path).parent) for file in files}
    watched = frozenset(filter(is_watched, {start, *parents.values()}))
    times = (f.modified for f in files if f.path not in held and parents[f.path] in watched)
    return Unsettled(watched, max(times, default=0) * 1_000, frozenset(held))


def _barred(names: Iterable[Name], check: Callable[[Name], None]) -> dict[str, Problem]:
    barred = {}
    for name in names:
        try:
            check(name)
        except HeadraceError as error:
            barred[name.key] = Problem.of(error)
    return barred


def _as_it_runs(task: TaskDef) -> TaskDef:
    """Its CONFIG, and whom it notifies, are none of a worker's business."""
    unwanted = ("config", "comment", "notify")
    return replace(
        task, options={k: v for k, v in task.options.items() if not k.startswith(unwanted)}
    )


def _outline(member: Member) -> Member:
    task = member.definition
    return replace(member, definition=TaskDef(task.name, "", task.after))
