"""A worker writes an export's files on its own machine, with the owner's grants."""

import pytest

from engine.model.errors import HeadraceError
from tests.exporting.outbox import STAGE, files_in
from tests.support.marks import on_sqlite

pytestmark = pytest.mark.slow


@on_sqlite
async def test_a_worker_exports_a_stream_while_its_owner_may_write(fleet, tmp_path):
    await fleet.worker(tmp_path / "worker", more=STAGE)
    service = await fleet.service(more=STAGE)
    export = "COPY INTO @out/a.csv FROM (SELECT id FROM changes) OVERWRITE = TRUE"
    await service.sql(
        "CREATE TABLE t (id INTEGER PRIMARY KEY); CREATE STREAM changes ON TABLE t;"
        "INSERT INTO t VALUES (1); CREATE ROLE r; GRANT USAGE ON WAREHOUSE main TO ROLE r;"
        f"CREATE TASK x AS {export}; GRANT OWNERSHIP ON TASK x TO ROLE r;"
        "GRANT USAGE ON STAGE out TO ROLE r"
    )
    assert 'lacks WRITE on stage "out"' in (await service.run("x"))["message"]
    await service.sql("REVOKE USAGE ON STAGE out FROM ROLE r; GRANT WRITE ON STAGE out TO ROLE r")
    assert (await service.run("x"))["status"] == "SUCCEEDED"
    assert files_in(tmp_path / "worker" / "out") == ["a.csv"]
    assert (tmp_path / "worker" / "out" / "a.csv").read_text() == "id\n1\n"
    assert await service.sql("SELECT * FROM changes") == []
    with pytest.raises(HeadraceError, match="they write files in tasks alone"):
        await service.sql(export)
