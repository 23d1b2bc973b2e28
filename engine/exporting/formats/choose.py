"""The format that a set of options asks for."""

import os

from engine.exporting.formats.base import Format, Shape
from engine.exporting.formats.csv import Csv
from engine.exporting.formats.json import Json
from engine.exporting.formats.xlsx import Xlsx
from engine.language.options.export import FormatOptions
from engine.model.errors import HeadraceError
from engine.runtime.extras import install_command


def format_for(options: FormatOptions, shape: Shape) -> Format:
    """This blocks, since it may import pyarrow."""
    if not shape.columns:
        raise HeadraceError("the query has no columns to export.")
    match options.type:
        case "JSON":
            return Json(options, shape)
        case "XLSX":
            return Xlsx(options, shape)
        case "PARQUET":
            # pyarrow reads this as it is imported. Its own allocator would keep 40 MB more.
            os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
            try:
                from engine.exporting.formats.parquet import Parquet
            except ImportError:
                extra = install_command("parquet")
                raise HeadraceError(f"writing Parquet needs an extra: {extra}") from None
            return Parquet(options, shape)
    return Csv(options, shape)
