"""A replica's writes to a table that another role owns make the stream stale."""

from itertools import count

import pytest

from engine.streams import postgres_idle, postgres_tally
from engine.streams.lifecycle import accept_gap
from engine.streams.postgres_attach import for_the_owner
from tests.streams.churn import COLUMNS, DML, Churn
from tests.streams.postgres_cases import (
    HIGH,
    PARTITIONED,
    entry_of,
    look,
    separate_roles,
    staleness,
)
from tests.streams.test_postgres_churn import truncate, vacuum_full
from tests.support.marks import on_postgres

pytestmark = on_postgres

TABLE = ("CREATE TABLE t (id INTEGER PRIMARY KEY, v TEXT)", PARTITIONED[-1])
_days = count(2**55, 86_400 * 10**6)


async def audited(db):
    """Give the stale reason once the statistics are current and any rest is over."""
    await db.write("SELECT pg_stat_force_next_flush()")
    await look(db)
    entry = await entry_of(db)
    await postgres_tally.check(entry.capture, entry.layout, next(_days))
    return await staleness(db)


async def as_replica(db, statement):
    await db.write("RESET ROLE; SET session_replication_role = replica", statement, "RESET ALL")


async def cause_an_audit(db):
    await db.write("BEGIN; RESET ROLE")
    await db.write("SET LOCAL session_replication_role = replica; INSERT INTO t (id) VALUES (-1)")
    await db.write("ROLLBACK")


@pytest.mark.slow
@pytest.mark.parametrize("tables", [TABLE, PARTITIONED])
async def test_each_kind_of_write_is_noticed_until_the_owner_has_acted(db, tables):
    await separate_roles(db, *tables)
    stream = await db.stream()
    for statement in [
        "INSERT INTO t VALUES (4, 'd')",
        "UPDATE t SET v = 'B' WHERE id = 2",
        "DELETE FROM t WHERE id = 1",
        "TRUNCATE t",
    ]:
        await db.write("UPDATE t SET v = v || '!'")
        await as_replica(db, statement)
        await db.take("id")
        reason = await audited(db)
        assert "no trigger firing" in reason, statement
        await accept_gap(stream, db.ours)
        assert not await audited(db)
    await db.write(reason.partition("run: ")[2])
    await as_replica(db, "INSERT INTO t VALUES (5, 'e')")
    assert not await audited(db)
    assert await db.take("id") == [(5,)]


@pytest.mark.slow
async def test_a_later_partition_is_audited_again(db):
    ours = await separate_roles(db, *PARTITIONED)
    await db.stream()
    entry = await entry_of(db)
    await db.write(for_the_owner(entry.capture.id, entry.layout), "DELETE FROM t")
    await look(db)
    await db.take("id")
    await db.write(f"CREATE TABLE high PARTITION OF t {HIGH}; GRANT TRIGGER ON high TO {ours}")
    await db.write("INSERT INTO t VALUES (11, 'k')")
    assert not await audited(db)
    await as_replica(db, "TRUNCATE high")
    assert "no trigger firing" in await audited(db)


async def test_an_append_only_stream_is_stale_for_rows_that_came(db):
    await separate_roles(db, *TABLE)
    await db.stream(mode="append_only")
    await db.write("DELETE FROM t WHERE id = 1", "UPDATE t SET v = 'x'")
    await cause_an_audit(db)
    assert not await audited(db)
    idle = await postgres_idle.versions(db.ours)
    await as_replica(db, "INSERT INTO t VALUES (4, 'd'); SELECT pg_stat_force_next_flush()")
    assert await postgres_idle.versions(db.ours) != idle
    assert "no trigger firing" in await audited(db)


async def test_recorded_writes_cause_no_scan(db, monkeypatch):
    await separate_roles(db, *TABLE, "SELECT pg_stat_force_next_flush()")
    await db.stream()
    monkeypatch.delattr(postgres_tally, "_measure")
    await db.write(
        "INSERT INTO t VALUES (4, 'd'); UPDATE t SET v = 'x'; DELETE FROM t WHERE id = 1"
    )
    await db.take("id")
    assert not await audited(db)


async def test_no_type_or_setting_is_taken_for_a_change(db):
    await separate_roles(
        db,
        "CREATE TYPE pair AS (a INTEGER); CREATE DOMAIN code AS CHAR(3)",
        "CREATE TABLE t (id INTEGER, at TIMESTAMPTZ, f FLOAT8, b BYTEA, j JSON, c code, p pair,"
        " r REGCLASS, span INTERVAL[], total NUMERIC(9, 2), n INTEGER, hint TEXT)",
    )
    await db.stream()
    await db.write(
        "INSERT INTO t VALUES (1, now(), 0.1::float8 + 0.2, 'a', '{ }', 'x', ROW(1), 't',"
        " '{1 day}', 1)"
    )
    await db.ours.execute(
        "SET TimeZone = 'Asia/Tokyo'; SET extra_float_digits = -3; SET bytea_output = escape"
    )
    await db.take("id")
    await db.ours.execute("RESET ALL")
    await db.write("ALTER TYPE pair ADD ATTRIBUTE b INTEGER")
    await cause_an_audit(db)
    assert not await audited(db)


@pytest.mark.slow
@pytest.mark.parametrize("seed", [0, 1])
async def test_writes_and_changes_of_columns_never_make_it_stale(db, seed):
    async def audit(churn):
        await cause_an_audit(db)
        assert not await audited(db)

    churn = Churn(db, seed)
    await separate_roles(db, f"CREATE TABLE t {churn.definition()}")
    await churn.run([*DML, *COLUMNS, truncate, vacuum_full, audit, audit], 40, create=["SELECT"])
