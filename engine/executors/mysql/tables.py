"""The tables that copies write, on MySQL."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import replace

from engine.executors.mysql import spelling
from engine.executors.mysql.bulk import strictly
from engine.executors.mysql.capture.columns import identical
from engine.executors.mysql.connection import MysqlConnection
from engine.executors.mysql.spelling import HERE
from engine.language.syntax.lexer import Source, tokenize
from engine.model.errors import HeadraceError, WarehouseError
from engine.model.names import TableName, quote
from engine.warehouse.connection import LOCK_TIMED_OUT, Table
from engine.warehouse.tables import Reference, Tables, UniqueIndex, digits_of, joined
from engine.warehouse.types import ColumnType, Kind

_UNIQUE = f"""
    SELECT index_name, column_name, sub_part FROM information_schema.statistics
    WHERE {HERE} AND non_unique = 0
"""
_REFERENCES = """
    SELECT referenced_column_name, table_schema = referenced_table_schema AND table_name = $2
    FROM information_schema.key_column_usage
    WHERE table_schema = coalesce($1, DATABASE()) AND referenced_table_name = $2
"""
_FROM_ELSEWHERE = """
    SELECT 1 FROM information_schema.referential_constraints
    WHERE unique_constraint_schema = coalesce($1, DATABASE()) AND referenced_table_name = $2
      AND constraint_schema <> unique_constraint_schema
"""
_COLLATION = (
    f"SELECT collation_name FROM information_schema.columns WHERE {HERE} AND column_name = $3"
)
_LIMITED_IN_BYTES = ("tinytext", "text", "mediumtext")
_BYTES = f"""
    SELECT column_name, character_octet_length, character_set_name FROM information_schema.columns
    WHERE {HERE} AND data_type IN {_LIMITED_IN_BYTES}
"""
#: Python's name for each character set that has several bytes for a character.
_ENCODINGS = {
    **dict.fromkeys(("utf8", "utf8mb3", "utf8mb4"), "utf-8"),
    **dict.fromkeys(("ucs2", "utf16", "utf16le"), "utf-16-le"),
    **dict.fromkeys(("ujis", "eucjpms"), "euc-jp"),
    **{name: name for name in ("big5", "cp932", "euckr", "gb18030", "gb2312", "gbk", "sjis")},
    "utf32": "utf-32-le",
}
_PLAIN = {
    Kind.BOOLEAN: "BOOLEAN",
    Kind.DATE: "DATE",
    Kind.TIME: "TIME(6)",
    # A TIMESTAMP holds only the years from 1970 to 2038.
    **dict.fromkeys((Kind.TIMESTAMP, Kind.INSTANT), "DATETIME(6)"),
    Kind.INTERVAL: "VARCHAR(100)",
    Kind.JSON: "JSON",
    Kind.ARRAY: "JSON",
    Kind.UUID: "CHAR(36)",
}
_INTEGERS = {8: "TINYINT", 16: "SMALLINT", 32: "INT", 64: "BIGINT"}
_MOST_DIGITS, _MOST_DECIMALS = 65, 30
#: The characters of UTF-8 that a key and that a row hold, less some room for other columns.
_KEY_CHARACTERS, _ROW_CHARACTERS = 750, 15_000
_LONGEST_VARCHAR = 255
#: How long a change to a table waits for the transactions that use it.
_LOCK_SECONDS = 10
_INDEXED_CHARACTERS = 100
_PLACE = "_headrace_place"
#: InnoDB keeps text of up to so many characters in its page, which has room for so many.
_INLINE_CHARACTERS, _PAGE_CHARACTERS = 63, 1_500


class MysqlTables(Tables):
    connection: MysqlConnection
    longest_name = 64
    _temporary_schema = None

    async def types(self, table: Table) -> dict[str, ColumnType]:
        """MariaDB's JSON is text with a check, which only `standardise` tells."""
        types = await super().types(table)
        for each in (await self.connection.with_standard_types(table)).columns:
            if each.type == "json" and types[each.name].kind is Kind.TEXT:
                types[each.name] = ColumnType(Kind.JSON)
        if any(each.type in _LIMITED_IN_BYTES for each in table.columns):
            for name, most, characters in await self.connection.fetch(_BYTES, *_place(table)):
                encoding = _ENCODINGS.get(characters, "latin-1")
                types[name] = replace(types[name], most_bytes=most, encoding=encoding)
        return types

    def spell(self, column: ColumnType, key_columns: int = 0) -> str:
        kind, length, scale = column.kind, column.length, column.scale or 0
        if (
            column.native
            and kind is not Kind.TEXT
            and not (key_columns and "blob" in column.native)
        ):
            # Without NULL, older servers give a TIMESTAMP the time of each write.
            return column.native + " NULL" * (kind is Kind.INSTANT and not key_columns)
        if kind is Kind.INTEGER:
            fitting = (
                name + " UNSIGNED" * column.is_unsigned
                for bits, name in _INTEGERS.items()
                if column.bits - column.is_unsigned <= bits
            )
            return next(fitting, f"DECIMAL({digits_of(column)}, 0)")
        if kind is Kind.DECIMAL and length is None:
            return f"DECIMAL({_MOST_DIGITS}, {_MOST_DECIMALS})"
        has_room = length and length <= _MOST_DIGITS and 0 <= scale <= min(length, _MOST_DECIMALS)
        if kind is Kind.DECIMAL and has_room:
            return f"DECIMAL({length}, {scale})"
        if kind is Kind.FLOAT:
            return "FLOAT" if column.bits == 32 else "DOUBLE"
        if kind in _PLAIN:
            return _PLAIN[kind]
        most = _KEY_CHARACTERS // key_columns if key_columns else _LONGEST_VARCHAR
        length = length if kind in (Kind.TEXT, Kind.BINARY) else None
        size = min(length or most, most) if key_columns or (length and length <= most) else None
        if kind is Kind.BINARY:
            return f"VARBINARY({size})" if size else "LONGBLOB"
        return f"{f'VARCHAR({size})' if size else 'LONGTEXT'} COLLATE {self._exact_collation}"

    async def create(
        self, table: TableName, columns: Mapping[str, ColumnType], key: Sequence[str]
    ) -> None:
        texts = {n: c for n, c in columns.items() if c.kind is Kind.TEXT and n not in key}
        lengths = [n for each in texts.values() if (n := each.length or 0) <= _LONGEST_VARCHAR]
        inline = sum(length for length in lengths if length <= _INLINE_CHARACTERS)
        if sum(lengths) > _ROW_CHARACTERS or inline > _PAGE_CHARACTERS:
            columns = {**columns, **{name: ColumnType(Kind.TEXT) for name in texts}}
        await self._define(
            f"CREATE TABLE IF NOT EXISTS {self.connection.placed(table).sql}"
            f" ({self._declared(columns, key)})"
            f" ENGINE = InnoDB ROW_FORMAT = DYNAMIC DEFAULT COLLATE = {self._exact_collation}"
        )

    def spell_wider(self, table: Table, name: str, column: ColumnType) -> str:
        """The column keeps its own collation, and one in the key must stay short enough for it."""
        if column.native:
            return f"{column.native}({column.scale})"
        key = table.primary_key
        return self.spell(column, len(key) * (name in key)).partition(" COLLATE")[0]

    async def retype(self, table: Table, name: str, spelled: str) -> None:
        declared = next(each.type for each in table.columns if each.name == name)
        definition = await self._definition(table, name)
        if not definition.startswith(declared):
            raise _cannot_read(table, name)
        await self._modify(table, name, spelled + definition.removeprefix(declared))

    async def allow_null(self, table: Table, name: str) -> None:
        definition = await self._definition(table, name)
        await self._modify(table, name, definition.replace(" NOT NULL", " NULL", 1))

    async def unique_indexes(self, table: Table) -> list[UniqueIndex]:
        """What an expression or a generated column is made from is not told, so it may be any."""
        found: dict[str, UniqueIndex] = {}
        plain = frozenset(each.name for each in table.columns if not each.generated)
        for index, name, prefix in await self.connection.fetch(_UNIQUE, *_place(table)):
            columns, is_plain = found.get(index, (frozenset(), True))
            more = {name} if name in plain else plain
            found[index] = UniqueIndex(columns | more, is_plain and name in plain and not prefix)
        return list(found.values())

    async def references(self, table: Table) -> list[Reference]:
        rows = await self.connection.fetch(_REFERENCES, *_place(table))
        return [Reference(column, bool(is_own)) for column, is_own in rows]

    async def is_referenced(self, table: Table) -> bool:
        """Looking into other databases opens all their tables, so only this does it."""
        elsewhere = await self.connection.fetch(_FROM_ELSEWHERE, *_place(table))
        return bool(elsewhere) or await super().is_referenced(table)

    async def numbered(self, staging: TableName) -> str:
        return _PLACE

    def is_duplicate(self, error: WarehouseError) -> bool:
        return error.message.startswith("Duplicate entry")

    async def collation(self, table: Table, column: str) -> str:
        return str((await self.connection.fetch(_COLLATION, *_place(table), column))[0][0])

    def writing(
        self, table: Table | None, columns: Mapping[str, ColumnType]
    ) -> AbstractAsyncContextManager[None]:
        has_instants = any(each.kind is Kind.INSTANT for each in columns.values())
        exact = self.connection.executor.types.exact
        kinds = (
            exact(each.type).kind
            for each in (table.columns if table else ())
            if each.has_default and each.name not in columns
        )
        return self.connection.setting(
            sql_safe_updates="0", **strictly(kinds, has_instants=has_instants)
        )

    def update(
        self, table: TableName, staging: str, values: Mapping[str, str], where: str, option: str
    ) -> str:
        changes = ", ".join(f"t.{quote(name)} = {value}" for name, value in values.items())
        return f"UPDATE {staging} AS s, {table.sql} AS t SET {changes} WHERE {where}"

    def delete(self, table: TableName, staging: str, key: Sequence[str], also: str = "") -> str:
        return f"DELETE t FROM {staging} AS s JOIN {table.sql} AS t ON {joined(key)} {also}"

    def delete_missing(self, table: TableName, staging: str, key: Sequence[str]) -> str:
        return (
            f"DELETE t FROM {table.sql} AS t LEFT JOIN {staging} AS s ON {joined(key)}"
            f" WHERE s.{quote(key[0])} IS NULL"
        )

    def differ(self, columns: Mapping[str, ColumnType]) -> str:
        def same(name: str, kind: Kind) -> str:
            ours, theirs = f"t.{quote(name)}", f"s.{quote(name)}"
            if kind is Kind.INSTANT:
                return f"UNIX_TIMESTAMP({ours}) <=> UNIX_TIMESTAMP({theirs})"
            is_text = kind in (Kind.TEXT, Kind.JSON, Kind.UUID, Kind.OTHER)
            return identical(ours, theirs) if is_text else f"{ours} <=> {theirs}"

        return f"NOT ({' AND '.join(same(name, each.kind) for name, each in columns.items())})"

    @property
    def _exact_collation(self) -> str:
        """Unlike utf8mb4_bin, these tell text from the same text with spaces after it."""
        return "utf8mb4_nopad_bin" if self.connection.is_mariadb else "utf8mb4_0900_bin"

    def _index(self, key: Mapping[str, ColumnType]) -> str:
        """An index that was added later would commit the transaction."""

        def part(name: str, column: ColumnType) -> str:
            is_long = column.kind in (Kind.TEXT, Kind.BINARY) and not column.choices
            size = min(column.length or _INDEXED_CHARACTERS, _INDEXED_CHARACTERS)
            return f"{quote(name)}({size})" if is_long else quote(name)

        index = ", ".join(part(*each) for each in key.items())
        # Some servers refuse a table that has no primary key.
        return f"({_PLACE} BIGINT AUTO_INCREMENT PRIMARY KEY, KEY ({index})) ENGINE = InnoDB"

    async def _definition(self, table: Table, name: str) -> str:
        """Give all that follows a column's name in its table's definition."""
        connection, start = self.connection, f"  {spelling.name(name)} "
        async with connection.setting(sql_mode="''", sql_quote_show_create="1"):
            [(_, text)] = await connection.fetch(f"SHOW CREATE TABLE {table.name.sql}")
        for line in str(text).split("\n"):
            if line.startswith(start):
                return line.removeprefix(start).removesuffix(",")
        raise _cannot_read(table, name)

    async def _modify(self, table: Table, name: str, definition: str) -> None:
        changed = f"{spelling.table(table.name)} MODIFY {spelling.name(name)} {definition}"
        await self._in_another_session(f"ALTER TABLE {changed}")

    async def _define(self, sql: str) -> None:
        await self._in_another_session(spelling.from_standard(sql, ()))

    async def _in_another_session(self, sql: str) -> None:
        """DDL would commit the open transaction."""
        async with self.connection.another() as other:
            waits = (
                f"lock_wait_timeout = {_LOCK_SECONDS}, innodb_lock_wait_timeout = {_LOCK_SECONDS}"
            )
            await other.execute(f"SET {waits}, sql_mode = 'STRICT_ALL_TABLES'")
            other.is_patient = False
            try:
                # Otherwise the record of loaded files would take the table for another.
                async with other.records.keeping(list(tokenize(Source(sql)))):
                    await other.run(sql)
            except WarehouseError as error:
                if error.code == LOCK_TIMED_OUT:
                    error.message = (
                        "the table has to change, and a transaction is using it. On MySQL that may "
                        "be this one, so put the COPY INTO before any other use of its table."
                    )
                raise

    async def _drop_temporary(self, table: TableName) -> None:
        await self.connection.execute(f"DROP TEMPORARY TABLE {table.sql}")

    _abandon = _drop_temporary


def _place(table: Table) -> tuple[str | None, str]:
    return table.name.schema, table.name.name


def _cannot_read(table: Table, name: str) -> HeadraceError:
    return HeadraceError(f'column "{name}" of table "{table.name}" has to be altered by hand.')
