"""Read a file's typed values as a copy reads a database's: exactly, or not at all."""

import math
import re
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any
from uuid import UUID

from engine.copying.fitting import Crossing, Fitter, Misfit
from engine.loading.problems import BadValue
from engine.loading.targets import Target
from engine.loading.values.readers import Reader, Unreadable, as_text
from engine.loading.values.style import Style
from engine.warehouse.types import ColumnType, Kind

#: How Parquet's INTERVAL is read. Not every database takes ISO 8601 for one.
_INTERVAL = re.compile(r"\AP(\d+)M(\d+)DT([\d.]+)S\Z")


class ExactReader(Reader):
    def __init__(self, target: Target, style: Style, types: Mapping[str, ColumnType]) -> None:
        super().__init__(target, style)
        column, crossing = types[target.name], Crossing(style.executor.types, False, style.zone)
        self._fit = Fitter(ColumnType(Kind.OTHER), column, crossing).fit
        self._is_binary = column.kind is Kind.BINARY
        self._is_interval = column.kind is Kind.INTERVAL
        self._parses_text = crossing.types.parses_text

    def read_plain(self, cells: Sequence[Any]) -> None:
        return None

    def from_text(self, text: str) -> Any:
        if "\0" in text and not (self._is_binary or self.style.executor.types.holds_nul):
            return super().from_text(text)  # the fitter's refusal names an option that loads lack
        if self._is_interval:
            text = _INTERVAL.sub(r"\1 months \2 days \3 seconds", text)
        return self.from_value(text)

    def from_value(self, value: Any) -> Any:
        if isinstance(value, UUID) and self._is_binary:
            value = value.bytes
        elif isinstance(value, dict | list | UUID | Unreadable):
            value = as_text(value)
        elif self._nulls and isinstance(value, float) and _is_listed(value, self._nulls):
            return self.value(None)
        try:
            cell = self._fit(value)
        except Misfit as misfit:
            raise BadValue(f"{misfit}.") from None
        if not self._parses_text:
            return cell
        return f"\\x{cell.hex()}" if isinstance(cell, bytes) else str(cell)


def _is_listed(number: float, nulls: frozenset[str]) -> bool:
    """NULL_IF may list NaN or an infinity."""
    return not math.isfinite(number) and not nulls.isdisjoint((str(number), str(Decimal(number))))
