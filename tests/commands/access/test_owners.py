"""Only an owner changes an object, and whatever narrows rights takes effect."""

import pytest

from engine.model.errors import HeadraceError
from tests.commands.access.people import CREATOR, enrol, refusal

SANDBOX = {
    "service": 'default_warehouse = "main"',
    "more": '[warehouses.sandbox]\nurl = "sqlite:///sandbox.db"',
}


async def test_a_file_format_is_changed_by_its_owner_alone(serve):
    service = await serve(**SANDBOX)
    await service.sql("CREATE FILE FORMAT commas TYPE = CSV")
    await enrol(service, "ann", "USAGE ON WAREHOUSE sandbox")
    changes = [
        "ALTER FILE FORMAT commas SET SKIP_HEADER = 5",
        "CREATE OR REPLACE FILE FORMAT commas SKIP_HEADER = 5",
        "GRANT OWNERSHIP ON FILE FORMAT commas TO ROLE anns",
        "DROP FILE FORMAT IF EXISTS commas",
    ]
    for change in changes:
        said = await refusal(service, f"USE WAREHOUSE sandbox; {change}", "ann")
        assert 'lacks OWNERSHIP on file format "commas"' in said
    await service.sql("GRANT OWNERSHIP ON FILE FORMAT commas TO ROLE anns")
    assert await service.column("SHOW GRANTS ON FILE FORMAT commas", "grantee_name") == ["anns"]
    await service.sql(";".join(["USE WAREHOUSE sandbox", *changes]), "ann")
    assert await service.sql("SHOW FILE FORMATS") == []


@pytest.mark.parametrize(
    "user_of_it",
    [
        "CREATE STAGE other URL = 'other' FILE_FORMAT = commas",
        "CREATE TASK load AS COPY INTO t FROM @inbox FILE_FORMAT = commas",
    ],
)
async def test_nobody_else_supplies_a_format_that_anothers_load_names(service, user_of_it):
    await enrol(service, "ann", "USAGE ON WAREHOUSE main")
    await service.sql("CREATE FILE FORMAT commas TYPE = CSV; CREATE STAGE inbox URL = 'inbox'")
    await service.sql(f"{user_of_it}; DROP FILE FORMAT commas")
    assert "names file format" in await refusal(
        service, "CREATE FILE FORMAT commas TYPE = CSV", "ann"
    )


async def test_a_stream_is_changed_by_its_owner_alone(service):
    await enrol(service, "ann", "USAGE ON WAREHOUSE main")
    await service.sql("CREATE TABLE t (a INTEGER PRIMARY KEY); CREATE STREAM s ON TABLE t")
    for change in ("CREATE OR REPLACE STREAM s ON TABLE t APPEND_ONLY = TRUE", "DROP STREAM s"):
        assert 'lacks OWNERSHIP on stream "s"' in await refusal(service, change, "ann")
    await service.sql("CREATE STREAM hers ON TABLE t; DROP STREAM hers", "ann")
    await service.sql("GRANT OWNERSHIP ON STREAM s TO ROLE anns")
    await service.sql("DROP STREAM s", "ann")
    assert await service.sql("SHOW STREAMS") == []


async def test_a_task_that_executes_as_a_user_needs_the_grants_of_both(service):
    await enrol(service, "low")
    await enrol(service, "ann", *CREATOR)
    await service.sql("CREATE TASK other AS SELECT 1")
    await service.sql("CREATE TASK t EXECUTE AS USER low AS SELECT 1")
    assert 'user "low" lacks USAGE on warehouse' in (await service.run("t"))["message"]
    assert 'user "low" lacks' in str(await service.sql("EXPLAIN TASK t"))
    await service.sql("GRANT USAGE ON WAREHOUSE main TO ROLE lows")
    assert (await service.run("t"))["status"] == "SUCCEEDED"
    for body in ("EXECUTE FLOW other", "EXECUTE TASK other"):
        await service.sql(f"ALTER TASK t MODIFY AS {body}")
        assert 'user "low" lacks OPERATE' in (await service.run("t"))["message"]
    await service.sql("ALTER TASK t UNSET EXECUTE AS USER")
    assert (await service.run("t"))["status"] == "SUCCEEDED"

    await service.sql("CREATE TASK hers EXECUTE AS USER admin AS SELECT 1", "ann")
    await service.sql("REVOKE USAGE ON WAREHOUSE main FROM ROLE anns")
    assert 'user "ann" lacks USAGE on warehouse' in (await service.run("hers"))["message"]


async def test_a_task_cannot_execute_as_a_user_who_does_not_exist(service):
    await service.sql("CREATE TASK t AS SELECT 1")
    for sql in (
        "CREATE TASK u EXECUTE AS USER ghost AS SELECT 1",
        "ALTER TASK t SET EXECUTE AS USER ghost",
    ):
        with pytest.raises(HeadraceError, match='user "ghost" does not exist'):
            await service.sql(sql)
    await service.sql("CREATE USER ghost; ALTER TASK t SET EXECUTE AS USER ghost; DROP USER ghost")
    assert "there is no such user" in (await service.run("t"))["message"]


async def test_use_role_narrows_a_session_and_owns_what_it_creates(service):
    await enrol(service, "ann", *CREATOR)
    await service.sql("CREATE ROLE idle; CREATE TASK secret AS SELECT 1")
    assert 'role "idle" lacks USAGE' in await refusal(service, "USE ROLE idle; SELECT 1", None)
    assert await service.sql("USE ROLE anns; SHOW TASKS") == []
    assert await service.value("USE ROLE idle; USE ROLE ALL; SELECT 1") == 1
    assert await service.value("USE ROLE SYSADMIN; SELECT 1") == 1
    await service.sql("USE ROLE anns; CREATE TASK t AS SELECT 1")
    assert await service.column("SHOW GRANTS ON TASK t", "grantee_name") == ["anns"]
    for role in ("idle", "admin", "no_such"):
        assert f'lacks role "{role}"' in await refusal(service, f"USE ROLE {role}", "ann")
    dropped = "USE ROLE admin; REVOKE ROLE admin FROM USER ann; SHOW AUDIT LOG"
    await service.sql("GRANT ROLE admin TO USER ann")
    assert "lacks the admin role" in await refusal(service, dropped, "ann")
