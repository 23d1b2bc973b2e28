"""Declaring a stage, and where its keys come from and go."""

import sys

import pytest

from engine.catalog.declared import declarations
from engine.commands.system.check import check
from engine.config.load import load_config
from engine.config.stages import bucket_of
from engine.model.errors import HeadraceError
from engine.model.names import Name
from engine.runtime.extras import install_command
from tests.support.marks import on_sqlite
from tests.support.process import ServiceProcess, StatementFailed, config_text, wait_until
from tests.support.s3 import WRITER, stage_table
from tests.support.s3_mock import refusal, running_mock

LOOPBACK = "http://127.0.0.1:9000"


@pytest.fixture
def load(tmp_path):
    def read(*tables):
        path = tmp_path / "config.toml"
        path.write_text(config_text(tmp_path / "warehouse.db", more="\n".join(tables)))
        return load_config(path)

    return read


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        (stage_table("s3://", LOOPBACK), "url: expected s3://bucket/prefix"),
        (stage_table("s3://id:hush@data/in", LOOPBACK), "keys go beside it"),
        (stage_table("s3://data/in//a", LOOPBACK), 'may hold no "//"'),
        (stage_table("s3://data/in/*.csv", LOOPBACK), "Choose files with PATTERN"),
        (stage_table("S3://data", LOOPBACK), '"s3://" and then the bucket'),
        (stage_table("${env:STAGE_URL}", LOOPBACK), '"s3://" and then the bucket'),
        (stage_table("inbox", LOOPBACK), "endpoint: this key is for a stage whose url"),
        (stage_table("s3://data", "http://127.0.0.256"), "endpoint: expected an address"),
        (stage_table("s3://data", "http://[::1:]"), "endpoint: expected an address"),
        (stage_table("s3://data", "127.0.0.1:9000"), "endpoint: expected an address"),
        (stage_table("s3://data", "http://id:hush@127.0.0.1"), "endpoint: expected an address"),
        (stage_table("s3://data", LOOPBACK, ("id", "hush\\nhush")), "holds a line break"),
        (stage_table("s3://data", LOOPBACK, ("id", "")), "secret_access_key: it is empty"),
        (stage_table("s3://data", LOOPBACK, ("id", "${env:NOT_SET}")), "NOT_SET is not set"),
        (stage_table("s3://data", LOOPBACK, None, more='access_key_id = "hush"'), "is missing"),
        (stage_table("s3://data", LOOPBACK, more='secret_key = "hush"'), "secret_access_key"),
        (stage_table("s3://data", LOOPBACK, more='region = "EU (hush)"'), "region: expected"),
        (stage_table("s3://data", LOOPBACK, more="virtual_hosted = true"), "not make a host name"),
        (stage_table("s3://data", LOOPBACK, more='ca_file = "config.toml"'), "no certificate"),
        (stage_table("s3://data", LOOPBACK, more='list_every = "0s"'), "from 10ms"),
    ],
    ids=lambda value: "" if "\n" in value else value,
)
def test_a_bad_declaration_is_refused_without_its_secrets(load, table, cause):
    with pytest.raises(HeadraceError, match=r"config\.toml:\d+:\d+: stages\.inbox") as raised:
        load(table)
    assert cause in str(raised.value)
    assert "hush" not in str(raised.value)


def test_nodes_agree_on_what_is_written_not_on_what_it_gives(load, monkeypatch):
    table = stage_table("s3://${env:X}/in/", LOOPBACK + "/", ("${env:X}", "${env:X}"))
    seen = []
    for value in ("first", "second"):
        monkeypatch.setenv("X", value)
        config = load(table)
        bucket = bucket_of(config, Name("INBOX"))
        assert (bucket.url, bucket.secret_access_key) == (f"s3://{value}/in/", value)
        seen.append((declarations(config), [each.definition for each in config.objects.values()]))
    assert seen[0] == seen[1]


@on_sqlite
@pytest.mark.parametrize("keys", [WRITER, None], ids=["signed", "unsigned"])
async def test_the_environment_changes_no_request(staged, mock, monkeypatch, keys):
    with running_mock() as decoy:
        for name in ("ACCESS_KEY_ID", "SECRET_ACCESS_KEY", "SESSION_TOKEN", "REGION", "BUCKET"):
            monkeypatch.setenv(f"AWS_{name}", "ambient")
        for name in ("ENDPOINT", "ENDPOINT_URL", "ENDPOINT_URL_S3", "PROXY_URL"):
            monkeypatch.setenv(f"AWS_{name}", decoy.endpoint)
        for name in ("METADATA_ENDPOINT", "CONTAINER_CREDENTIALS_FULL_URI", "ENDPOINT_URL_STS"):
            monkeypatch.setenv(f"AWS_{name}", decoy.endpoint)
        monkeypatch.setenv("AWS_REQUEST_PAYER", "true")
        monkeypatch.setenv("AWS_SKIP_SIGNATURE", str(bool(keys)).lower())
        monkeypatch.setenv("AWS_SERVER_SIDE_ENCRYPTION", "sse-c")
        monkeypatch.setenv("AWS_SSE_CUSTOMER_KEY_BASE64", "ambientA")
        mock.objects["in/a.csv"] = b"1,x\n"
        service = await staged(mock.stage(keys))
        await service.sql("COPY INTO t FROM @inbox PURGE = TRUE")
    assert (decoy.requests, mock.objects) == ([], {})
    for request in mock.requests:
        assert "ambient" not in str(request)
        assert "x-amz-request-payer" not in request.headers
        signature = request.headers.get("authorization") or request.target.partition("X-Amz-")[2]
        assert (WRITER[0] in signature) == bool(signature) == bool(keys)


@pytest.mark.slow
def test_no_secret_is_stored_shown_or_logged(tmp_path, mock):
    secrets = {"ID": "KEYID5F2A", "SECRET": "secret-77c1", "TOKEN": "token-0d3e"}
    mock.objects = {"in/a.csv": b"1\n"}
    tables = [
        mock.stage(("${env:ID}", secrets["SECRET"]), more='session_token = "${env:TOKEN}"'),
        '[events.drop]\nkind = "folder"\npath = "@inbox"\nevery = "20ms"',
        '[tasks.load]\nsql = "COPY INTO t FROM @inbox PURGE = TRUE"',
    ]
    config = config_text(tmp_path / "warehouse.db", more="\n".join(tables))
    with ServiceProcess(tmp_path, config, env=secrets) as service:
        service.sql("CREATE TABLE t (id INTEGER); CREATE STREAM files ON STAGE inbox")
        service.sql("EXECUTE TASK load AWAIT")
        for request in mock.requests:
            assert secrets["TOKEN"] in request.headers.get("x-amz-security-token", request.target)
        # As AWS does, it repeats the request in its refusal.
        mock.before = lambda request: refusal(403, "SignatureDoesNotMatch", str(request))
        pasted = f"URL = 's3://data' CREDENTIALS = (AWS_SECRET_KEY = '{secrets['SECRET']}')"
        said = []
        for sql in ("LIST @inbox", "EXECUTE TASK load AWAIT", f"CREATE STAGE s {pasted}"):
            with pytest.raises(StatementFailed) as raised:
                service.sql(sql)
            said.append(str(raised.value))
        assert "Declare one on S3 in the config" in said[2]
        wait_until(lambda: service.logged("watcher broken"))
        for what in ("STAGES", "EVENTS", "EVENT HISTORY", "HISTORY FOR TASK load", "AUDIT LOG"):
            said.append(str(service.sql(f"SHOW {what}")))
    files = [each for each in tmp_path.rglob("*") if each.is_file() and each != service.config]
    everything = "".join([*said, *(each.read_text(errors="replace") for each in files)])
    assert "Check secret_access_key" in everything
    for secret in (*secrets.values(), mock.endpoint):
        assert secret not in everything


async def test_check_lists_each_bucket(load, bucket):
    bucket.put("a.csv", "1")
    config = load(bucket.stage(), bucket.stage((WRITER[0], "wrong"), name="wrong"))
    found = {each.subject: each async for each in check(config)}
    assert (found["stage inbox"].level, found["stage wrong"].level) == ("ok", "error")
    assert found["stage inbox"].message == f"listed {bucket.url}/"
    assert "Check secret_access_key" in found["stage wrong"].message


@on_sqlite
async def test_a_missing_extra_gives_the_install_command(staged, mock, monkeypatch):
    for name in ("engine.stages.s3.bucket", "engine.stages.s3.client"):
        monkeypatch.delitem(sys.modules, name, raising=False)
    monkeypatch.setitem(sys.modules, "obstore.store", None)
    service = await staged(mock.stage(), '[events.drop]\nkind = "folder"\npath = "@inbox"')
    command = install_command("s3")
    for sql in ("LIST @inbox", "COPY INTO t FROM @inbox", "CREATE STREAM s ON STAGE inbox"):
        with pytest.raises(HeadraceError) as raised:
            await service.sql(sql)
        assert command in raised.value.message
    assert command in await service.value("SHOW EVENTS", "error")
    errors = [each.message async for each in check(service.env.config) if each.level == "error"]
    assert [command in message for message in errors] == [True]


@on_sqlite
async def test_a_virtual_host_is_asked_through_the_usual_proxy(staged, mock, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", mock.endpoint)
    mock.objects["in/a.csv"] = b"1,x\n"
    endpoint = mock.endpoint.replace("127.0.0.1", "localhost")
    service = await staged(stage_table("s3://data/in", endpoint, more="virtual_hosted = true"))
    assert await service.column("COPY INTO t FROM @inbox", "status") == ["LOADED"]
    for request in mock.requests:
        assert request.target.startswith(f"http://data.localhost:{mock.server_port}/")
