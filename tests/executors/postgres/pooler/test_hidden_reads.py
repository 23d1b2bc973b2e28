"""A pooler hides no read of a stream, whatever it calls the database."""

import pytest

from engine.model.errors import HeadraceError


@pytest.mark.slow
async def test_a_hidden_read_through_an_alias_is_refused(serve, direct, start_pgbouncer):
    server, _, name = direct.rpartition("/")
    alias = start_pgbouncer(alias_for=name).url(f"{server}/alias")
    service = await serve(
        service='default_warehouse = "main"', more=f'[warehouses.etl]\nurl = "{alias}"'
    )
    await service.sql(
        """CREATE TABLE t (id INTEGER PRIMARY KEY); CREATE TABLE seen (id INTEGER);
        CREATE STREAM s ON TABLE t; INSERT INTO t VALUES (1); CREATE VIEW near AS TABLE s"""
    )
    take = "EXECUTE 'INSERT INTO seen SELECT id FROM ' || chr(115)"
    for write in (
        "INSERT INTO seen SELECT id FROM near",
        f"DO $$ BEGIN {take}; END $$",
        f"DO $$ BEGIN COMMIT; {take}; COMMIT; END $$",
    ):
        with pytest.raises(HeadraceError, match=r"is read inside .* CONSUMES = \(s\)"):
            await service.sql(f"USE WAREHOUSE etl; {write}")
    await service.sql("USE WAREHOUSE etl; INSERT INTO seen SELECT 7 WHERE stream_has_data('s')")
    assert await service.column("SELECT id FROM seen") == [7]
