"""The [tasks], [schedules] and [events] tables, which take the options of the statements."""

from collections.abc import Iterator
from contextlib import contextmanager

from engine.config.document import read_text
from engine.config.table import Table
from engine.language.body import read_body
from engine.language.conditions.reader import parse_condition
from engine.language.options.events import KEYS_OF, REQUIRED, options_of, with_options
from engine.language.options.tasks import NAMED_SCHEDULE_OPTIONS, TASK_OPTIONS, merge_options
from engine.language.statements.tasks import define_task
from engine.language.syntax.cursor import parse_name
from engine.language.syntax.lexer import Source
from engine.language.syntax.options import text, texts
from engine.model.errors import HeadraceError, did_you_mean
from engine.model.events import EventDef, EventKind
from engine.model.names import Name
from engine.model.schedules import ScheduleDef
from engine.model.tasks import TaskDef

#: What other schedulers call our keys. Their spelling is no guide: "cron" is nearest to "config".
_ELSEWHERE = {"cron": "schedule", "interval": "schedule", "depends_on": "after", "query": "sql"}


def read_task(name: Name, table: Table, project: str) -> TaskDef:
    for key in sorted(_ELSEWHERE.keys() & table.data.keys()):
        raise table.error(f'there is no such key. Did you mean "{_ELSEWHERE[key]}"?', key)
    options = table.options(
        TASK_OPTIONS
        | {
            "sql": text,
            "sql_file": table.path,
            "when": text,
            "after": lambda value: [parse_name(item, project) for item in texts(value)],
        }
    )
    if ("sql" in options) == ("sql_file" in options):
        raise table.error('give either "sql" or "sql_file".')
    if path := options.pop("sql_file", None):
        with _inside(table, "sql_file", keep_place=True):
            source = Source(read_text(path), str(path))
    else:
        source = Source(options.pop("sql"))
    with _inside(table, "sql", keep_place=bool(path)):
        read_body(source, 0, len(source.text), bool(options.get("autocommit")), project)
    condition = None
    if "when" in options:
        with _inside(table, "when"):
            parse_condition(condition := options.pop("when").strip())
    after = options.pop("after", ())
    return define_task(name, source.text.strip(), after, condition, options, project)


def read_schedule(name: Name, table: Table, project: str) -> ScheduleDef:
    known = NAMED_SCHEDULE_OPTIONS | {"flow": lambda value: parse_name(text(value), project)}
    options = table.options(known, "flow")
    return ScheduleDef(name, options.pop("flow"), merge_options({}, options))


@contextmanager
def _inside(table: Table, key: str, *, keep_place: bool = False) -> Iterator[None]:
    """Point an error in a key's text at the key, and say where in the text it is."""
    try:
        yield
    except HeadraceError as error:
        if error.where and keep_place:
            raise
        place = f"at line {error.where.line}, column {error.where.column}: " if error.where else ""
        raise table.error(place + error.message, key) from None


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
