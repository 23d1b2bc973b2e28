"""What is particular to streams on MySQL. The shared tests of streams run there too."""

import asyncio

import pytest

from engine.model.errors import HeadraceError

pytestmark = pytest.mark.slow

CHANGES = "SELECT id, v, METADATA$ACTION FROM s"
TYPES = {
    "TINYINT(1)": ("1", "0"),
    "BIGINT UNSIGNED": ("18446744073709551615", "0"),
    "DECIMAL(65, 0)": ("9" * 65, "1"),
    "DECIMAL(6, 2)": ("1.5", "1.51"),
    "FLOAT": ("1.0000001", "1.0000002"),
    "DOUBLE": ("0.1", "0.30000000000000004"),
    "BIT(9)": ("256", "1"),
    "INTEGER(5) ZEROFILL": ("1", "2"),
    "FLOAT(7, 2)": ("1.1", "1.11"),
    "CHAR(3)": ("'a '", "'b'"),
    "YEAR": ("2024", "2025"),
    "DATE": ("'2024-02-29'", "'1000-01-01'"),
    "TIME(3)": ("'-100:00:00.5'", "'01:02:03'"),
    "DATETIME(6)": ("'2024-01-01 00:00:00.000001'", "'2024-01-01 00:00:00.000002'"),
    "TIMESTAMP NULL": ("'2024-01-01 10:00:00'", "NULL"),
    "VARCHAR(5) CHARACTER SET latin1": ("'é'", "'É'"),
    "VARCHAR(5)": ("'a'", "'a '"),
    "MEDIUMTEXT": ("concat(repeat('x', 70000), 'a')", "concat(repeat('x', 70000), 'b')"),
    "ENUM('a', 'it''s')": ("'a'", "'it''s'"),
    "SET('a', 'b')": ("'a,b'", "''"),
    "BINARY(2)": ("X'ff00'", "X'fe00'"),
    "BLOB": ("X'00'", "X''"),
    "JSON": ("'[1]'", "'[2]'"),
    "POINT": ("POINT(1, 2)", "POINT(2, 1)"),
}


@pytest.fixture
async def service(service):
    await service.sql(
        """CREATE TABLE t (id INTEGER PRIMARY KEY, v VARCHAR(3)); CREATE TABLE seen (id INTEGER);
        INSERT INTO t VALUES (1, 'a'); CREATE STREAM s ON TABLE t; INSERT INTO t VALUES (2, 'b')"""
    )
    return service


async def rows(service, sql=CHANGES):
    return sorted((tuple(row.values()) for row in await service.sql(sql)), key=repr)


async def test_the_least_change_to_a_value_of_any_type_shows_exactly(service, connection):
    names = [f"v{place}" for place in range(len(TYPES))]
    columns = ", ".join(f"{name} {kind}" for name, kind in zip(names, TYPES, strict=True))
    first = ", ".join(old for old, _ in TYPES.values())
    values = ", ".join(f"({place}, {first})" for place in range(len(TYPES)))
    await service.sql(
        f"""CREATE TABLE wide (id INTEGER PRIMARY KEY, {columns}); INSERT INTO wide VALUES {values};
        CREATE TABLE mirror LIKE wide; INSERT INTO mirror SELECT * FROM wide;
        CREATE TABLE flags (id TINYINT PRIMARY KEY); INSERT INTO flags VALUES (0), (1);
        CREATE STREAM w ON TABLE wide"""
    )
    for place, (_, new) in enumerate(TYPES.values()):
        await connection.run(f"UPDATE wide SET v{place} = {new} WHERE id = {place}")
    updates = "SELECT count(*) FROM w WHERE METADATA$ISUPDATE = 'TRUE'"
    assert await service.value(updates) == 2 * len(TYPES)
    await service.sql(
        f"""BEGIN; DELETE FROM mirror WHERE id IN (SELECT id FROM w);
        INSERT INTO mirror SELECT id, {", ".join(names)} FROM w WHERE METADATA$ACTION = 'INSERT';
        COMMIT"""
    )
    assert await rows(service, "SELECT * FROM mirror") == await rows(service, "SELECT * FROM wide")
    await service.sql(
        f"""CREATE STREAM whole ON TABLE wide VERSION AS OF 1; DELETE FROM mirror;
        INSERT INTO mirror SELECT id, {", ".join(names)} FROM whole"""
    )
    assert await rows(service, "SELECT * FROM mirror") == await rows(service, "SELECT * FROM wide")
    await service.sql(
        """ALTER TABLE wide ADD FOREIGN KEY (v0) REFERENCES flags (id) ON DELETE CASCADE;
        DELETE FROM flags"""
    )
    assert await service.value("SELECT count(*) FROM w") == len(TYPES)
    # The audit compares the images' values with the table's.
    assert set(await service.column("SHOW STREAMS", "stale")) == {False}


async def test_a_consumer_and_the_application_never_wait_for_each_other(
    service, warehouse, connection, gate
):
    await service.sql(
        f"""CREATE TABLE mirror (id INTEGER PRIMARY KEY, v TEXT); UPDATE t SET v = 'A' WHERE id = 1;
        CREATE TASK take AS BEGIN
          DELETE FROM mirror WHERE id IN (SELECT id FROM s);
          DELETE mirror FROM mirror JOIN s USING (id);
          UPDATE mirror, s SET mirror.v = s.v WHERE mirror.id = s.id;
          {gate.wait};
          INSERT INTO mirror SELECT id, v FROM s WHERE METADATA$ACTION = 'INSERT';
        END"""
    )
    async with warehouse.connect() as late, asyncio.timeout(10):
        await late.begin(first="INSERT INTO t VALUES (3, 'c')")
        await service.sql("EXECUTE TASK take")
        await gate.holds(1)
        await late.commit()
        await late.begin(first="DELETE FROM t WHERE id = 2")
        await gate.open()
        await service.runs("take")
        await late.commit()
    assert await rows(service, "SELECT * FROM mirror") == [(1, "A"), (2, "b")]
    assert await rows(service) == [(2, "b", "DELETE"), (3, "c", "INSERT")]


async def test_a_statement_that_writes_consumes_and_no_other_does(service):
    await service.sql("SELECT count(*) INTO @n FROM S; BEGIN; INSERT INTO seen SELECT S.id FROM S")
    for sql, why in [
        ("CREATE TABLE copy AS SELECT * FROM s", "Create the table first"),
        ("BEGIN; INSERT INTO seen SELECT id FROM s; CALL p()", "COMMIT first"),
        ("INSERT INTO t SELECT id, v FROM s", "Duplicate"),
    ]:
        with pytest.raises(HeadraceError, match=why):
            await service.sql(sql)
    assert await rows(service) == [(2, "b", "INSERT")]
    await service.sql("BEGIN; INSERT INTO seen SELECT id FROM s; CREATE TABLE u (n INT); ROLLBACK")
    assert await service.column("SELECT id FROM seen UNION ALL SELECT id FROM s") == [2]


async def test_a_consumer_may_write_to_the_streams_own_table(service):
    await service.sql("UPDATE t JOIN s USING (id) SET t.v = upper(s.v)")
    assert await rows(service) == [(2, "B", "INSERT"), (2, "b", "DELETE")]


async def test_a_row_that_ignore_leaves_alone_is_no_change(service):
    await service.sql(
        """CREATE TABLE child (id INTEGER UNIQUE, v INTEGER, FOREIGN KEY (v) REFERENCES t (id));
        INSERT INTO child VALUES (1, 1), (2, 1); CREATE STREAM c ON TABLE child;
        ALTER TABLE t ADD UNIQUE (v); UPDATE IGNORE t SET v = 'b' WHERE id = 1;
        DELETE IGNORE FROM t WHERE id = 1; INSERT IGNORE INTO t VALUES (1, 'z');
        UPDATE IGNORE child SET v = 9; UPDATE IGNORE child SET id = 2"""
    )
    assert await rows(service, f"{CHANGES} UNION ALL SELECT id, v, '' FROM c") == [
        (2, "b", "INSERT")
    ]


async def test_truncate_through_headrace_is_captured_unless_it_fails(service):
    await service.sql("CREATE TABLE child (id INTEGER, FOREIGN KEY (id) REFERENCES t (id))")
    with pytest.raises(HeadraceError, match="foreign key"):
        await service.sql("TRUNCATE t")
    assert await rows(service) == [(2, "b", "INSERT")]
    await service.sql("DROP TABLE child; TRUNCATE TABLE t")
    assert await rows(service) == [(1, "a", "DELETE")]
    assert await service.value("SHOW STREAMS", "stale") is False


async def test_truncate_in_another_client_makes_it_stale_until_resumed(service, connection):
    await connection.execute("TRUNCATE t")
    assert "TRUNCATE" in await service.value("SHOW STREAMS", "stale_reason")
    assert await service.value("ALTER STREAM s RESUME; SHOW STREAMS", "stale") is False


@pytest.mark.parametrize(
    ("change", "row", "query", "expected", "stale"),
    [
        (
            "MODIFY id BIGINT, MODIFY v TEXT",
            "5e9, 'long'",
            "id, v",
            [(2, "b"), (5 * 10**9, "long")],
            False,
        ),
        ("DROP v", "3", "id", [(2,), (3,)], False),
        ("RENAME COLUMN v TO w", "3, 'c'", "id, w", [(2, "b"), (3, "c")], True),
        ("MODIFY id VARCHAR(9)", "3, 'c'", "id", [("2",), ("3",)], False),
        ("MODIFY v VARBINARY(3)", "3, X'ff'", "v", [(b"\xff",), (b"b",)], True),
    ],
)
async def test_a_change_made_elsewhere_never_fails_a_write(
    service, connection, change, row, query, expected, stale
):
    await service.stop()
    await connection.execute(f"ALTER TABLE t {change}")
    await connection.execute(f"INSERT INTO t VALUES ({row})")
    await service.start()
    assert await rows(service, f"SELECT {query} FROM s") == expected
    assert await service.value("SHOW STREAMS", "stale") is stale


async def test_renames_are_followed(service, connection):
    await service.sql("ALTER TABLE t RENAME COLUMN v TO w; ALTER TABLE t CHANGE id k INTEGER")
    await connection.execute("RENAME TABLE t TO Moved")
    await connection.execute("UPDATE Moved SET k = 3 WHERE k = 2")
    await service.sql("CREATE TASK take AS INSERT INTO seen SELECT k FROM s WHERE w = 'b'")
    await service.sql("EXECUTE TASK take AWAIT; CREATE STREAM m ON TABLE Moved")
    assert await service.column("SELECT id FROM seen") == [3]
    assert set(await service.column("SHOW STREAMS", "stale")) == {False}


async def test_a_refused_stream_leaves_nothing_behind_and_loses_nothing(service, connection):
    await service.sql("CREATE TABLE flat (n INTEGER) ENGINE = MyISAM")
    tables = await connection.fetch("SHOW TABLES")
    for sql, why in [
        ("CREATE STREAM x ON TABLE flat", "Convert the table to InnoDB"),
        ("CREATE STREAM x ON TABLE s", "not an ordinary table"),
        ("CREATE STREAM seen ON TABLE t", "already called"),
        ("CREATE STREAM x ON TABLE t VERSION AS OF 9", "only at version 2"),
        ("CREATE OR REPLACE STREAM s ON TABLE seen VERSION AS OF 9", "only at version 1"),
    ]:
        with pytest.raises(HeadraceError, match=why):
            await service.sql(sql)
    assert await connection.fetch("SHOW TABLES") == tables
    await service.sql("INSERT INTO t VALUES (3, 'c')")
    assert await service.column("SELECT id FROM s ORDER BY id") == [2, 3]
    await service.sql("CREATE OR REPLACE STREAM s ON TABLE seen; INSERT INTO seen VALUES (7)")
    assert await service.column("DELETE FROM t; SELECT id FROM s") == [7]


async def test_a_table_in_another_database_and_its_cascades(service, connection):
    other = f"{connection.database}_other"
    await service.sql(
        f"""CREATE DATABASE {other}; CREATE TABLE {other}.o (id INTEGER,
          FOREIGN KEY (id) REFERENCES {connection.database}.t (id) ON DELETE CASCADE);
        CREATE STREAM far ON TABLE {other}.o"""
    )
    assert await service.column(f"INSERT INTO {other}.o VALUES (1); SELECT id FROM far") == [1]
    assert await service.column("DELETE FROM t WHERE id = 1; SELECT id FROM far") == []
    await service.sql(f"DROP STREAM far; INSERT INTO {other}.o VALUES (2); DELETE FROM t")


async def test_initial_rows_are_exact_while_the_application_writes(service, connection):
    async def write():
        key = 2
        while not created.done():
            await connection.execute(f"INSERT INTO t VALUES ({(key := key + 1)}, 'x')")
        return key

    created = asyncio.ensure_future(service.sql("CREATE STREAM whole ON TABLE t VERSION AS OF 1"))
    last = await write()
    await created
    assert await service.column("SELECT id FROM whole ORDER BY id") == list(range(1, last + 1))
