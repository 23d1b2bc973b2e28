import asyncio

import pytest

from engine.model.errors import HeadraceError
from tests.support.flows import FAIL, MEND, ran, task, tasks
from tests.support.marks import on_sqlite

pytestmark = on_sqlite


@pytest.fixture(params=["sqlite state", "postgresql state"])
async def service(request, serve):
    if request.param == "sqlite state":
        return await serve()
    return await serve(service=f'state = "{request.getfixturevalue("postgres").new_database()}"')


async def test_resuming_uses_the_mended_task_and_repeats_no_success(service):
    passes_on = "CALL SYSTEM$SET_RETURN_VALUE('from a')"
    await service.sql(tasks(("a", passes_on), ("b AFTER a", FAIL), "c AFTER b", "z FINALIZE = a"))
    failed = await service.run("a", """USING CONFIG = '{"k": "v"}'""")
    before = await service.sql(f"DESC RUN '{failed['run_id']}'")
    await service.sql("""
        ALTER TASK b MODIFY AS INSERT INTO t VALUES
            (SYSTEM$GET_PREDECESSOR_RETURN_VALUE() || SYSTEM$GET_TASK_GRAPH_CONFIG('k'));
        EXECUTE TASK a RETRY LAST AWAIT""")
    assert await ran(service) == "a c from av z z"
    old, new = await service.runs("a", 2)
    assert old == failed
    assert await service.sql(f"DESC RUN '{failed['run_id']}'") == before
    assert (new["continues"], new["redo_count"], new["retry_type"]) == (old["run_id"], 1, "RESUME")
    assert new["scheduled_time"] == old["scheduled_time"]
    assert len(await service.sql("SHOW HISTORY FOR TASK a")) == 1
    with pytest.raises(HeadraceError, match="SUCCEEDED, and only one that failed"):
        await service.sql("EXECUTE TASK a RETRY LAST")


async def test_resuming_twice_carries_the_first_runs_successes(service):
    await service.sql(tasks("a", ("b AFTER a", FAIL), "gated AFTER a WHEN FALSE"))
    await service.run("a")
    await service.run("a", "RETRY LAST")
    await service.sql(MEND)
    assert (await service.run("a", "RETRY LAST"))["redo_count"] == 2
    assert await ran(service) == "a b"
    assert len(await service.sql("SHOW HISTORY FOR TASK gated")) == 1


async def test_redo_reruns_a_task_and_all_that_depends_on_it(service):
    await service.sql(tasks("a", "b AFTER a", "c AFTER a", "d AFTER b, c"))
    first = await service.run("a")
    await service.sql(f"ALTER RUN '{first['run_id']}' REDO b AWAIT")
    assert await ran(service) == "a b b c d d"
    assert await service.value("SHOW RUNS", "retry_type") == "REDO"


async def test_forced_success_runs_only_what_follows_and_stays_marked(service):
    await service.sql(tasks("a", ("b AFTER a", FAIL), "c AFTER b"))
    failed = await service.run("a")
    run_id = await service.value(
        f"ALTER RUN '{failed['run_id']}' FORCE SUCCESS b COMMENT 'loaded by hand' AWAIT"
    )
    assert await ran(service) == "a c"
    forced, original = await service.sql("SHOW HISTORY FOR TASK b")
    assert (forced["status"], forced["forced_by"]) == ("SUCCEEDED", "admin")
    assert "loaded by hand" in forced["message"]
    assert original["status"] == "FAILED"
    again = await service.value(f"ALTER RUN '{run_id}' REDO c AWAIT")
    carried = {row["task"]: row["forced_by"] for row in await service.sql(f"DESC RUN '{again}'")}
    assert carried == {"a": None, "b": "admin", "c": None}


async def test_forcing_one_of_two_failures_leaves_the_run_failed(service):
    await service.sql(
        tasks("a", ("b AFTER a", FAIL), ("c AFTER a", FAIL), "d AFTER b", "e AFTER b, c")
    )
    failed = await service.run("a")
    with pytest.raises(HeadraceError, match='"c" is still to be repaired'):
        await service.sql(f"ALTER RUN '{failed['run_id']}' FORCE SUCCESS b AWAIT")
    await service.sql(f"{MEND}; EXECUTE TASK a RETRY LAST AWAIT")
    assert await ran(service) == "a c d e"


async def test_repairs_that_make_no_sense_are_refused_with_the_reason(service):
    await service.sql(tasks("a", ("b AFTER a", FAIL), "c AFTER b"))
    with pytest.raises(HeadraceError, match="no run to resume"):
        await service.sql("EXECUTE TASK a RETRY LAST")
    run_id = (await service.run("a"))["run_id"]
    await service.sql("ALTER TASK a SET BREAKPOINT")
    paused = await service.value("EXECUTE TASK a AWAIT")
    for statement, reason in [
        (f"ALTER RUN '{run_id}' FORCE SUCCESS a", "did not fail"),
        (f"ALTER RUN '{run_id}' REDO c", 'predecessor "b" did not succeed'),
        (f"ALTER RUN '{run_id}' REDO d", 'has no task "d"'),
        (f"ALTER RUN '{run_id}' CONTINUE", "is not paused"),
        (f"ALTER RUN '{paused}' REDO a", "still PAUSED"),
        ("ALTER RUN 'nonsense' CANCEL", "does not exist"),
        ("EXECUTE TASK b", 'not a root.*"a"'),
    ]:
        with pytest.raises(HeadraceError, match=reason):
            await service.sql(statement)


async def test_two_operators_repairing_at_once_make_one_run(service):
    await service.sql(task("a", FAIL))
    run_id = (await service.run("a"))["run_id"]
    await service.sql(MEND)
    repairs = ["EXECUTE TASK a RETRY LAST", f"ALTER RUN '{run_id}' REDO a"] * 3
    answers = await asyncio.gather(*map(service.sql, repairs), return_exceptions=True)
    assert sum(not isinstance(answer, HeadraceError) for answer in answers) == 1
    assert len(await service.runs("a", 2)) == 2
    assert await ran(service) == "a"


async def test_a_breakpoint_pauses_until_continue_even_across_a_restart(service):
    await service.sql(tasks("a", "b AFTER a", "c AFTER a", "d AFTER b"))
    await service.sql("ALTER TASK b SET BREAKPOINT; ALTER TASK d SET BREAKPOINT")
    [run] = await service.sql("EXECUTE TASK a AWAIT")
    assert run["status"] == "PAUSED"
    await service.restart()
    assert await service.value("SHOW RUNS", "status") == "PAUSED"
    assert await ran(service) == "a c"
    go_on = f"ALTER RUN '{run['run_id']}' CONTINUE AWAIT"
    assert await service.value(go_on, "status") == "PAUSED"
    assert await ran(service) == "a b c"
    assert await service.value(go_on, "status") == "SUCCEEDED"
    await service.sql("ALTER TASK b UNSET BREAKPOINT")
    paused = await service.value("EXECUTE TASK a AWAIT")
    assert await service.value(f"ALTER RUN '{paused}' CANCEL", "status") == "CANCELLED"
    assert await ran(service) == "a a b b c c d"


async def test_a_suspended_task_is_not_redone_in_name_only(service):
    await service.sql(tasks("p", "q AFTER p"))
    run_id = await service.value("EXECUTE TASK p AWAIT")
    with pytest.raises(HeadraceError, match='"q" is suspended'):
        await service.sql(f"ALTER TASK q SUSPEND; ALTER RUN '{run_id}' REDO q")
