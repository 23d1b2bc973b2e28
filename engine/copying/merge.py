"""Apply a staging table's rows to a table, by a key: deletes, updates in place, and inserts."""

from collections.abc import AsyncIterator, Collection, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from engine.copying import delivery
from engine.copying.sources import DELETED
from engine.copying.transfer import shown_key
from engine.copying.unique_values import update_despite_unique_values
from engine.loading.record.record import sha256
from engine.model.errors import HeadraceError, WarehouseError
from engine.model.names import TableName, quote
from engine.warehouse.connection import Connection, Table
from engine.warehouse.tables import UniqueIndex, joined
from engine.warehouse.types import MOMENTS, ColumnType, Kind
from watchers.tables.stamps import Spelling, Target

_NO_DELETES = ("1 = 1", "1 = 0")


class Counts(NamedTuple):
    inserted: int = 0
    #: Rows that were already as the source has them are left alone, and not counted.
    updated: int = 0
    deleted: int = 0


@dataclass(frozen=True, kw_only=True)
class Merge:
    """In its SQL, `t` is the table and `s` the staging table."""

    connection: Connection
    table: Table
    #: The columns that are written, the key among them.
    columns: Mapping[str, ColumnType]
    key: Sequence[str]
    indexes: Sequence[UniqueIndex]
    #: What the rows come from, in a message.
    source: str
    #: The staged rows have the column DELETED.
    has_deletes: bool = False
    #: The source compares the key's text as the table does.
    compares_alike: bool = False
    #: No two staged rows have the same key, unless a collation makes them so.
    is_unique: bool = False
    #: Of two rows with one key, the one with more in this column counts.
    newest_by: str | None = None
    #: How that column spells time, if it does so in text.
    newest_as: Spelling | None = None
    #: A staged key with no deleted row is that of a new row, so the table must not have it.
    inserts_are_new: bool = False
    #: The columns whose values come just as a source of the same kind holds them.
    verbatim: Collection[str] = ()

    @property
    def key_types(self) -> dict[str, ColumnType]:
        return {name: self.columns[name] for name in self.key}

    @property
    def has_unique_key(self) -> bool:
        return any(each.is_plain and each.columns <= {*self.key} for each in self.indexes)

    @property
    def times_in_text(self) -> list[str]:
        """The key's columns in which the table may spell a time otherwise than a staged row."""
        kinds = (*MOMENTS, Kind.TIME) if self.connection.executor.types.is_dynamic else ()
        return [n for n in self.key if self.columns[n].kind in kinds and n not in self.verbatim]

    @asynccontextmanager
    async def staging(self) -> AsyncIterator[TableName]:
        """Give an empty table with the columns' types and collations, and no constraint."""
        query = no_rows_of(self.table.name, self.columns, [f"0 AS {DELETED}"] * self.has_deletes)
        async with self.connection.tables.temporary(query, self.key_types) as staging:
            yield staging

    async def apply(
        self, staging: TableName, rows: int, *, deletes_missing: bool = False
    ) -> Counts:
        """`rows` is the number of staged rows."""
        connection, tables, table = self.connection, self.connection.tables, self.table.name
        if not self.has_unique_key:  # or two merges at once could both insert a row
            await delivery.hold(connection, sha256(table.sql))
        if times := self.times_in_text:
            for values in await tables.respell_times(table, staging, self.key_types, times):
                raise self._twice_in_table(values)
        await tables.prepare_join(staging, self.key, rows)
        async with tables.writing(self.table, self.columns):
            await self._check(staging)
            write = partial(self._write, staging, await self._respells_keys(staging.sql))
            may_delete = self.has_deletes or deletes_missing
            if not any(each.is_own for each in await tables.references(self.table)):
                return await write(deletes_missing, is_linked=False)
            # Rows refer to each other. A new one must be there before an old one refers to it, and
            # a delete must wait until no row that stays refers to its row.
            if not connection.executor.loader.has_savepoints:
                return await write(deletes_missing, is_linked=True)
            try:
                async with connection.transaction():
                    return await write(deletes_missing, is_linked=True)
            except WarehouseError as error:
                if not tables.is_duplicate(error):
                    raise
            return await write(deletes_missing, is_linked=False, may_cascade=may_delete)

    async def append(self, staging: TableName) -> Counts:
        names, option = ", ".join(map(quote, self.columns)), self.connection.tables.insert_option
        insert = f"INSERT INTO {self.table.name.sql} ({names}) {option}"
        return Counts(inserted=await self._count(f"{insert} SELECT {names} FROM {staging.sql}"))

    async def _write(
        self,
        staging: TableName,
        is_respelled: bool,
        deletes_missing: bool,
        *,
        is_linked: bool,
        may_cascade: bool = False,
    ) -> Counts:
        """Unless rows are linked, deletes come first, since they free their unique values."""
        connection, tables, table = self.connection, self.connection.tables, self.table.name
        kept = (
            f"(SELECT * FROM {staging.sql} WHERE {DELETED} = 0)"
            if self.has_deletes
            else staging.sql
        )

        async def delete() -> int:
            count = await self._delete(staging) if self.has_deletes else 0
            missing = tables.delete_missing(table, kept, self.key)
            return count + (await self._count(missing) if deletes_missing else 0)

        async def insert() -> int:
            new = (
                f"FROM {kept} AS s WHERE NOT EXISTS"
                f" (SELECT 1 FROM {table.sql} AS t WHERE {joined(self.key)})"
            )
            # MySQL refuses an INSERT that lacks a required column, even one of no rows.
            if self._lacks_required and not await connection.fetch(f"SELECT 1 {new} LIMIT 1"):
                return 0
            return await self._count(
                f"INSERT {await tables.conflict_option(table)} INTO {table.sql}"
                f" ({', '.join(map(quote, self.columns))}) {tables.insert_option}"
                f" SELECT {', '.join(f's.{quote(name)}' for name in self.columns)} {new}"
                + f" ORDER BY {self._listed}"
                * is_linked
            )

        if is_linked:
            return Counts(await insert(), await self._update(kept, is_respelled), await delete())
        staying = await self._staying(staging, deletes_missing) if may_cascade else 0
        deleted = await delete()
        if may_cascade and await connection.fetch(f"SELECT count(*) FROM {table.sql}") != [
            (staying,)
        ]:
            raise HeadraceError(
                f'the rows that leave table "{table}" must go first, to free their unique values, '
                "and its foreign key to itself would delete others with them."
            )
        updated = await self._update(kept, is_respelled)
        return Counts(await insert(), updated, deleted)

    async def _staying(self, staging: TableName, deletes_missing: bool) -> int:
        """Count the table's rows that are not to be deleted."""
        is_deleted = f"min({DELETED})" if self.has_deletes else "0"
        keys = f"SELECT {self._listed}, {is_deleted} AS {DELETED} FROM {staging.sql} AS s"
        [(count,)] = await self.connection.fetch(
            f"SELECT count(*) FROM {self.table.name.sql} AS t"
            f" LEFT JOIN ({keys} GROUP BY {self._listed}) AS s ON {joined(self.key)}"
            f" WHERE coalesce(s.{DELETED}, {int(deletes_missing)}) = 0"
        )
        return int(count)

    @property
    def _lacks_required(self) -> bool:
        return not all(
            each.name in self.columns or each.nullable or each.has_default or each.generated
            for each in self.table.columns
        )

    @property
    def _texts(self) -> dict[str, ColumnType]:
        return {n: self.columns[n] for n in self.key if self.columns[n].kind is Kind.TEXT}

    @property
    def _listed(self) -> str:
        return ", ".join(f"s.{quote(name)}" for name in self.key)

    async def _count(self, sql: str) -> int:
        return await self.connection.execute(sql) or 0

    async def _check(self, staging: TableName) -> None:
        fetch, staged, listed = self.connection.fetch, staging.sql, self._listed
        kept = f"{DELETED} = 0" if self.has_deletes else "1 = 1"
        for name in self.key:
            if await fetch(f"SELECT 1 FROM {staged} AS s WHERE s.{quote(name)} IS NULL LIMIT 1"):
                raise HeadraceError(
                    f'column "{name}" of table "{self.table.name}" is in the key, and in a row of '
                    f"{self.source} it is NULL."
                )
        twice = (
            f"SELECT {listed} FROM {staged} AS s WHERE {kept} GROUP BY {listed} HAVING count(*) > 1"
        )
        repeated = [] if self.is_unique and not self._texts else await fetch(f"{twice} LIMIT 1")
        if repeated and self.newest_by and not self.is_unique:
            for rank in self._ranks(self.newest_by):
                await self._keep_newest(staging, rank)
            repeated = await fetch(f"{twice} LIMIT 1")
        for values in repeated:
            raise HeadraceError(
                f"{self.source} has more than one row with the key {shown_key(self.key, values)}"
                f"{await self._by_collation()}, and nothing says which is to count."
            )
        matched = f"FROM {staged} AS s JOIN {self.table.name.sql} AS t ON {joined(self.key)}"
        if self.inserts_are_new:
            is_new = f"max({DELETED}) = 0" if self.has_deletes else "1 = 1"
            for values in await fetch(
                f"SELECT {listed} {matched} GROUP BY {listed} HAVING {is_new} LIMIT 1"
            ):
                raise HeadraceError(
                    f"{self.source} has a new row with the key {shown_key(self.key, values)}, "
                    f'which table "{self.table.name}" has already. The key must be unique in '
                    "the source. If it is, FORCE = TRUE merges the row."
                )
        if not self.has_unique_key:
            several = f"WHERE {kept} GROUP BY {listed} HAVING count(*) > 1 LIMIT 1"
            for values in await fetch(f"SELECT {listed} {matched} {several}"):
                raise self._twice_in_table(values)

    def _twice_in_table(self, values: Sequence[Any]) -> HeadraceError:
        return HeadraceError(
            f'table "{self.table.name}" has more than one row with the key '
            f"{shown_key(self.key, values)}. MERGE_ON must name columns that tell its rows apart."
        )

    async def _respells_keys(self, staged: str) -> bool:
        """Say whether a key's text changes to one that the table's collation takes for the same.

        That is refused unless it is surely the same row: the source has such a collation too, or
        it has deleted the old spelling.
        """
        if not self._texts:
            return False
        differ = self.connection.tables.differ(self._texts)
        kept, is_deleted = (f"{DELETED} = 0", f"{DELETED} = 1") if self.has_deletes else _NO_DELETES
        was_there = f"max(CASE WHEN {is_deleted} AND NOT {differ} THEN 1 ELSE 0 END)"
        respelled = await self.connection.fetch(
            f"SELECT {self._listed}, {was_there} AS is_renamed FROM {staged} AS s"
            f" JOIN {self.table.name.sql} AS t ON {joined(self.key)} GROUP BY {self._listed}"
            f" HAVING max(CASE WHEN {kept} AND {differ} THEN 1 ELSE 0 END) = 1"
            " ORDER BY is_renamed LIMIT 1"
        )
        for *values, is_renamed in respelled:
            if not (is_renamed or self.compares_alike):
                raise HeadraceError(
                    f"the key {shown_key(self.key, values)} of {self.source} is not that of a row "
                    f'in table "{self.table.name}", but would replace one'
                    f"{await self._by_collation()}. Give the column an exact collation."
                )
        return bool(respelled)

    async def _by_collation(self) -> str:
        tables = self.connection.tables
        rules = [f'"{name}" by {await tables.collation(self.table, name)}' for name in self._texts]
        return f" (the table compares {' and '.join(rules)})" if rules else ""

    def _ranks(self, column: str) -> list[str]:
        """Give SQL that orders the rows `t`. Text may sort otherwise than the times it spells."""
        executor, value = self.connection.executor, f"t.{quote(column)}"
        if self.newest_as is None:
            return [value]
        if not (executor.types.is_dynamic or self.columns[column].kind is Kind.TEXT):
            return [value]
        stamps = executor.stamps(Target(executor.stamps, "", quote(column), "text"), self.newest_as)
        return [f"CASE WHEN NOT {stamps.no_time} THEN {r} END" for r in (stamps.seconds, value)]

    async def _keep_newest(self, staging: TableName, rank: str) -> None:
        tables, listed = self.connection.tables, ", ".join(f"t.{quote(n)}" for n in self.key)
        newest = (
            f"SELECT {listed}, max({rank}) AS _headrace_newest FROM {staging.sql} AS t"
            f" GROUP BY {listed} HAVING count(*) > 1"
        )
        async with tables.temporary(newest, self.key_types) as found:
            await tables.prepare_join(found, self.key, 0)
            is_older = f"AND {rank} < s._headrace_newest"
            if self._texts:  # keys that only a collation equates stay, to be refused
                is_older += f" AND NOT {tables.differ(self._texts)}"
            await self.connection.execute(tables.delete(staging, found.sql, self.key, is_older))

    async def _delete(self, staging: TableName) -> int:
        """A key that is both deleted and inserted was updated."""
        tables = self.connection.tables
        gone = (
            f"SELECT {self._listed} FROM {staging.sql} AS s"
            f" GROUP BY {self._listed} HAVING min({DELETED}) = 1"
        )
        return await self._count(tables.delete(self.table.name, f"({gone})", self.key))

    async def _update(self, staged: str, is_respelled: bool) -> int:
        values = {n: each for n, each in self.columns.items() if n not in self.key}
        values |= self._texts if is_respelled else {}
        if not values:
            return 0
        return await update_despite_unique_values(
            self.connection, self.table, staged, self.key, values, self.indexes
        )


def no_rows_of(table: TableName, columns: Iterable[str], more: Iterable[str]) -> str:
    """Give a query with some of a table's columns, and then `more`. Its join drops NOT NULL."""
    values = ", ".join([*(f"t.{quote(name)}" for name in columns), *more])
    return (
        f"SELECT {values} FROM (SELECT 1 AS one) AS one LEFT JOIN {table.sql} AS t ON 1 = 0 LIMIT 0"
    )
