"""Match a source's columns with a table's, and with SCHEMA_EVOLUTION make the table fit them."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field, replace

from engine.copying.fitting import widened
from engine.model.errors import HeadraceError, NotFound, did_you_mean
from engine.model.names import TableName
from engine.warehouse.connection import Connection, Table
from engine.warehouse.tables import Tables
from engine.warehouse.types import ColumnType, Kind, TypedColumns

_WOULD_MEND = "or set SCHEMA_EVOLUTION = TRUE"


@dataclass(frozen=True, slots=True)
class Offer:
    """The columns that a source has for a table."""

    #: Under the names that they are to have there.
    columns: TypedColumns
    #: The key of a new table.
    key: Sequence[str] = ()
    #: Those that are left out unless the table has them.
    optional: Sequence[str] = ()
    #: The source is the same kind of database, so its types can be spelled as it spells them.
    is_alike: bool = False


@dataclass(frozen=True, slots=True)
class Target:
    table: Table
    types: dict[str, ColumnType]
    #: For each column that is written, its place among the source's.
    places: dict[str, int]
    is_new: bool = False
    #: The columns that were added to a table that was there.
    added: Sequence[str] = ()
    #: What was done to the table, in sentences.
    changes: Sequence[str] = field(default_factory=list)

    @property
    def written(self) -> dict[str, ColumnType]:
        return {name: self.types[name] for name in self.places}


async def prepare(
    connection: Connection,
    name: TableName,
    offer: Offer,
    *,
    evolves: bool,
    run_ddl: Callable[[str], Awaitable[object]] | None = None,
) -> Target:
    tables = connection.tables
    tables.run = run_ddl or tables.run
    _check_names(connection, name, [each for each, _ in offer.columns])
    table = await connection.describe(name)
    if table is None and not evolves:
        raise NotFound(
            f'table "{name}" does not exist. Create it, {_WOULD_MEND}.', near=[name.name]
        )
    wanted = {
        each: kind if offer.is_alike else replace(kind, native="")
        for each, kind in offer.columns
        if each not in offer.optional
    }
    is_new, added, changes = table is None, [], []
    if table is None:
        key = [find(each, list(wanted), "the source") for each in offer.key]
        await tables.create(name, wanted, key)
        changes.append(f'Table "{name}" was created.')
    elif evolves and not table.is_view:
        present = _matched(table, [each for each, _ in offer.columns])
        added = [each for each in wanted if each not in present]
        for each in added:
            await tables.add_column(table, each, wanted[each])
            changes.append(f'Column "{each}" was added.')
        kept = {present[each]: kind for each, kind in wanted.items() if each in present}
        changes += await _widen(tables, table, kept)
        changes += await _allow_nulls(tables, table, set(present.values()))
    if changes:
        table = await connection.describe(name)
    assert table
    places = _places(table, offer)
    return Target(table, await tables.types(table), places, is_new, added, changes)


def find(name: str, known: Sequence[str], owner: str) -> str:
    """Find a column by its name, in any letter case."""
    alike = [name] if name in known else [n for n in known if n.casefold() == name.casefold()]
    if len(alike) > 1:
        raise HeadraceError(f'{owner} has both "{alike[0]}" and "{alike[1]}". Name one in quotes.')
    if not alike:
        hint = did_you_mean(name, known)
        raise HeadraceError(f'{owner} has no column "{name}".{hint}', near=[name])
    return alike[0]


def _check_names(connection: Connection, table: TableName, columns: Sequence[str]) -> None:
    tables, title = connection.tables, connection.executor.title
    longest, seen = tables.longest_name, dict[str, str]()

    def as_stored(name: str) -> str:
        while longest and tables.length_of(name) > longest:
            name = name[:-1]
        return name

    for name in columns:
        stored = as_stored(name).casefold() if tables.folds_names else as_stored(name)
        if stored in seen:
            raise HeadraceError(
                f'to {title}, the source\'s columns "{seen[stored]}" and "{name}" have one name. '
                "Give them others, in a query or in a list of columns."
            )
        seen[stored] = name
    for name in (table.name, *columns):
        if as_stored(name) != name:
            raise HeadraceError(
                f'the name "{name}" is too long for {title}, which would cut it to '
                f'"{as_stored(name)}". Choose a shorter one.'
            )


def _matched(table: Table, names: Sequence[str]) -> dict[str, str]:
    """Give the table's column for each name that has one. Exact names are served first."""
    known = [each.name for each in table.columns]
    found = {name: name for name in names if name in known}
    free = {each.casefold(): each for each in known if each not in found}
    for name in names:
        if name not in found and name.casefold() in free:
            found[name] = free.pop(name.casefold())
    return found


def _places(table: Table, offer: Offer) -> dict[str, int]:
    names = [name for name, _ in offer.columns]
    present, generated = _matched(table, names), {c.name for c in table.columns if c.generated}
    for name in names:
        if name not in present and name not in offer.optional:
            hint = did_you_mean(name, [each.name for each in table.columns])
            raise HeadraceError(
                f'table "{table.name}" has no column "{name}". Add it, leave it out of the source, '
                f"{_WOULD_MEND}.{hint}"
            )
    places = {present[name]: place for place, name in enumerate(names) if name in present}
    return {name: place for name, place in places.items() if name not in generated}


async def _widen(tables: Tables, table: Table, wanted: dict[str, ColumnType]) -> list[str]:
    types, changes = tables.connection.executor.types, []
    present = await tables.types(table)
    for column in () if types.is_dynamic else table.columns:
        old = present[column.name]
        wider = column.name in wanted and not column.generated and widened(wanted[column.name], old)
        if not (wider and await tables.can_retype(table, column.name)):
            continue
        spelled = tables.spell_wider(table, column.name, wider)
        # The widest type that the database has may be no wider, or may not hold the old values.
        new = types.exact(spelled.lower())
        is_number = old.kind in (Kind.INTEGER, Kind.DECIMAL)
        if is_number and new.kind not in (Kind.INTEGER, Kind.DECIMAL):
            continue
        if widened(new, old) and (not widened(old, new) or old.kind is Kind.DATE):
            await tables.retype(table, column.name, spelled)
            changes.append(f'Column "{column.name}" was widened to {spelled}.')
    return changes


async def _allow_nulls(tables: Tables, table: Table, written: set[str]) -> list[str]:
    changes = []
    for each in table.columns:
        is_filled = each.name in written or each.has_default or each.generated
        if not (is_filled or each.nullable or each.name in table.primary_key):
            await tables.allow_null(table, each.name)
            changes.append(f'Column "{each.name}" may now be NULL, since the source lacks it.')
    return changes
