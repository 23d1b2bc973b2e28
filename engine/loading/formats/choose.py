"""Tell what kind of file this is, and open it as that."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from engine.language.options.copy import ONLY_PARQUET_EVOLVES
from engine.loading.batches import Contents, Wanted
from engine.loading.formats.csv import open_csv
from engine.loading.formats.json import read_json
from engine.loading.formats.objects import open_objects
from engine.loading.problems import Refused
from engine.loading.source import Source
from engine.runtime.extras import install_command
from engine.warehouse.types import ColumnType

_SUFFIX = re.compile(r"\.(\w+)(?:\.(?:gz|bz2|xz))?$")
_JSON_SUFFIXES = ("json", "jsonl", "ndjson")
_STARTS_JSON = re.compile(r'\s*(?:\[\s*)?\{\s*["}]')
_MARKS = {b"PK\x03\x04": "XLSX", b"PAR1\x15": "PARQUET"}
_UNREADABLE = {
    b"\xd0\xcf\x11\xe0": "an old .xls workbook, or one with a password. Save it as .xlsx or CSV",
    b"\x28\xb5\x2f\xfd": "compressed with Zstandard. Unpack it, or use gzip",
    b"%PDF-": "a PDF. Keep it out of the load with PATTERN",
    b"<?xml": "XML. Save it as CSV, JSON or .xlsx",
    b"<html": "a web page. Save the data as CSV, JSON or .xlsx",
    b"<!DOCTYPE": "a web page. Save the data as CSV, JSON or .xlsx",
}


def open_contents(source: Source, wanted: Wanted) -> Contents:
    match _kind(source):
        case "JSON":
            return open_objects(lambda: read_json(source), wanted)
        case "PARQUET":
            with _extra("parquet"):
                from engine.loading.formats.parquet import open_parquet
            return open_parquet(source, wanted)
        case "XLSX":
            with _extra("xlsx"):
                from engine.loading.formats.xlsx import open_xlsx
            return open_xlsx(source, wanted)
    return open_csv(source, wanted)


def declared_columns(source: Source) -> dict[str, ColumnType | None]:
    """For SCHEMA_EVOLUTION. A column that has only nulls may have no type."""
    _kind(source)
    with _extra("parquet"):
        from engine.loading.formats.parquet import columns_of
    return columns_of(source)


def _kind(source: Source) -> str:
    kind = _detect(source)
    if source.options.schema_evolution and kind != "PARQUET":
        raise Refused(f"it is read as {kind}. {ONLY_PARQUET_EVOLVES}")
    return kind


def _detect(source: Source) -> str:
    given = source.options.type
    if given in ("XLSX", "PARQUET"):
        return given
    start = source.start()
    for mark, what in _UNREADABLE.items():
        if start.startswith(mark) and (given == "AUTO" or not mark.startswith(b"<")):
            raise Refused(f"it is {what}.")
    found = next((kind for mark, kind in _MARKS.items() if start.startswith(mark)), None)
    if found and given != "AUTO":
        raise Refused(f"it looks like {found}, but the format's TYPE is {given}.")
    if found or given != "AUTO":
        return found or given
    suffix = match[1] if (match := _SUFFIX.search(source.file.path.lower())) else ""
    if suffix in ("xlsx", "parquet"):
        return suffix.upper()  # to say how it is damaged
    return "JSON" if _STARTS_JSON.match(next(source.text())) or suffix in _JSON_SUFFIXES else "CSV"


@contextmanager
def _extra(name: str) -> Iterator[None]:
    try:
        yield
    except ImportError:
        raise Refused(f"reading it needs an extra: {install_command(name)}") from None
