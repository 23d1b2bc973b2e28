"""A replica's writes to a table that another role owns make the stream stale."""

import asyncio
import re
from itertools import count

import pytest

from engine.executors.postgres.capture import backend as postgres_idle
from engine.executors.postgres.capture import scans
from engine.executors.postgres.capture.attach import for_the_owner
from engine.executors.postgres.capture.checksums import seeks_replicas
from engine.scheduling.streams import upkeep
from engine.streams.lifecycle import accept_gap, install, uninstall
from tests.executors.postgres.capture.cases import (
    HIGH,
    PARTITIONED,
    entry_of,
    look,
    separate_roles,
    staleness,
)
from tests.executors.postgres.capture.test_churn import truncate, vacuum_full
from tests.streams.churn import COLUMNS, DML, Churn
from tests.support.marks import on_postgres
from tests.support.service import eventually

pytestmark = on_postgres

TABLE = ("CREATE TABLE t (id INTEGER PRIMARY KEY, v TEXT)", PARTITIONED[-1])
_days = count(2**55, 86_400 * 10**6)


async def audited(db):
    """Give the stale reason once the statistics are current and any rest is over."""
    await db.write("SELECT pg_stat_force_next_flush()")
    await look(db)
    entry = await entry_of(db)
    await scans.check(entry.capture, entry.layout, next(_days))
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


async def owner_acts(db):
    entry = await entry_of(db)
    await db.write(for_the_owner(entry.capture.id, entry.layout))


@pytest.mark.parametrize("is_missed", [False, True])
async def test_a_last_audit_follows_the_owners_statement(db, is_missed):
    await separate_roles(db, *TABLE)
    await db.stream()
    if is_missed:
        await as_replica(db, "UPDATE t SET v = 'B' WHERE id = 2")
    await owner_acts(db)
    await db.write("ALTER TABLE t ADD x INTEGER", "DELETE FROM t WHERE id = 1")
    await db.take("id")
    assert ("no trigger firing" in await audited(db)) is is_missed
    if is_missed:
        await accept_gap(db.streams["s"], db.ours)
    assert not seeks_replicas((await entry_of(db)).layout)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "values"),
    [
        *(
            (change, "CASE v WHEN 'a' THEN 'b' WHEN 'b' THEN 'a' ELSE v END")
            for change in ("RENAME n TO m", "ADD x INTEGER", "DROP n")
        ),
        ("ADD x INTEGER DEFAULT 1", "upper(v)"),
        ("DROP n", "NULL"),
        ("ALTER n TYPE NUMERIC(9, 2)", "upper(v)"),
    ],
)
async def test_a_change_of_columns_hides_no_update(db, change, values):
    await separate_roles(db, *TABLE, "ALTER TABLE t ADD n NUMERIC(5, 2) DEFAULT 1")
    await db.stream()
    await as_replica(db, f"UPDATE t SET v = {values}")
    await db.write(f"ALTER TABLE t {change}")
    assert "no trigger firing" in await audited(db)


@pytest.mark.slow
@pytest.mark.parametrize("is_missed", [False, True])
@pytest.mark.parametrize(
    ("change", "update"),
    [
        ("ADD x INTEGER", "x = 1"),
        ("ADD x DATE DEFAULT now(); ALTER TABLE t ALTER x DROP DEFAULT", "x = NULL"),
        ("ADD x TEXT[] DEFAULT '{a,b}'", "x = '{a}'"),
        ("ALTER v TYPE VARCHAR", "v = 'z'"),
        ("ALTER n TYPE NUMERIC(9, 2)", "n = 2"),
    ],
)
async def test_a_new_or_retyped_column_is_audited_from_the_start(db, change, update, is_missed):
    await separate_roles(db, *TABLE, "ALTER TABLE t ADD n NUMERIC(5, 2) DEFAULT 1")
    await db.stream()
    await db.write("INSERT INTO t VALUES (4, 'd'), (5, 'e')")
    await db.take("id")
    await db.write("DELETE FROM t WHERE id = 4", f"ALTER TABLE t {change}")
    await db.write(f"UPDATE t SET {update} WHERE id = 1")
    await as_replica(db, f"UPDATE t SET {update if is_missed else 'v = v'} WHERE id = 2")
    await db.take("id")
    assert ("no trigger firing" in await audited(db)) is is_missed


KEYLESS = (
    "CREATE TABLE t (id INTEGER, v TEXT, w TEXT, n INTEGER)",
    "INSERT INTO t VALUES (1, 'a', 'x', 0), (1, 'b', 'y', 0); SELECT pg_stat_force_next_flush()",
)
SWAPPED = "translate(v, 'ab', 'ba')"


@pytest.mark.slow
@pytest.mark.parametrize("is_missed", [False, True])
@pytest.mark.parametrize(
    "changes",
    [
        ["ADD x INTEGER"],
        ["ADD x INTEGER DEFAULT 1", "RENAME n TO m", "ADD y TEXT"],
        ["ADD x FLOAT8 DEFAULT random()", "ADD y TEXT"],
        ["ADD x SERIAL PRIMARY KEY"],
        ["ADD x INTEGER", "ADD y TEXT", "DROP x"],
        ["DROP id"],
        ["DROP n"],
        ["DROP id, DROP n"],
        ["DROP n", "ADD x INTEGER DEFAULT 1", "RENAME w TO z", "DROP id"],
        ["DROP n", "ADD x FLOAT8 DEFAULT random()", "ALTER w TYPE VARCHAR"],
        [f"ADD x{n} INTEGER DEFAULT {n}" for n in range(6)] + ["DROP n"],
    ],
)
async def test_with_no_key_a_change_of_columns_hides_no_swap(db, changes, is_missed):
    await separate_roles(db, *KEYLESS)
    stream = await db.stream()
    await as_replica(db, f"UPDATE t SET v = {SWAPPED if is_missed else 'v'}")
    for change in changes:
        await db.write(f"ALTER TABLE t {change}", "INSERT INTO t (v) SELECT v FROM t LIMIT 1")
        await db.write("UPDATE t SET v = v || '!'")
        await db.take("v")
    reason = await audited(db)
    assert "no trigger firing" in reason if is_missed else not reason
    if is_missed:
        await accept_gap(stream, db.ours)
    await as_replica(db, "UPDATE t SET v = v")
    assert not await audited(db)


@pytest.mark.slow
@pytest.mark.parametrize("is_missed", [False, True])
@pytest.mark.parametrize("earlier", ["RENAME n TO m", "ADD x INTEGER", "DROP n"])
async def test_a_dropped_key_hides_no_swap(db, earlier, is_missed):
    await separate_roles(db, *KEYLESS, "ALTER TABLE t ADD k SERIAL PRIMARY KEY")
    await db.stream()
    await db.write(f"ALTER TABLE t {earlier}")
    assert not await audited(db)
    await as_replica(db, f"UPDATE t SET v = {SWAPPED if is_missed else 'v'}")
    await db.write("ALTER TABLE t DROP k")
    reason = await audited(db)
    assert "no trigger firing" in reason if is_missed else not reason


@pytest.mark.slow
@pytest.mark.parametrize(
    ("dropped", "reason"),
    [("n", "no trigger firing"), ("x1499, DROP n", "nothing else tells its rows apart")],
)
async def test_the_widest_table_is_compared_after_a_drop(db, dropped, reason):
    columns = ", ".join(f"ADD x{n} BOOLEAN" for n in range(1500))
    await separate_roles(db, *KEYLESS, f"ALTER TABLE t {columns}")
    await db.stream()
    await as_replica(db, f"UPDATE t SET v = {SWAPPED}")
    await db.write(f"ALTER TABLE t DROP {dropped}")
    assert reason in await audited(db)


@pytest.mark.slow
@pytest.mark.parametrize("is_missed", [False, True])
@pytest.mark.parametrize("is_rewrite", [False, True])
@pytest.mark.parametrize(
    ("extra", "dropped", "key"),
    [(3, 3, ""), (4, 3, ""), (7, 2, ""), (30, 1, ""), (30, 1, ", PRIMARY KEY (a, b, x0)")],
)
async def test_a_drop_hides_no_change_that_keeps_the_values_of_each_pair_of_columns(
    db, extra, dropped, key, is_rewrite, is_missed
):
    others = "".join(f", x{n} INTEGER DEFAULT 0" for n in range(extra))
    await separate_roles(
        db,
        f"CREATE TABLE t (a INTEGER, b INTEGER, c INTEGER{others}{key})",
        "INSERT INTO t VALUES (0, 0, 0), (0, 1, 1), (1, 0, 1), (1, 1, 0)",
    )
    await db.stream()
    value = "1 - c" if is_missed else "c"
    if is_rewrite:
        await db.write(f"ALTER TABLE t ALTER c TYPE INTEGER USING 0 + {value}")
    else:
        await as_replica(db, f"UPDATE t SET c = {value}")
    drops = ", ".join(f"DROP x{n}" for n in range(dropped))
    await db.write("ALTER TABLE t RENAME c TO z", f"ALTER TABLE t {drops}")
    reason = await audited(db)
    cause = "changed values may be missing$" if is_rewrite else "no trigger firing"
    assert re.search(cause, reason) if is_missed else not reason


@pytest.mark.slow
@pytest.mark.parametrize("dropped", ["id", "n"])
@pytest.mark.parametrize("statistics", ["current", "late"])
async def test_more_drops_than_the_sums_outlast_hide_no_swap(db, monkeypatch, dropped, statistics):
    others = [f"x{n}" for n in range(7)]
    await separate_roles(db, *KEYLESS, f"ALTER TABLE t ADD {' INT, ADD '.join(others)} INT")
    stream = await db.stream()
    entry = await entry_of(db)
    [(hint,)] = await db.ours.fetch(scans._hint(entry.capture, entry.layout))
    await as_replica(db, f"UPDATE t SET v = {SWAPPED}")
    await db.write(f"ALTER TABLE t DROP {', DROP '.join([dropped, *others])}")
    if statistics == "late":
        with monkeypatch.context() as patch:
            patch.setattr(scans, "_hint", lambda *_: f"SELECT '{hint}'")
            assert not await audited(db)
    assert "nothing else tells its rows apart" in await audited(db)
    await accept_gap(stream, db.ours)
    await as_replica(db, "UPDATE t SET v = v")
    assert not await audited(db)


@pytest.mark.slow
@pytest.mark.parametrize("has_ids", [False, True])
async def test_with_no_key_a_dropped_column_alone_is_no_cause_for_doubt(db, has_ids):
    await separate_roles(db, *KEYLESS)
    await db.stream()
    await db.write(f"UPDATE t SET id = {2 if has_ids else 1} WHERE v = 'b'")
    await db.write("INSERT INTO t SELECT * FROM t", "ALTER TABLE t DROP n", "VACUUM FULL t")
    for may_fail in (has_ids, has_ids, True):
        if may_fail:
            await cause_an_audit(db)
        assert not await audited(db)


@pytest.mark.slow
async def test_a_drop_hides_no_swap_in_a_new_column(db):
    await separate_roles(db, *KEYLESS)
    await db.stream()
    await db.write("ALTER TABLE t ADD x TEXT, DROP n")
    await look(db, audit=False)
    await db.write("UPDATE t SET x = v")
    await as_replica(db, f"UPDATE t SET x = {SWAPPED}")
    assert "no trigger firing" in await audited(db)


@pytest.mark.slow
@pytest.mark.parametrize("extra", [0, 9])
@pytest.mark.parametrize("dropped", ["id", "n"])
@pytest.mark.parametrize("key", ["", "ADD PRIMARY KEY (id, n), ALTER n SET DEFAULT 0,"])
@pytest.mark.parametrize("is_ours", [False, True])
async def test_what_looks_like_an_unrecorded_write_stops_it_only_if_no_sums_outlast_a_drop(
    db, is_ours, key, dropped, extra
):
    others = [f"x{n}" for n in range(extra + 1)]
    added = f"ALTER TABLE t {key} {', '.join(f'ADD {each} INTEGER' for each in others)}"
    script = (*KEYLESS, "UPDATE t SET n = ascii(v)", added)
    await (db.write(*script) if is_ours else separate_roles(db, *script))
    await db.stream()
    await cause_an_audit(db)
    await db.write(
        f"ALTER TABLE t {', '.join(f'DROP {each}' for each in [dropped, *others])}",
        "ALTER TABLE t RENAME w TO z",
        "ALTER TABLE t ADD y FLOAT8 DEFAULT random()",
    )
    if key or extra:
        assert "nothing else tells its rows apart" in await audited(db)
        await accept_gap(db.streams["s"], db.ours)
    assert not await audited(db)
    await db.write("TRUNCATE t")
    assert not await audited(db)


@pytest.mark.slow
@pytest.mark.parametrize("has_ids", [False, True])
@pytest.mark.parametrize("is_wide", [False, True])
async def test_a_retyped_column_beside_dropped_ones_needs_a_sum_or_rows_that_can_be_told_apart(
    db, has_ids, is_wide
):
    await db.write(*KEYLESS, f"UPDATE t SET id = {2 if has_ids else 1} WHERE v = 'b'")
    await db.write(*(f"ALTER TABLE t ADD x{n} INTEGER" for n in range(7 if is_wide else 6)))
    await db.stream()
    await db.write("ALTER TABLE t DROP n, DROP x0, ALTER id TYPE BIGINT")
    reason = await audited(db)
    assert "nothing else tells its rows apart" in reason if is_wide and not has_ids else not reason


@pytest.mark.slow
@pytest.mark.parametrize(
    ("column", "retyping"),
    [("v", "TYPE TEXT USING 'a'"), ("x", "TYPE INTEGER USING 0 - length(v)")],
)
async def test_before_a_columns_first_audit_a_rename_hides_no_rewrite(
    db, monkeypatch, column, retyping
):
    await db.write(*TABLE)
    if column == "v":
        monkeypatch.setattr(scans, "_SUMMED_AT_ONCE_BYTES", 0)
    await db.stream()
    await db.write("ALTER TABLE t ADD x INTEGER GENERATED ALWAYS AS IDENTITY")
    await db.take("id")
    await db.write(
        f"ALTER TABLE t RENAME {column} TO z",
        f"ALTER TABLE t ADD y FLOAT8 DEFAULT random(), ALTER z {retyping}",
    )
    assert 'rewrote column "z"' in await audited(db)


async def test_initial_rows_cause_no_second_scan(db, monkeypatch):
    await separate_roles(db, *KEYLESS)
    await db.stream(show_initial_rows=True)
    monkeypatch.delattr(scans, "_measure")
    await db.ours.execute("SELECT pg_stat_force_next_flush()")
    assert not await audited(db)


@pytest.mark.slow
@pytest.mark.parametrize("change", ["ADD x INTEGER", "DROP n"])
async def test_with_no_key_a_change_of_columns_hides_no_swap_by_a_rewrite(db, change):
    await db.write(*KEYLESS)
    await db.stream()
    await db.write(f"ALTER TABLE t {change}, ALTER v TYPE TEXT USING {SWAPPED}")
    assert 'rewrote column "v"' in await audited(db)


@pytest.mark.slow
async def test_columns_that_come_back_to_what_they_were_are_not_taken_for_a_change(db):
    await separate_roles(db, *TABLE)
    await db.stream()
    for changes in [("ALTER v TYPE VARCHAR", "ALTER v TYPE TEXT"), ("ADD x INTEGER", "DROP x")]:
        for change in changes:
            await db.write(f"ALTER TABLE t {change}", "UPDATE t SET v = v || '!'")
            await db.take("id")
        assert not await audited(db), changes


@pytest.mark.parametrize(("kind", "value"), [("MONEY", "'2'"), ("REGCLASS[]", "'{t}'")])
async def test_money_and_oid_aliases_are_compared(db, kind, value):
    await separate_roles(db, *TABLE, f"ALTER TABLE t ADD x {kind}")
    await db.stream()
    await db.write(f"UPDATE t SET x = {value} WHERE id = 1")
    await db.take("id")
    await db.write("ALTER TABLE t RENAME TO u")
    await look(db)
    await as_replica(db, "UPDATE u SET x = x")
    assert not await audited(db)
    await as_replica(db, "UPDATE u SET x = NULL")
    assert "no trigger firing" in await audited(db)


@pytest.mark.parametrize(("kind", "value"), [("pair", "(1, 'a')"), ("pair[]", """'{"(1,a)"}'""")])
async def test_composites_are_compared_though_their_type_grows(db, kind, value):
    pair = "CREATE TYPE pair AS (a INTEGER, b TEXT)"
    await separate_roles(db, *TABLE, pair, f"ALTER TABLE t ADD x {kind}")
    await db.stream()
    await db.write(f"UPDATE t SET x = {value} WHERE id = 1")
    await db.take("id")
    await db.write(
        "ALTER TYPE pair ADD ATTRIBUTE c TEXT", "ALTER TYPE pair RENAME ATTRIBUTE a TO z"
    )
    await as_replica(db, "UPDATE t SET x = x")
    assert not await audited(db)
    await as_replica(db, "UPDATE t SET x = NULL")
    assert "no trigger firing" in await audited(db)


async def test_it_is_stale_if_row_level_security_prevents_an_audit(db):
    await separate_roles(db, *TABLE, "SELECT pg_stat_force_next_flush()")
    stream = await db.stream()
    await db.write("ALTER TABLE t ENABLE ROW LEVEL SECURITY", "DELETE FROM t WHERE id = 1")
    assert not await audited(db)
    await as_replica(db, "DELETE FROM t")
    assert "cannot be audited" in await audited(db)
    await accept_gap(stream, db.ours)
    reason = await audited(db)
    assert "row-level security" in reason
    await db.write(reason.partition("run: ")[2])
    await accept_gap(stream, db.ours)
    assert not await audited(db)


@pytest.fixture
async def endless(db, monkeypatch):
    """A scan of table t takes minutes from when the function that this gives is called."""
    await separate_roles(db, *TABLE, "INSERT INTO t SELECT generate_series(4, 9999)")
    real = scans.giving_way
    return lambda: monkeypatch.setattr(
        scans, "giving_way", lambda *a: f"{real(*a)} AND pg_sleep(0.01) IS NOT NULL"
    )


async def scanning(db, warehouse):
    """Start an audit on a connection of its own, and give its task once it reads the table."""

    async def audit():
        async with warehouse.connect() as connection:
            entry = await entry_of(db)
            capture = type(entry.capture)(connection, entry.capture.id)
            await scans.check(capture, entry.layout, next(_days))

    await cause_an_audit(db)
    await db.write("SELECT pg_stat_force_next_flush(); RESET ROLE")
    task = asyncio.ensure_future(audit())
    asleep = "wait_event = 'PgSleep' AND datname = current_database()"
    await eventually(lambda: db.app.fetch(f"SELECT 1 FROM pg_stat_activity WHERE {asleep}"))
    return task


@pytest.mark.parametrize("limit", ["ours", "the role's"])
async def test_it_is_stale_from_the_start_if_an_audit_takes_too_long(
    db, endless, monkeypatch, limit
):
    endless()
    if limit == "ours":
        monkeypatch.setattr(scans, "_MOST_SECONDS", 0.2)
    else:
        await db.ours.execute("SET statement_timeout = 500")
    stream = await db.stream()
    assert "cannot be audited" in await staleness(db)
    await uninstall(stream, db.ours)
    assert any("cannot be audited" in each for each in (await install(stream, db.ours)).warnings)


@pytest.mark.slow
async def test_it_is_stale_if_audits_keep_giving_way(db, warehouse, endless, monkeypatch):
    await db.stream()
    endless()
    monkeypatch.setattr(scans, "_BRIEF_SECONDS", 0)
    for attempt in range(2):
        task = await scanning(db, warehouse)
        await db.write("BEGIN; LOCK t; COMMIT")
        await task
        [(wasted,)] = await db.app.fetch(
            f"SELECT max(wasted) FROM {(await entry_of(db)).capture.own('tally')}"
        )
        assert wasted > 0, attempt
    monkeypatch.setattr(scans, "_MOST_SECONDS", wasted)
    assert "cannot be audited" in await audited(db)


@pytest.mark.slow
async def test_a_stream_can_be_dropped_during_an_audit(db, warehouse, endless):
    stream = await db.stream()
    endless()
    task = await scanning(db, warehouse)
    await uninstall(stream, db.ours)
    await task
    assert not await db.app.fetch("SELECT 1 FROM headrace.streams")


async def test_a_long_audit_holds_up_no_other_streams_upkeep(serve, connection, monkeypatch):
    began = asyncio.Event()

    async def is_due(*args):
        return True

    async def check(*args):
        began.set()
        await asyncio.Event().wait()

    monkeypatch.setattr(upkeep, "ROUND_SECONDS", 0.01)
    monkeypatch.setattr(upkeep, "_REST_FACTOR", 0)
    service = await serve()
    await service.sql("CREATE TABLE t (id INTEGER); CREATE STREAM s ON TABLE t")
    monkeypatch.setattr(scans, "is_due", is_due)
    monkeypatch.setattr(scans, "check", check)
    monkeypatch.setattr(scans, "start", is_due)  # or CREATE STREAM would wait for it
    await service.sql("CREATE STREAM other ON TABLE t")
    await began.wait()
    await connection.execute("ALTER TABLE t ADD x INTEGER")
    followed = "SELECT 1 FROM pg_attribute WHERE attrelid = 'other'::regclass AND attname = 'x'"
    await eventually(lambda: connection.fetch(followed))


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


@pytest.mark.parametrize("table", [TABLE, KEYLESS])
async def test_recorded_writes_cause_no_scan(db, monkeypatch, table):
    await separate_roles(db, *table, "SELECT pg_stat_force_next_flush()")
    await db.stream()
    monkeypatch.delattr(scans, "_measure")
    await db.write(
        "INSERT INTO t VALUES (4, 'd'); UPDATE t SET v = 'x'; DELETE FROM t WHERE id = 1"
    )
    await db.take("id")
    assert not await audited(db)
    await db.write("ALTER TABLE t ADD x INTEGER")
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
@pytest.mark.parametrize(("seed", "keyed"), [(0, True), (1, True), (2, False), (3, False)])
async def test_writes_and_changes_of_columns_never_make_it_stale(db, seed, keyed):
    async def audit(churn):
        await cause_an_audit(db)
        assert not await audited(db)

    churn = Churn(db, seed, keyed=keyed, has_id_first=keyed)
    await separate_roles(db, f"CREATE TABLE t {churn.definition()}")
    await churn.run([*DML, *COLUMNS, truncate, vacuum_full, audit, audit], 40, create=["SELECT"])
