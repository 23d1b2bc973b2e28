"""On PostgreSQL, what no trigger reports is captured all the same, or makes the stream stale."""

import re

import pytest

from engine.commands.system.check import check
from engine.config.load import load_config
from engine.executors.postgres.connection import PostgresConnection
from engine.model.errors import HeadraceError
from engine.model.names import Name
from engine.streams.lifecycle import accept_gap, install, uninstall
from engine.streams.starting import Start
from tests.executors.postgres.capture.cases import HIGH, PARTITIONED, separate_roles, staleness
from tests.support.marks import on_postgres
from tests.support.postgres import running_postgres
from tests.support.process import config_text
from tests.support.service import eventually
from tests.support.streams import Database

pytestmark = on_postgres

CHANGE = "id, v, metadata$action"
LOOSE_TABLE = "CREATE TABLE high (id INTEGER NOT NULL, v TEXT)"


async def each_goes_stale(db, cases):
    for reason, *statements in cases:
        await db.write(*statements)
        assert reason in await staleness(db), statements
        await accept_gap(db.streams["s"], db.ours)
        assert not await staleness(db), statements


@pytest.mark.parametrize("looked_between", [False, True])
async def test_a_stream_moves_to_the_table_that_takes_the_name(stocked, looked_between):
    db = stocked
    await db.stream()
    await db.write("INSERT INTO t VALUES (4, 'd')", "ALTER TABLE t RENAME TO t_old")
    if looked_between:
        assert not await staleness(db)
    await db.write("CREATE TABLE t_new (v TEXT, id INTEGER)", "ALTER TABLE t_new RENAME TO t")
    assert "another table has taken the name" in await staleness(db)
    await db.write("INSERT INTO t VALUES ('e', 5)", "INSERT INTO t_old VALUES (6, 'f')")
    assert await db.take("id, v") == [(4, "d"), (5, "e")]
    await accept_gap(db.streams["s"], db.ours)
    assert not await staleness(db)


@pytest.mark.slow
async def test_it_moves_at_once_if_the_swap_is_made_through_headrace(stocked):
    db = stocked
    await db.stream()
    await db.write("CREATE TABLE t_new (LIKE t)")
    await db.through_headrace("ALTER TABLE t RENAME TO t_old")
    await db.through_headrace("ALTER TABLE t_new RENAME TO t")
    await db.write("INSERT INTO t VALUES (5, 'e')")
    assert await db.peek("id") == [(5,)]


@pytest.mark.slow
async def test_what_bypasses_the_triggers_makes_the_stream_stale(stocked):
    db = stocked
    await db.write("CREATE TYPE mood AS ENUM ('ok'); ALTER TABLE t ADD m mood DEFAULT 'ok'")
    await db.stream()
    await each_goes_stale(
        db,
        [
            ("disabled", "ALTER TABLE t DISABLE TRIGGER ALL", "ALTER TABLE t ENABLE TRIGGER ALL"),
            ('rewrote column "v"', "ALTER TABLE t ALTER v TYPE TEXT USING upper(v)"),
            ('rewrote column "id"', "ALTER TABLE t ALTER id TYPE BIGINT USING id * 100"),
            (
                'rewrote column "w"',
                "ALTER TABLE t ALTER v TYPE TEXT USING lower(v)",
                "ALTER TABLE t RENAME v TO w",
            ),
            ("enum was renamed", "ALTER TYPE mood RENAME VALUE 'ok' TO 'fine'"),
            (
                "became a partition",
                "CREATE TABLE parent (LIKE t) PARTITION BY RANGE (id)",
                "ALTER TABLE parent ATTACH PARTITION t DEFAULT",
                "DELETE FROM parent",
                "ALTER TABLE parent DETACH PARTITION t",
            ),
            ("became a partition", "ALTER TABLE parent ATTACH PARTITION t DEFAULT"),
        ],
    )


@pytest.mark.slow
async def test_what_changes_no_row_leaves_the_stream_healthy(stocked):
    db = stocked
    await db.write("ALTER TABLE t ADD note VARCHAR(3)")
    await db.stream()
    for statements in [
        ("ALTER TABLE t ALTER note TYPE VARCHAR(30)",),
        ("ALTER TABLE t ALTER v SET NOT NULL", "CLUSTER t USING t_pkey"),
        ("ALTER TABLE t ADD w INTEGER DEFAULT 7", "VACUUM FULL t"),
        ("ALTER TABLE t ADD x INTEGER DEFAULT 7",),
        ("ALTER TABLE t RENAME v TO u; ALTER TABLE t ADD y FLOAT DEFAULT random()",),
        ("ALTER TABLE t RENAME u TO v", "TRUNCATE t; INSERT INTO t VALUES (1, 'a')"),
        ("VACUUM (FULL, FREEZE) pg_trigger, pg_attribute, pg_class", "GRANT SELECT ON t TO PUBLIC"),
    ]:
        await db.write(*statements)
        assert not await staleness(db), statements


@pytest.mark.slow
async def test_rows_that_come_or_go_with_a_partition_make_the_stream_stale(db):
    await db.write(*PARTITIONED)
    await db.stream()
    attach = f"ALTER TABLE t ATTACH PARTITION high {HIGH}"
    detach = "ALTER TABLE t DETACH PARTITION high"
    create = f"CREATE TABLE high PARTITION OF t {HIGH}"
    insert = "INSERT INTO high VALUES (11, 'k')"
    await each_goes_stale(
        db,
        [
            ("attached with rows", LOOSE_TABLE, insert, attach),
            ("attached again", detach, "DELETE FROM high", attach),
            ("disabled", *(f"ALTER TABLE high {x} TRIGGER ALL" for x in ("DISABLE", "ENABLE"))),
            ("detached or dropped", insert, f"{detach} CONCURRENTLY"),
            ("came and went", attach, "UPDATE t SET v = 'K'", detach),
            ("came and went", "DROP TABLE high", create, insert, "DROP TABLE high"),
            ("or truncated", create, insert, "TRUNCATE high"),
            ("detached or dropped", "DROP TABLE high"),
        ],
    )


@pytest.mark.slow
async def test_partitions_that_start_empty_are_captured_at_any_depth(db):
    await db.write(*PARTITIONED)
    await db.stream()
    await db.stream("inserts", mode="append_only")
    await db.write(
        f"{LOOSE_TABLE} PARTITION BY HASH (id)",
        "CREATE TABLE deep PARTITION OF high FOR VALUES WITH (MODULUS 1, REMAINDER 0)",
        f"ALTER TABLE t ATTACH PARTITION high {HIGH}",
        "CREATE TABLE rest PARTITION OF t DEFAULT",
        "INSERT INTO t VALUES (11, 'k'), (12, 'l'), (99, 'z')",
        "UPDATE t SET id = 98 WHERE id = 12",
    )
    assert not await staleness(db)
    assert await db.take("id") == [(11,), (98,), (99,)]
    await db.write("TRUNCATE high", "TRUNCATE rest")
    assert await db.take("id, metadata$action") == [(n, "DELETE") for n in (11, 98, 99)]
    assert not await staleness(db)
    await db.write("DROP TABLE low")
    assert not await staleness(db, "inserts")


@pytest.mark.slow
async def test_a_foreign_partition_is_refused(db):
    await db.write(
        "CREATE TABLE t (id INTEGER) PARTITION BY RANGE (id)",
        "CREATE FOREIGN DATA WRAPPER none; CREATE SERVER nowhere FOREIGN DATA WRAPPER none",
    )
    await db.stream()
    await db.write(f"CREATE FOREIGN TABLE far PARTITION OF t {HIGH} SERVER nowhere")
    assert "foreign table" in await staleness(db)
    with pytest.raises(HeadraceError, match="foreign table"):
        await db.stream("other")


@pytest.mark.slow
@pytest.mark.parametrize("consumed_meanwhile", [False, True])
async def test_a_truncate_in_a_snapshot_is_stale_only_if_it_missed_rows(
    stocked, consumed_meanwhile
):
    db = stocked
    await db.stream()
    for missed in (False, True):
        await db.write(
            "INSERT INTO t VALUES (4, 'd')", "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT"
        )
        if missed:
            await db.ours.execute("INSERT INTO t VALUES (5, 'e')")
        if consumed_meanwhile:
            await db.take("id")
        await db.write("TRUNCATE t", "COMMIT", "INSERT INTO t VALUES (1, 'z')")
        await db.take("id")
        assert ("snapshot did not show" in await staleness(db)) is missed


async def test_a_replicas_writes_are_captured_on_a_table_that_we_own(db):
    await db.write(*PARTITIONED)
    await db.stream()
    await db.write(
        f"CREATE TABLE high PARTITION OF t {HIGH}",
        "SET session_replication_role = replica",
        "INSERT INTO t VALUES (11, 'k')",
        "TRUNCATE low",
    )
    assert await db.take("id") == [(1,), (11,), (2,), (3,)]
    assert not await staleness(db)


@pytest.mark.slow
async def test_elsewhere_the_owner_is_given_the_statement(db):
    await separate_roles(db, "CREATE TABLE t (id INTEGER PRIMARY KEY, v TEXT)")
    stream = await db.stream()
    [warning] = (await install(stream, db.ours, keep=False)).warnings
    await db.write(warning.partition("runs: ")[2])
    assert not await staleness(db)
    await db.write(
        "ALTER TABLE t ADD w INTEGER",
        "RESET ROLE; SET session_replication_role = replica",
        "INSERT INTO t VALUES (1, 'a')",
    )
    assert await db.take("id") == [(1,)]
    assert not (await install(stream, db.ours, keep=False)).warnings


async def test_rows_that_our_role_cannot_see_are_refused_with_the_grant(db):
    await separate_roles(
        db,
        "CREATE TABLE t (id INTEGER PRIMARY KEY, v TEXT); INSERT INTO t VALUES (1, 'a')",
        "ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY few ON t USING (id > 1)",
    )
    with pytest.raises(HeadraceError, match="row-level security") as refused:
        await db.stream(show_initial_rows=True)
    await db.write(re.search(r"CREATE POLICY .*\(true\)", refused.value.message)[0])
    await db.stream(show_initial_rows=True)
    assert await db.take(CHANGE) == [(1, "a", "INSERT")]
    await db.write("TRUNCATE t")
    assert await db.take(CHANGE) == [(1, "a", "DELETE")]
    await db.write("CREATE POLICY fewer ON t AS RESTRICTIVE USING (id > 1)", "TRUNCATE t")
    assert "could not read all of its rows" in await staleness(db)


async def test_a_generated_column_has_its_value(db):
    [(version,)] = await db.app.fetch("SHOW server_version_num")
    virtual = int(version) >= 180000
    kind = "VIRTUAL" if virtual else "STORED"
    await db.write(
        "CREATE TABLE t (id INTEGER PRIMARY KEY, loop INTEGER,"
        f" total INTEGER GENERATED ALWAYS AS (12 / loop) {kind})",
        "INSERT INTO t VALUES (1, 1)",
    )
    stream = await db.stream(start=Start(version=1))
    await db.write(
        "INSERT INTO t VALUES (2, 2)",
        "ALTER TABLE t RENAME loop TO qty",
        f"ALTER TABLE t ADD twice INTEGER GENERATED ALWAYS AS (qty * 2) {kind}",
        "INSERT INTO t VALUES (3, 3)",
    )
    assert await db.take("id, total, twice") == [(1, 12, 2), (2, 6, 4), (3, 4, 6)]
    if virtual:  # PostgreSQL accepts a row whose value cannot be computed
        await db.write("INSERT INTO t VALUES (4, 0)", "TRUNCATE t", "INSERT INTO t VALUES (5, 0)")
        assert await db.take("id, total") == [(1, 12), (2, 6), (3, 4), (5, None)]
    await db.write("DELETE FROM t", "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT")
    await db.ours.execute(f"ALTER TABLE t ADD late INTEGER GENERATED ALWAYS AS (-qty) {kind}")
    await db.write("INSERT INTO t VALUES (6, 6)", "COMMIT")
    assert (6, -6) in await db.take("id, late")
    assert not await staleness(db)
    if virtual:
        await db.write("DELETE FROM t", "ALTER TABLE t ALTER twice SET EXPRESSION AS (qty * 3)")
        assert 'rewrote column "twice"' in await staleness(db)
    await uninstall(stream, db.ours)
    assert not await db.app.fetch("SELECT FROM pg_proc WHERE proname LIKE 'stream\\_%'")


async def test_no_setting_of_a_writer_or_a_reader_changes_a_value(db):
    await db.write(
        "CREATE TABLE t (id INTEGER PRIMARY KEY, f FLOAT8, day DATE, span INTERVAL, c CHAR(3))",
        "INSERT INTO t VALUES (1, 0.3, '2024-03-04', '-1 day +2 hours', 'x')",
    )
    await db.stream()
    careless = (
        "SET extra_float_digits = -3; SET DateStyle = 'SQL, DMY'; SET IntervalStyle = sql_standard"
    )
    await db.write(careless, "UPDATE t SET f = 0.1::float8 + 0.2::float8")
    await db.write("ALTER TABLE t ADD w INTEGER", "UPDATE t SET c = c")
    columns = "f, day, extract(epoch FROM span)::int, c, metadata$action"
    before = await db.app.fetch(f"SELECT {columns} FROM s ORDER BY f")
    await db.ours.execute(careless.replace("DMY", "MDY"))
    assert await db.take(columns) == sorted(before, key=repr)
    [(day,)] = await db.app.fetch("SELECT day FROM t")
    assert before == [
        (f, day, -79200, "x  ", a) for f, a in ((0.3, "DELETE"), (0.1 + 0.2, "INSERT"))
    ]


@pytest.mark.slow
@pytest.mark.parametrize("key", ["PRIMARY KEY", ""])
async def test_waiting_rows_take_the_values_that_a_rewrite_gave_them(db, key):
    await db.write(f"CREATE TABLE t (id INTEGER {key}, v TEXT)")
    await db.stream()
    await db.write(
        "INSERT INTO t VALUES (1, 'a'), (2, 'b'), (3, 'c')",
        "SELECT" if key else "INSERT INTO t VALUES (1, 'a'), (2, 'b')",
        "ALTER TABLE t ADD n SERIAL",
        "DELETE FROM t WHERE n = 2",
        "ALTER TABLE t ADD r FLOAT DEFAULT random()",
        "UPDATE t SET v = 'C', r = 2 WHERE id = 3",
    )
    assert await db.take("id, v, n, r") == await db.peek("id, v, n, r", "t")
    assert not await staleness(db)


@pytest.mark.slow
async def test_a_stream_that_starts_from_a_stale_one_is_stale(stocked):
    db = stocked
    await db.stream()
    await db.write("ALTER TABLE t DISABLE TRIGGER ALL")
    await db.stream("copy", start=Start(stream=Name("s")))
    assert "disabled" in await staleness(db, "copy")


@pytest.fixture(scope="module")
def own_server():
    with running_postgres() as server:
        server.stop()
        settings = "wal_level = logical\nmax_prepared_transactions = 2\n"
        (server.folder / "data" / "postgresql.auto.conf").write_text(settings)
        server.start()
        yield server


@pytest.fixture
async def own_db(own_server, dialect):
    url = own_server.new_database()
    db = Database(await PostgresConnection.open(url), await PostgresConnection.open(url))
    db.url = url
    yield db
    await db.app.close()
    await db.ours.close()


@pytest.mark.slow
async def test_a_subscribed_table_is_refused_until_its_owner_has_acted(own_db, own_server):
    db, table = own_db, "CREATE TABLE t (id INTEGER PRIMARY KEY, v TEXT)"
    origin = await PostgresConnection.open(url := own_server.new_database())
    await origin.execute(f"{table}; CREATE PUBLICATION p FOR TABLE t")
    await origin.execute("SELECT pg_create_logical_replication_slot('feed', 'pgoutput')")
    await separate_roles(db, table)
    await db.stream("earlier")
    await db.write(
        "RESET ROLE",
        f"CREATE SUBSCRIPTION feed CONNECTION '{url}' PUBLICATION p"
        " WITH (create_slot = false, copy_data = false)",
    )
    assert "subscribed" in await staleness(db, "earlier")
    with pytest.raises(HeadraceError, match="logical replication") as refused:
        await db.stream()
    await db.write(re.search(r"ALTER TABLE .*;", refused.value.message)[0])
    await db.stream()
    await origin.execute("INSERT INTO t VALUES (1, 'a'), (2, 'b'); DELETE FROM t WHERE id = 1")
    await eventually(lambda: db.app.fetch("SELECT 1 FROM t"))
    assert await db.take(CHANGE) == [(2, "b", "INSERT")]
    assert not await staleness(db)
    await db.write("DROP SUBSCRIPTION feed")
    await origin.close()


@pytest.mark.slow
async def test_a_prepared_transaction_is_captured_and_holds_no_one_up(own_db):
    db = own_db
    await db.write("CREATE TABLE t (id INTEGER PRIMARY KEY, v TEXT)")
    await db.stream()
    await db.write(
        "ALTER TABLE t ADD w INTEGER",
        "BEGIN; INSERT INTO t VALUES (1, 'a', 10); PREPARE TRANSACTION 'one'",
        "INSERT INTO t VALUES (2, 'b', 20)",
    )
    assert await db.take("id, w") == [(2, 20)]
    await db.write("COMMIT PREPARED 'one'")
    assert await db.take("id, w") == [(1, 10)]


@pytest.mark.slow
async def test_a_crash_that_empties_an_unlogged_table_makes_the_stream_stale(own_db, own_server):
    db = own_db
    await db.write("CREATE UNLOGGED TABLE t (id INTEGER)")
    stream = await db.stream()
    await db.write("INSERT INTO t VALUES (1)")
    assert not await staleness(db)
    own_server.stop()
    own_server.start()
    db.ours = await PostgresConnection.open(db.url)
    assert "a crash" in await staleness(db)
    await accept_gap(stream, db.ours)
    assert not await staleness(db)


@pytest.mark.slow
async def test_check_says_what_a_stream_will_miss(db, address, tmp_path):
    ours = await separate_roles(db, *PARTITIONED)
    await db.stream()
    await db.write(
        f"CREATE TABLE high PARTITION OF t {HIGH}; ALTER TABLE t ENABLE ROW LEVEL SECURITY",
        f"RESET ROLE; ALTER ROLE {ours} LOGIN",
    )
    (tmp_path / "headrace.toml").write_text(config_text(address.replace("postgres@", f"{ours}@")))
    findings = [each async for each in check(load_config(tmp_path / "headrace.toml"))]
    hidden, replica, truncate = (each.message for each in findings if each.subject == "stream s")
    assert f"FOR SELECT TO {ours}" in hidden
    assert "ALTER TABLE public.t ENABLE ALWAYS TRIGGER" in replica
    assert truncate.endswith("TRIGGER on them: public.high")
