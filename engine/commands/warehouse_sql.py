"""Statements that are the warehouse's own."""

from collections.abc import Iterable
from dataclasses import replace

from engine.catalog.access import usage
from engine.commands.conditions import evaluate
from engine.commands.handler import Handler
from engine.commands.session import Session
from engine.commands.transactions import COMMITS, CONTROLS
from engine.language import mysql
from engine.language.evaluate import as_expressions
from engine.language.sql import Sql
from engine.model.errors import WarehouseError
from engine.model.results import MAX_ROWS, Result
from engine.model.users import Grant
from engine.runs.conversation import Conversation
from engine.store import audit
from engine.streams.statements import HAS_DATA

# What the warehouse may be unable to report of a connection. This only decides whether a session
# that loses its connection is ended, or goes on with a notice.
_SETS_UP = frozenset({"SET", "PRAGMA", "ATTACH", "LOAD", "USE", "PREPARE"})
_LEAVES_STATE = frozenset({"TEMP", "TEMPORARY", "SET_CONFIG"})
_READS = frozenset({"SELECT", "WITH", "VALUES", "TABLE", "SHOW", "EXPLAIN", "BEGIN", "SET"})
_WRITES = frozenset({"INSERT", "UPDATE", "DELETE", "MERGE", "INTO"})
_NOT_COMMITTED = "WARNING: the transaction had failed, so it was rolled back and not committed."


def uses_warehouse(statement: object, session: Session) -> Iterable[Grant]:
    return [usage("warehouse", session.warehouse.name)]


async def _run(sql: Sql, session: Session) -> Result:
    words = {token.word for token in sql.tokens}
    first = sql.tokens[0].word
    if first in _READS and words.isdisjoint(_WRITES):
        session.take_audit()
    if not words.isdisjoint(HAS_DATA) and (expressions := as_expressions(sql.text)):
        return await evaluate(expressions, session)
    has_state = first in _SETS_UP or not words.isdisjoint(_LEAVES_STATE)
    transaction = session.open_transaction
    try:
        async with session.conversation(pin=True, sql=sql.tokens) as conversation:
            is_mysql = conversation.connection.dialect == "mysql"
            if has_state or (is_mysql and mysql.leaves_state(sql.tokens)):
                session.remember_state(conversation.warehouse)
            result = await _send(sql, conversation, session)
    except WarehouseError as error:
        # MaxCompute's users try a WHEN function with SELECT.
        unknown = error.code == "42883" or error.message.startswith("no such function")
        expressions = as_expressions(sql.text) if unknown else None
        if expressions is None or session.in_transaction:
            raise
        return await evaluate(expressions, session)
    if first not in CONTROLS or "ATOMIC" in words:  # MariaDB's BEGIN NOT ATOMIC is a block
        session.join_transaction()
    elif first in COMMITS and transaction and transaction.is_failed:
        audit_id, _ = audit.id_and_statement(session.audit[0])
        session.audit += audit.mark([audit_id], transaction.outcome)
        return replace(result, notices=[*result.notices, _NOT_COMMITTED])
    return result


async def _send(sql: Sql, conversation: Conversation, session: Session) -> Result:
    connection = conversation.connection
    connection.notices[:], session.notices = session.notices, []
    connection.previews, session.interrupt = bool(session.preview_rows), connection.interrupt
    try:
        result = await conversation.run(sql, session.preview_rows or MAX_ROWS)
    finally:
        connection.previews, session.interrupt = False, None
    return replace(result, notices=[*result.notices, *connection.notices])


HANDLERS = [Handler(Sql, _run, uses_warehouse, audited=True)]
