"""Connecting to MySQL, and what a session may and may not keep."""

import sys
from datetime import time, timedelta

import pytest
import trustme

from engine.model.errors import ConnectionLost, HeadraceError
from tests.support.mariadb import running_mariadb
from tests.support.warehouses import warehouse_at


async def ask(url, sql):
    connection = await warehouse_at(url, "far").open()
    try:
        return await connection.fetch(sql)
    finally:
        await connection.close()


async def test_nothing_reaches_the_next_borrower(warehouse):
    look = (
        "SELECT CONNECTION_ID(), @x, @@sql_mode, @@time_zone, @@autocommit, @@character_set_client,"
        " @@collation_connection, IS_USED_LOCK(DATABASE())"
    )
    async with warehouse.connect() as borrowed:
        before = await borrowed.fetch(look)
        await borrowed.run("CREATE TABLE t (n INTEGER)")
        await borrowed.run(
            "SET NAMES gbk, @x = GET_LOCK(DATABASE(), 0), sql_mode = 'ANSI', time_zone = '+08:00',"
            " autocommit = 0"
        )
        await borrowed.run("LOCK TABLES t WRITE")
        await borrowed.run("INSERT INTO t VALUES (1)")
    async with warehouse.connect() as borrowed:
        assert await borrowed.fetch(look) == before
        assert await borrowed.fetch("SELECT n FROM t") == []


async def test_a_session_keeps_its_variables_and_shows_warnings(service):
    assert await service.value("SELECT 7 INTO @n; SELECT @n") == 7
    [result] = await service.results("SELECT CAST('7 dwarfs' AS SIGNED)")
    assert "7 dwarfs" in result.notices[0]
    assert await service.value("SELECT DATEDIFF('2024-03-01', '2024-02-01', 'dd')") == 29


async def test_a_time_within_a_day_is_a_time_of_day(connection):
    times = await connection.fetch("SELECT TIME '10:00:00.5', TIME '25:00:00', TIME '-01:00:00'")
    assert times == [(time(10, 0, 0, 500_000), timedelta(hours=25), timedelta(hours=-1))]


async def test_a_statement_cannot_read_the_services_files(service, tmp_path):
    (secret := tmp_path / "secret").write_text("word")
    await service.sql("CREATE TABLE t (v TEXT)")
    with pytest.raises(HeadraceError, match="Use COPY INTO"):
        await service.sql(f"LOAD DATA LOCAL INFILE '{secret}' INTO TABLE t")
    assert await service.column("SELECT v FROM t") == []


async def test_a_missing_extra_gives_the_install_command(monkeypatch):
    monkeypatch.delitem(sys.modules, "engine.executors.mysql.wire", raising=False)
    monkeypatch.setitem(sys.modules, "asyncmy", None)
    with pytest.raises(HeadraceError, match=r"pip install .*\[mysql\]"):
        await ask("mysql://u@127.0.0.1:1/db", "SELECT 1")


async def test_a_wrong_url_says_why_and_shows_no_password(mariadb, address):
    for url, why in [
        (mariadb.url(""), "names no database"),
        (mariadb.url("nothing"), "Unknown database"),
        (mariadb.url(user="root:hunter2"), "Access denied"),
        (mariadb.url(user="root:hunter#2"), "Percent-encode"),
        (f"{address}?sslmode=required", 'Did you mean "ssl-mode"'),
        (f"{address}?ssl-mode=yes", "one of DISABLED"),
        (f"{address}?ssl-ca={mariadb.folder}/none.pem", "cannot be read"),
        (f"{address}?ssl-mode=verify_identity", "asks for TLS|verify failed"),
    ]:
        with pytest.raises(ConnectionLost, match=why) as caught:
            await ask(url, "SELECT 1")
        assert "hunter" not in str(caught.value)
    assert await ask(f"{address}?socket={mariadb.folder}/socket", "SELECT 1") == [(1,)]


@pytest.mark.slow
async def test_tls_is_used_when_offered_and_verified_when_asked(mariadb, tmp_path):
    authority, pem = trustme.CA(), tmp_path / "server.pem"
    authority.issue_cert("elsewhere.example").private_key_and_cert_chain_pem.write_to_path(pem)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    trustme.CA().cert_pem.write_to_path(tmp_path / "other.pem")
    with running_mariadb(options=[f"--ssl-cert={pem}", f"--ssl-key={pem}"]) as server:
        server.sql("CREATE USER app@localhost IDENTIFIED BY 'p@ss/ü' REQUIRE SSL")
        url = server.url("information_schema", "app:p%40ss%2F%C3%BC")
        for options in ("", f"?ssl-ca={tmp_path}/ca.pem"):
            assert await ask(url + options, "SELECT 1") == [(1,)]
        for options in (
            f"ssl-ca={tmp_path}/other.pem",
            f"ssl-ca={tmp_path}/ca.pem&ssl-mode=VERIFY_IDENTITY",
        ):
            with pytest.raises(ConnectionLost, match="verify failed"):
                await ask(f"{url}?{options}", "SELECT 1")


@pytest.mark.slow
async def test_the_documented_grants_are_enough(serve, mariadb, connection):
    name = connection.database
    mariadb.sql(
        f"CREATE USER {name}@localhost; SET GLOBAL log_bin_trust_function_creators = 1;"
        f" GRANT SELECT ON {name}.* TO {name}@localhost"
    )
    await connection.execute("CREATE TABLE t (n INTEGER)")
    service = await serve(
        more=f'[warehouses.low]\nurl = "{mariadb.url(name, name)}"',
        service='default_warehouse = "low"',
    )
    await service.sql("CREATE TASK job AS SELECT 1")
    assert (await service.run("job"))["status"] == "FAILED"
    assert "receipts = false" in await service.value("SHOW HISTORY FOR TASK job", "message")
    mariadb.sql(
        "GRANT INSERT, UPDATE, DELETE, CREATE, ALTER, DROP, CREATE VIEW, TRIGGER, LOCK TABLES,"
        f" CREATE TEMPORARY TABLES ON {name}.* TO {name}@localhost"
    )
    await service.restart()
    await service.sql(
        """CREATE STREAM s ON TABLE t; INSERT INTO t VALUES (1); ALTER TABLE t ADD v TEXT;
        CREATE OR REPLACE TASK job AS INSERT INTO t (n) SELECT n + 1 FROM s;
        EXECUTE TASK job AWAIT"""
    )
    assert await service.column("SELECT n FROM s") == [2]
    await service.sql("DROP STREAM s")
