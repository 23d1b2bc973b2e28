"""Among several nodes, one watches a mirror's source, and any can say how it stands."""

import pytest

pytestmark = pytest.mark.slow


async def test_a_mirror_starts_once_and_another_node_takes_it_over(node, postgres):
    shop = f'[warehouses.shop]\nurl = "{postgres.new_database()}"'
    first, second = [await node(name, 'default_warehouse = "main"', more=shop) for name in "ab"]
    await second.sql("""
        USE WAREHOUSE shop; CREATE TABLE u (id INTEGER PRIMARY KEY); CREATE STREAM s ON TABLE u;
        CREATE TASK mirror WHEN stream_has_data('s')
        AS COPY INTO u FROM WAREHOUSE shop s SCHEMA_EVOLUTION = TRUE;
        INSERT INTO u VALUES (1)
    """)
    await second.runs("mirror")
    for each in (first, second):
        [row] = await each.sql("SHOW STREAMS")
        assert (row["lag"], row["mirrored_to"]) == (0, ["main.u"])
    await first.stop()
    await second.sql("USE WAREHOUSE shop; INSERT INTO u VALUES (2)")
    assert [run["status"] for run in await second.runs("mirror", 2)] == ["SUCCEEDED"] * 2
    assert await second.column("SELECT id FROM u ORDER BY id") == [1, 2]
