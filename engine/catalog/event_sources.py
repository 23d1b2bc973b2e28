"""Name what an event watches."""

import json
from contextlib import suppress
from pathlib import Path

from engine.config.config import Config
from engine.config.stages import names_a_stage, stage_at
from engine.model.errors import HeadraceError
from engine.model.events import EventDef
from engine.model.objects import Entry
from engine.store.queries.events import digest


def source_of(entry: Entry[EventDef], config: Config) -> str:
    """Return the key of an event's cursor and backlog. It changes with what is watched."""
    event = entry.definition
    identity = [entry.name.key, entry.created_at, event.kind, *place_of(event, config)]
    return digest(json.dumps(identity))


def place_of(event: EventDef, config: Config) -> tuple[str, ...]:
    """Return a path, or a warehouse, a table and a column."""
    if event.table:
        warehouse = event.warehouse or config.service.default_warehouse
        name = warehouse or config.warehouse(None).name
        return name.casefold(), event.table.sql, event.column.casefold()
    if names_a_stage(event.path):
        with suppress(HeadraceError):
            stage, rest = stage_at(config, event.path)
            return (str(Path(stage.url, rest)),)
    return (str(Path(event.path)),)
