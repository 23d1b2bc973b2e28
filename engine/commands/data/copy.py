"""COPY INTO, as a statement of its own."""

from collections.abc import Iterable
from dataclasses import replace

from engine.catalog.access import usage
from engine.commands.data.warehouse_sql import uses_warehouse
from engine.commands.handler import Handler
from engine.commands.sessions.session import Session
from engine.language.statements.copy import CopyInto
from engine.model.results import Result
from engine.model.stages import STAGE
from engine.model.users import Grant


def _needs(statement: CopyInto, session: Session) -> Iterable[Grant]:
    return [*uses_warehouse(statement, session), usage(STAGE.name, statement.stage)]


async def _copy(statement: CopyInto, session: Session) -> Result:
    async with session.in_warehouse() as warehouse_session:
        notices = warehouse_session.connection.notices
        notices.clear()
        result = await warehouse_session.copy(statement, session.access, session.progress)
        result = replace(result, notices=[*result.notices, *notices])
    session.join_transaction()
    return result


HANDLERS = [Handler(CopyInto, _copy, _needs, audited=True)]
