"""Definitions that are prepared as one change, and then shown or committed."""

import asyncio

import pytest

from engine.commands import plans
from engine.commands.sessions.session import Session
from engine.language.syntax.lexer import Source
from engine.model.errors import HeadraceError, StateConflict
from engine.model.objects import ADMIN
from engine.model.tasks import TASK

CHANGE = [
    Source("DROP TASK a; CREATE TASK n AFTER c AS SELECT 1", "first"),
    Source("CREATE SCHEDULE s FOR b; ALTER SCHEDULE s SUSPEND", "second"),
]


@pytest.fixture
def dialect():
    return "sqlite"


@pytest.fixture
async def session(service):
    await service.sql("""
        CREATE TASK a AS SELECT 1; CREATE TASK b AFTER a AS SELECT 1;
        CREATE TASK c AFTER b AS SELECT 1""")
    return Session(service.service.parts, ADMIN)


async def everything(service):
    return [await service.sql(f"SHOW {kind}") for kind in ("TASKS", "SCHEDULES", "AUDIT LOG")]


async def test_preparing_says_what_would_change_and_changes_nothing(service, session):
    before = await everything(service)
    prepared = await plans.prepare(session, CHANGE)
    assert prepared.plan.edit.changed(TASK).keys() == {"a", "b", "n"}
    assert 'Task "b" has no predecessor left, and is suspended.' in prepared.notices
    assert await everything(service) == before


async def test_a_change_is_stored_whole_with_an_audit_row_for_each_statement(service, session):
    await plans.commit(session, CHANGE)
    committed = await everything(service)
    await service.restart()
    tasks, schedules, audit = await everything(service)
    assert [tasks, schedules, audit] == committed
    assert {task["name"]: task["flow"] for task in tasks} == dict.fromkeys("bcn", "b")
    assert (schedules[0]["status"], len(audit)) == ("SUSPENDED", 3 + 4)


@pytest.mark.parametrize("last", ["DROP TASK gone", "EXECUTE TASK b", "CREATE TABLE t (n INTEGER)"])
async def test_one_refused_statement_keeps_all_out_and_is_named(service, session, last):
    before = await everything(service)
    with pytest.raises(HeadraceError) as refused:
        await plans.commit(session, [*CHANGE, Source(last, "last")])
    assert refused.value.where.source == "last"
    assert await everything(service) == before


async def test_a_plan_that_another_change_has_overtaken_cannot_be_committed(service, session):
    prepared = await plans.prepare(session, CHANGE)
    await service.sql("DROP TASK c")
    async with session.catalog.changing() as commit:
        with pytest.raises(StateConflict):
            await commit(prepared.plan)
    assert await service.column("SHOW TASKS") == ["a", "b"]


async def test_changes_that_race_are_each_checked_against_the_others(service, session):
    links = ("ALTER TASK x ADD AFTER y", "ALTER TASK y ADD AFTER x", "CREATE USER u PASSWORD = 'p'")
    await service.sql("CREATE TASK x AS SELECT 1; CREATE TASK y AS SELECT 1")
    racing = (plans.commit(session, [Source(text)]) for text in links)
    first, second, third = await asyncio.gather(*racing, return_exceptions=True)
    assert (first.results[0].message, third.results[0].message) == (
        'Task "x" altered.',
        'User "u" created.',
    )
    assert "cycle" in second.message
