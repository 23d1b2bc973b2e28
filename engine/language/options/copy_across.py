"""The options of COPY INTO .. FROM WAREHOUSE and FROM HISTORY."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from engine.language.syntax.options import Check, boolean, duration, texts, whole_number
from engine.model.errors import HeadraceError


def key_columns(value: Any) -> list[str]:
    names = texts(value)
    if not names or len(set(names)) < len(names):
        raise HeadraceError("name each of the key's columns once, as in (region, id).")
    return names


def _column(value: Any) -> str:
    if len(names := texts(value)) != 1:
        raise HeadraceError("name one column: a timestamp, or a number that rises.")
    return names[0]


def _lookback(value: Any) -> str | int:
    is_number = isinstance(value, int) or str(value).strip().isdecimal()
    return int(whole_number(0, 10**18 - 1)(value)) if is_number else duration(value)


@dataclass(frozen=True)
class AcrossOptions:
    merge_on: Annotated[Sequence[str], key_columns] = ()
    delete_missing: Annotated[bool, boolean] = False
    incremental_by: Annotated[str | None, _column] = None
    #: A duration, or a count.
    lookback: Annotated[str | int | None, _lookback] = None
    force: Annotated[bool, boolean] = False
    schema_evolution: Annotated[bool, boolean] = False
    null_invalid_dates: Annotated[bool, boolean] = False
    strip_nul: Annotated[bool, boolean] = False

    def check(self) -> None:
        if self.delete_missing and self.incremental_by and not self.force:
            raise HeadraceError(
                "DELETE_MISSING needs the whole source, which INCREMENTAL_BY reads only with "
                "FORCE = TRUE."
            )
        if self.lookback is not None and not self.incremental_by:
            raise HeadraceError("LOOKBACK goes with INCREMENTAL_BY.")


ACROSS_OPTIONS: dict[str, Check] = {
    name: hint.__metadata__[0] for name, hint in AcrossOptions.__annotations__.items()
}
