"""What leaves the config and comes back is as it was."""

import pytest

from engine.model.errors import HeadraceError
from tests.commands.access.people import enrol, notices
from tests.support.service import ManualClock

DECLARED = """
[tasks.nightly]
schedule = "1 hour"
sql = "SELECT 1"

[stages.inbox]
url = "inbox"
"""


@pytest.fixture
def dialect():
    return "sqlite"


async def picture(service):
    tasks = await service.sql("SHOW TASKS")
    return (
        [(row["name"], row["state"], row["predecessors"]) for row in tasks],
        await service.column("SHOW SCHEDULES", "name"),
        sorted(map(str, await service.sql("SHOW GRANTS TO ROLE anns"))),
    )


async def test_status_grants_children_and_schedules_come_back(serve):
    service = await serve(ManualClock(), more=DECLARED)
    await enrol(service, "ann", "OPERATE ON TASK nightly", "USAGE ON STAGE inbox")
    await service.sql("""
        CREATE TASK child AFTER nightly AS SELECT 1;
        CREATE TASK sweep FINALIZE = nightly AS SELECT 1;
        CREATE SCHEDULE noon FOR nightly SCHEDULE = 'USING CRON 0 12 * * *';
        ALTER TASK nightly SUSPEND
    """)
    before = await picture(service)
    await service.reload()
    assert await service.sql("SHOW GRANTS TO ROLE anns") == []
    await service.restart()
    await service.reload(more=DECLARED)
    assert await picture(service) == before
    assert ("nightly", "suspended", []) in before[0]


async def test_namesakes_inherit_nothing(serve):
    service = await serve(clock := ManualClock(), more=DECLARED)
    await enrol(service, "ann", "OPERATE ON TASK nightly", "USAGE ON STAGE inbox")
    await service.reload()
    await service.sql("CREATE TASK nightly AS SELECT 2")
    assert await service.sql("SHOW TASKS", "ann") == []
    clock.advance("1s")
    await service.sql("DROP ROLE anns; CREATE ROLE anns")
    await service.reload(more=DECLARED)
    assert await service.sql("SHOW GRANTS TO ROLE anns") == []


async def test_a_child_that_was_changed_meanwhile_stays_apart(serve):
    service = await serve(ManualClock(), more=DECLARED)
    await service.sql("CREATE TASK child AFTER nightly AS SELECT 1")
    await service.reload()
    await service.sql("ALTER TASK child SET SCHEDULE = '5 minutes'")
    await service.reload(more=DECLARED)
    assert await service.column("SHOW TASKS ROOT ONLY", "name") == ["child", "nightly"]


async def test_a_definition_inside_a_transaction_says_that_it_cannot_be_rolled_back(service):
    said = await notices(service, "BEGIN; CREATE TASK t AS SELECT 1")
    assert "ROLLBACK will not undo it" in said
    assert await notices(service, "DROP TASK t") == ""
    assert await notices(service, "BEGIN; CREATE TABLE t (a INTEGER)") == ""


async def test_a_body_with_a_statement_of_headraces_is_refused_wherever_it_is_defined(service):
    with pytest.raises(HeadraceError, match="SHOW TASKS cannot be in a body"):
        await service.sql("CREATE TASK t AS SHOW TASKS")
    with pytest.raises(HeadraceError, match="CREATE FILE FORMAT cannot be in a body"):
        await service.reload(more='[tasks.t]\nsql = "CREATE FILE FORMAT f TYPE = CSV"')
