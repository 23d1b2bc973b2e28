"""A worker knows a file that has grown, moved or been corrected as the service does."""

import pytest


@pytest.mark.parametrize("dialect", ["sqlite", "duckdb"])
async def test_a_worker_loads_the_rest_of_a_moved_file_and_replaces_a_corrected_one(
    fleet, connection, tmp_path
):
    (inbox := tmp_path / "inbox").mkdir()
    await connection.execute("CREATE TABLE t (n integer, file text)")
    await fleet.worker()
    stage = """[stages.inbox]
    url = "inbox"
    copy_options = { on_change = "replace", include_metadata = { file = "METADATA$FILENAME" } }
    """
    service = await fleet.service(more=stage)
    await service.sql("CREATE TASK load AS COPY INTO t FROM @inbox")
    (inbox / "a.csv").write_text("n\n1\n")
    await service.run("load")
    (inbox / "a.csv").rename(inbox / "b.csv").write_text("n\n1\n2\n")
    await service.run("load")
    assert await connection.fetch("SELECT * FROM t") == [(1, "a.csv"), (2, "b.csv")]
    (inbox / "b.csv").write_text("n\n3\n")
    await service.run("load")
    assert await connection.fetch("SELECT * FROM t") == [(3, "b.csv")]
