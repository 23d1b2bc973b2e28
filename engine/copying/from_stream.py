"""Copy a stream's changes, or the rows of a query that reads streams, and so consume them."""

from collections.abc import Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace

from engine.copying import delivery
from engine.copying.copy import Copy
from engine.copying.delivery import Marked, Receipt
from engine.copying.from_query import query_source, table_source
from engine.copying.sources import WarehouseSource, blaming
from engine.copying.stream_columns import rewritten, seen_in
from engine.model.errors import HeadraceError, WarehouseError
from engine.model.names import Name
from engine.model.results import Result, RunWarning
from engine.model.streams import StreamDef, StreamMode
from engine.streams import batches, registry
from engine.streams.batches import Batch
from engine.streams.view import META_COLUMNS
from engine.warehouse.connection import Connection


@dataclass(frozen=True, slots=True)
class StreamCopy:
    copy: Copy
    source: Connection
    #: The names of the source's warehouse and of the target's.
    warehouse: str
    target_warehouse: str
    #: The batches that the target's open transaction has taken. This adds to them.
    held: dict[StreamDef, Batch]
    connect: delivery.Connect

    async def of_stream(self, stream: StreamDef) -> Result:
        copy, is_standard = self.copy, stream.mode is StreamMode.STANDARD
        self._check_options(is_standard and stream.show_initial_rows)
        options = copy.statement.options
        if options.merge_on and stream.mode is StreamMode.CDC:
            raise HeadraceError(
                "a cdc stream has every state of a row, and its deletes as rows. Append it, or "
                "merge a standard stream.",
                near=["MERGE_ON"],
            )
        async with AsyncExitStack() as reading:
            marked, receipt = await self._take(stream)
            await self._show(reading, [marked])
            source, is_whole = await self._source(stream, marked, reading), marked.is_whole
            before = await receipt.seen()
            if (seen := seen_in(marked.entry.layout, source.columns, before)) != before:
                await receipt.note(seen)
            follows = bool(before) and is_standard and not is_whole
            if follows and not options.force and (reason := rewritten(before, seen)):
                stale = self._stale(stream, reason)
                raise HeadraceError(f"{stale.message} Or accept the difference with FORCE = TRUE.")
            # A log may get a key again after its row was deleted, so a new one has no key.
            target = await copy.prepare(source, keeps_key=is_standard)
            key = copy.key_of(source, target, f'stream "{stream.name}"' if is_standard else None)
            if follows and target.is_new:
                said = (
                    f'table "{target.table.name}" was made anew, so it lacks the rows that stream '
                    f'"{stream.name}" had delivered. {self._how_to_resynchronise(stream)}'
                )
                copy.warnings.append(RunWarning(str(target.table.name), said))
            if follows:  # the table may have got the column by hand, or in a try that failed
                added = (
                    n for n, at in target.places.items() if source.columns[at][0] not in before
                )
                target = replace(target, added=list(dict.fromkeys([*target.added, *added])))
            return await copy.write(source, target, key, is_whole=is_whole)

    async def of_query(self, query: str, streams: Sequence[StreamDef]) -> Result:
        self._check_options(may_be_whole=False)
        async with AsyncExitStack() as reading:
            ordered = sorted(streams, key=lambda each: each.name.key)
            await self._show(reading, [(await self._take(each))[0] for each in ordered])
            source = replace(
                await query_source(self.source, self.warehouse, query), reading=reading
            )
            target = await self.copy.prepare(source)
            key = self.copy.key_of(source, target, None)
            return await self.copy.write(source, target, key, is_whole=False)

    def _check_options(self, may_be_whole: bool) -> None:
        options = self.copy.statement.options
        if options.incremental_by:
            raise HeadraceError(
                "a stream gives each change once, so it needs no INCREMENTAL_BY.",
                near=["INCREMENTAL_BY"],
            )
        if options.delete_missing and not may_be_whole:
            raise HeadraceError(
                "DELETE_MISSING needs the whole source, which a stream gives only if it is a "
                "standard one with SHOW_INITIAL_ROWS = TRUE.",
                near=["DELETE_MISSING"],
            )

    async def _take(self, stream: StreamDef) -> tuple[Marked, Receipt]:
        """Mark a batch, and record it in the target."""
        with blaming(self.warehouse):
            await batches.prepare(self.source)
            entry = await registry.entry_of(self.source, stream.name)
        receipt = Receipt(self.copy.connection, entry)
        await receipt.lock()
        if not receipt.is_exclusive:
            await delivery.settle(stream, self.connect)
        try:
            with blaming(self.warehouse):
                marked = await delivery.mark(
                    stream, self.source, self.target_warehouse, receipt, self.held.get(stream)
                )
        except delivery.Stale as stale:
            raise self._stale(stream, stale.message) from None
        self.held[stream] = marked.batch
        await receipt.record(marked.batch)
        return marked, receipt

    async def _show(self, reading: AsyncExitStack, marked: Sequence[Marked]) -> None:
        """Have the views show their batches, until the stack is closed."""
        captures = {each.batch.id: each.entry.capture for each in marked}
        with blaming(self.warehouse):
            await reading.enter_async_context(self.source.streams.showing_marked(captures))
            for each in marked:
                entry = await registry.get(each.entry.capture, each.entry.layout.name)
                if await batches.of(entry) != each.batch:
                    raise WarehouseError(f'stream "{entry.layout.name}" was replaced meanwhile.')

    async def _source(
        self, stream: StreamDef, marked: Marked, reading: AsyncExitStack
    ) -> WarehouseSource:
        """The columns have their table's types, where the view's may be wider."""
        layout, spell = marked.entry.layout, self.source.syntax.name
        view = await table_source(self.source, self.warehouse, layout.view)
        origin = await table_source(self.source, self.warehouse, layout.shape.table)
        table = dict(origin.columns)
        is_ordered = layout.inserts_only and bool(self.copy.statement.options.merge_on)
        as_text = {each.name for each in layout.shape.fields if each.slot in layout.as_text}
        meta, is_standard = META_COLUMNS[layout.mode], layout.mode is StreamMode.STANDARD
        columns = [
            (name, each if name in as_text else table.get(name, each))
            for name, each in view.columns
            if not ((is_standard or is_ordered) and name in meta)
        ]
        is_unique = is_standard or layout.mode is StreamMode.APPEND
        relation, order = view.relation, ""
        if is_ordered:
            relation, order = marked.entry.capture.in_order(layout, marked.entry.upto)
        return replace(
            view,
            title=f'stream "{stream.name}"',
            columns=columns,
            key=tuple(each.name for each in layout.key_fields) if is_unique else (),
            trusts_key=not layout.key,
            optional=meta if layout.inserts_only and not is_ordered else (),
            relation=relation,
            order=order,
            table=origin.table,
            reading=reading,
            is_net_change=is_standard,
            is_ordered=is_ordered,
            has_deletes=is_standard and marked.has_deletes,
            deleted=f"CASE WHEN t.{spell(meta[0])} = 'DELETE' THEN 1 ELSE 0 END" if meta else "",
        )

    def _stale(self, stream: StreamDef, reason: str) -> HeadraceError:
        return HeadraceError(
            f'stream "{stream.name}" is stale: {reason.rstrip(".")}. '
            + self._how_to_resynchronise(stream)
        )

    def _how_to_resynchronise(self, stream: StreamDef) -> str:
        source = f"TABLE {stream.table}" if stream.table else f"STAGE {stream.stage}"
        create = (
            f"DROP STREAM {stream.name}; CREATE STREAM {stream.name} ON {source} "
            f"WAREHOUSE = {Name(self.warehouse)} SHOW_INITIAL_ROWS = TRUE"
        )
        if stream.mode is not StreamMode.STANDARD:
            return (
                f"To go on without the missing rows: ALTER STREAM {stream.name} RESUME. To "
                "resynchronise, empty the target and create the stream anew with its initial rows."
            )
        return (
            f"To resynchronise, suspend the task and run: {create}. Then run this COPY INTO once "
            "with DELETE_MISSING = TRUE, and resume the task."
        )
