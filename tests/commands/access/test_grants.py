import pytest

from engine.model.errors import HeadraceError, WarehouseError
from tests.commands.access.people import CREATOR, enrol, names, notices, refusal
from tests.support.marks import on_postgres

FLOW = "CREATE TASK load AS SELECT 1; CREATE TASK sum AFTER load AS SELECT 1;"


async def shown(service, sql, user=None):
    return [tuple(row.values()) for row in await service.sql(sql, user)]


async def test_grants_are_shown_and_revoked(service):
    await service.sql(FLOW)
    await enrol(service, "ann", "ALL ON TASK LOAD", "OWNERSHIP ON TASK sum", *CREATOR)
    await service.sql("GRANT MONITOR ON TASK load TO anns")
    of_role = [
        ("MONITOR", "TASK", "load", "ROLE", "anns"),
        ("OPERATE", "TASK", "load", "ROLE", "anns"),
        ("CREATE TASK", None, None, "ROLE", "anns"),
        ("USAGE", "WAREHOUSE", "main", "ROLE", "anns"),
        ("OWNERSHIP", "TASK", "sum", "ROLE", "anns"),
    ]
    member = ("USAGE", "ROLE", "anns", "USER", "ann")
    assert await shown(service, "SHOW GRANTS TO ROLE anns") == of_role
    assert await shown(service, "SHOW GRANTS", "ann") == [member, *of_role]
    assert await shown(service, "SHOW GRANTS OF ROLE anns") == [member]
    assert await shown(service, "SHOW GRANTS ON WAREHOUSE MAIN") == [of_role[3]]
    owner = ("OWNERSHIP", "TASK", "load", "USER", "admin")
    assert await shown(service, "SHOW GRANTS ON TASK load") == [owner, *of_role[:2]]
    assert await service.value("DESC TASK sum", "owner") == "anns"

    assert "still has MONITOR" in await notices(service, "REVOKE MONITOR ON TASK load FROM anns")
    assert "did not have" in await notices(service, "REVOKE MONITOR ON TASK load FROM anns")
    await service.sql(
        "REVOKE OPERATE ON TASK load FROM ROLE anns; REVOKE OWNERSHIP ON TASK sum FROM ROLE anns;"
        "REVOKE CREATE TASK FROM ROLE anns; REVOKE USAGE ON WAREHOUSE main FROM ROLE anns"
    )
    assert await shown(service, "SHOW GRANTS TO USER ann") == [member]
    assert await service.value("DESC TASK sum", "owner") == "(nobody)"
    await service.sql("REVOKE ROLE anns FROM USER ann")
    assert await service.sql("SHOW GRANTS TO USER ann") == []


async def test_grants_reach_down_from_a_root_and_not_up(service):
    await service.sql(FLOW + "CREATE TASK other AS SELECT 1; EXECUTE TASK load AWAIT")
    await enrol(service, "ann", "MONITOR ON TASK load")
    await enrol(service, "bob", "OPERATE ON TASK sum")
    assert await names(service, "SHOW TASKS", "ann") == ["load", "sum"]
    assert await names(service, "SHOW TASKS", "bob") == ["sum"]
    assert len(await service.sql("SHOW HISTORY FOR TASK sum", "bob")) == 1
    assert await service.sql("SHOW RUNS", "bob") == []
    assert await refusal(service, "EXECUTE TASK load", "ann") == (
        'user "ann" lacks OPERATE on task "load".'
    )
    assert (await refusal(service, "DESC TASK lod", "ann")).endswith('Did you mean "load"?')
    assert await refusal(service, "DESC TASK lod", "bob") == (
        'user "bob" lacks MONITOR on task "lod".'
    )


async def test_a_grant_goes_with_its_task_but_outlasts_a_replacement(service):
    await service.sql(FLOW)
    await enrol(service, "ann", "MONITOR ON TASK load")
    await service.sql("CREATE OR REPLACE TASK load AS SELECT 2")
    assert await names(service, "SHOW TASKS", "ann") == ["load", "sum"]
    await service.sql("DROP TASK load; CREATE TASK load AS SELECT 3")
    assert await service.sql("SHOW TASKS", "ann") == []


async def test_an_owner_shares_a_task_but_cannot_hand_it_to_a_stronger_role(service):
    await enrol(service, "ann", *CREATOR)
    await enrol(service, "bob")
    await service.sql("CREATE TASK t AS SELECT 1; GRANT OPERATE ON TASK t TO ROLE bobs", "ann")
    assert (await service.sql("EXECUTE TASK t AWAIT", "bob"))[0]["status"] == "SUCCEEDED"
    assert "OWNERSHIP" in await refusal(service, "GRANT MONITOR ON TASK t TO ROLE bobs", "bob")
    assert "admin role" in await refusal(service, "GRANT OWNERSHIP ON TASK t TO ROLE admin", "ann")
    await service.sql("GRANT OWNERSHIP ON TASK t TO ROLE anns COPY CURRENT GRANTS", "ann")
    said = await notices(service, "GRANT OWNERSHIP ON TASK t TO ROLE bobs")
    assert "GRANT USAGE ON WAREHOUSE main TO ROLE bobs" in said
    assert await service.sql("SHOW TASKS", "ann") == []


async def test_a_script_that_starts_with_drop_if_exists_runs_twice(service):
    await enrol(service, "ann", *CREATOR)
    script = """
        DROP SCHEDULE IF EXISTS s; ALTER TASK IF EXISTS t SUSPEND; DROP TASK IF EXISTS t;
        CREATE TASK t AS SELECT 1; CREATE SCHEDULE s FOR t SCHEDULE = '60 minutes';
        EXECUTE TASK t AWAIT; SHOW RUNS FOR t
    """
    assert [len(await service.sql(script, "ann")) for _ in range(2)] == [1, 2]


async def test_a_mistaken_grant_is_named_and_changes_nothing(serve):
    service = await serve(more='[tasks.declared]\nsql = "SELECT 1"')
    await service.sql(FLOW + "CREATE ROLE ops; CREATE USER ann")
    for sql, cause in {
        "GRANT MONITOR ON TASK load, lod TO ROLE ops": 'Did you mean "load"',
        "GRANT MONITOR ON TASK load TO ROLE ops, op": 'Did you mean "ops"',
        "GRANT MONITR ON TASK load TO ROLE ops": 'Did you mean "MONITOR"',
        "GRANT MONITOR ON load TO ROLE ops": "expected TASK",
        "GRANT USAGE ON TASK load TO ROLE ops": "expected MONITOR, OPERATE or OWNERSHIP",
        "GRANT OPERATE ON WAREHOUSE main TO ROLE ops": "expected USAGE",
        "GRANT USAGE ON WAREHOUSE mian TO ROLE ops": 'Did you mean "main"',
        "GRANT USAGE ON SINK s TO ROLE ops": "not in the config",
        "GRANT USAGE ON EVENT e TO ROLE ops": "does not exist",
        "GRANT MONITOR ON TASK load TO USER ann": "goes to a role",
        "GRANT ROLE ops TO ROLE admin": "goes to users",
        "GRANT ROLE ops FROM USER ann": "expected TO",
        "GRANT OWNERSHIP ON TASK load TO ROLE ops, admin": "one owner",
        "GRANT OWNERSHIP ON TASK declared TO ROLE ops": "declared in the config",
        "GRANT MONITOR ON TASK load TO ROLE ops WITH GRANT OPTION": "no GRANT OPTION",
        "GRANT MONITOR ON ALL TASKS IN SCHEMA s TO ROLE ops": "name each flow's root",
        "GRANT CREATE TASK ON SCHEMA s TO ROLE ops": "every schema",
        "GRANT EXECUTE TASK ON ACCOUNT TO ROLE ops": "no such privilege",
        "GRANT SELECT ON STREAM s TO ROLE ops": "USAGE on its warehouse",
        "REVOKE MONITOR ON TASK lod FROM ROLE ops": "does not exist",
    }.items():
        with pytest.raises(HeadraceError, match=cause) as error:
            await service.sql(sql)
        assert not isinstance(error.value, WarehouseError)
    assert await service.sql("SHOW GRANTS TO ROLE ops") == []


@on_postgres
async def test_the_warehouse_gets_its_own_grants(service):
    may = "SELECT has_table_privilege('pg_monitor', '{}', 'SELECT')"
    await service.sql("CREATE TABLE task (a int); CREATE TABLE event (a int); CREATE SCHEMA stage")
    await service.sql(
        "GRANT SELECT ON task TO pg_monitor; GRANT SELECT (a), UPDATE ON event, task TO PUBLIC;"
        "GRANT USAGE ON SCHEMA stage TO pg_monitor; REVOKE ALL ON TABLE event FROM PUBLIC"
    )
    assert [await service.value(may.format(t)) for t in ("task", "event")] == [True, False]
    await service.sql("REVOKE SELECT ON task FROM pg_monitor")
    assert not await service.value(may.format("task"))


@on_postgres
@pytest.mark.parametrize(("shared", "warning"), [(False, "superuser"), (True, "own state")])
async def test_lending_a_login_that_is_too_strong_is_noticed(serve, address, shared, warning):
    service = await serve(service=f'state = "{address}"' if shared else "")
    assert warning in await notices(service, "CREATE ROLE r; GRANT USAGE ON WAREHOUSE main TO r")
