"""A file that cannot be opened gives its cause, and the service starts all the same."""

import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager

import pytest

from engine.commands.system.check import check
from engine.config.load import load_config
from engine.model.errors import HeadraceError
from tests.support.process import config_text

_HOLD = "import duckdb, sys; c = duckdb.connect(sys.argv[1]); print('held', flush=True); input()"


@contextmanager
def another_process(path):
    command = [sys.executable, "-c", _HOLD, path]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, text=True, **pipes) as process:
        yield process.stdout.readline() == "held\n"


async def test_a_file_that_another_process_holds_is_used_once_it_is_free(serve, address):
    with another_process(address) as holds:
        assert holds
        service = await serve(more='[tasks.t]\nsql = "CREATE TABLE t (i INTEGER)"')
        with pytest.raises(HeadraceError, match=r"another process holds the file.*PID \d+"):
            await service.sql("SELECT 1")
        assert await service.value("SHOW WAREHOUSES", "status") == "DOWN"
        assert "another process holds" in (await service.run("t"))["message"]
    assert (await service.run("t"))["status"] == "SUCCEEDED"


async def test_the_service_holds_the_file_until_it_stops(service, address):
    await service.sql("CREATE TABLE t (i INTEGER)")
    with another_process(address) as holds:
        assert not holds
    await service.stop()
    with another_process(address) as holds:
        assert holds


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        ("noise", "not a valid DuckDB"),
        ("sqlite", "not a DuckDB"),
        ("flipped", "[Cc]orrupt"),
        ("cut", "Could not read"),
    ],
)
async def test_a_damaged_file_is_named_and_left_as_it_is(serve, warehouse, address, damage, cause):
    if damage == "sqlite":
        with closing(sqlite3.connect(address)) as other:
            other.execute("CREATE TABLE t (i)")
    else:
        async with warehouse.connect() as connection:
            await connection.execute("CREATE TABLE t AS FROM range(100000)")
        await warehouse.close()
        whole = address.read_bytes()
        flipped = whole[:12_288] + bytes(byte ^ 1 for byte in whole[12_288:])
        address.write_bytes(
            {"noise": b"x" * 20_000, "flipped": flipped, "cut": whole[:20_000]}[damage]
        )
    before = address.read_bytes()
    service = await serve()
    with pytest.raises(HeadraceError, match=cause) as error:
        await service.sql("FROM t")
    assert address.name in error.value.message
    assert address.read_bytes() == before


async def test_a_deleted_file_takes_no_more_writes(service, address):
    await service.sql("CREATE TABLE old (i INTEGER); FORCE CHECKPOINT")
    address.unlink()
    await service.sql("CREATE TABLE new (i INTEGER)")
    await service.restart()
    assert await service.column("SHOW TABLES") == ["new"]


async def test_without_the_extra_the_error_says_how_to_install_it(warehouse, monkeypatch):
    monkeypatch.setitem(sys.modules, "engine.executors.duckdb.session", None)
    with pytest.raises(HeadraceError, match=r"needs an extra.*duckdb"):
        await warehouse.open()


async def test_no_stage_or_event_opens_the_warehouses_own_files(serve, address):
    service = await serve(more='[stages.here]\nurl = "."\n[events.e]\nkind = "folder"\npath = "."')
    await service.sql("CREATE TABLE t (i INTEGER); COPY INTO t FROM @here ON_ERROR = CONTINUE")
    with another_process(address) as holds:
        assert not holds
    assert address.name not in str(await service.sql("LIST @here"))


async def test_sql_in_a_sqlite_warehouse_does_not_open_the_file(serve, address):
    service = await serve(more='[warehouses.side]\nurl = "sqlite:///side.db"')
    await service.sql("USE WAREHOUSE main; CREATE TABLE t (i INTEGER)")
    for sql in (f"ATTACH '{address}' AS a", f"VACUUM INTO '{address}.wal'"):
        with pytest.raises(HeadraceError) as refusal:
            await service.sql(f"USE WAREHOUSE side; {sql}")
        with another_process(address) as holds:
            assert not holds
        assert "closed even to it" in refusal.value.message


@pytest.mark.parametrize("is_running", [True, False])
async def test_check_blames_a_held_file_only_with_no_service_running(tmp_path, address, is_running):
    (tmp_path / "config.toml").write_text(config_text(address))
    if is_running:
        (tmp_path / "data").mkdir()
        (tmp_path / "data" / "service.url").write_text("http://127.0.0.1:1")
    with another_process(address):
        found = {
            each.subject: each.level async for each in check(load_config(tmp_path / "config.toml"))
        }
    assert found["warehouse main"] == ("ok" if is_running else "error")
