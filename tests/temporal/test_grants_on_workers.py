"""A task on a worker has no more rights than it would have on the service."""

import pytest

from engine.model.errors import Forbidden
from tests.support.marks import on_sqlite


@pytest.mark.slow
@on_sqlite
async def test_a_user_or_a_role_narrows_what_a_worker_does(remote):
    (remote.folder / "in").mkdir()
    (remote.folder / "in" / "a.csv").write_text("1\n")
    await remote.sql(
        "CREATE TABLE t (n integer); CREATE STAGE s URL = 'in'; CREATE TASK other AS SELECT 1;"
        "CREATE USER low; CREATE ROLE r; GRANT ROLE r TO USER low;"
        "CREATE TASK load EXECUTE AS USER low AS COPY INTO t FROM @s;"
        "CREATE TASK start EXECUTE AS USER low AS EXECUTE TASK other"
    )
    assert 'lacks USAGE on warehouse "main"' in (await remote.run("load"))["message"]
    with pytest.raises(Forbidden, match='role "r" lacks USAGE on warehouse'):
        await remote.sql("USE ROLE r; SELECT n FROM t")
    await remote.sql("GRANT USAGE ON WAREHOUSE main TO ROLE r")
    assert 'lacks USAGE on stage "s"' in (await remote.run("load"))["message"]
    assert 'lacks OPERATE on task "other"' in (await remote.run("start"))["message"]
    with pytest.raises(Forbidden, match='role "r" lacks USAGE on stage'):
        await remote.sql("USE ROLE r; COPY INTO t FROM @s")
    await remote.sql("GRANT USAGE ON STAGE s TO ROLE r; EXECUTE TASK load AWAIT")
    assert await remote.column("USE ROLE r; SELECT n FROM t") == [1]


@pytest.mark.slow
@on_sqlite
async def test_a_stream_that_its_user_may_not_see_does_not_exist_for_a_gate(fleet, address):
    await fleet.worker()
    near = f'[warehouses.near]\nurl = "sqlite:///{address}"'
    service = await fleet.service(service='default_warehouse = "near"', more=near)
    await service.sql(
        """CREATE TABLE t (id integer PRIMARY KEY); CREATE STREAM secret ON TABLE t;
        CREATE USER low; CREATE ROLE r; GRANT ROLE r TO USER low;
        GRANT USAGE ON WAREHOUSE main TO ROLE r;
        CREATE TASK peek WAREHOUSE = main EXECUTE AS USER low
        WHEN stream_has_data('sec' || 'ret') AS SELECT 1"""
    )
    assert 'stream "secret" does not exist' in (await service.run("peek"))["message"]
