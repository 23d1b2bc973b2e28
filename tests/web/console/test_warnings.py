"""What was left undone, as the console shows it."""

import time

from tests.sinks.chat_services import WebhookReceiver
from tests.support.service import eventually
from tests.support.skipping import COPY, with_a_bad_file


async def test_a_run_with_warnings_looks_like_no_other_success(service, admin):
    await with_a_bad_file(service)
    (service.folder / "inbox" / "bad.csv").rename(service.folder / "inbox" / "<i>.csv")
    await service.sql(f"CREATE TASK load AS {COPY}; CREATE TASK clean AS SELECT 1")
    run = await service.run("load")
    await service.run("clean")
    page = await admin.get(f"/runs/{run['run_id']}")
    assert page.text("run-status") == "With warnings"
    assert "<i>.csv, line" in page.text("warnings")
    overview = await admin.get("/")
    assert "<i>.csv, line" in overview.text("warned")
    assert "Nothing needs" not in overview.text()
    for name in ("flows", "tasks"):
        [row] = (await admin.get(f"/monitor/{name}", status="WARNED")).rows
        assert row.startswith("load With warnings 1")
    export = await admin.get("/monitor/flows/export", status="WARNED")
    assert export.response.text.endswith(",1\r\n")
    assert len((await admin.get("/tasks")).find(**{"class": "s-WARNED"})) == 1
    assert (
        "<i>.csv"
        in (await admin.post("/worksheet", sql=f"DESC RUN '{run['run_id']}'")).find(
            **{"class": "status s-WARNED"}
        )[0]["text"]
    )


async def test_a_rolled_back_statement_has_no_count_and_a_redo_keeps_its_reason(service, admin):
    await service.sql(
        """CREATE TABLE t (n INTEGER);
        CREATE TASK a AS BEGIN INSERT INTO t VALUES (1); DELETE FROM nowhere; END"""
    )
    run_id = (await service.run("a"))["run_id"]
    log = (await admin.get(f"/runs/{run_id}")).text("task")
    assert ("rolled back" in log, "Rows" in log) == (True, False)
    await admin.act("redo", run=run_id, name="a", comment="the table is back")
    redone = (await service.runs("a", 2))[1]
    assert redone["comment"] == "the table is back"
    assert "Reason the table is back" in (await admin.get(f"/runs/{redone['run_id']}")).text()


async def test_the_buttons_resend(serve, browse):
    with WebhookReceiver(time.time) as hook:
        hook.outage = (410, "gone")
        service = await serve(more=hook.toml("ops"))
        admin = await browse(service)
        await service.sql("CREATE TASK a NOTIFY = (ops) AS DELETE FROM nowhere; EXECUTE TASK a")

        async def refused(times):
            rows = await service.sql("SHOW FAILED NOTIFICATIONS")
            return [row for row in rows if row["attempts"] == times]

        [row] = await eventually(lambda: refused(1))
        [button] = (await admin.get("/sinks")).find(**{"hx-post": "/actions/resend"})
        assert row["id"] in button["hx-vals"]
        await admin.act("resend", id=row["id"])
        await eventually(lambda: refused(2))
        hook.outage = None
        await admin.act("resend_all", name="ops")
        assert await eventually(lambda: hook.types) == ["run.failed"]


async def test_disabling_a_root_names_the_other_schedules_that_stop(service, admin):
    await service.sql("CREATE TASK a AS SELECT 1; CREATE SCHEDULE close FOR a SCHEDULE = '1 day'")
    await admin.act("disable", name="a")
    assert "stop too: close" in (await admin.get("/")).response.text
