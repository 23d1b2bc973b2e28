"""What follows for tasks and sessions from MySQL's habit of committing by itself."""

from engine.executors.mysql import syntax
from engine.language.body import Body
from engine.language.sql import Sql
from engine.model.errors import HeadraceError, OutcomeUnknown
from engine.model.tasks import TaskDef
from engine.warehouse.connection import Connection


def forced_autocommit(task: TaskDef, body: Body, dialect: str) -> str | None:
    """Name the statement that gives a body the AUTOCOMMIT rules although it did not ask."""
    return syntax.committing_word(body) if dialect == "mysql" and not task.autocommit else None


def may_keep_writes(dialect: str) -> bool:
    """Say whether a database has kinds of table that a rollback does not reach, such as MyISAM."""
    return dialect == "mysql"


def autocommit_notice(word: str) -> str:
    return (
        f"MySQL commits at {word}, so this body runs as with AUTOCOMMIT = TRUE: a failure keeps "
        'the statements before it, and an interrupted attempt ends as "outcome unknown". '
        f"To commit exactly once, move the {word} to a task of its own."
    )


def partly_committed(word: str, failure: HeadraceError) -> OutcomeUnknown:
    """The task did not ask for AUTOCOMMIT, so its RETRIES may count on a rollback."""
    return OutcomeUnknown(
        f"{failure.message.rstrip('.')}. MySQL commits at {word}, so the rows that the body had "
        "written stay, and a retry would write them again. Look at the warehouse, then use RETRY "
        "LAST or FORCE SUCCESS. If the body is safe to repeat, set AUTOCOMMIT = TRUE."
    )


def check_consumes(task: TaskDef, word: str | None) -> None:
    if word and task.options.get("consumes"):
        raise HeadraceError(
            f"CONSUMES needs the body to be one transaction, but MySQL commits at {word}. "
            f"Move the {word} to a task of its own.",
            near=["CONSUMES"],
        )


def check_streams(sql: Sql, connection: Connection, *, reads: bool, holds: bool) -> None:
    """Refuse what would commit a stream's changes without consuming them in the same commit."""
    if reads and syntax.commits(sql.tokens):
        raise HeadraceError(
            "on MySQL this statement commits by itself, so it cannot consume a stream exactly "
            "once. Create the table first, and fill it with INSERT .. SELECT."
        )
    if holds and syntax.may_commit(sql.tokens) and not connection.forbids_commits:
        raise HeadraceError(
            f"on MySQL a {sql.tokens[0].text} may commit, so it cannot follow the read of a "
            "stream in this transaction. COMMIT first, or put both in a task's body."
        )
