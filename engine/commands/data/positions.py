"""SHOW COPY POSITIONS: how far each incremental copy into a warehouse has got."""

from collections.abc import Iterable

from engine.catalog.access import usage
from engine.commands.handler import Handler
from engine.commands.sessions.session import Session
from engine.copying import positions
from engine.language.statements.positions import ShowCopyPositions
from engine.model.results import Result
from engine.model.users import Grant

_COLUMNS = ("table_name", "source_warehouse", "source", "incremental_by", "position", "copy_time")


def _needs(statement: ShowCopyPositions, session: Session) -> Iterable[Grant]:
    return [usage("warehouse", statement.warehouse or session.warehouse.name)]


async def _show(statement: ShowCopyPositions, session: Session) -> Result:
    async with session.in_warehouse(statement.warehouse) as warehouse_session:
        found = await positions.listed(warehouse_session.connection)
    rows = [
        (table, warehouse or None, source, column, position, session.time(copied_at))
        for table, warehouse, source, column, position, copied_at in found
    ]
    return Result(_COLUMNS, rows)


HANDLERS = [Handler(ShowCopyPositions, _show, _needs)]
