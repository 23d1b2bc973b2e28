"""The [events] tables."""

from engine.config.table import Table
from engine.language.options.events import KEYS_OF, REQUIRED, options_of, with_options
from engine.model.errors import did_you_mean
from engine.model.events import EventDef, EventKind
from engine.model.names import Name


def read_event(name: Name, table: Table, project: str) -> EventDef:
    if "kind" not in table.data:
        raise table.error('the key "kind" is missing. Write "folder", "file" or "table".')
    word = str(table.data["kind"]).lower()
    if word not in list(EventKind):
        hint = did_you_mean(word, EventKind)
        raise table.error(f'expected "folder", "file" or "table".{hint}', "kind")
    kind = EventKind(word)
    required = (key for key in REQUIRED if key in KEYS_OF[kind])
    options = table.options({**options_of(kind), "kind": str}, *required)
    del options["kind"]
    return with_options(EventDef(name, kind), options)
