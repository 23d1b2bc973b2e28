"""Follow a change to a table on MySQL, in steps that can each be repeated after a crash.

The triggers are replaced, and the waiting images then get the new columns while writers go on.
Images up to the ledger's `boundary` were taken by the old triggers. Those above `sound` may have
been taken after the ALTER, by triggers that did not know of it.
"""

import json
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field

from engine.executors.mysql.capture import audit
from engine.executors.mysql.capture.columns import DEFAULT, VARIES, exact, identical, shown
from engine.executors.mysql.capture.details import details_of
from engine.executors.mysql.capture.ledger import CHECKSUM, LOST_VALUES, NOTHING, LedgerRow
from engine.executors.mysql.capture.locks import giving_way, run_on_exit
from engine.executors.mysql.capture.objects import BATCH_ROWS, MysqlCapture
from engine.executors.mysql.capture.view import create_view
from engine.executors.mysql.connection import TABLE_OPTIONS
from engine.language.syntax.lexer import Kind, Token
from engine.model.errors import ConnectionLost, WarehouseError
from engine.model.names import quote
from engine.model.streams import StreamMode
from engine.streams import registry
from engine.streams.layout import Field, Layout, image_columns, source_columns
from engine.streams.view import checked_columns

_NOT_COLUMNS = frozenset(
    {"INDEX", "KEY", "PRIMARY", "FOREIGN", "CONSTRAINT", "CHECK", "PARTITION", "DEFAULT"}
)
_BROKEN_OFF = "it was stopped while its triggers were replaced, so changes may be missing"
_CASCADED = "foreign keys may have changed its table's rows before their cascades were captured"
_UNCLEAR = (
    "columns were renamed, moved or replaced in another client, and it cannot be told which "
    "waiting values belong to which"
)
_UNKNOWN = "a column was added or took another type, and its value in some changes is not known"


@dataclass(slots=True)
class Origins:
    #: The earlier field of each present one, or None for a new column.
    of: dict[Field, Field | None]
    #: Taken for renamed, which the waiting images must bear out.
    guessed: set[Field] = field(default_factory=set)
    #: Their values in the waiting images cannot be trusted.
    unclear: set[Field] = field(default_factory=set)

    @property
    def renamed(self) -> dict[str, str]:
        return {origin.name: each.name for each, origin in self.of.items() if origin}

    @property
    def unchanged(self) -> set[Field]:
        return {each for each, origin in self.of.items() if each == origin} - self.unclear


def column_changes(tokens: Sequence[Token]) -> dict[str, str | None]:
    """Read the new name, or None, of each column that an ALTER TABLE renames or drops."""
    changes: dict[str, str | None] = {}
    for at, token in enumerate(tokens):
        if token.word not in ("CHANGE", "DROP", "RENAME") or tokens[at - 1].word == ".":
            continue
        rest = [each for each in tokens[at + 1 : at + 7] if each.word not in ("IF", "EXISTS")]
        says_column = bool(rest) and rest[0].word == "COLUMN"
        names = [
            each.value.lower() if each.kind in (Kind.WORD, Kind.QUOTED) else ""
            for each in rest[says_column:]
            if each.word != "TO"
        ]
        if token.word == "DROP" and names and rest[0].word not in _NOT_COLUMNS:
            changes[names[0]] = None
        elif len(names) > 1 and (token.word == "CHANGE" or says_column):
            changes[names[0]] = names[1]
    return changes


async def trace(
    capture: MysqlCapture, before: Sequence[Field], layout: Layout, altering: str | None
) -> Origins:
    """MySQL keeps no number for a column, so `altering` has the JSON of `column_changes`.

    It is None for an ALTER in another client. Only the names, their order and the values then tell.
    """
    after = layout.shape.fields
    told = json.loads(altering or "{}")
    earlier = {told.get(each.name.lower(), each.name.lower()): each for each in before}
    origins = Origins({each: earlier.get(each.name.lower()) for each in after})
    gone = [each for each in before if each not in origins.of.values()]
    if altering is not None:
        if all(told.get(each.name.lower(), "") is None for each in gone):
            return origins
        return await trace(capture, before, layout, None)  # it was another statement's
    fresh = [each for each in after if gone and origins.of[each] is None]
    # A new column holds its default in every row. One with other values was renamed.
    filled = []
    if fresh:
        async with defaults(capture, layout, fresh) as given:
            filled = [each for each in fresh if await has_own_values(capture, layout, each, given)]
    if [each.type for each in filled] == [each.type for each in gone]:
        origins.of |= dict(zip(filled, gone, strict=True))
        origins.guessed = set(filled)
    else:
        origins.unclear = set(fresh)
    # Columns that changed places may as well have swapped their names.
    kept = [(each, origin) for each, origin in origins.of.items() if origin]
    in_order = sorted((origin for _, origin in kept), key=before.index)
    origins.unclear |= {
        each for (each, one), other in zip(kept, in_order, strict=True) if one != other
    }
    return origins


@asynccontextmanager
async def defaults(
    capture: MysqlCapture, layout: Layout, fields: Sequence[Field]
) -> AsyncIterator[str]:
    """Give a table whose one row has the values that these columns give old rows when added."""
    table = capture.own("defaults")
    values = "".join(
        f", {quote(each.name) if each.filler == DEFAULT else 'NULL'} AS {each.column}"
        for each in fields
    )
    await capture.run(
        f"CREATE TEMPORARY TABLE {table} (_id BIGINT PRIMARY KEY) {TABLE_OPTIONS}"
        f" SELECT 0 AS _id{values} FROM {layout.shape.table.sql} LIMIT 0"
    )
    async with run_on_exit(capture.connection, f"DROP TEMPORARY TABLE {table}"):
        await capture.run(f"INSERT IGNORE INTO {table} (_id) VALUES (0)")
        yield table


async def has_own_values(capture: MysqlCapture, layout: Layout, each: Field, given: str) -> bool:
    """Say whether any row has another value than that in a table of `defaults`."""
    table, same = layout.shape.table, identical(f"r.{quote(each.name)}", f"new.{each.column}")
    query = f"SELECT 1 FROM {given} AS new STRAIGHT_JOIN {table.sql} AS r WHERE NOT {same} LIMIT 1"
    return bool(await giving_way(capture.session, table, lambda: capture.fetch(query)))


async def rebuild(capture: MysqlCapture, old: Layout, new: Layout) -> None:
    """Writers wait only while the triggers are replaced. The waiting images follow after that."""
    checked_columns(new)
    ledger, present = capture.ledger, await capture.triggers.find(old)
    await capture.create_changes(new)
    record = await ledger.read()
    is_done = (
        present.fits(new)
        and present.generation == record.generation
        and present.holder(new) == new.shape.table
        and not await capture.triggers.are_orphans(new, present)
    )
    if not (is_done or present.made_for(old)):
        new = new.with_gap(_BROKEN_OFF)
    if new.interrupted and not old.interrupted:  # with the triggers back, nothing would tell
        await registry.save(capture, old.with_gap(new.gap or _BROKEN_OFF))
    origins = await trace(capture, old.shape.fields, new, record.altering)
    if not is_done:
        await capture.triggers.replace(new, old)
    retyped = [each.name for each, was in origins.of.items() if was and was.type != each.type]
    new = new.following(origins.renamed, retyped)
    await create_view(capture, new)
    async with _Carry(capture, new, origins, await ledger.read()).applied() as gap:
        new = new.with_gap(gap)
        covers = set(record.covered_fields) <= origins.unchanged
        if not covers:
            # A column that kept its name and type must have kept its values, wherever it now is.
            await ledger.cover([f for f in record.covered_fields if origins.of.get(f) == f])
        if not new.inserts_only:
            if _rules(old) != _rules(new) or not (is_done or present.fits(old)):
                await ledger.update("due_at = 0")  # the audit shows whether cascades were missed
            if _rules(new) - _rules(old) and not (covers and record.known == CHECKSUM):
                new = new.with_gap(_CASCADED)
            new = new.with_gap(details_of(new.shape).obstacle)
        await ledger.update("altering = NULL")
        await registry.save(capture, new)
    await capture.drop_spare_columns(new)
    if record.known == NOTHING:
        await audit.begin(capture, new)


def _rules(layout: Layout) -> set[tuple[str, ...]]:
    """Tell cascades apart in a way that renamed tables and columns do not upset."""
    return {
        (cascade.event, *(f"{key.name} {key.on_delete} {key.on_update}" for key in cascade.keys))
        for cascade in details_of(layout.shape).cascades
    }


class _Carry:
    """Works out the old images' new values in temporary tables, keyed by the image's `_id`.

    That is done outside the transaction that changes them. A long one that had read the
    application's table would hold up its next ALTER, and every writer behind that.
    """

    def __init__(
        self, capture: MysqlCapture, layout: Layout, origins: Origins, record: LedgerRow
    ) -> None:
        self._capture = capture
        self._layout = layout
        self._origins = origins
        self._tables = AsyncExitStack()
        self._boundary = record.boundary
        self._old = f"image._id <= {record.boundary}"
        self._doubtful = f"image._id > {record.sound}"
        self._changed = [each for each in layout.shape.fields if each not in origins.unchanged]
        #: Those whose values are not in their column of the change table yet.
        self._moving = [
            each for each in self._changed if not (o := origins.of[each]) or o.slot != each.slot
        ]
        self._defaults, self._moved = capture.own("defaults"), capture.own("moved")
        self._restated = capture.own("restated")
        #: The tables to take values from, in order. Their rows count if they have a `_sign`.
        self._results: list[tuple[str, Sequence[Field]]] = []

    @asynccontextmanager
    async def applied(self) -> AsyncIterator[str | None]:
        """Change the images in a transaction that the block joins. Give why some may be wrong."""
        async with self._tables:
            gap = await self._prepare()
            async with self._capture.connection.transaction():
                await self._apply()
                await self._capture.ledger.update(f"sound = {self._boundary}")
                yield gap

    async def _prepare(self) -> str | None:
        origins, key, gap = self._origins, self._layout.key_fields, None
        if self._changed and await self._any_image("TRUE"):
            added = [each for each in self._moving if not origins.of[each]]
            await self._tables.enter_async_context(defaults(self._capture, self._layout, added))
            converted = await self._move() if self._moving else True
            await self._make("restated", self._changed)
            # Without updates on record, the table's value stands in only for a new column.
            restates = (
                bool(key)
                and all(origins.of[each] and each not in origins.unclear for each in key)
                and not (self._layout.inserts_only and any(map(origins.of.get, self._changed)))
            )
            if restates:
                await self._restate()
            gap = await self._judge(restated=restates) if converted else _UNKNOWN
        # A loose image lacks a value. That is no loss only if its column was dropped.
        is_loss = origins.unclear or any(map(origins.of.get, self._moving))
        return LOST_VALUES if is_loss and await self._any_image("_loose") else gap

    async def _apply(self) -> None:
        changes = self._capture.changes
        for table, fields in self._results:
            values = ", ".join(f"image.{each.column} = source.{each.column}" for each in fields)
            await self._capture.run(
                f"UPDATE {table} AS source STRAIGHT_JOIN {changes} AS image FORCE INDEX (PRIMARY)"
                f" ON image._id = source._id SET {values} WHERE source._sign"
            )
        await self._capture.run(
            f"UPDATE {changes} AS image SET _loose = NULL WHERE _loose AND {self._old}"
        )

    async def _make(self, part: str, fields: Sequence[Field]) -> str:
        return await self._tables.enter_async_context(self._capture.temporary(part, fields))

    async def _any_image(self, where: str, join: str = "") -> bool:
        images = f"{self._capture.changes} AS image {join} WHERE {self._old} AND {where}"
        return bool(await self._capture.fetch(f"SELECT 1 FROM {images} LIMIT 1"))

    async def _move(self) -> bool:
        """Take values from columns' origins, or their defaults. Say whether that could be done."""
        values = (
            shown(origin, "image.") if (origin := self._origins.of[each]) else f"new.{each.column}"
            for each in self._moving
        )
        self._results.append((await self._make("moved", self._moving), self._moving))
        try:
            await self._capture.run(
                f"INSERT IGNORE INTO {self._moved} (_id, _sign, {image_columns(self._moving)})"
                f" SELECT image._id, 1, {', '.join(values)}"
                f" FROM {self._defaults} AS new, {self._capture.changes} AS image WHERE {self._old}"
            )
        except WarehouseError as error:  # the types have nothing in common
            if isinstance(error, ConnectionLost) or (error.code or "")[:2] not in ("22", "HY"):
                raise
            return False
        return True

    async def _restate(self) -> None:
        """List each row's last old image, with the row's values when the triggers changed.

        They are in its next image, or else still in the table. `_sign` is 0 if they are in neither.
        The table is read first, so that whatever has changed it since has an image by then.
        """
        capture, key, fields = self._capture, self._layout.key_fields, self._changed
        changes, last = capture.changes, await self._make("last", key)
        digest = f"UNHEX(MD5(CONCAT_WS(',', {', '.join(f'SHA2({exact(k)}, 224)' for k in key)})))"

        def old_keys(where: str) -> str:
            values = (f"{'moved' if k in self._moving else 'image'}.{k.column}" for k in key)
            moved = f"JOIN {self._moved} AS moved ON moved._id = image._id"
            return (
                f"SELECT image._id, {', '.join(values)} FROM {changes} AS image"
                f" {moved if set(key) & set(self._moving) else ''} WHERE {self._old} AND {where}"
            )

        # A new column's default is right for every image that is older than the ALTER.
        only_defaults = all(not self._origins.of[f] and f.filler == DEFAULT for f in fields)
        unsure = old_keys(self._doubtful if only_defaults else "TRUE")
        ends = await self._make("ends", key)
        await capture.run(
            f"INSERT INTO {ends} (_id) SELECT max(_id) FROM ({unsure}) AS keyed GROUP BY {digest}",
            f"INSERT INTO {last} (_n, {image_columns(key)})"
            f" {old_keys(f'image._sign > 0 AND image._id IN (SELECT _id FROM {ends})')}",
        )
        into = f"INTO {self._restated} (_id, _sign, {image_columns(fields)})"
        same_row = " AND ".join(f"r.{quote(k.name)} = {shown(k, 'last.')}" for k in key)
        for after in range(0, await capture.last_id(last), BATCH_ROWS):
            await capture.run(
                f"INSERT IGNORE {into} SELECT last._n, r.{quote(key[0].name)} IS NOT NULL,"
                f" {source_columns(fields, 'r.')}"
                f" FROM {last} AS last LEFT JOIN {self._layout.shape.table.sql} AS r ON {same_row}"
                f" WHERE last._id > {after} AND last._id <= {after + BATCH_ROWS}"
            )
        await capture.run(
            f"REPLACE {into} SELECT last._n, next._sign < 0, {image_columns(fields, 'next.')}"
            f" FROM (SELECT _n, {digest} AS _key FROM {last}) AS last"
            f" JOIN (SELECT min(_id) AS _first, {digest} AS _key FROM {changes} AS image"
            f"   WHERE NOT {self._old} GROUP BY _key) AS later ON later._key = last._key"
            f" JOIN {changes} AS next ON next._id = _first"
        )
        self._results.append((self._restated, fields))

    async def _judge(self, *, restated: bool) -> str | None:
        """Give the reason if some old image may be left with a wrong value."""
        origins, layout = self._origins, self._layout

        async def any_left(where: str) -> bool:
            """Look among the images whose values could not be restated."""
            join = f"LEFT JOIN {self._restated} AS row_ ON row_._id = image._id"
            return await self._any_image(f"{where} AND row_._sign IS NOT TRUE", join)

        async def any_last(where: str) -> bool:
            join = f"JOIN {self._restated} AS row_ ON row_._id = image._id"
            return await self._any_image(where, join)

        if origins.unclear and await any_left("TRUE"):
            return _UNCLEAR
        # In a net change, a state that the row has since left cancels out. But keys that were
        # rounded on their way in could make two rows look like one.
        nets = (
            restated
            and layout.mode in (StreamMode.STANDARD, StreamMode.APPEND)
            and all((o := origins.of[k]) and o.type == k.type for k in layout.key_fields)
        )
        earlier_slots = {origin.slot for origin in origins.of.values() if origin}
        for each in self._changed:
            origin = origins.of[each]
            if origin and origin.type == each.type:
                same = identical(shown(origin, "image."), shown(each, "row_."))
                differs = f"NOT (row_._sign AND {same})"
                if each in origins.guessed and await any_last(differs) and await any_left("TRUE"):
                    return _UNCLEAR
                took_a_name = each in self._moving and each.slot in earlier_slots
                if took_a_name and await self._any_image(self._doubtful):
                    return _UNCLEAR
                continue
            at_risk = "TRUE" if origin is None and each.filler == VARIES else self._doubtful
            lost = await (
                any_last(f"{at_risk} AND NOT row_._sign")
                if nets
                else any_left(f"{at_risk} AND image._sign > 0")
            )
            if lost and (origin or await self._was_written(each)):
                return _UNKNOWN
        return None

    async def _was_written(self, each: Field) -> bool:
        """Say whether a new column has held anything but its default since the triggers changed."""
        capture = self._capture
        return await has_own_values(capture, self._layout, each, self._defaults) or bool(
            await capture.fetch(
                f"SELECT 1 FROM {self._defaults} AS new, {capture.changes} AS image"
                f" WHERE NOT {self._old}"
                f" AND NOT {identical(shown(each, 'image.'), f'new.{each.column}')} LIMIT 1"
            )
        )
