"""A record stays with its table, whatever another client does to that table's name or storage."""

import asyncio
import json

import pytest

from engine.language.lexer import Source, tokenize
from engine.loading import record_upkeep
from engine.model.errors import ConnectionLost, HeadraceError
from tests.support.loading import ids, run_sql, table
from tests.support.marks import on_sqlite

pytestmark = pytest.mark.slow

COLUMNS = "id INTEGER, name TEXT"
SWAP = "ALTER TABLE t RENAME TO x; ALTER TABLE u RENAME TO t; ALTER TABLE x RENAME TO u"
REMAKE = f"DROP TABLE t; CREATE TABLE t ({COLUMNS})"
CONFIRM = "ALTER TABLE t RENAME TO t"

_MYSQL = [("mysql", True), ("mysql", False)]
mysql_logins = pytest.mark.parametrize(("dialect", "has_process"), _MYSQL)
any_login = pytest.mark.parametrize(
    ("dialect", "has_process"), [("sqlite", True), ("postgresql", True), *_MYSQL]
)


@pytest.fixture(autouse=True)
def has_process():
    return True


@pytest.fixture
def address(address, has_process, request):
    if has_process:
        return address
    name, server = address.rpartition("/")[2], request.getfixturevalue("mariadb")
    server.sql(f"CREATE USER {name}@'127.0.0.1'; GRANT ALL ON {name}.* TO {name}@'127.0.0.1'")
    return server.url(name, name)


async def a_while_later(inbox):
    """MySQL keeps a table's time of creation in seconds, so put the recorded ones a minute back."""
    connection, tables = inbox.connection, "_headrace_loaded_tables"
    if connection.dialect == "mysql":
        for target, text in await connection.fetch(f"SELECT target, table_id FROM {tables}"):
            stored = json.loads(text)
            stored |= {"created": stored["created"] - 60, "is_early": False}
            change = f"UPDATE {tables} SET table_id = $1 WHERE target = $2"
            await connection.execute(change, json.dumps(stored), target)


async def two_tables(inbox, first="b"):
    """`t` has a.csv, and `u` has the files that start with `first`."""
    await inbox.load(COLUMNS, table(1))
    await elsewhere(inbox, f"CREATE TABLE u ({COLUMNS})")
    inbox.drop("b.csv", table(2))
    await inbox.copy(sql=f"COPY INTO u FROM @inbox/{first}")


async def both_have_each_file_once(inbox):
    for name in "tu":
        await inbox.copy(sql=f"COPY INTO {name} FROM @inbox")
        assert await inbox.rows(f"SELECT id FROM {name} ORDER BY 1") == [(1,), (2,)]


async def elsewhere(inbox, script):
    for sql in script.split("; "):
        await inbox.connection.execute(sql)


@any_login
async def test_the_record_follows_a_table_that_another_client_renames(inbox):
    await inbox.load("id INTEGER, name TEXT", table(1))
    await elsewhere(inbox, "ALTER TABLE t RENAME TO u; CREATE TABLE v (id INTEGER, name TEXT)")
    assert len(await inbox.copy(sql="COPY INTO v FROM @inbox")) == 1
    assert await inbox.copy(sql="COPY INTO u FROM @inbox") == []
    assert "was renamed" in inbox.result.notices[0]


@any_login
async def test_the_record_stays_with_a_copy_that_takes_the_tables_name(inbox):
    await inbox.load("id INTEGER, name TEXT", table(1))
    await elsewhere(
        inbox, "CREATE TABLE u AS SELECT * FROM t; DROP TABLE t; ALTER TABLE u RENAME TO t"
    )
    assert await inbox.copy() == []
    await elsewhere(inbox, "DELETE FROM t")
    assert await inbox.copy() == []
    assert "is empty. To load its files again, TRUNCATE" in inbox.result.notices[0]


@any_login
async def test_tables_that_are_swapped_have_each_file_once(inbox):
    await two_tables(inbox)
    await a_while_later(inbox)
    await elsewhere(inbox, SWAP)
    await both_have_each_file_once(inbox)


@any_login
async def test_a_table_that_gives_its_name_to_one_with_no_record_keeps_its_files(inbox):
    await inbox.load(COLUMNS, table(1))
    await a_while_later(inbox)
    await elsewhere(inbox, f"CREATE TABLE u ({COLUMNS}); INSERT INTO u VALUES (1, 'y'); {SWAP}")
    inbox.drop("b.csv", table(2))
    await both_have_each_file_once(inbox)


@any_login
async def test_a_swap_of_tables_that_start_alike_is_followed_or_refused(inbox, has_process):
    await two_tables(inbox, first="")
    await a_while_later(inbox)
    await elsewhere(inbox, SWAP)
    if not has_process:
        with pytest.raises(HeadraceError, match='may be the one that was loaded as "u"'):
            await inbox.copy()
        await elsewhere(inbox, SWAP)
        await run_sql(inbox.connection, "RENAME TABLE t TO x, u TO t, x TO u")
    await both_have_each_file_once(inbox)


@any_login
@pytest.mark.parametrize("statement", ["TRUNCATE t", "ALTER TABLE t RENAME TO v"])
async def test_a_statement_changes_the_record_of_the_table_that_has_the_name(inbox, statement):
    await two_tables(inbox)
    await a_while_later(inbox)
    await elsewhere(inbox, SWAP)
    await run_sql(inbox.connection, statement)
    await run_sql(inbox.connection, f"CREATE TABLE IF NOT EXISTS t ({COLUMNS})")
    await both_have_each_file_once(inbox)


@any_login
async def test_a_new_table_leaves_the_record_to_the_one_that_had_its_name(inbox):
    await inbox.load(COLUMNS, table(1))
    inbox.drop("b.csv", table(2))
    await elsewhere(inbox, "ALTER TABLE t RENAME TO u")
    await run_sql(inbox.connection, f"CREATE TABLE t ({COLUMNS})")
    await both_have_each_file_once(inbox)


@any_login
async def test_a_table_that_is_made_anew_loads_its_files_or_is_refused(inbox, dialect):
    await inbox.load(COLUMNS, table(1))
    await a_while_later(inbox)
    await elsewhere(inbox, REMAKE)
    if dialect == "mysql":
        with pytest.raises(HeadraceError, match=r"made anew, or emptied and altered.*TRUNCATE"):
            await inbox.copy()
        await run_sql(inbox.connection, "TRUNCATE t")
    await inbox.copy()
    assert await ids(inbox) == [1]


@mysql_logins
async def test_a_staging_table_keeps_its_record_when_it_is_emptied_and_altered(inbox):
    await inbox.load(COLUMNS, table(1))
    await elsewhere(inbox, "DELETE FROM t")
    for statement in ("OPTIMIZE TABLE t", "CREATE INDEX i ON t (id)", "ALTER TABLE t FORCE"):
        await run_sql(inbox.connection, statement)
        assert await inbox.copy() == []
    await a_while_later(inbox)
    await elsewhere(inbox, "ALTER TABLE t FORCE")
    with pytest.raises(HeadraceError, match="To keep them as loaded, run ALTER TABLE"):
        await inbox.copy()
    await run_sql(inbox.connection, CONFIRM)
    assert await inbox.copy() == []


@mysql_logins
async def test_a_truncate_in_another_client_keeps_the_record_and_a_new_table_does_not(inbox):
    await inbox.create(COLUMNS)
    await asyncio.sleep(2)  # for the server's own clock
    inbox.drop("a.csv", table(1))
    await inbox.copy()
    await elsewhere(inbox, "TRUNCATE t")
    assert await inbox.copy() == []
    await elsewhere(inbox, REMAKE)
    with pytest.raises(HeadraceError, match="made anew"):
        await inbox.copy()


@any_login
async def test_rebuilds_that_keep_the_rows_keep_the_records(inbox, dialect):
    await two_tables(inbox)
    copy = "CREATE TABLE n AS SELECT * FROM t; DROP TABLE t; ALTER TABLE n RENAME TO t"
    rebuild = {"sqlite": "VACUUM", "postgresql": "VACUUM FULL t, u"}.get(
        dialect, "OPTIMIZE TABLE t, u"
    )
    for script in (rebuild, "ALTER TABLE t ADD c INTEGER; ALTER TABLE u ADD c INTEGER", copy):
        await a_while_later(inbox)
        await elsewhere(inbox, script)
        await both_have_each_file_once(inbox)


@on_sqlite
async def test_the_marker_is_in_the_way_of_no_statement(inbox):
    await inbox.load(COLUMNS, table(1))
    await elsewhere(inbox, "ALTER TABLE t DROP name; ALTER TABLE t RENAME id TO n")
    assert await inbox.connection.execute("UPDATE t SET n = 2") == 1
    assert await inbox.copy() == []


def keeping(inbox, sql, connection=None):
    return record_upkeep.keeping_record(list(tokenize(Source(sql))), connection or inbox.connection)


@mysql_logins
@pytest.mark.parametrize("has_run", [True, False])
@pytest.mark.parametrize(
    "sql", ["TRUNCATE t", "DROP TABLE t", "RENAME TABLE t TO x, u TO t, x TO u"]
)
async def test_a_session_may_be_lost_before_the_record_has_followed(inbox, sql, has_run):
    await two_tables(inbox)
    dying = await inbox.warehouse.open()
    with pytest.raises(ConnectionLost):  # noqa: PT012
        async with keeping(inbox, sql, dying):
            await dying.execute(sql if has_run else "DO 0")
            raise ConnectionLost("gone")
    await dying.close()
    await elsewhere(inbox, f"CREATE TABLE IF NOT EXISTS t ({COLUMNS})")
    await both_have_each_file_once(inbox)


@mysql_logins
async def test_no_load_comes_between_a_truncate_and_the_change_to_the_record(inbox):
    await inbox.load(COLUMNS, table(1))
    async with inbox.warehouse.connect() as other, keeping(inbox, "TRUNCATE t", other):
        await other.execute("TRUNCATE t")
        with pytest.raises(HeadraceError, match="is being emptied or renamed"):
            await inbox.copy()
    for _ in range(2):
        await inbox.copy()
    assert await ids(inbox) == [1]


@mysql_logins
async def test_a_truncate_that_fails_leaves_no_mark(inbox):
    await inbox.load(COLUMNS, table(1))
    with pytest.raises(HeadraceError):
        await run_sql(inbox.connection, "TRUNCATE t nonsense")
    await elsewhere(inbox, "DELETE FROM t")
    assert await inbox.copy() == []


@pytest.mark.parametrize("dialect", ["mysql"])
async def test_a_table_of_any_name_has_a_number(inbox):
    name = '"Écluse-1 泊"'
    await elsewhere(inbox, f"CREATE TABLE {name} (id INTEGER) PARTITION BY HASH (id) PARTITIONS 2")
    await inbox.copy(sql=f"COPY INTO {name} FROM @inbox")
    [(stored,)] = await inbox.rows("SELECT table_id FROM _headrace_loaded_tables")
    assert json.loads(stored)["number"]
