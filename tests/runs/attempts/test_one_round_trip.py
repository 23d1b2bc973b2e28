"""A body that is sent together with its COMMIT ends as any other does."""

import pytest

from engine.executors.postgres.connection import PostgresConnection
from tests.support.flows import ran, task
from tests.support.latch import Latch
from tests.support.marks import on_postgres

pytestmark = on_postgres

HELD = f"INSERT INTO t SELECT 'a' FROM ({Latch.WAIT}) AS waited"


@pytest.fixture(autouse=True)
def sent(monkeypatch):
    """Take that way however long the connection was idle, and list the statements that do."""
    monkeypatch.setattr(PostgresConnection, "can_commit_at_once", True)
    statements, original = [], PostgresConnection.commit_at_once

    async def noted(self, first, sql):
        statements.append(sql)
        return await original(self, first, sql)

    monkeypatch.setattr(PostgresConnection, "commit_at_once", noted)
    return statements


@pytest.mark.parametrize(
    "body",
    [
        "INSERT INTO t SELECT 'a' FROM generate_series(1, 3) RETURNING repeat(x, 100000)",
        "UPDATE t SET t.x = SYSTEM$CURRENT_USER_TASK_NAME() || CURRENT_DATE()",
        "INSERT INTO missing VALUES (1)",
        "INSERT INTO t VALUE (1)",
        "INSERT INTO deferred VALUES (1), (1)",
    ],
)
async def test_its_result_is_the_same(behind, sent, monkeypatch, body):
    await behind.sql(
        f"CREATE TABLE deferred (n int UNIQUE INITIALLY DEFERRED); CREATE TASK a AS {body};"
        "INSERT INTO t VALUES ('x')"
    )
    await behind.run("a")
    monkeypatch.setattr(PostgresConnection, "can_commit_at_once", False)
    await behind.run("a")
    usual, at_once = await behind.sql(
        "SELECT state, error_message, error_code, rows_affected"
        " FROM TABLE(information_schema.task_history(task_name => 'a'))"
    )
    assert (at_once, len(sent)) == (usual, 1)


@pytest.mark.parametrize(
    ("when", "statuses"), [("after", ["SUCCEEDED"]), ("before", ["SUCCEEDED", "FAILED"])]
)
async def test_a_lost_connection_is_settled_by_the_receipt(behind, proxy, sent, when, statuses):
    await behind.sql(task("a RETRIES = 1 RETRY_DELAY = '0s'"))
    proxy.cut_commit = when
    await behind.run("a")
    assert await behind.column("SHOW HISTORY FOR TASK a", "status") == statuses
    assert (await ran(behind), len(sent)) == ("a", 1)


@pytest.mark.parametrize("stop", ["cancel", "restart"])
async def test_one_that_is_stopped_commits_at_most_once(behind, latch, sent, stop):
    run_id = await behind.value(f"CREATE TASK a AS {HELD}; EXECUTE TASK a")
    await latch.holds(1)
    await (
        behind.sql(f"ALTER RUN '{run_id}' CANCEL AWAIT") if stop == "cancel" else behind.restart()
    )
    await latch.open()
    [run] = await behind.runs("a")
    expected = ("CANCELLED", "") if stop == "cancel" else ("SUCCEEDED", "a")
    assert (run["status"], await ran(behind), len(sent)) == (*expected, 1)


async def test_the_receipts_table_is_made_again_if_it_has_gone(behind, connection, sent):
    await connection.execute("DROP TABLE headrace.receipts")
    await behind.sql(f"{task('a')} EXECUTE TASK a AWAIT")
    assert (await ran(behind), len(sent)) == ("a", 1)
