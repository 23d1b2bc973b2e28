"""Parquet, through pyarrow. A row's number stands in for its line."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pyarrow
from pyarrow import parquet

from engine.loading.batches import BATCH_ROWS, Batch, Contents, Wanted
from engine.loading.formats.objects import open_objects
from engine.loading.formats.parquet_pages import reads_by_page
from engine.loading.formats.parquet_values import Conversion, conversion
from engine.loading.problems import Refused, listed
from engine.loading.source import BLOCK, Source
from engine.model.words import shown


def open_parquet(source: Source, wanted: Wanted) -> Contents:
    with _opened(source) as (_, stream):
        by_page = reads_by_page(stream, source.file.size)
    return open_objects(lambda: _batches(source, by_page), wanted)


@contextmanager
def _opened(source: Source, by_page: bool = False) -> Iterator[tuple[Any, Any]]:
    with source.open() as stream:
        try:
            file = parquet.ParquetFile(
                stream,
                buffer_size=BLOCK if by_page else 0,
                pre_buffer=False,
                coerce_int96_timestamp_unit="us",  # nanoseconds wrap around outside 1677-2262
                page_checksum_verification=True,
            )
            yield file, stream
        except (pyarrow.ArrowException, ValueError, OverflowError) as error:
            raise Refused(f"it cannot be read as Parquet: {shown(error).rstrip('.')}.") from None


def _batches(source: Source, by_page: bool) -> Iterator[Batch]:
    with _opened(source, by_page) as (file, _):
        groups = [file.metadata.row_group(number) for number in range(file.num_row_groups)]
        names = file.schema_arrow.names
        if repeated := [name for name, count in Counter(names).items() if count > 1]:
            raise Refused(f"it has more than one column named {listed(repeated)}.")
        size = sum(group.total_byte_size for group in groups)
        source.check_growth(size)
        rows = sum(group.num_rows for group in groups)  # some writers leave the file's count at 0
        step = max(1, min(BATCH_ROWS, 16 * BLOCK * rows // max(size, 1)))
        leaves = map(file.schema.column, range(len(file.schema)))
        conversions = [conversion(field.type, leaves) for field in file.schema_arrow]
        done = unpacked = 0
        for piece in file.iter_batches(step, use_threads=False):
            unpacked += piece.nbytes  # repeated values make this far more than `size`
            source.check_growth(unpacked)
            columns = map(Conversion.values, conversions, piece.columns)
            records = [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]
            yield Batch(list(range(done + 1, done + 1 + len(records))), records)
            done += len(records)
            source.position = source.file.size * done // max(rows, done, 1)
        if done < max(rows, file.metadata.num_rows):
            raise Refused(f"it is damaged: it has {done:,} rows, fewer than its footer says.")
