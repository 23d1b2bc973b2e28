"""Changes that no successful run was given outlive whatever they were meant for."""

import pytest

from tests.scheduling.events.conftest import RECORD
from tests.scheduling.events.test_backlog import fail_on, hold
from tests.support.marks import on_postgres, on_sqlite
from tests.support.service import eventually

pytestmark = pytest.mark.slow

ROWS = """
    [events.{event}]
    kind = "table"
    table = "orders"
    column = "at"
    every = "20ms"
    [tasks.{task}]
    event = "{event}"
    sql = '''INSERT INTO got SELECT id FROM orders
             WHERE at BETWEEN SYSTEM$EVENT('from') AND SYSTEM$EVENT('to')'''
"""


async def notices(service, sql):
    return " ".join(notice for result in await service.results(sql) for notice in result.notices)


async def recorded(inbox, task):
    await eventually(lambda: inbox.service.sql(f"SELECT 1 FROM seen WHERE task = '{task}'"))
    return await inbox.given(task)


@pytest.mark.parametrize("heir", ["t", "v"])
async def test_the_next_task_to_bind_gets_what_a_dropped_one_left(inbox, heir):
    service = inbox.service
    await inbox.watch()
    await fail_on(inbox, "a.csv")
    await inbox.bind("u")
    assert '1 file(s) (added a.csv) that task "t"' in await notices(service, "DROP TASK t")
    await service.restart()
    assert "wait for the next schedule" in await service.value("SHOW EVENTS", "notice")
    await inbox.bind(heir)
    assert await recorded(inbox, heir) == [["a.csv"]]
    await inbox.bind("w")
    inbox.drop("b.csv")
    assert [await recorded(inbox, task) for task in "uw"] == [[["b.csv"]]] * 2
    assert await service.value("SHOW EVENTS", "notice") is None


@on_sqlite
@pytest.mark.parametrize(
    "change",
    [
        "ALTER TASK t UNSET EVENT; ALTER TASK t SET EVENT = e",
        "ALTER TASK t SET EVENT = other; EXECUTE TASK t AWAIT; DELETE FROM seen;"
        "ALTER TASK t SET EVENT = e",
        "ALTER TASK t UNSET EVENT; CREATE SCHEDULE s FOR t EVENT = e",
        f"CREATE OR REPLACE TASK t AS {RECORD}; CREATE TASK top AS SELECT 1;"
        "ALTER TASK t ADD AFTER top; ALTER TASK top SET EVENT = e",
    ],
)
async def test_changes_follow_a_binding_that_moves(inbox, change):
    await inbox.watch()
    await fail_on(inbox, "a.csv")
    await inbox.service.sql(f"CREATE EVENT other ON FILE 'other.csv'; {change}")
    assert await recorded(inbox, "t") == [["a.csv"]]


@on_sqlite
@pytest.mark.parametrize(("ending", "left"), [("CONTINUE", []), ("CANCEL", [["a.csv"]])])
async def test_an_heir_gets_a_running_runs_changes_only_if_that_fails(inbox, ending, left):
    await inbox.watch()
    held = await hold(inbox)
    await inbox.service.sql("DROP TASK t")
    await inbox.bind("v")
    await inbox.service.sql(f"ALTER RUN '{held}' {ending} AWAIT")
    if left:
        await inbox.service.runs("v")
    inbox.drop("b.csv")
    assert await inbox.given("v", 1 + len(left)) == [*left, ["b.csv"]]


@on_sqlite
async def test_two_dropped_tasks_leave_one_heir_all_that_they_had(inbox):
    await inbox.watch(tasks=["t", "u"])
    await inbox.service.sql("ALTER TASK t SUSPEND")
    await inbox.logged("a.csv")
    await inbox.given("u")
    await inbox.service.sql("ALTER TASK u SUSPEND")
    await inbox.logged("b.csv")
    await inbox.service.sql("DROP TASK t; DROP TASK u")
    await inbox.bind("v")
    assert await inbox.given("v") == [["a.csv", "b.csv"]]


@on_sqlite
@pytest.mark.parametrize("while_down", [False, True])
@pytest.mark.parametrize(("event", "task"), [("e", "v"), ("f", "t"), ("f", "v")])
async def test_a_rename_in_the_config_keeps_waiting_rows(
    serve, connection, event, task, while_down
):
    await connection.execute("CREATE TABLE orders (id integer, at timestamp)")
    await connection.execute("CREATE TABLE got (id integer)")
    service = await serve(more=ROWS.format(event="e", task="t"))
    await service.sql("ALTER TASK t SUSPEND; INSERT INTO orders VALUES (1, '2026-03-01 10:00:00')")
    await eventually(lambda: service.sql("SHOW EVENT HISTORY"))
    service.configure(more=ROWS.format(event=event, task=task))
    await (service.restart() if while_down else service.service.reload())
    await service.sql(f"ALTER TASK {task} RESUME")
    await service.runs(task)
    assert await service.column("SELECT id FROM got") == [1]


@on_sqlite
@pytest.mark.parametrize(
    "statement",
    [
        "ALTER EVENT e SET PATH = 'other'",
        "CREATE OR REPLACE EVENT e ON FOLDER 'other'",
        "DROP TASK t; DROP EVENT e",
    ],
)
async def test_what_discards_changes_says_how_many(inbox, statement):
    await inbox.watch()
    await inbox.service.sql("ALTER TASK t SUSPEND")
    for name in ("a.csv", "b.csv"):
        await inbox.logged(name)
    assert "discards 2 file(s)" in await notices(inbox.service, statement)


async def test_what_nothing_binds_outlasts_the_history(inbox):
    await inbox.watch(tasks=())
    for name in ("a.csv", "b.csv"):
        await inbox.logged(name)
    for part in inbox.service.service.parts.all:
        await part.prune(inbox.service.env.clock.now() + 1)
    assert len(await inbox.service.env.store.read("SELECT id FROM event_backlog")) == 1
    await inbox.bind("t")
    assert await inbox.given() == [["a.csv", "b.csv"]]


@on_postgres
async def test_a_successor_that_is_made_on_another_node_gets_the_changes(inbox, serve):
    await inbox.watch()
    await fail_on(inbox, "a.csv")
    state = f'state = "{inbox.service.env.config.service.state}"'
    other = await serve(folder=inbox.service.folder / "other", service=state)
    await other.sql(f"DROP TASK t; CREATE TASK v EVENT = e AS {RECORD}")
    assert await recorded(inbox, "v") == [["a.csv"]]


@on_sqlite
@pytest.mark.parametrize("while_down", [False, True])
async def test_a_renamed_warehouse_keeps_its_events_waiting_rows(serve, connection, while_down):
    await connection.execute("CREATE TABLE orders (id integer, at timestamp)")
    await connection.execute("CREATE TABLE got (id integer)")
    service = await serve(more=ROWS.format(event="e", task="t"))
    await service.sql("ALTER TASK t SUSPEND; INSERT INTO orders VALUES (1, '2026-03-01 10:00:00')")
    await eventually(lambda: service.sql("SHOW EVENT HISTORY"))
    config = service.folder / "config.toml"
    config.write_text(config.read_text().replace("warehouses.main", "warehouses.shop"))
    await (service.restart() if while_down else service.service.reload())
    await service.sql("ALTER TASK t RESUME")
    await service.runs("t")
    assert await service.column("SELECT id FROM got") == [1]
