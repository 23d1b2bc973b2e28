"""What a load does when the store misbehaves, and what it asks of the store."""

import asyncio
import gzip
import socket
import ssl
import threading

import pytest
import trustme

from engine.model.errors import HeadraceError
from engine.stages.s3 import bucket
from engine.stages.s3 import bucket as reader
from tests.support.marks import on_sqlite
from tests.support.s3 import stage_table
from tests.support.s3_mock import refusal, running_mock
from tests.support.service import eventually

pytestmark = pytest.mark.slow

COPY = "COPY INTO t FROM @inbox"
IDS = "SELECT id FROM t ORDER BY id"
LARGE = "".join(f"{number},{'x' * 90}\n" for number in range(3_000)).encode()


@pytest.fixture
async def service(staged, mock):
    return await staged(mock.stage())


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(bucket, "_SMALL", 0)
    monkeypatch.setattr(reader, "MAX_BLOCK", 64_000)
    monkeypatch.setattr(reader, "_MIN_BLOCK", 16_000)


def reads(mock):
    return [request for request in mock.requests if request.key]


@on_sqlite
async def test_small_objects_are_fetched_together_and_once(service, mock):
    mock.objects = {f"in/{number}.csv": f"{number},x\n".encode() for number in range(8)}
    together = threading.Barrier(4, timeout=10)
    mock.before = lambda request: request.key and together.wait() and None
    await service.sql(f"{COPY}; {COPY}")
    assert await service.column(IDS) == list(range(8))
    assert sorted(request.key for request in reads(mock)) == sorted(mock.objects)
    assert not together.broken


@on_sqlite
async def test_a_large_object_is_read_a_block_at_a_time(service, mock, small_blocks):
    mock.objects["in/a.csv"] = LARGE
    assert await service.column(COPY, "rows_loaded") == [3_000]
    ranges = [request.headers["range"][6:].split("-") for request in reads(mock)]
    assert max(int(last) - int(first) for first, last in ranges) < 64_000


async def test_an_object_replaced_during_its_load_waits_for_the_next(service, mock, small_blocks):
    mock.objects["in/a.csv"] = LARGE

    def replace(request):
        if len(reads(mock)) == 9:  # past the hashing
            mock.objects["in/a.csv"] = LARGE.replace(b"x", b"y")

    mock.before = replace
    assert "changed while it was being read" in await service.value(COPY, "note")
    assert await service.column(COPY, "rows_loaded") == [3_000]
    assert await service.column("SELECT DISTINCT name FROM t") == ["y" * 90]


@pytest.mark.parametrize("pack", [bytes, lambda data: gzip.compress(data, 0)], ids=["csv", "gzip"])
async def test_an_outage_fails_the_load_whatever_on_error_says(service, mock, small_blocks, pack):
    mock.objects = {"in/a.csv": b"-1,x\n", "in/b.csv": pack(LARGE)}
    mock.before = lambda _: len(reads(mock)) > 10 and refusal(400, "ExpiredToken")
    with pytest.raises(HeadraceError, match="session_token has expired"):
        await service.sql(f"{COPY} ON_ERROR = CONTINUE")
    assert await service.column(IDS) == []
    mock.before = lambda _: None
    assert await service.column(COPY, "rows_loaded") == [1, 3_000]


@on_sqlite
async def test_a_busy_server_is_asked_again_beyond_the_quick_tries(service, mock):
    mock.objects["in/a.csv"] = b"1,x\n"
    mock.before = lambda _: len(mock.requests) % 6 and refusal(503, "SlowDown")
    assert await service.column(COPY, "status") == ["LOADED"]


@on_sqlite
async def test_a_request_that_stalls_is_repeated(staged, mock):
    service = await staged(mock.stage(more='timeout = "500ms"'))
    mock.objects["in/a.csv"] = b"1,x\n"
    release = threading.Event()

    def misbehave(request):
        if len(reads(mock)) == 1:
            release.wait(25)
        return len(reads(mock)) == 2 and refusal(400, "RequestTimeout")

    mock.before = misbehave
    try:
        assert await service.column(COPY, "status") == ["LOADED"]
    finally:
        release.set()


@on_sqlite
async def test_a_server_that_stays_busy_fails_the_load_with_its_code(staged, mock):
    service = await staged(mock.stage(more='timeout = "200ms"'))
    mock.objects["in/a.csv"] = b"1,x\n"
    mock.before = lambda request: request.key and refusal(503, "SlowDown")
    with pytest.raises(HeadraceError, match="503 SlowDown"):
        await service.sql(f"{COPY} ON_ERROR = SKIP_FILE")


@on_sqlite
async def test_a_listing_that_breaks_off_goes_on_after_its_last_key(service, mock):
    mock.objects = dict.fromkeys([f"in/{number:04}.csv" for number in range(2_500)], b"1,x\n")
    mock.before = lambda _: len(mock.requests) == 2 and refusal(400, "RequestTimeout")
    assert await service.column("LIST @inbox") == [key[3:] for key in mock.objects]


@on_sqlite
async def test_an_object_whose_key_is_disabled_fails_alone_with_the_code(service, mock):
    mock.objects = dict.fromkeys(["in/a.csv", "in/locked.csv"], b"1,x\n")
    mock.before = lambda r: r.key == "in/locked.csv" and refusal(400, "KMS.DisabledException")
    rows = await service.sql(f"{COPY} ON_ERROR = SKIP_FILE")
    assert [row["status"] for row in rows] == ["LOADED", "LOAD_FAILED"]
    assert "KMS.DisabledException" in rows[1]["first_error"]


@on_sqlite
async def test_an_object_that_is_barred_or_gone_fails_no_other(service, mock):
    mock.objects = dict.fromkeys(["in/a.csv", "in/cold.csv", "in/gone.csv"], b"1,x\n")
    answers = {
        "in/cold.csv": refusal(403, "InvalidObjectState"),
        "in/gone.csv": refusal(404, "NoSuchKey"),
    }
    mock.before = lambda request: answers.get(request.key)
    rows = await service.sql(f"{COPY} ON_ERROR = SKIP_FILE")
    assert [row["status"] for row in rows] == ["LOADED", "LOAD_FAILED", "LOAD_SKIPPED"]
    assert "archived" in rows[1]["first_error"]


@on_sqlite
async def test_purge_spares_a_replaced_object_and_tells_of_an_outage(service, mock):
    mock.objects = {"in/a.csv": b"1,x\n"}
    mock.before = lambda r: r.method == "HEAD" and mock.objects.update({r.key: b"2,x\n"})
    await service.sql(f"{COPY} PURGE = TRUE")
    mock.before = lambda request: request.method == "DELETE" and refusal(400, "ExpiredToken")
    [result] = await service.results(f"{COPY} PURGE = TRUE")
    assert "PURGE stopped, and left up to 1 loaded file" in result.warnings[-1].message
    assert (await service.column(IDS), list(mock.objects)) == ([1, 2], ["in/a.csv"])


@on_sqlite
async def test_a_console_s_folders_are_not_files(service, mock):
    mock.objects = dict.fromkeys(["in/", "in/new/", "in/v1.2/", "in/empty.csv"], b"")
    mock.objects["in/v1.2/deep/a.csv"] = b"1,x\n"
    assert await service.column("LIST @inbox") == ["empty.csv", "v1.2/deep/a.csv"]


@on_sqlite
@pytest.mark.parametrize("key", ["in/a//b.csv", "in/../b.csv", "in/a\tb.csv"])
async def test_a_key_that_is_no_path_is_named(service, mock, key):
    mock.objects[key] = b"1,x\n"
    with pytest.raises(HeadraceError, match="Rename that object") as raised:
        await service.sql(COPY)
    assert repr(key) in raised.value.message


@on_sqlite
async def test_a_listing_past_the_limit_is_refused(service, mock, monkeypatch):
    monkeypatch.setattr(bucket, "MAX_LISTED", 2)
    mock.objects = dict.fromkeys(["in/a.csv", "in/b.csv", "in/c.csv"], b"1,x\n")
    with pytest.raises(HeadraceError, match="limit of 2 matching objects"):
        await service.sql(COPY)
    assert len(await service.sql(f"{COPY} PATTERN = '[ab].csv'")) == 2


@on_sqlite
async def test_an_overlong_key_is_refused(service):
    with pytest.raises(HeadraceError, match="at most 1,024 bytes"):
        await service.sql(f"LIST @inbox/{'x' * 70_000}/")


@on_sqlite
async def test_a_wrong_endpoint_is_explained(staged, mock):
    with socket.socket() as shut, socket.create_server(("127.0.0.1", 0)) as mute:
        shut.bind(("127.0.0.1", 0))
        silent = f"http://127.0.0.1:{mute.getsockname()[1]}"
        causes = {
            f"http://127.0.0.1:{shut.getsockname()[1]}": "refused the connection",
            silent: "did not answer in time",
            mock.endpoint.replace("http", "https"): "does not speak TLS",
        }
        more = {silent: 'timeout = "300ms"'}
        tables = [
            stage_table("s3://data", endpoint, name=f"s{number}", more=more.get(endpoint, ""))
            for number, endpoint in enumerate(causes)
        ]
        service = await staged(mock.stage(), *tables)
        for number, cause in enumerate(causes.values()):
            with pytest.raises(HeadraceError, match=cause):
                await service.sql(f"LIST @s{number}")
    answers = {
        'Set region = "eu-west-1"': refusal(400, "Wrong", "<Region>eu-west-1</Region>"),
        "in another region": refusal(301, "PermanentRedirect"),
        "not that of S3": (200, {}, b"<!doctype html><html><body><p>Sign in</body></html>"),
    }
    for cause, answer in answers.items():
        mock.before = lambda _, answer=answer: answer
        with pytest.raises(HeadraceError, match=cause):
            await service.sql("LIST @inbox")


@on_sqlite
async def test_a_private_authority_is_trusted_only_when_named(staged, tmp_path):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with running_mock(context) as mock:
        mock.objects["in/a.csv"] = b"1,x\n"
        doubting = mock.stage(name="doubting")
        service = await staged(mock.stage(more='ca_file = "ca.pem"'), doubting)
        assert await service.column(COPY, "status") == ["LOADED"]
        with pytest.raises(HeadraceError, match="certificate is not trusted"):
            await service.sql("LIST @doubting")


@on_sqlite
async def test_a_cancel_does_not_wait_for_the_store(service, mock, small_blocks):
    mock.objects["in/a.csv"] = LARGE
    release = threading.Event()
    mock.before = lambda _: len(reads(mock)) == 3 and release.wait(25) and None
    run = await service.value(f"CREATE TASK load AS {COPY}; EXECUTE TASK load")
    try:
        await eventually(lambda: len(reads(mock)) == 3)
        async with asyncio.timeout(15):
            await service.sql(f"ALTER RUN '{run}' CANCEL")
            assert (await service.runs("load"))[0]["status"] == "CANCELLED"
    finally:
        release.set()
    assert await service.column(COPY, "rows_loaded") == [3_000]
