"""The templates and the static files. Both are read when a browser first asks for a page."""

import hashlib
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from engine.web.console import formats, language
from triggers.cron import zone_name

if TYPE_CHECKING:
    from jinja2 import Environment

_HERE = Path(__file__).parent


@cache
def templates() -> "Environment":
    from jinja2 import Environment, FileSystemLoader, StrictUndefined, pass_context

    environment = Environment(
        loader=FileSystemLoader(_HERE / "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=lambda value: "" if value is None else value,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.globals.update(
        _=language._,
        LANGUAGES=language.LANGUAGES,
        elapsed=formats.elapsed,
        outcome=formats.outcome,
        attempt_outcome=formats.attempt_outcome,
        static=static_url,
        url=formats.url,
    )
    environment.filters.update(
        cell=formats.cell,
        clock_time=formats.clock_time,
        duration=formats.duration,
        iso_time=formats.iso_time,
        # A plain filter of a constant is worked out once, in the first viewer's language.
        label=pass_context(lambda context, word: formats.label(word)),
        message=pass_context(lambda context, *given: language.translate(*given)),
        number=formats.number,
        relative=formats.relative,
        task_url=formats.task_url,
        zip=lambda left, right: list(zip(left, right, strict=True)),
        zone_name=zone_name,
    )
    return environment


@cache
def static_files() -> dict[str, bytes]:
    folder = _HERE / "static"
    found = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in found}


@cache
def static_url(name: str) -> str:
    """The address changes with the content, so a browser may keep the file for good."""
    return f"/static/{name}?v={hashlib.sha256(static_files()[name]).hexdigest()[:10]}"
