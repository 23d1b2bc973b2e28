"""A task on a worker is given what it has missed, as one on the service is."""

import pytest

from tests.support.marks import on_sqlite

LAST = "SYSTEM$TASK_RUNTIME_INFO('LAST_SUCCESSFUL_TASK_GRAPH_RUN_GROUP_ID')"


@pytest.mark.slow
@on_sqlite
async def test_a_skipped_child_keeps_its_window(remote):
    await remote.sql(
        "CREATE TABLE t (x text); CREATE TASK a AS SELECT 1;"
        f"CREATE TASK b AFTER a AS INSERT INTO t VALUES ({LAST})"
    )
    first = await remote.value("EXECUTE TASK a AWAIT")
    await remote.sql(
        "ALTER TASK b SUSPEND; EXECUTE TASK a AWAIT; ALTER TASK b RESUME; EXECUTE TASK a AWAIT"
    )
    assert await remote.column("SELECT x FROM t") == [None, first]
