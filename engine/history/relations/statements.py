"""QUERY_HISTORY: a row for each attempt's body and, if that has several statements, for each."""

import json
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from engine.history.relations.relation import Filter, Record, Relation, Request
from engine.history.relations.stored import StoredRelation, column, derived
from engine.history.relations.task_runs import NAME, PROJECT, SCHEMA, from_definition
from engine.history.relations.viewer import Viewer
from engine.history.translation.values import Kind
from engine.language.syntax.lexer import Kind as TokenKind
from engine.language.syntax.lexer import Source, Unfinished, tokenize
from engine.model.time import MILLISECOND
from engine.store.queries.history_views import BODIES, Clause

#: A body's statements have these in common with it.
_SHARED = ("session_id", "task_name", "schema_name", "warehouse_size", "run_id", "instance_id")


def _tag(viewer: Viewer, version: str | None, key: str) -> Any:
    task = viewer.definition(version, key)
    return task.settings.query_tag if task else None


def _type(text: str | None) -> str | None:
    words = (t.word for t in tokenize(Source(text or "")) if t.kind is TokenKind.WORD)
    try:
        return next(words, None)
    except Unfinished:  # the log cut it off inside a comment
        return None


_BODIES = StoredRelation(
    BODIES,
    {
        "query_id": column(Kind.TEXT, "id"),
        "query_text": from_definition("body"),
        "database_name": PROJECT,
        "schema_name": SCHEMA,
        "query_type": derived(Kind.TEXT, lambda _: None),
        "session_id": column(Kind.NUMBER, "session_number"),
        "user_name": column(Kind.NAME, "executor"),
        "warehouse_name": column(Kind.NAME, "warehouse"),
        "warehouse_size": column(Kind.TEXT, "size"),
        "query_tag": derived(Kind.TEXT, _tag, "version", "task_key"),
        "execution_status": column(Kind.TEXT, "execution_status"),
        "error_code": column(Kind.TEXT, "error_code"),
        "error_message": column(Kind.TEXT, "error_message"),
        "start_time": column(Kind.TIME, "start_time"),
        "end_time": column(Kind.TIME, "end_time"),
        "total_elapsed_time": column(Kind.NUMBER, "elapsed_ms"),
        "rows_affected": column(Kind.NUMBER, "rows_affected"),
        "parent_query_id": derived(Kind.TEXT, lambda _: None),
        "task_name": NAME,
        "run_id": column(Kind.TEXT, "run_id"),
        "instance_id": column(Kind.TEXT, "id"),
        "log": column(Kind.JSON, "log"),
    },
)


def _bodies_with(viewer: Viewer, wanted: Filter) -> Clause | None:
    """Find the attempts in which the body, or any statement of it, may pass a filter."""
    name, operator, values, _ = wanted
    if name in ("query_id", "parent_query_id"):
        return BODIES.among(viewer.store, "id", {value.partition("-")[0] for value in values})
    if name in ("start_time", "end_time") and operator in (">", ">="):
        ended = _BODIES.clause(viewer, Filter("end_time", ">=", values))
        return ended and BODIES.or_null(ended, "end_time")
    if name in ("start_time", "end_time") and operator in ("<", "<="):
        return _BODIES.clause(viewer, Filter("start_time", "<=", values))
    if name in _SHARED:
        return _BODIES.clause(viewer, wanted)
    return None


def _rows(request: Request) -> Iterator[Sequence[Any]]:
    viewer = request.viewer
    clauses, limit = _BODIES.pushed_down(request, partial(_bodies_with, viewer))
    needed = {"query_id", "log", "execution_status", *request.columns}
    names = sorted(needed | {"query_text"} if "query_type" in needed else needed)
    for row in _BODIES.read(viewer, names, clauses, None if request.filters else limit):
        body = dict(zip(names, row, strict=True))
        log = json.loads(body["log"])
        if len(log) > 1:
            body["query_type"] = "MULTI_STATEMENT"
        elif "query_type" in needed:
            body["query_type"] = _type(log[0]["sql"] if log else body["query_text"])
        yield [body[name] for name in request.columns]
        for number, entry in enumerate(log if len(log) > 1 else (), 1):
            record = _statement(body, entry, number, is_last=number == len(log))
            yield [record[name] for name in request.columns]


def _statement(body: Record, entry: Mapping[str, Any], number: int, is_last: bool) -> Record:
    # A statement that was cut off by a timeout or a CANCEL has no error of its own.
    failed = "error" in entry or (is_last and body["execution_status"] == "FAIL")
    duration = entry.get("duration", 0)
    return {
        **body,
        "query_id": f"{body['query_id']}-{number}",
        "parent_query_id": body["query_id"],
        "query_text": entry["sql"],
        "query_type": _type(entry["sql"]),
        "execution_status": "FAIL" if failed else "SUCCESS",
        "error_code": body.get("error_code") if failed and is_last else None,
        "error_message": entry.get("error", body.get("error_message")) if failed else None,
        "start_time": entry["start"],
        "end_time": entry["start"] + duration,
        "total_elapsed_time": duration // MILLISECOND,
        "rows_affected": entry.get("rows"),
    }


QUERY_HISTORY_VIEW = Relation({k: v for k, v in _BODIES.kinds.items() if k != "log"}, _rows)
