"""The worksheet says where a statement will run, and what became of the transaction."""

import asyncio

import pytest

from engine.commands.sessions.transactions import Transaction
from engine.store.queries import audit
from engine.web.console.auth.logins import login_link
from tests.support.marks import everywhere, on_mysql, on_postgres
from tests.support.service import ManualClock, eventually
from tests.web.console.worksheet import Sheet

ENDLESS = {
    "sqlite": "(WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT max(i) FROM n)",
    "postgresql": "(SELECT 1 FROM pg_sleep(1000))",
    "mysql": "SLEEP(1000)",
}
BEGUN = "BEGIN; INSERT INTO t VALUES (1)"


@pytest.fixture
def clock():
    return ManualClock()


@pytest.fixture
async def service(serve, clock, tmp_path):
    served = await serve(
        clock=clock,
        service='default_warehouse = "main"',
        more=f'[warehouses.sales]\nurl = "sqlite:///{tmp_path}/sales.db"',
    )
    table = "CREATE TABLE t (i INTEGER PRIMARY KEY)"
    await served.sql(f"{table}; USE WAREHOUSE sales; {table}")
    return served


@pytest.fixture
async def sheet(admin):
    return await Sheet(admin).open()


async def rows(service, warehouse="main"):
    return await service.column(f"USE WAREHOUSE {warehouse}; SELECT i FROM t ORDER BY i")


async def outcome(service):
    return await service.value("SHOW AUDIT LOG LIKE 'INSERT INTO t VALUES (1)'", "outcome")


async def started(service, sheet, sql, count):
    """Begin a run, and wait until so many statements have finished and the next has begun."""
    running = asyncio.create_task(sheet.run(sql))
    session = service.service.sessions[sheet.fields["session"]]

    def is_there():
        return session.verb == sql.split(";")[count].split()[0] and (
            session.interrupt or session.verb == "WAIT"
        )

    await eventually(is_there)
    return running


async def stopped(service, sheet, sql):
    running = await started(service, sheet, sql, sql.count(";"))
    await sheet.send("/stop")
    return await running


@everywhere
@pytest.mark.parametrize("verb", ["SELECT {}", "UPDATE t SET i = 2 + {}"])
async def test_stop_keeps_the_session_and_tells_of_the_transaction(service, sheet, dialect, verb):
    assert sheet.state == ("main", "None open")
    said = await stopped(service, sheet, f"{BEGUN}; {verb.format(ENDLESS[dialect])}")
    assert "Stopped after statement" in said
    assert "Statement 2" in said
    if dialect == "postgresql":
        assert sheet.state == ("main", "Failed in main")
        assert "cannot be committed" in said
    elif dialect == "sqlite" and verb.startswith("UPDATE"):
        assert sheet.state == ("main", "None open")
        assert "These changes are lost: INSERT INTO t VALUES (1)" in said
    else:
        assert sheet.state == ("main", "Open in main")
        assert "is still open" in said
    is_kept = "is still open" in said
    await sheet.run("COMMIT")
    assert (sheet.statuses == ["SUCCEEDED"]) == is_kept
    assert await rows(service) == ([1] if is_kept else [])
    assert await outcome(service) == ("DONE" if is_kept else "ROLLED BACK")


async def test_stop_in_the_first_run_leaves_the_chosen_warehouse(service, sheet):
    await stopped(service, sheet, f"USE WAREHOUSE sales; SELECT {ENDLESS['sqlite']}")
    assert sheet.state == ("sales", "None open")
    await sheet.run("INSERT INTO t VALUES (1)")
    assert (await rows(service), await rows(service, "sales")) == ([], [1])


async def test_stop_ends_a_wait_for_a_lock_or_for_a_run(service, sheet, connection):
    await service.sql("CREATE TASK job AS INSERT INTO t VALUES (2)")
    await connection.execute("BEGIN IMMEDIATE")
    assert "Stopped before" in await stopped(service, sheet, "INSERT INTO t VALUES (1)")
    run_id = await service.value("EXECUTE TASK job")
    assert "goes on" in await stopped(service, sheet, f"WAIT '{run_id}'")
    await connection.rollback()
    await service.runs("job")
    assert await rows(service) == [2]


async def test_a_stop_that_overtakes_its_run_still_stops_it(service, sheet):
    await sheet.send("/stop")
    assert "Stopped before" in await sheet.run("INSERT INTO t VALUES (1)")
    await sheet.run("INSERT INTO t VALUES (2)")
    assert await rows(service) == [2]


@on_postgres
async def test_a_commit_that_rolls_back_is_a_failure_and_ends_the_script(service, sheet):
    await sheet.run(f"{BEGUN}; SELECT 1 / 0")
    said = await sheet.run("COMMIT; INSERT INTO t VALUES (2)")
    assert sheet.statuses == ["FAILED"]
    assert "These changes are lost: INSERT INTO t VALUES (1)" in said
    assert await rows(service) == []
    assert await service.column("SHOW AUDIT LOG LIMIT 2", "outcome") == ["ROLLED BACK"] * 2


@everywhere
async def test_a_savepoint_saves_what_came_before_it(service, sheet):
    await sheet.run(f"{BEGUN}; SAVEPOINT s; INSERT INTO t VALUES (2); INSERT INTO t VALUES (1)")
    await sheet.run("ROLLBACK TO SAVEPOINT s")
    assert sheet.state == ("main", "Open in main")
    assert await outcome(service) == "UNCOMMITTED"
    assert "was committed" in await sheet.run("COMMIT")
    assert await rows(service) == [1]
    assert await service.column("SHOW AUDIT LOG LIKE 'INSERT%'", "outcome") == [
        "ROLLED BACK",
        "DONE",
    ]


@on_mysql
@pytest.mark.parametrize("ddl", ["CREATE TABLE u (i INT)", "CREATE TABLE t (i INT)", "BEGIN"])
async def test_mysql_is_seen_to_commit_before_ddl_even_if_that_fails(service, sheet, ddl):
    assert "The transaction in main was committed" in await sheet.run(f"{BEGUN}; {ddl}")
    await sheet.run("ROLLBACK")
    assert (await rows(service), await outcome(service)) == ([1], "DONE")


@on_mysql
async def test_a_table_that_cannot_roll_back_is_not_said_to(service, sheet):
    await service.sql("ALTER TABLE t ENGINE = MyISAM; CREATE TABLE u (i INT)")
    assert "its changes stay" in await sheet.run(f"{BEGUN}; ROLLBACK")
    assert await outcome(service) == "PARTLY ROLLED BACK"
    assert "are lost" in await sheet.run("BEGIN; INSERT INTO u VALUES (1); ROLLBACK")


@pytest.mark.parametrize("ending", ["expiry", "restart"])
async def test_a_session_that_has_gone_runs_nothing_and_stays_where_it_was(
    service, sheet, clock, ending
):
    await service.sql("CREATE ROLE r; GRANT USAGE ON WAREHOUSE sales TO ROLE r")
    await sheet.run(f"USE ROLE r; USE WAREHOUSE sales; {BEGUN}")
    if ending == "expiry":
        clock.advance("1d")
    else:
        await service.restart()
        sheet.visitor.client.base_url = service.service.url
    assert "The transaction in sales was rolled back" in await sheet.look()
    assert sheet.state == ("sales", "Ended in sales")
    said = await sheet.run("INSERT INTO t VALUES (2)")
    assert "Nothing was run" in said
    assert ("INSERT INTO t VALUES (1)" in said) == (ending == "expiry")
    assert (sheet.state, sheet.role) == (("sales", "None open"), "r")
    await sheet.run("INSERT INTO t VALUES (3)")
    assert (await rows(service), await rows(service, "sales")) == ([], [3])
    assert await outcome(service) == "ROLLED BACK"


@pytest.mark.parametrize("ending", ["expiry", "another session"])
async def test_a_transaction_that_is_being_rolled_back_is_not_called_open(
    service, sheet, clock, monkeypatch, ending
):
    began, may_finish, roll_back = asyncio.Event(), asyncio.Event(), Transaction.roll_back

    async def slowly(transaction):
        began.set()
        await may_finish.wait()
        await roll_back(transaction)

    await service.reload(
        service='default_warehouse = "main"', warehouse="max_session_connections = 1"
    )
    await sheet.run(BEGUN)
    monkeypatch.setattr(Transaction, "roll_back", slowly)
    monkeypatch.setattr("engine.commands.sessions.pool.GRACE_SECONDS", 0)
    async with asyncio.TaskGroup() as group:
        if ending == "expiry":
            clock.advance("1d")
        else:
            group.create_task(service.sql("SELECT 1"))
        await began.wait()
        looking = group.create_task(sheet.look())
        await asyncio.wait([looking], timeout=0.3)  # the time to answer too early
        may_finish.set()
    assert "The transaction in main was rolled back. These changes are lost" in looking.result()


async def test_an_idle_session_with_nothing_to_lose_is_renewed_in_silence(service, sheet, clock):
    await sheet.run("USE WAREHOUSE sales")
    clock.advance("1d")
    assert "expired" not in await sheet.look()
    await sheet.run("INSERT INTO t VALUES (1); PRAGMA foreign_keys = ON")
    assert await rows(service, "sales") == [1]
    clock.advance("1d")
    assert "settings, locks and temporary tables are gone" in await sheet.look()
    assert "Nothing was run" in await sheet.run("DELETE FROM t")


@on_postgres
async def test_a_lost_connection_is_told_and_marked(service, sheet, connection, clock):
    await sheet.run(f"{BEGUN}; SELECT pg_backend_pid()")
    await connection.execute(f"SELECT pg_terminate_backend({sheet.cells[0]})")

    async def is_marked():
        clock.advance("1s")
        return await outcome(service) == "ROLLED BACK"

    await eventually(is_marked)
    assert "Nothing was run" in await sheet.run("INSERT INTO t VALUES (2)")
    await sheet.run("INSERT INTO t VALUES (3)")
    assert await rows(service) == [3]


async def test_a_new_default_warehouse_does_not_move_an_open_worksheet(service, sheet, tmp_path):
    sales = f'[warehouses.sales]\nurl = "sqlite:///{tmp_path}/sales.db"'
    await service.reload(service='default_warehouse = "sales"', more=sales)
    await sheet.run("INSERT INTO t VALUES (1)")
    assert await rows(service) == [1]


async def test_a_warehouse_is_shown_and_used_only_with_its_grant(service, browse):
    await service.sql(
        "CREATE USER ann PASSWORD = 'open sesame'; CREATE ROLE r; GRANT ROLE r TO USER ann"
    )
    await (ann := await browse(service, logged_in=False)).log_in("ann", "open sesame")
    sheet = Sheet(ann)
    await sheet.send("/open", warehouse="sales", role="admin")
    assert (sheet.state, sheet.role) == (("None chosen", "None open"), None)
    await service.sql("GRANT USAGE ON WAREHOUSE main TO ROLE r")
    assert "Nothing was run" in await sheet.run("INSERT INTO t VALUES (1)")
    assert (sheet.state, await rows(service)) == (("main", "None open"), [])


async def test_a_worksheet_is_its_own_users_alone(service, sheet, browse):
    await service.sql("CREATE USER ann PASSWORD = 'open sesame'")
    await sheet.run(BEGUN)
    await (ann := await browse(service, logged_in=False)).log_in("ann", "open sesame")
    for path in ("/look", "/stop", "/close", "/open", ""):
        other = Sheet(ann)
        page = await other.send(path, **sheet.fields, sql="ROLLBACK")
        assert "INSERT" not in page.response.text
    await sheet.run("COMMIT")
    assert await rows(service) == [1]


async def test_crowds_of_pages_do_not_cost_a_worksheet_its_transaction(service, sheet, monkeypatch):
    monkeypatch.setattr("engine.commands.sessions.open_sessions.MAX_SESSIONS", 2)
    await sheet.run(BEGUN)
    for _ in range(4):
        await Sheet(sheet.visitor).open()
    assert len(service.service.sessions) == 2
    await sheet.run("COMMIT")
    assert await rows(service) == [1]


async def test_a_request_that_is_sent_twice_runs_once(service, sheet):
    before, insert = sheet.fields, "INSERT INTO t SELECT count(*) FROM t RETURNING i"
    pages = await asyncio.gather(*(sheet.send("", **before, sql=insert) for _ in range(2)))
    pages.append(await sheet.send("", **before, sql=insert))
    assert [page.rows for page in pages] == [["0"]] * 3
    other = await sheet.send("", **before, sql="DELETE FROM t")
    assert "Nothing was run" in other.text("results")
    await sheet.look()
    assert "Nothing was run" in (await sheet.send("", **before, sql=insert)).text("results")
    assert await rows(service) == [0]


async def test_a_request_that_was_given_up_on_does_not_run_when_it_arrives(service, sheet):
    before = sheet.fields
    assert "did not reach" in (await sheet.send("/look", awaited="failed")).text("results")
    late = await sheet.send("", **before, sql="INSERT INTO t VALUES (1)")
    assert ("Nothing was run" in late.text("results"), await rows(service)) == (True, [])


@pytest.mark.parametrize("is_busy", [False, True])
@pytest.mark.parametrize("ending", ["logout", "password", "another login", "age"])
async def test_the_end_of_a_login_rolls_back_at_once(service, browse, clock, ending, is_busy):
    await service.sql("CREATE USER ann PASSWORD = 'open sesame'; GRANT ROLE admin TO USER ann")
    await (ann := await browse(service, logged_in=False)).log_in("ann", "open sesame")
    clock.advance(f"{7 * 24 * 3600 - 1}s")
    sheet = await Sheet(ann).open()
    await sheet.run(BEGUN)
    running = is_busy and await started(service, sheet, f"SELECT {ENDLESS['sqlite']}", 0)
    if ending == "logout":
        await ann.post("/logout")
    elif ending == "password":
        await service.sql("ALTER USER ann SET PASSWORD = 'another'")
    elif ending == "another login":
        await ann.get(await login_link(service.env))
    else:
        clock.advance("1s")
    async with asyncio.timeout(60):
        await service.sql("INSERT INTO t VALUES (2)")  # this waits for the transaction's lock
    assert (await rows(service), await outcome(service)) == ([2], "ROLLED BACK")
    if running:
        await running


@pytest.mark.slow
@on_postgres
async def test_another_node_runs_nothing_but_passes_a_logout_on(serve, browse, postgres, tmp_path):
    state = f'state = "{postgres.new_database()}"'
    a, b = [await serve(folder=tmp_path / n, service=f'{state}\nnode = "{n}"') for n in "ab"]
    await a.sql("CREATE TABLE t (i INTEGER PRIMARY KEY); CREATE USER ann PASSWORD = 'open sesame'")
    await a.sql("GRANT ROLE admin TO USER ann")
    await (ann := await browse(a, logged_in=False)).log_in("ann", "open sesame")
    sheet = await Sheet(ann).open()
    await sheet.run(BEGUN)
    ann.client.base_url = b.service.url
    page = await sheet.send("", sql="INSERT INTO t VALUES (2)")
    assert "X-Wrong-Node" in page.response.headers
    assert "The session is on node a" in page.text("results")
    assert "rolled back" not in page.response.text
    await ann.post("/logout")
    async with asyncio.timeout(60):
        await b.sql("INSERT INTO t VALUES (1)")  # this waits for the transaction's key
    assert await rows(b) == [1]
    await a.sql("SHOW AUDIT LOG")
    found = await b.column("""SHOW AUDIT LOG LIKE 'insert into "t"%' FOR USER ann""", "outcome")
    assert found == ["ROLLED BACK"]
    assert {"ann", "admin"} <= set(await audit.actors(b.env.store))


@everywhere
async def test_a_long_result_shows_its_first_rows_and_its_statement_runs_whole(
    service, sheet, monkeypatch
):
    monkeypatch.setattr("engine.commands.sessions.session.MAX_ROWS", 1_500)
    digits = " UNION ALL ".join(f"SELECT {n} AS d" for n in range(13))
    many = f"SELECT a.d * 169 + b.d * 13 + c.d FROM ({digits}) a, ({digits}) b, ({digits}) c"
    assert "The first 1,000 of 2,197 rows" in await sheet.run(f"INSERT INTO t {many} RETURNING i")
    said = await sheet.run("BEGIN; DELETE FROM t WHERE i = 0; SELECT i FROM t ORDER BY i")
    assert "The first 1,000 of 2,196 rows" in said
    assert sheet.cells == [str(n) for n in range(1, 1001)]
    await sheet.run("COMMIT")
    assert await service.value("SELECT count(*) FROM t") == 2_196


async def test_a_long_result_from_the_history_shows_its_first_rows(service, admin, monkeypatch):
    monkeypatch.setattr("engine.history.query.MAX_ROWS", 2)
    monkeypatch.setattr("engine.web.console.worksheet.sessions.ROWS_SHOWN", 1)
    sheet = await Sheet(admin).open()
    await service.sql(
        "; ".join(f"CREATE TASK t{n} AS SELECT 1; EXECUTE TASK t{n} AWAIT" for n in "123")
    )
    said = await sheet.run("SELECT name FROM snowflake.account_usage.task_history")
    assert "The first 1 of 3 rows" in said


@on_postgres
@pytest.mark.parametrize("has_looked", [False, True])
async def test_a_page_left_during_a_run_comes_back_where_that_run_had_gone(
    service, sheet, has_looked
):
    script = f"USE WAREHOUSE sales; INSERT INTO t VALUES (1); SELECT {ENDLESS['sqlite']}"
    running = await started(service, sheet, script, 2)
    returned = Sheet(sheet.visitor)
    returned.fields = dict(sheet.fields)
    if has_looked:
        await returned.look()
        assert returned.fields["warehouse"] == "sales"
    await returned.open()
    await running
    assert returned.state == ("sales", "None open")
    assert "Stopped after statement 2." in returned.page.text("results")


@on_postgres
@pytest.mark.parametrize("ending", ["pg_sleep(1000)", "1 / 0"])
async def test_a_procedure_that_commits_and_then_fails_is_in_doubt(service, sheet, ending):
    await service.sql(f"""CREATE PROCEDURE p() LANGUAGE plpgsql AS $$ BEGIN
        INSERT INTO t VALUES (1); COMMIT; PERFORM {ending}; END $$""")
    running = asyncio.create_task(sheet.run("CALL p()"))
    await eventually(lambda: rows(service))
    if "sleep" in ending:
        await sheet.send("/stop")
    assert "may have taken effect" in await running
    assert await service.column("SHOW AUDIT LOG LIKE 'CALL%'", "outcome") == ["UNKNOWN"]
    assert "may have taken effect" not in await sheet.run("CALL nowhere()")
    assert "may have taken effect" not in await sheet.run("INSERT INTO t VALUES (1)")


@on_mysql
async def test_a_failed_write_to_a_table_that_cannot_roll_back_is_in_doubt(service, sheet):
    await service.sql("CREATE TABLE m (i INTEGER PRIMARY KEY) ENGINE = MyISAM")
    assert "may have taken effect" not in await sheet.run("INSERT INTO t VALUES (1), (1)")
    assert "may have taken effect" in await sheet.run("INSERT INTO m VALUES (1), (1)")
    assert await service.column("SELECT i FROM m") == [1]
    assert await service.column("SHOW AUDIT LOG LIKE 'INSERT%'", "outcome") == ["UNKNOWN"]
