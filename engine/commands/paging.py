"""LIMIT and OFFSET over a history, newest first."""

from typing import Any

from engine.language.syntax.statement import Page
from engine.model.errors import HeadraceError
from engine.model.results import MAX_ROWS, Result

#: Without a LIMIT, a history shows its newest so many rows.
DEFAULT_LIMIT = 10_000


def limit_and_offset(page: Page) -> tuple[int, int]:
    if page.limit and page.limit > MAX_ROWS:
        raise HeadraceError(f"LIMIT is at most {MAX_ROWS:,}. Page with OFFSET.", near=["LIMIT"])
    return page.limit or DEFAULT_LIMIT, page.offset


def page_of(columns: tuple[str, ...], records: list[dict[str, Any]], page: Page) -> Result:
    cut = page.limit is None and len(records) == DEFAULT_LIMIT
    message = f"These are the newest {DEFAULT_LIMIT:,}. LIMIT and OFFSET reach the rest."
    return Result.of(columns, records, message if cut else None)
