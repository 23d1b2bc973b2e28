import pytest

from engine.commands.system.check import check
from engine.config.load import load_config
from engine.model.errors import Forbidden, HeadraceError
from tests.support.marks import on_sqlite

DECLARED = '[events.e]\nkind = "folder"\npath = "inbox"\nsettle = "0s"\n'


async def test_an_event_is_created_altered_kept_and_dropped(inbox):
    service = inbox.service
    await service.sql("CREATE EVENT 订单 ON FOLDER 'inbox' PATTERN = '*.csv' COMMENT = 'new'")
    await service.sql("ALTER EVENT 订单 SET SETTLE = '2s' WINDOWS = ('0:00-24:00 every 1m')")
    await service.sql("ALTER EVENT 订单 UNSET COMMENT; ALTER EVENT 订单 SUSPEND")
    await service.sql("CREATE EVENT IF NOT EXISTS 订单 ON TABLE nothing (at)")
    await service.restart()
    [row] = await service.sql("SHOW EVENTS LIKE '订%'")
    assert (row["status"], row["health"], row["comment"]) == ("SUSPENDED", "SUSPENDED", None)
    assert (row["every"], row["windows"]) == ("30s", ["00:00-24:00 every 1m"])
    assert row["options"] == {
        "path": "inbox",
        "pattern": ["*.csv"],
        "recursive": False,
        "settle": "2s",
        "changes": ["added", "modified"],
    }
    with pytest.raises(HeadraceError, match="a folder event has no such option"):
        await service.sql("ALTER EVENT 订单 SET LOOKBACK = '1m'")
    await service.sql("DROP EVENT 订单; DROP EVENT IF EXISTS 订单")
    assert await service.sql("SHOW EVENTS") == []


@on_sqlite
async def test_a_change_of_options_repeats_nothing_and_a_new_path_starts_afresh(inbox):
    service = inbox.service
    inbox.drop("a.csv")
    inbox.drop("b.json")
    (service.folder / "other").mkdir()
    await inbox.watch("SETTLE = '0s' PATTERN = '*.csv' CHANGES = (ADDED, DELETED)", tasks=())
    await service.sql("ALTER EVENT e SUSPEND")
    inbox.drop("c.csv")
    await service.sql("ALTER EVENT e RESUME; ALTER EVENT e SET PATTERN = '*.json'")
    await service.sql("ALTER EVENT e SET PATH = 'other'; ALTER EVENT e SET PATH = 'inbox'")
    summaries = await service.column("SHOW EVENT HISTORY", "summary")
    assert summaries[::-1] == ["added a.csv", "added c.csv", "added b.json", "added b.json"]
    await service.sql("DROP EVENT e; CREATE EVENT e ON FOLDER 'other'")
    assert await service.sql("SHOW EVENT HISTORY FOR e") == []
    assert await service.env.store.read("SELECT * FROM event_cursors") == []
    assert await service.env.store.read("SELECT * FROM event_backlog") == []


@on_sqlite
async def test_the_config_owns_its_events_and_a_bound_one_cannot_go(open_inbox):
    inbox = await open_inbox()
    service = inbox.service
    await inbox.watch()
    with pytest.raises(HeadraceError, match="First run ALTER TASK t UNSET EVENT"):
        await service.sql("DROP EVENT e")
    await inbox.logged("a.csv")
    await service.runs("t")
    await service.reload(more=DECLARED)
    with pytest.raises(HeadraceError, match="declared in the config"):
        await service.sql("ALTER EVENT e SET SETTLE = '1s'")
    with pytest.raises(HeadraceError, match='while it starts task "t"'):
        await service.reload()
    inbox.drop("b.csv")
    assert await inbox.given(runs=2) == [["a.csv"], ["b.csv"]]


@on_sqlite
async def test_statements_keep_to_the_allowed_folders(inbox, tmp_path_factory):
    service, outside = inbox.service, tmp_path_factory.mktemp("outside")
    (outside / "secret.csv").touch()
    (service.folder / "link").symlink_to(outside)
    await inbox.watch(tasks=())
    for path in (outside, "..", "link", "data", "config.toml"):
        for sql in (f"CREATE EVENT x ON FOLDER '{path}'", f"ALTER EVENT e SET PATH = '{path}'"):
            with pytest.raises(HeadraceError, match="outside the folders"):
                await service.sql(sql)
    inbox.folder.rmdir()
    inbox.folder.symlink_to(outside)
    await service.restart()
    assert "outside the folders" in await service.value("SHOW EVENTS", "error")
    assert "secret" not in str(await service.sql("SHOW EVENT HISTORY"))
    await service.reload(service=f'allowed_folders = ["{outside}"]')
    await inbox.until("health", "WATCHING")


@on_sqlite
async def test_a_user_sees_only_granted_events_and_flows(inbox):
    service = inbox.service
    await inbox.watch()
    await inbox.logged("a.csv")
    await service.sql("CREATE USER ann; CREATE ROLE r; GRANT ROLE r TO USER ann")
    assert await service.sql("SHOW EVENTS", "ann") == []
    assert await service.sql("SHOW EVENT HISTORY", "ann") == []
    with pytest.raises(Forbidden):
        await service.sql("SHOW EVENT HISTORY FOR e", "ann")
    await service.sql("GRANT USAGE ON EVENT e TO ROLE r")
    [event] = await service.sql("SHOW EVENTS", "ann")
    [entry] = await service.sql("SHOW EVENT HISTORY", "ann")
    assert (event["schedules"], entry["runs"], entry["message"]) == ([], [], None)
    with pytest.raises(Forbidden):
        await service.sql("ALTER EVENT e SUSPEND", "ann")


async def test_check_warns_of_a_missing_index_or_folder(serve):
    service = await serve(more=f'{DECLARED}[events.o]\nkind = "table"\ntable = "t"\ncolumn = "at"')

    async def warnings():
        findings = check(load_config(service.folder / "config.toml"))
        return {f.subject: f.message async for f in findings if f.level != "ok"}

    await service.sql("CREATE TABLE t (id integer, at timestamp); CREATE INDEX i ON t (id, at)")
    found = await warnings()
    assert "inbox does not exist" in found["event e"]
    assert "t.at has no index" in found["event o"]
    [result] = await service.results("CREATE EVENT p ON TABLE t (at)")
    assert result.notices == [found["event o"]]
    (service.folder / "inbox").mkdir()
    await service.sql(found["event o"].partition("Add one: ")[2])
    assert await warnings() == {}
