"""Every statement of cases/forms.sql runs in order, and each has its effect."""

import re
from datetime import datetime
from pathlib import Path

import pytest

from engine.model.errors import HeadraceError
from tests.manual.pages import ROOT
from tests.support.ports import free_port
from tests.support.service import eventually

_TEXT = (ROOT / "tests" / "cases" / "forms.sql").read_text(encoding="utf-8")
FORMS = dict(re.findall(r"^-- @(fixture|\d\d)\b[^\n]*(.*?)(?=^-- @|\Z)", _TEXT, re.M | re.S))


class Walk:
    """Runs the forms in their order. The clock stands at noon UTC on Monday 1 March 2027."""

    def __init__(self, service):
        self.service = service
        self.left = list(FORMS)

    async def form(self, number):
        key = self.left.pop(0)
        assert key == (f"{number:02}" if number else "fixture")
        return await self.service.sql(FORMS[key])

    async def rows(self, sql):
        return sorted((tuple(row.values()) for row in await self.service.sql(sql)), key=str)

    async def task(self, name, *columns):
        [row] = await self.service.sql(f"DESC EXTENDED TASK {name}")
        return tuple(row[column] for column in columns) if columns[1:] else row[columns[0]]

    async def next_run(self, name):
        due = await self.task(name, "next_run_time")
        return due and datetime.strftime(due, "%m-%d %H:%M:%S")

    async def run(self, name):
        return (await self.service.run(name))["status"]

    async def notes(self, source):
        found = await self.service.column(f"SELECT note FROM journal WHERE source = '{source}'")
        return sorted(found)

    def drop(self, name, text, encoding="utf-8"):
        path = self.service.folder / "workshop" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding=encoding)
        return path


@pytest.mark.slow
async def test_every_form_has_its_effect(serve, clock, address):
    url = f"sqlite:///{address}" if isinstance(address, Path) else address
    sinks = "".join(
        f'[sinks.{name}]\nkind = "webhook"\nurl = "http://127.0.0.1:{free_port()}/"\n'
        for name in ("oncall_hook", "finance_mail")
    )
    service = await serve(clock)
    await service.stop()
    (service.folder / "config.toml").write_text(
        f'[service]\nlisten = "127.0.0.1:0"\nproject = "hire"\n'
        f'[warehouses.depot_wh]\nurl = "{url}"\n{sinks}'
    )
    await service.start()
    await service.sql("CREATE USER ledger_bot")
    walk = Walk(service)
    await walk.form(0)
    for part in (streams, loading, lone_tasks, graph, maxcompute, operating):
        await part(walk, service)
    assert not walk.left


async def streams(walk, service):
    for number in range(1, 7):
        await walk.form(number)
    await service.sql("""
        INSERT INTO rentals VALUES (4, 'park', 5, 100, 'open');
        UPDATE rentals SET state = 'closed' WHERE rental_id = 4;
        UPDATE rentals SET minutes = 700 WHERE rental_id = 3;
    """)
    net = [(3, "DELETE", True), (3, "INSERT", True), (4, "INSERT", False)]
    for stream in ("rentals_delta", "rentals_audit"):
        columns = "rental_id, metadata$action, metadata$isupdate = TRUE"
        assert await walk.rows(f"SELECT {columns} AS u FROM {stream}") == net
    assert await walk.rows("SELECT rental_id, state FROM rentals_new") == [(4, "open")]
    assert await walk.rows("SELECT part FROM repairs_delta") == [("chain",)]
    latest = await walk.rows("SELECT rental_id, state FROM rentals_upserts")
    assert latest == [(1, "closed"), (2, "closed"), (3, "open"), (4, "closed")]
    assert await service.value("SELECT count(*) FROM rentals_cdc") == 3 + 5


async def loading(walk, service):
    await walk.form(7)
    assert await service.column("SHOW FILE FORMATS") == ["workshop_csv"]
    await walk.form(8)
    assert await service.value("SHOW STAGES", "url") == "workshop"
    await walk.form(9)
    walk.drop("north/a.csv", 'id;dock;part\n2;"港;口";n/a\nbad;x;y\n', "gb18030")
    await eventually(lambda: walk.rows("SELECT relative_path FROM workshop_files"))
    inbox = "SELECT * FROM repairs_inbox"
    assert [row["errors_seen"] for row in await walk.form(10)] == [1]
    assert await walk.rows(inbox) == [(2, "港;口", None)]
    week = walk.drop("week_01.csv", 'id,dock,part\n3,"a,b",bell\n')
    await walk.form(11)
    assert (3, "a,b", "bell") in await walk.rows(inbox)
    assert not week.exists()
    for number in (7, 8):
        walk.drop(f"week_0{number}.csv", f"id;dock;part\n{number};park;tyre {number}\n")
    await walk.form(12)
    assert await walk.notes("week_08.csv") == ["tyre 8"]
    tablet = walk.drop("tablets/t.json", '[{"PART": "seat", "Repair_Id": 4}]')
    await walk.form(13)
    assert (4, None, "seat") in await walk.rows(inbox)
    tablet.unlink()


async def lone_tasks(walk, service):
    await walk.form(14)
    assert await walk.next_run("pulse") == "03-01 12:01:00"
    assert (await walk.run("pulse"), await walk.notes("pulse")) == ("SUCCEEDED", ["alive"])
    await walk.form(15)
    assert await walk.next_run("drop_voided") == "03-01 12:20:00"
    await walk.form(16)
    assert await walk.next_run("flag_overdue") == "03-01 13:40:00"
    await walk.run("flag_overdue")
    assert await service.value("SELECT state FROM rentals WHERE rental_id = 3") == "overdue"
    await walk.form(17)
    assert await walk.task("trim_journal", "size", "warehouse") == ("XSMALL", None)
    assert (await walk.run("trim_journal"), await walk.notes("pulse")) == ("SUCCEEDED", [])
    await walk.form(18)
    assert [await walk.run("log_changes") for _ in range(2)] == ["SUCCEEDED", "SKIPPED"]
    assert await service.value("SELECT count(*) FROM rental_changes") == 3
    await walk.form(19)
    assert [run["trigger"] for run in await service.runs("count_trips")] == ["STREAM"]
    assert await walk.rows("SELECT * FROM dock_totals") == [("park", 1, 100)]
    await walk.form(20)
    assert [await walk.run("keep_mirror") for _ in range(2)] == ["SUCCEEDED", "SKIPPED"]
    assert await walk.rows("SELECT rental_id FROM rentals_mirror") == [(3,), (4,)]
    assert await walk.notes("workshop") == ["chain"]
    await walk.form(21)
    await walk.run("settle_fees")
    assert await service.value("SELECT fee_cents FROM rentals WHERE rental_id = 3") == 14_000
    assert await walk.notes("fees") == ["settled; nothing owed"]
    await walk.form(22)
    await service.sql("INSERT INTO repairs_inbox VALUES (NULL, 'x', 'y'), (9, 'x', '')")
    await walk.run("clear_inbox")
    assert await service.value("SHOW HISTORY FOR TASK clear_inbox", "rows_affected") == 2
    await walk.form(23)
    await walk.run('"Grade rides (v2)"')
    assert await walk.notes("grade") == ["-- short"] * 2 + ["long; END"] * 2
    assert (
        await walk.task('"Grade rides (v2)"', "comment") == "runs AS needed; WHEN the rider's done"
    )
    await walk.form(24)
    assert await walk.next_run("quick_probe") == "03-01 12:00:10"
    assert await walk.task("quick_probe", "user_task_timeout_ms") == 4000
    await walk.run("quick_probe")
    assert await service.column("SELECT task_name FROM query_history WHERE query_tag = 'probe'")
    await walk.form(25)
    assert await walk.next_run("month_close") == "03-31 15:50:00"
    assert (await walk.task("month_close", "options"))["error_integration"] == "oncall_hook"
    await walk.form(26)
    assert await walk.next_run("busiest_dock") == "03-26 16:00:00"
    assert (await walk.run("busiest_dock"), await walk.notes("busiest")) == ("SUCCEEDED", ["park"])
    await walk.form(27)
    same = ("definition", "schedule", "warehouse")
    assert await walk.task("pulse_spare", *same) == await walk.task("pulse", *same)


async def graph(walk, service):
    for number in range(28, 34):
        await walk.form(number)
    assert await walk.next_run("night_start") == "03-02 02:10:00"
    assert await walk.task("night_note", "comment") == "夜间批处理 – début"
    await walk.run("midday_rerun")
    [run] = await service.runs("night_start")
    assert (run["trigger"], run["status"]) == ("TASK", "SUCCEEDED")
    assert await walk.notes("north") == ["2027-03-01 12:00:00+00:00"]
    assert await walk.rows("SELECT repair_id FROM repairs") == [(1,), (2,), (3,), (7,), (8,)]
    assert await walk.rows("SELECT * FROM repairs_inbox") == []


async def maxcompute(walk, service):
    assert await walk.form(34) == []
    await walk.form(35)
    assert await walk.task("list_touched", "status", "retries") == ("ACTIVE", 2)
    for _ in range(4):
        await walk.run("list_touched")
    assert await walk.notes("touched") == ["harbour", "harbour", "museum", "park"]
    await walk.form(36)
    assert await walk.run("weekday_cdc") == "SUCCEEDED"
    assert await service.value("SELECT count(*) FROM rental_changes") == 3 + 12
    await walk.form(37)
    [task] = await walk.form(38)
    assert (task["schedule"], task["retries"], task["comment"]) == ("9 minute", 4, "slower now")
    assert [row["status"] for row in await walk.form(39)] == ["SUCCEEDED"]


async def operating(walk, service):
    await walk.form(40)
    assert await walk.next_run("drop_voided") is None
    await walk.form(41)
    assert await walk.task("drop_voided", "predecessors") == ["night_check", "night_note"]
    await walk.form(42)
    assert await walk.task("drop_voided", "predecessors") == ["night_check"]
    await walk.form(43)
    changed = await walk.task("pulse", "schedule", "user_task_timeout_ms", "comment")
    assert changed == ("2 m", 30_000, "half as often")
    await walk.form(44)
    assert (await walk.task("night_publish", "condition")).endswith("!= 'dirty'")
    await walk.form(45)
    assert await walk.task("log_changes", "condition") is None
    await walk.form(46)
    assert (await walk.run("pulse"), await walk.notes("pulse")) == ("SUCCEEDED", ["still alive"])
    await service.sql("ALTER TASK pulse SUSPEND; ALTER TASK night_publish SUSPEND")
    await walk.form(47)
    assert await walk.next_run("pulse") == "03-01 12:02:00"
    await walk.form(48)
    assert await walk.task("night_publish", "status") == "ACTIVE"
    await walk.form(49)
    assert await walk.task("night_start", "status") == "SUSPENDED"
    await walk.form(50)
    await service.runs("settle_fees", 2)
    assert len(await walk.notes("fees")) == 2
    [run] = await walk.form(51)
    assert list((await service.statuses(run["run_id"])).values()) == ["SUCCEEDED"] * 6
    config = await service.value("SHOW RUNS FOR night_start", "config")
    assert config == {"region": "north", "limits": {"minutes": 30}}
    with pytest.raises(HeadraceError, match="failed or was cancelled"):
        await walk.form(52)
    assert [row["name"] for row in await walk.form(53)] == ["night_start"]
    await service.sql("ALTER TABLE repairs_inbox RENAME TO moved")
    assert await walk.run("night_start") == "FAILED"
    errors = await walk.form(54)
    assert [(row["name"], row["state"]) for row in errors] == [("night_start", "FAILED")] * 3
    assert "repairs_inbox" in errors[0]["error_message"]
    assert {row["name"]: row["predecessors"] for row in await walk.form(55)} == {
        "night_start": [],
        "night_check": ["night_start"],
        "night_note": ["night_start"],
    }
    await walk.form(56)
    assert await service.sql("SHOW TASKS LIKE 'pulse_spare'") == []
