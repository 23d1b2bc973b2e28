"""Requests, results and errors as JSON."""

import json
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import date, time, timedelta
from decimal import Decimal
from typing import Any

import simplejson
import structlog
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from engine.model.errors import Forbidden, HeadraceError, StateUnavailable
from engine.model.results import Result
from engine.warehouse.rows import Row, size_of

_PLAIN = (str, int, bool, type(None))
_PIECE_BYTES = 128 << 10
_PIECE_VALUES = 500
#: Rows are quicker to spell as arrays than as objects.
_PIECE_ARRAY_VALUES = 2_000


def to_json(value: Any) -> bytes:
    # A file's name that is not UTF-8 holds surrogates, which JSON can carry only as escapes.
    return simplejson.dumps(value, ensure_ascii=False).encode(errors="backslashreplace")


def json_line(kind: str, item: Any) -> bytes:
    return to_json({kind: item}) + b"\n"


def json_response(body: Any, status: int = 200) -> Response:
    return Response(to_json(body), status, media_type="application/json")


async def read_body(request: Request, limit: int, too_large: str) -> bytearray:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > limit:
            raise HTTPException(413, too_large)
    return body


async def read_json(request: Request, limit: int) -> dict[str, Any]:
    """Read a body that is a JSON object. An empty body is an empty object."""
    too_large = f"the request is over the limit of {limit >> 20} MB."
    try:
        parsed = json.loads(await read_body(request, limit, too_large) or "{}")
    except ClientDisconnect:
        raise HTTPException(400, "the request was cut short.") from None
    except (ValueError, RecursionError) as error:
        raise HTTPException(400, f"the request is not valid JSON: {error}.") from None
    if not isinstance(parsed, dict):
        raise HTTPException(400, "the request must be a JSON object.")
    return parsed


def result_pieces(result: Result) -> Iterator[bytes]:
    """Spell a result in pieces that each take about a millisecond."""
    columns = column_keys(result.columns)
    pending = b'{"columns": %s, "rows": [' % to_json(columns)
    for number, batch in enumerate(_batches(result.rows, _PIECE_VALUES)):
        if number:
            yield pending
            pending = b", "
        if len(batch) == 1 and size_of(batch[0]) > _PIECE_BYTES:
            for piece in _long_row(columns, batch[0]):
                yield pending
                pending = piece
        else:
            records = [dict(zip(columns, map(_cell, row), strict=True)) for row in batch]
            pending += to_json(records)[1:-1]
    rest = {
        "message": result.message,
        "rows_affected": result.rows_affected,
        "notices": list(result.notices),
        "warnings": [{"subject": w.subject, "message": w.message} for w in result.warnings],
    }
    yield b"%s], %s" % (pending, to_json(rest)[1:])


def row_lines(rows: Iterable[Row]) -> Iterator[bytes]:
    """Spell rows as lines of `{"rows": [[..], ..]}`, in pieces. Only a line's last ends in LF."""
    for batch in _batches(rows, _PIECE_ARRAY_VALUES):
        if len(batch) == 1 and size_of(batch[0]) > _PIECE_BYTES:
            for number, value in enumerate(batch[0]):
                yield from _long_value(b", " if number else b'{"rows": [[', value)
            yield b"]]}\n"
        else:
            arrays = [[v if type(v) in _PLAIN else _cell(v) for v in row] for row in batch]
            yield to_json({"rows": arrays}) + b"\n"


def _batches(rows: Iterable[Row], most_values: int) -> Iterator[list[Row]]:
    batch: list[Row] = []
    size = 0
    for row in rows:
        size += (own := size_of(row))
        if batch and (size > _PIECE_BYTES or len(batch) * len(row) > most_values):
            yield batch
            batch, size = [], own
        batch.append(row)
    if batch:
        yield batch


def _long_row(columns: Sequence[str], row: Row) -> Iterator[bytes]:
    for number, (name, value) in enumerate(zip(columns, row, strict=True)):
        yield from _long_value(b"%s%s: " % (b", " if number else b"{", to_json(name)), value)
    yield b"}"


def _long_value(before: bytes, value: Any) -> Iterator[bytes]:
    if not (value and isinstance(value, str | bytes)):
        yield before + to_json(_cell(value))
        return
    yield before + to_json(_cell(value[:0]))[:-1]  # up to where the content begins
    for at in range(0, len(value), _PIECE_BYTES):
        part = value[at : at + _PIECE_BYTES]
        yield to_json(part if isinstance(part, str) else part.hex())[1:-1]
    yield b'"'


def error_json(error: HeadraceError) -> dict[str, Any]:
    where = error.where
    return {"message": str(error), "line": where and where.line, "column": where and where.column}


def internal_error(error: Exception) -> HeadraceError:
    """Log the traceback of the bug that is being handled, and return what its user is told."""
    structlog.get_logger().exception("internal error")
    return HeadraceError(f"internal error: {error!r}. The service's log has more.")


def status_of(error: HeadraceError) -> int:
    return (
        403 if isinstance(error, Forbidden) else 503 if isinstance(error, StateUnavailable) else 400
    )


def plain(value: Any) -> Any:
    """Turn a database's value into one that JSON holds without loss: a number, or else text."""
    if isinstance(value, _PLAIN):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else str(Decimal(value))
    if isinstance(value, Decimal):
        if value.is_finite() and value == value.to_integral() and value.adjusted() < 1_000:
            return int(value)
        return float(value) if _fits_a_float(value) else f"{value:f}"
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, timedelta):
        seconds = Decimal(abs(value) // timedelta(microseconds=1)) / 1_000_000
        return f"{'-' if value < timedelta() else ''}PT{seconds:f}S"
    if isinstance(value, bytes | memoryview):
        return f"\\x{value.hex()}"
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, Sequence | set | frozenset):
        return [plain(item) for item in value]
    return str(value)


def _cell(value: Any) -> Any:
    """An amount keeps the digits that the database gave it: 12.50, not 12.5."""
    if isinstance(value, _PLAIN):
        return value
    if isinstance(value, Decimal) and _fits_a_float(value):
        return simplejson.RawJSON(f"{value:f}")
    return plain(value)


def _fits_a_float(value: Decimal) -> bool:
    return value.is_finite() and Decimal(repr(float(value))) == value


def column_keys(columns: Sequence[str]) -> list[str]:
    """A row is an object, so a second column called "id" becomes "id_2"."""
    names = [name.lower() for name in columns]
    taken: dict[str, None] = {}
    for name in names:
        candidate, number = name, 1
        while candidate in taken or (number > 1 and candidate in names):
            number += 1
            candidate = f"{name}_{number}"
        taken[candidate] = None
    return list(taken)
