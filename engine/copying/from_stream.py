"""Copy a stream's changes, or the rows of a query that reads streams, and so consume them."""

from collections.abc import Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace

from engine.copying import delivery
from engine.copying.copy import Copy
from engine.copying.delivery import Marked, Receipt
from engine.copying.from_query import entered, query_source, table_source
from engine.copying.sources import WarehouseSource, blaming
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
        async with AsyncExitStack() as reading:
            marked, has_delivered = await self._take(stream)
            await self._show(reading, [marked])
            source = await self._source(stream, marked)
            # A log may get a key again after its row was deleted, so a new one has no key.
            target = await copy.prepare(source, keeps_key=is_standard)
            key = copy.key_of(source, target, f'stream "{stream.name}"' if is_standard else None)
            if target.is_new and has_delivered and is_standard and not marked.is_whole:
                said = (
                    f'table "{target.table.name}" was made anew, so it lacks the rows that stream '
                    f'"{stream.name}" had delivered. {self._how_to_resynchronise(stream)}'
                )
                copy.warnings.append(RunWarning(str(target.table.name), said))
            is_whole = marked.is_whole
            return await copy.write(source, target, key, is_whole=is_whole, are_new=not is_whole)

    async def of_query(self, query: str, streams: Sequence[StreamDef]) -> Result:
        self._check_options(may_be_whole=False)
        async with AsyncExitStack() as reading:
            ordered = sorted(streams, key=lambda each: each.name.key)
            await self._show(reading, [(await self._take(each))[0] for each in ordered])
            source = await query_source(self.source, self.warehouse, query)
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

    async def _take(self, stream: StreamDef) -> tuple[Marked, bool]:
        """Mark a batch, and record it in the target. Say whether that has had one before."""
        with blaming(self.warehouse):
            await batches.prepare(self.source)
            entry = await registry.entry_of(self.source, stream.name)
        receipt = Receipt(self.copy.connection, entry)
        await receipt.lock()
        if not receipt.is_exclusive:
            await delivery.settle(stream, self.connect)
        has_delivered = bool(await receipt.last())
        try:
            with blaming(self.warehouse):
                marked = await delivery.mark(
                    stream, self.source, self.target_warehouse, receipt, self.held.get(stream)
                )
        except delivery.Stale as stale:
            raise HeadraceError(
                f'stream "{stream.name}" is stale: {stale.message.rstrip(".")}. '
                + self._how_to_resynchronise(stream)
            ) from None
        self.held[stream] = marked.batch
        await receipt.record(marked.batch)
        return marked, has_delivered

    async def _show(self, reading: AsyncExitStack, marked: Sequence[Marked]) -> None:
        """Have the views show their batches, until the stack is closed."""
        captures = [each.entry.capture for each in marked]
        await reading.enter_async_context(
            entered(self.warehouse, self.source.streams.showing_marked(captures))
        )
        with blaming(self.warehouse):
            for each in marked:
                entry = await registry.get(each.entry.capture, each.entry.layout.name)
                if await batches.of(entry) != each.batch:
                    raise WarehouseError(f'stream "{entry.layout.name}" was replaced meanwhile.')

    async def _source(self, stream: StreamDef, marked: Marked) -> WarehouseSource:
        """The columns have their table's types, where the view's may be wider."""
        layout, spell = marked.entry.layout, self.source.syntax.name
        view = await table_source(self.source, self.warehouse, layout.view)
        table = dict((await table_source(self.source, self.warehouse, layout.shape.table)).columns)
        as_text = {each.name for each in layout.shape.fields if each.slot in layout.as_text}
        meta, is_standard = META_COLUMNS[layout.mode], layout.mode is StreamMode.STANDARD
        columns = [
            (name, each if name in as_text else table.get(name, each))
            for name, each in view.columns
            if not (is_standard and name in meta)
        ]
        is_unique = is_standard or layout.mode is StreamMode.APPEND
        return replace(
            view,
            title=f'stream "{stream.name}"',
            columns=columns,
            key=tuple(each.name for each in layout.key_fields) if is_unique else (),
            trusts_key=not layout.key,
            optional=meta if layout.mode is StreamMode.APPEND_ONLY else (),
            has_deletes=is_standard and marked.has_deletes,
            deleted=f"CASE WHEN t.{spell(meta[0])} = 'DELETE' THEN 1 ELSE 0 END" if meta else "",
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
