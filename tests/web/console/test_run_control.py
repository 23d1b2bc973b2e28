"""Continuing and cancelling runs, and editing their tasks while they are under way."""

import pytest

from tests.support.flows import ran, tasks
from tests.support.latch import Latch
from tests.support.marks import on_mysql, on_postgres
from tests.web.console.operating import buttons, reaches, user_with, words

TABLE = "CREATE TABLE t (x TEXT);"


@pytest.mark.parametrize("path", ["/runs/{}", "/runs/{}/menu?task=b", "/", "/monitor/flows"])
async def test_a_continue_button_pressed_twice_passes_one_breakpoint(service, admin, path):
    await service.sql(
        TABLE
        + tasks("a", "b AFTER a", "c AFTER b")
        + "ALTER TASK b SET BREAKPOINT; ALTER TASK c SET BREAKPOINT"
    )
    run_id = await service.value("EXECUTE TASK a AWAIT")
    [button] = buttons(await admin.get(path.format(run_id)), "continue")
    await admin.act("continue", **button)
    await reaches(service, "c", "PAUSED")
    assert "another breakpoint" in (await admin.act("continue", **button)).text()
    assert await ran(service) == "a b"


async def test_rights_on_the_outer_flow_continue_a_nested_task_without_naming_it(service, browse):
    await service.sql("""CREATE TASK i AS SELECT 1; CREATE TASK secret AFTER i AS SELECT 1;
        CREATE TASK secret_end FINALIZE = i AS SELECT 1;
        ALTER TASK secret SET BREAKPOINT; CREATE TASK top AS EXECUTE FLOW i""")
    run_id = await service.value("EXECUTE TASK top AWAIT")
    user = await user_with(service, browse, "OPERATE ON TASK top")
    page = await user.get(f"/runs/{run_id}")
    assert page.text("paused") == "Paused before: A task of a nested flow"
    dialog = await user.post("/actions/cancel", run=run_id)
    assert "A task of a nested flowIt is a finalizer" in words(dialog)
    assert "secret" not in page.response.text + dialog.response.text
    await user.act("continue", **buttons(page, "continue")[0])
    assert await service.value(f"WAIT '{run_id}'", "status") == "SUCCEEDED"


async def test_a_run_says_that_it_keeps_an_edited_tasks_old_sql_and_how_to_get_the_new(
    service, admin
):
    await service.sql(TABLE + tasks("a", "b AFTER a") + "ALTER TASK b SET BREAKPOINT")
    run_id = await service.value("EXECUTE TASK a AWAIT")
    await service.sql("ALTER TASK b SET COMMENT = 'the same'; ALTER TASK a MODIFY AS SELECT 1")
    assert (await admin.get(f"/runs/{run_id}")).text("outdated") == ""

    await service.sql("ALTER TASK b MODIFY AS INSERT INTO t VALUES ('new')")
    page = await admin.get(f"/runs/{run_id}")
    assert "Changed since this run began: b. This run keeps the earlier" in page.text("outdated")
    assert "b earlier definition" in (await admin.get("/")).text("paused")
    await admin.act("cancel", **buttons(page, "cancel")[-1])
    await service.sql("ALTER TASK b UNSET BREAKPOINT")
    await admin.act("resume", **buttons(await admin.get(f"/runs/{run_id}"), "resume")[0])
    await service.runs("a", 2)
    assert await ran(service) == "a new"


@on_postgres
async def test_cancelling_tells_which_writes_stay_and_spares_the_cleanup(service, admin, latch):
    await service.sql(f"""{TABLE} {tasks("a", ("whole AFTER a", Latch.WAIT))}
        CREATE TASK piecemeal AFTER a AUTOCOMMIT = TRUE
        AS $$ INSERT INTO t VALUES ('piece'); {Latch.WAIT} $$;
        {tasks(("z FINALIZE = a", Latch.WAIT))}""")
    run_id = await service.value("EXECUTE TASK a")
    await latch.holds(2)
    dialog = words(await admin.post("/actions/cancel", run=run_id))
    assert "wholeIt is stopped and rolled back." in dialog
    assert "piecemealIt is stopped. It commits each statement by itself" in dialog
    assert "zIt is a finalizer, and still runs." in dialog

    await admin.act("cancel", run=run_id)
    await reaches(service, "z", "EXECUTING")
    page = await admin.get(f"/runs/{run_id}")
    assert page.text("run-status") == "Cancelling"
    assert "is being cancelled" in page.text("toasts")
    assert '"piecemeal" commits each statement by itself' in page.text("toasts")
    [stop] = buttons(page, "cancel")
    assert "its cleanup is left unfinished" in words(await admin.post("/actions/cancel", **stop))
    await admin.act("cancel", run=run_id)
    await latch.open()
    await service.sql(f"WAIT '{run_id}'")
    assert await ran(service) == "a piece z"


@on_postgres
async def test_the_finalizer_is_stopped_by_its_own_button(service, admin, latch):
    await service.sql(TABLE + tasks(("a", Latch.WAIT), ("z FINALIZE = a", Latch.WAIT)))
    run_id = await service.value("EXECUTE TASK a")
    await latch.holds(1)
    await admin.act("cancel", run=run_id)
    await reaches(service, "z", "EXECUTING")
    await admin.act("cancel", **buttons(await admin.get(f"/runs/{run_id}"), "cancel")[0])
    assert await service.statuses(run_id) == {"a": "CANCELLED", "z": "CANCELLED"}


@pytest.mark.slow
@on_mysql
async def test_cancelling_on_mysql_promises_no_rollback_that_it_cannot_make(service, admin):
    await service.sql("""CREATE TASK a AS SELECT 1; CREATE TASK plain AFTER a AS SELECT SLEEP(60);
        CREATE TASK ddl AFTER a AS BEGIN CREATE TABLE u (x INT); SELECT SLEEP(60); END""")
    run_id = await service.value("EXECUTE TASK a")
    for task in ("plain", "ddl"):
        await reaches(service, task, "EXECUTING")
    dialog = words(await admin.post("/actions/cancel", run=run_id))
    assert "plainIt is stopped and rolled back, except in tables that cannot" in dialog
    assert "ddlIt is stopped. It commits each statement by itself" in dialog


async def test_the_cancel_dialog_tells_of_the_backfill_and_of_nested_runs(service, admin):
    await service.sql("""CREATE TASK i AS SELECT 1; ALTER TASK i SET BREAKPOINT;
        CREATE TASK top SCHEDULE = 'USING CRON 0 0 1 1 * UTC' AS EXECUTE FLOW i""")
    outer = await service.value("EXECUTE TASK top BACKFILL FROM '2020-01-01' TO '2022-01-01'")
    await reaches(service, "i", "PAUSED")
    dialog = words(await admin.post("/actions/cancel", run=outer))
    assert "All its unfinished runs are cancelled: 3." in dialog
    assert "The runs nested in it are cancelled too: 1." in dialog
    inner = await service.value("SHOW RUNS FOR i")
    assert "waits for it fails. top" in words(await admin.post("/actions/cancel", run=inner))


async def test_the_backfill_dialog_names_the_zone_in_which_its_times_are_read(service, admin):
    await service.sql("""
        CREATE TASK a SCHEDULE = 'USING CRON 0 4 1 1 * Asia/Shanghai' AS SELECT 1;
        CREATE SCHEDULE seldom FOR a SCHEDULE = '7 days'; CREATE TASK by_hand AS SELECT 1""")
    own, named = buttons(await admin.get("/tasks/a"), "backfill")
    assert "are in Asia/Shanghai." in words(await admin.post("/actions/backfill", **own))
    assert "are in UTC." in words(await admin.post("/actions/backfill", **named))
    await admin.act("backfill", **own, **{"from": "2020-01-01 04:00", "to": "2020-01-01 04:00"})
    [run] = await service.runs("a")
    assert run["scheduled_time"].isoformat() == "2019-12-31T20:00:00+00:00"
    assert buttons(await admin.get("/tasks/by_hand"), "backfill") == []


@pytest.mark.parametrize(
    "change", ["DROP TASK c", "ALTER TASK c SUSPEND", "CREATE TASK d AFTER b AS SELECT 1"]
)
async def test_any_change_to_a_paused_runs_later_tasks_is_told_wherever_it_continues(
    service, admin, change
):
    await service.sql(TABLE + tasks("a", "b AFTER a", "c AFTER b") + "ALTER TASK b SET BREAKPOINT")
    outer = await service.value("CREATE TASK top AS EXECUTE FLOW a; EXECUTE TASK top AWAIT")
    inner = await service.value("SHOW RUNS FOR a")
    kept = 'A run of "a" has already begun, and keeps the earlier definitions.'
    assert kept in (await admin.post("/actions/drop_task", name="c")).text("effects")
    [result] = await service.results(change)
    assert kept in result.notices[-1]
    assert "Changed since this run began" in (await admin.get(f"/runs/{inner}")).text("outdated")
    for address in ("/", f"/runs/{outer}"):
        assert "earlier definition" in (await admin.get(address)).text("paused")


@on_postgres
async def test_a_run_whose_cleanup_goes_on_reads_cancelling_in_every_list(service, admin, latch):
    await service.sql(f"""CREATE TASK a AS {Latch.WAIT};
        CREATE TASK z FINALIZE = a AS {Latch.WAIT}""")
    run_id = await service.value("EXECUTE TASK a")
    await latch.holds(1)
    await admin.act("cancel", run=run_id)
    for address in ("/", "/tasks/a", "/monitor/flows"):
        assert "Cancelling" in (await admin.get(address)).text(), address
    await latch.open()


async def test_explain_gives_times_in_the_viewers_zone(service, admin):
    await service.sql("CREATE TASK a SCHEDULE = 'USING CRON 0 8 * * * Asia/Shanghai' AS SELECT 1")
    admin.client.cookies["headrace_zone"] = "Asia/Tokyo"
    assert "T09:00:00+09:00" in words(await admin.get("/task-explanation", name="a"))
