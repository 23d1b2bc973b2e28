"""A statement in the warehouse's own SQL."""

from engine.language.sql import Sql
from engine.model.results import Result
from engine.model.streams import StreamDef
from engine.steps.step import Step, StepContext
from engine.steps.warehouse_session import WarehouseSession
from engine.streams.references import streams_read

_ONLY_READS = frozenset({"SELECT", "FROM", "VALUES", "TABLE", "SHOW", "EXPLAIN", "PRAGMA", "FETCH"})


class SqlStep(Step[Sql]):
    def __init__(self, statement: Sql) -> None:
        super().__init__(statement)
        self.changes_rows = statement.tokens[0].word not in _ONLY_READS

    async def streams(self, session: WarehouseSession) -> list[StreamDef]:
        return streams_read(self.statement.tokens, await session.streams_for(self.statement))

    async def run(self, context: StepContext) -> Result:
        return await context.session.run(self.statement, context.max_rows)
