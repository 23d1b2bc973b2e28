"""The config, TLS, secrets, and a service without the SDK."""

import asyncio
import shutil
import ssl
import subprocess
import sys
from contextlib import suppress
from types import SimpleNamespace

import pytest
import trustme
from temporalio.client import Client

from engine.commands.system.check import check
from engine.config.load import load_config
from engine.model.errors import HeadraceError
from engine.runtime.extras import install_command
from engine.temporal.worker import open_worker
from tests.manual.pages import ROOT
from tests.support.marks import on_postgres, on_sqlite
from tests.support.process import HEADRACE, config_text
from tests.support.service import eventually
from tests.temporal.rig import TemporalServer

UNIT = ROOT / "deploy" / "headrace-worker.service"
AT = '[temporal]\naddress = "127.0.0.1:1"\n'


def load(tmp_path, text):
    (tmp_path / "config.toml").write_text(text)
    return load_config(tmp_path / "config.toml")


async def findings(path):
    return [(f.level, f.message) async for f in check(load_config(path)) if "main" in f.subject]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('[warehouses.w]\ntask_queue = "q"', r":2:1: warehouses.w.task_queue: it needs a \[temp"),
        (AT + "[warehouses.w]\nreceipts = true", 'the key "url" is missing'),
        (AT + '[warehouses.w]\ntask_queue = "a b"', "expected a name"),
        ("[temporal]", 'the key "address" is missing'),
        ('[temporal]\naddress = "https://t.example:7233"', "with no scheme"),
        (AT + 'namspace = "x"', 'Did you mean "namespace"'),
        (AT + 'api_key = "Bearer hunter2"', "the key alone: ASCII in quotes, with no spaces.$"),
        (AT + 'tls_cert = "c.pem"', "go together"),
        (AT + 'tls = false\ntls_ca = "ca.pem"', "no effect with tls = false"),
        (AT + 'tls_ca = "-----BEGIN CERTIFICATE-----"', "the file's path"),
        (AT + 'heartbeat_timeout = "10ms"', "from 1s to 1h"),
    ],
)
def test_a_wrong_config_names_its_cause(tmp_path, text, cause):
    with pytest.raises(HeadraceError, match=cause):
        load(tmp_path, text)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('[warehouses.w]\nurl = "sqlite:///w.db"', r"needs a \[temporal\] table"),
        (AT + '[warehouses.w]\ntask_queue = "q"', "both a url and a task_queue"),
        (
            AT + 'tls_ca = "ca.pem"\n[warehouses.w]\ntask_queue = "q"\nurl = "sqlite:///w.db"',
            "cannot read .*ca.pem",
        ),
    ],
)
async def test_a_worker_refuses_a_config_that_it_cannot_use(tmp_path, text, cause):
    with pytest.raises(HeadraceError, match=cause):
        async with open_worker(load(tmp_path, text)):
            pass


@pytest.mark.slow
def test_the_sdk_is_needed_only_with_a_temporal_table(tmp_path):
    (tmp_path / "plain.toml").write_text(config_text(tmp_path / "w.db"))
    (tmp_path / "config.toml").write_text(config_text(tmp_path / "w.db", more=AT))
    script = """if True:
        import sys
        sys.modules["temporalio"] = None  # importing it now fails
        from engine.cli.main import main
        print([main(a) for a in (["check", "-c", "plain.toml"], ["check"], ["serve"], ["worker"])])
    """
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.stdout.endswith("[0, 1, 1, 1]\n"), done.stderr
    assert done.stderr.count(install_command("temporal")) == 3


@on_sqlite
@pytest.mark.slow
async def test_a_wrong_namespace_fails_attempts_and_the_check(fleet):
    service = await fleet.service(temporal='namespace = "nowhere"')
    await service.sql("CREATE TASK a AS SELECT 1")
    assert 'has no namespace "nowhere"' in (await service.run("a"))["message"]
    [(level, message)] = await findings(service.folder / "config.toml")
    assert level == "error"
    assert 'has no namespace "nowhere"' in message


@on_postgres
async def test_check_finds_a_role_that_cannot_write_receipts(tmp_path, address, connection):
    role = address.rpartition("/")[2]
    await connection.execute(f"CREATE ROLE {role} LOGIN")
    path = load(tmp_path, config_text(address.replace("postgres@", f"{role}@"))).path
    [(level, message)] = await findings(path)
    assert level == "error"
    assert "cannot write receipts" in message
    await connection.execute(f"CREATE SCHEMA headrace AUTHORIZATION {role}")
    assert await findings(path) == [("ok", "reached (postgresql)")]


@pytest.fixture
async def mutual_tls(fleet, tmp_path):
    """Put Temporal behind a listener that wants a client's certificate. Give the lines for it."""
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("temporal.test").configure_cert(context)
    authority.configure_trust(context)
    context.verify_mode = ssl.CERT_REQUIRED
    context.set_alpn_protocols(["h2"])
    client = authority.issue_cert("worker.test")
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    client.cert_chain_pems[0].write_to_path(tmp_path / "cert.pem")
    client.private_key_pem.write_to_path(tmp_path / "key.pem")
    relays = []

    async def pump(reader, writer):
        with suppress(OSError):
            while data := await reader.read(65_536):
                writer.write(data)
        writer.close()

    async def relay(reader, writer):
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", behind.port)
        relays.append(asyncio.gather(pump(reader, far_writer), pump(far_reader, writer)))

    with TemporalServer(tmp_path / "temporal", listing=True) as behind:
        listener = await asyncio.start_server(relay, "127.0.0.1", 0, ssl=context)
        address = f"127.0.0.1:{listener.sockets[0].getsockname()[1]}"
        fleet.server = SimpleNamespace(address=address, behind=behind)
        yield 'tls_ca = "ca.pem"\ntls_server_name = "temporal.test"\n'
        await fleet.close()
        listener.close()
    await asyncio.gather(*relays)


@on_postgres
@pytest.mark.slow
async def test_over_mutual_tls_no_secret_enters_the_history(fleet, mutual_tls, monkeypatch):
    monkeypatch.setenv("KEY", "hunter2-api")
    fleet.address = fleet.address.replace("postgres@", "postgres:hunter2-db@")
    settings = mutual_tls + 'tls_cert = "cert.pem"\ntls_key = "key.pem"\napi_key = "${env:KEY}"'
    down = f'[warehouses.down]\ntask_queue = "{fleet.queue}"\n'
    await fleet.worker(temporal=settings, more=f'{down}url = "{fleet.address}_absent"')
    service = await fleet.service(
        temporal=settings,
        service='default_warehouse = "main"',
        more=f'{down}[sinks.ops]\nkind = "webhook"\nurl = "http://127.0.0.1:1/hunter2-hook"',
    )
    await service.sql(
        """CREATE USER u PASSWORD = 'hunter2-login'; CREATE TABLE visible (n integer);
        CREATE TASK a CONFIG = '{"unread": "hunter2-config"}' AS INSERT INTO visible VALUES (1);
        CREATE TASK b AFTER a WAREHOUSE = down AS SELECT 1"""
    )
    assert 'warehouse "down" cannot be reached' in (await service.run("a"))["message"]
    assert (await service.env.warehouse(None).link.client()).api_key == "hunter2-api"
    client = await Client.connect(fleet.server.behind.address)

    async def everything():
        found = [
            await client.get_activity_handle(each.activity_id).describe(
                include_input=True, include_outcome=True, include_last_failure=True
            )
            async for each in client.list_activities("")
        ]
        parts = [part for d in found for part in (d.raw_info, d.raw_input, d.raw_outcome) if part]
        stored = b"".join(part.SerializeToString() for part in parts)
        return b"cannot be reached" in stored and b"INSERT INTO visible" in stored and stored

    stored = await eventually(everything, "Temporal to list the attempts")
    assert b"CREATE TABLE visible" in stored
    for secret in ("hunter2", "postgresql://", "argon2", "PRIVATE KEY", service.service.token):
        assert secret.encode() not in stored

    service.configure(temporal=mutual_tls)
    [(level, message)] = await findings(service.folder / "config.toml")
    assert level == "error"
    assert "Temporal at" in message
    service.configure(temporal=mutual_tls.replace("temporal.test", "other.test"))
    [(_, message)] = await findings(service.folder / "config.toml")
    assert "NotValidForName" in message


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd")
@pytest.mark.parametrize("question", ["verify", "security --offline=true --threshold=20"])
def test_systemd_accepts_the_workers_unit(tmp_path, question):
    text = UNIT.read_text().replace("/opt/headrace/bin/headrace", f'"{HEADRACE[0]}"')
    (path := tmp_path / UNIT.name).write_text(text)
    command = ["systemd-analyze", *question.split(), path]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0
    assert UNIT.name not in done.stderr
