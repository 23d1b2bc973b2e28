"""A worker knows a file that has grown, moved or been corrected as the service does."""

import pyarrow
import pytest
from pyarrow import parquet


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


@pytest.mark.slow
async def test_a_worker_makes_a_table_from_parquet_and_merges_a_corrected_file(
    fleet, connection, tmp_path
):
    (inbox := tmp_path / "worker" / "inbox").mkdir(parents=True)
    stage = '[stages.inbox]\nurl = "inbox"'
    await fleet.worker(inbox.parent, more=stage)
    service = await fleet.service(more=stage)
    await service.sql(
        """CREATE TASK make AS COPY INTO t FROM @inbox/a MERGE_ON = (id) SCHEMA_EVOLUTION = TRUE;
        CREATE TASK mend AS COPY INTO t FROM @inbox/b MERGE_ON = (id)"""
    )
    parquet.write_table(pyarrow.table({"id": [1, 2], "name": ["a", "b"]}), inbox / "a.parquet")
    assert (await service.run("make"))["status"] == "SUCCEEDED"
    for name in ("wrong", "mended"):
        (inbox / "b.csv").write_text(f"id,name\n2,{name}\n3,c\n")
        assert (await service.run("mend"))["status"] == "SUCCEEDED"
        rows = await connection.fetch("SELECT id, name FROM t ORDER BY id")
        assert rows == [(1, "a"), (2, name), (3, "c")]
