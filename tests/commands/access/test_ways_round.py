"""What a user might try instead of having a grant."""

import asyncio
import sqlite3
from contextlib import closing

import pytest

from engine.model.errors import HeadraceError, WarehouseError
from tests.commands.access.people import CREATOR, Api, enrol, notices, refusal
from tests.support.marks import on_postgres


async def test_a_task_runs_only_while_its_owner_may_use_its_warehouse(service):
    await service.sql("CREATE TASK inner AS SELECT 1")
    await enrol(service, "ann", *CREATOR, "OPERATE ON TASK inner")
    await service.sql("CREATE TASK t AS SELECT 1; CREATE TASK f AS EXECUTE FLOW inner", "ann")
    await service.sql("REVOKE USAGE ON WAREHOUSE main FROM ROLE anns")
    for task in ("t", "f"):
        assert 'user "ann" lacks USAGE on warehouse "main"' in (await service.run(task))["message"]
    await service.sql("GRANT USAGE ON WAREHOUSE main TO ROLE anns")
    assert [(await service.run(task))["status"] for task in ("t", "f")] == ["SUCCEEDED"] * 2


@pytest.mark.parametrize("body", ["EXECUTE TASK pay", "EXECUTE FLOW pay"])
async def test_a_task_cannot_start_a_flow_that_its_owner_may_not_operate(service, body):
    await service.sql("CREATE TASK pay AS SELECT 1")
    await enrol(service, "ann", *CREATOR)
    lacking = 'lacks OPERATE on task "pay"'
    assert lacking in await refusal(service, f"CREATE TASK t AS {body}", "ann")
    await service.sql("CREATE TASK t AS SELECT 1", "ann")
    assert lacking in await refusal(service, f"ALTER TASK t MODIFY AS {body}", "ann")

    await service.sql(f"CREATE OR REPLACE TASK t AS {body}")  # it is still hers
    assert lacking in (await service.run("t"))["message"]
    assert await service.sql("SHOW RUNS FOR pay") == []


async def test_a_paused_run_does_not_take_a_namesakes_grants(service):
    await enrol(service, "ann", *CREATOR)
    await service.sql("CREATE TASK t AS SELECT 1; ALTER TASK t SET BREAKPOINT", "ann")
    run = await service.value("EXECUTE TASK t AWAIT")
    await service.sql("DROP USER ann; CREATE USER ann; GRANT ROLE admin TO USER ann")
    with pytest.raises(HeadraceError, match=r'"ann \(dropped\)" lacks USAGE'):
        await service.sql(f"ALTER RUN '{run}' CONTINUE AWAIT")


async def test_replacing_a_task_as_it_is_created_does_not_borrow_its_owner(service):
    await enrol(service, "ann", *CREATOR)
    _, said = await asyncio.gather(
        service.sql("CREATE TASK t AS SELECT 'first'"),
        refusal(service, "CREATE OR REPLACE TASK t AS SELECT 'second'", "ann"),
    )
    assert "OWNERSHIP" in said
    assert await service.value("DESC TASK t", "definition") == "SELECT 'first'"


async def test_the_owner_of_a_middle_task_gains_nothing_over_those_below(service):
    await service.sql(
        "CREATE TASK top AS SELECT 1; CREATE TASK middle AFTER top AS SELECT 1;"
        "CREATE TASK payroll AFTER middle AS SELECT 1; ALTER TASK payroll SUSPEND"
    )
    await enrol(service, "ann", *CREATOR, "OWNERSHIP ON TASK middle")
    for sql in (
        "ALTER TASK middle REMOVE AFTER top",
        "CREATE OR REPLACE TASK middle AS SELECT 1",
        "SELECT SYSTEM$TASK_DEPENDENTS_ENABLE('middle')",
    ):
        said = await refusal(service, sql, "ann")
        assert said == 'user "ann" lacks OPERATE on a task that depends on "middle".'
    await service.sql("CREATE OR REPLACE TASK middle AFTER top AS SELECT 2", "ann")
    assert "payroll" not in str(await service.sql("DESC EXTENDED TASK middle", "ann"))
    assert "payroll" not in str(await service.sql("EXPLAIN TASK middle", "ann"))
    said = await notices(service, "DROP TASK middle", "ann")
    assert said == "Another task has no predecessor left, and is suspended."


async def test_addressing_a_sink_takes_a_grant_on_it(serve, hook):
    service = await serve(more=hook.toml("mail"))
    await service.sql("CREATE TASK t NOTIFY = (mail) AS SELECT 1")
    await service.sql("CREATE SCHEDULE s FOR t NOTIFY = (mail)")
    await enrol(service, "ann", "OWNERSHIP ON TASK t")
    for subject in ("TASK t", "SCHEDULE s"):
        await service.sql(f"ALTER {subject} SET COMMENT = 'fine'", "ann")
        said = await refusal(service, f"ALTER {subject} SET NOTIFY_TO = 'x@example.com'", "ann")
        assert 'USAGE on sink "mail"' in said


async def test_taking_a_dropped_tasks_name_does_not_disclose_its_history(service):
    await service.sql("CREATE TASK t AS SELECT * FROM salaries")
    run = (await service.run("t"))["run_id"]
    attempt = await service.value("SHOW HISTORY FOR TASK t")
    await service.sql("DROP TASK t")
    await enrol(service, "ann", *CREATOR)
    await service.sql("CREATE TASK t AS SELECT 1", "ann")

    for sql in ("SHOW HISTORY FOR TASK t", "SHOW RUNS"):
        assert await service.sql(sql, "ann") == []
    for sql in (f"DESC RUN '{run}'", f"SHOW LOG FOR '{attempt}'", "EXECUTE TASK t RETRY LAST"):
        with pytest.raises(HeadraceError, match=r"does not exist|no run"):
            await service.sql(sql, "ann")
    assert await service.column("SHOW RUNS") == [run]
    assert "salaries" in await service.value(f"SHOW LOG FOR '{run}'", "error")


@pytest.mark.parametrize(
    "revocation",
    ["REVOKE USAGE ON WAREHOUSE main FROM ROLE anns", "REVOKE TOKENS FOR ann", "DROP USER ann"],
)
async def test_a_revocation_rolls_an_open_transaction_back(service, api, revocation):
    await service.sql("CREATE TABLE t (a)")
    token = await enrol(service, "ann", *CREATOR)
    session = (await api.sql(token, "BEGIN; INSERT INTO t VALUES (1)")).json()["session"]
    await service.sql(revocation)
    async with asyncio.timeout(20):
        await service.sql("INSERT INTO t VALUES (2)")  # it would wait for her lock
    assert (await api.sql(token, "COMMIT", session=session)).status_code in (401, 410)
    assert await service.column("SELECT a FROM t") == [2]


async def test_a_revoked_token_stops_a_script_and_spares_the_users_others(service, api):
    old = await enrol(service, "ann", *CREATOR)
    new = await service.value("CREATE TOKEN FOR ann")
    session = (await api.sql(new, "BEGIN")).json()["session"]
    response = await api.sql(old, f"REVOKE TOKEN '{old}'; CREATE TASK t AS SELECT 1")
    assert (response.status_code, len(response.json()["results"])) == (403, 1)
    assert (await api.sql(new, "COMMIT", session=session)).status_code == 200


async def test_a_session_is_its_users_alone_and_follows_their_grants(service, api):
    await service.sql("CREATE TASK t AS SELECT 1")
    ann, bob = await enrol(service, "ann", "MONITOR ON TASK t"), await enrol(service, "bob")
    session = (await api.sql(ann, "DESC TASK t")).json()["session"]
    assert (await api.sql(bob, "DESC TASK t", session=session)).status_code == 410
    assert (await api.request(bob, "DELETE", f"/api/v1/sessions/{session}")).status_code == 410
    await service.sql("REVOKE MONITOR ON TASK t FROM ROLE anns")
    assert (await api.sql(ann, "DESC TASK t", session=session)).status_code == 403


@on_postgres
async def test_a_revocation_holds_on_every_node(serve, http, postgres, tmp_path):
    state = f'state = "{postgres.new_database()}"'
    one, other = [await serve(folder=tmp_path / name, service=state) for name in ("a", "b")]
    api = Api(other, http)
    token = await enrol(one, "ann", *CREATOR)
    assert (await api.sql(token, "SELECT 1")).status_code == 200
    await one.sql("REVOKE USAGE ON WAREHOUSE main FROM ROLE anns")
    assert (await api.sql(token, "SELECT 1")).status_code == 403
    await one.sql("DROP USER ann")
    assert not await api.accepts(token)


async def test_sqlite_statements_reach_no_other_file(service, tmp_path):
    state, other = tmp_path / "data" / "state.db", tmp_path / "other.db"
    await enrol(service, "ann", *CREATOR)
    for sql in (
        f"ATTACH '{state}' AS s",
        f"/* */ aTTach DATABASE 'file:{state}?mode=ro' AS s",
        f"ATTACH '{other.parent}' || '/other.db' AS o",
        f"ATTACH '{other}' AS o",
        f"VACUUM INTO '{other}'",
        f"VACUUM main INTO '{other.parent}' || '/other.db'",
        f"PRAGMA temp_store_directory = '{tmp_path}'",
        'PRAGMA main."Soft_Heap_Limit" = 0',
    ):
        with pytest.raises(WarehouseError, match=r"admin role|one string|whole service"):
            await service.sql(sql, "ann")
        await service.sql(f"CREATE OR REPLACE TASK t AUTOCOMMIT = TRUE AS {sql}", "ann")
        assert (await service.run("t"))["status"] == "FAILED"
    assert not other.exists()
    with pytest.raises(WarehouseError, match=r"switched off|no such function"):
        await service.sql("SELECT fts3_tokenizer('simple')", "ann")
    script = "VACUUM; ATTACH ':memory:' AS m; SELECT 'attach' AS word"
    assert await service.sql(script, "ann") == [{"word": "attach"}]


async def test_a_state_outside_the_data_folder_is_closed_but_another_warehouse_is_not(
    serve, tmp_path
):
    service = await serve(
        service='state = "sqlite:///kept.db"\ndefault_warehouse = "main"',
        more='[warehouses.side]\nurl = "sqlite:///side.db"',
    )
    with pytest.raises(WarehouseError, match="own state"):
        await service.sql(f"ATTACH '{tmp_path}/kept.db' AS s")
    await service.sql("USE WAREHOUSE side; CREATE TABLE t AS SELECT 7 AS a")
    assert await service.sql(f"ATTACH '{tmp_path}/side.db' AS s; SELECT a FROM s.t") == [{"a": 7}]


async def test_the_admin_role_attaches_any_file_but_the_state(service, api, tmp_path):
    state, link, copy = tmp_path / "data" / "state.db", tmp_path / "link", tmp_path / "copy.db"
    link.symlink_to(state)
    for name in (state, link, f"file:{tmp_path}/data/%73tate.db", f"{state}-wal"):
        with pytest.raises(WarehouseError, match="own state"):
            await service.sql(f"ATTACH '{name}' AS s")

    await service.sql("CREATE TABLE t AS SELECT 7 AS a")
    await service.sql(f"CREATE TASK backup AUTOCOMMIT = TRUE AS VACUUM INTO '{copy}'")
    assert (await service.run("backup"))["status"] == "SUCCEEDED"
    with closing(sqlite3.connect(copy)) as opened:
        assert opened.execute("SELECT a FROM t").fetchall() == [(7,)]

    token = await enrol(service, "ann", *CREATOR)
    await service.sql("GRANT ROLE admin TO USER ann")
    attached = await api.sql(token, f"ATTACH '{copy}' AS c; SELECT a FROM c.t")
    assert attached.json()["results"][1]["rows"] == [{"a": 7}]
    await service.sql("REVOKE ROLE admin FROM USER ann")
    later = await api.sql(token, "SELECT a FROM c.t", session=attached.json()["session"])
    assert later.status_code == 410
    with pytest.raises(WarehouseError, match="no such table"):
        await service.sql("SELECT a FROM c.t", "ann")
