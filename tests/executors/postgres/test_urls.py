"""PostgreSQL's URLs as providers print them, for a warehouse and for the state."""

import os
import re
import socket

import pytest
import trustme

from engine.config.load import load_config
from engine.executors.postgres.connection import PostgresConnection
from engine.model.errors import ConnectionLost, HeadraceError
from engine.store.postgres.backend import PostgresBackend
from engine.store.postgres.connecting import connect, transport_of
from tests.support.ports import free_port
from tests.support.postgres import running_postgres
from tests.support.rewriter import rewriting

IS_ENCRYPTED = "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()"
#: Only hostaddr leads anywhere from this name.
NAME = "db.headrace.invalid"


async def as_warehouse(url, sql):
    connection = await PostgresConnection.open(url)
    try:
        return (await connection.fetch(sql))[0][0]
    finally:
        await connection.close()


async def as_state(url, sql):
    backend = PostgresBackend(url)
    try:
        return next(iter((await backend.read(sql, []))[0].values()))
    finally:
        await backend.close()


both = pytest.mark.parametrize("ask", [as_warehouse, as_state])


@pytest.fixture(scope="module")
def secure(postgres, tmp_path_factory):
    """A server with a certificate for NAME: its URL, and the file of its authority."""
    authority, root = trustme.CA(), tmp_path_factory.mktemp("tls") / "root.pem"
    authority.cert_pem.write_to_path(root)
    with running_postgres() as server:
        server.stop()
        data = server.folder / "data"
        authority.issue_cert(NAME).private_key_and_cert_chain_pem.write_to_path(data / "server.key")
        os.chown(data / "server.key", data.stat().st_uid, -1)
        (data / "server.key").chmod(0o600)
        with (data / "postgresql.conf").open("a") as settings:
            print("ssl = on\nssl_cert_file = 'server.key'", file=settings)
        server.start()
        yield f"postgresql://postgres@{NAME}:{server.port}/postgres?hostaddr=127.0.0.1", root


@both
async def test_parameters_of_libpq_are_not_sent_as_settings(postgres, ask):
    usual = (
        "connect_timeout=5&keepalives=1&keepalives_idle=7&gssencmode=disable&sslcompression=0"
        "&channel_binding=prefer&client_encoding=LATIN1&fallback_application_name=etl&sslsni=1"
        "&load_balance_hosts=random&target_session_attrs=read-write&options=-c%20work_mem%3D9MB"
    )
    sql = "SELECT current_setting('work_mem') || '数'"
    assert await ask(f"{postgres.url()}?{usual}", sql) == "9MB数"
    port = postgres.port
    for url in (
        f"postgresql://postgres@:{port}/postgres?hostaddr=127.0.0.1",
        f"postgresql:///postgres?user=postgres&hostaddr=127.0.0.1&port={port}",
        f"postgresql://postgres@127.0.0.1:{free_port()},127.0.0.1:{port}/postgres",
        f"postgresql://postgres@/postgres?host={postgres.folder}&port={port}",
        f"{postgres.url()}?sslmode=disable&sslrootcert=missing.pem&sslcert=&",
    ):
        assert await ask(url, "SELECT 1") == 1


@both
@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("sslmode=requir", "sslmode in its URL is one of disable,"),
        ("sslmode=", "sslmode in its URL is one of disable,"),
        ("ssl-mode=require", 'Did you mean "sslmode"'),
        ("sslrootcert=system", "rejected SSL"),
        ("sslrootcert=system&sslmode=require", "needs sslmode=verify-full"),
        ("sslrootcert=missing.pem&sslmode=verify-ca", "sslrootcert in its URL names a file"),
        ("channel_binding=require", "channel_binding=require"),
        ("ssl=true", "rejected SSL"),
        ("requiressl=1", "rejected SSL"),
        ("gssencmode=require", "gssencmode in its URL"),
        ("require_auth=scram-sha-256", "require_auth in its URL"),
        ("connect_timeout=soon", "connect_timeout in its URL is a whole number"),
        ("sslnegotiation=direct", "direct TLS requires"),
    ],
)
async def test_what_cannot_be_honoured_is_refused_with_its_cause(postgres, ask, query, cause):
    with pytest.raises(HeadraceError, match=cause):
        await ask(f"{postgres.url()}?{query}", "SELECT 1")


@both
@pytest.mark.parametrize("query", ["sslrootcert=system", "sslmode=require&channel_binding=require"])
async def test_the_systems_authorities_verify_the_server(secure, ask, query, monkeypatch):
    url, root = secure
    with pytest.raises(HeadraceError, match="certificate verify failed"):
        await ask(f"{url}&{query}", IS_ENCRYPTED)
    monkeypatch.setenv("SSL_CERT_FILE", str(root))
    assert await ask(f"{url}&{query}", IS_ENCRYPTED)
    with pytest.raises(HeadraceError, match="mismatch"):
        await ask(f"{url}&{query}".replace(NAME, "other.invalid"), IS_ENCRYPTED)


async def test_an_authority_in_a_file_verifies_the_server(secure):
    url, root = secure
    for query in ("sslmode=verify-full", "channel_binding=require"):
        assert await as_warehouse(f"{url}&{query}&sslrootcert={root}", IS_ENCRYPTED)
    connection = await PostgresConnection.open(f"{url}&sslmode=require")
    result = await connection.show("SELECT repeat('x', 999) FROM generate_series(1, 2000)", 2000)
    await connection.close()
    assert list(result.rows) == [("x" * 999,)] * 2000


async def test_a_silent_server_is_given_up_after_connect_timeout():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"postgresql://u@127.0.0.1:{silent.getsockname()[1]}/d?connect_timeout=1"
        with pytest.raises(ConnectionLost, match="no answer in 1 s"):
            await PostgresConnection.open(url)


async def test_both_ends_probe_an_idle_connection_unless_told_otherwise(postgres):
    driver = await connect(f"{postgres.url()}?keepalives_idle=7")
    ours = transport_of(driver).get_extra_info("socket")
    assert ours.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)
    assert ours.getsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE) == 7
    driver.terminate()
    for query, idle in (("", "30"), ("?tcp_keepalives_idle=99", "99")):
        connection = await PostgresConnection.open(postgres.url() + query)
        await connection.begin()
        await connection.commit(last=True)
        assert await connection.fetch("SHOW tcp_keepalives_idle") == [(idle,)]
        await connection.close()


async def test_a_server_that_cannot_watch_its_client_is_used_without(postgres):
    def refused(data):  # as any value but 0 is on Windows
        return re.sub(rb"(client_connection_check_interval = )500", rb"\g<1>-50", data)

    async with rewriting(postgres.url(), postgres.port, requests=refused) as url:
        connection = await PostgresConnection.open(url)
        await connection.begin()
        await connection.commit(last=True)
        interval = await connection.fetch("SHOW client_connection_check_interval")
        await connection.close()
    assert interval == [("0",)]


def test_parameters_of_a_sqlite_url_are_not_taken_for_its_files_name(tmp_path):
    (tmp_path / "config.toml").write_text('[warehouses.main]\nurl = "sqlite:///w.db?mode=ro"')
    with pytest.raises(HeadraceError, match="takes no parameters"):
        load_config(tmp_path / "config.toml")
