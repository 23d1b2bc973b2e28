"""A record stays with its table, whatever another client does to that table's name or storage."""

import asyncio
import json
import re
from contextlib import nullcontext

import pytest

from engine.language.syntax.lexer import Source, tokenize
from engine.loading.record.record import Unclear
from engine.loading.record.table_identity import OtherRows, record_of
from engine.model.errors import ConnectionLost, HeadraceError
from engine.model.names import TableName
from tests.support.loading import ids, run_sql, table
from tests.support.marks import everywhere, on_mysql, on_postgres, on_servers, on_sqlite
from tests.upgrade.dumps import dump, restore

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
        query = f"SELECT target, table_id FROM {tables} WHERE table_id <> ''"
        for target, text in await connection.fetch(query):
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
@pytest.mark.parametrize("is_confirmed", [False, True])
async def test_a_copy_that_has_a_record_with_no_files_takes_the_tables_record(inbox, is_confirmed):
    await inbox.load(COLUMNS, table(1))
    await a_while_later(inbox)
    await elsewhere(inbox, "CREATE TABLE u AS SELECT * FROM t")
    assert await inbox.copy(sql="COPY INTO u FROM @inbox PATTERN = 'none'") == []
    if is_confirmed:
        await run_sql(inbox.connection, "ALTER TABLE u RENAME TO u")
    await elsewhere(inbox, "DROP TABLE t; ALTER TABLE u RENAME TO t")
    assert await inbox.copy() == []


async def replace_by(inbox, select, keeps_old=False):
    await a_while_later(inbox)
    away = "ALTER TABLE t RENAME TO old" if keeps_old else "DROP TABLE t"
    await elsewhere(inbox, f"CREATE TABLE n AS {select}; {away}; ALTER TABLE n RENAME TO t")


@any_login
@pytest.mark.parametrize(
    ("way_out", "then"),
    [(CONFIRM, [7]), ("TRUNCATE t", [1]), ("COPY INTO t FROM @inbox FORCE = TRUE", [1, 7])],
)
async def test_a_replacement_with_other_rows_is_refused_until_told(inbox, way_out, then):
    await inbox.load(COLUMNS, table(1))
    await replace_by(inbox, "SELECT * FROM t", keeps_old=True)
    await elsewhere(inbox, "UPDATE t SET id = 7")
    for _ in range(2):
        with pytest.raises(HeadraceError, match=r"may lack some.*FORCE.*ALTER TABLE"):
            await inbox.copy()
    await (inbox.run(way_out) if "COPY" in way_out else run_sql(inbox.connection, way_out))
    await inbox.copy()
    assert await ids(inbox) == then
    assert await inbox.copy(sql="COPY INTO old FROM @inbox") == []


@any_login
async def test_a_copy_from_before_the_last_load_is_refused_under_any_name(inbox):
    await inbox.load("id INTEGER PRIMARY KEY, name TEXT", table(1, 2, 3, 4))
    inbox.drop("b.csv", table(5))
    await inbox.copy()
    await replace_by(inbox, "SELECT * FROM t WHERE id < 5")
    await run_sql(inbox.connection, "ALTER TABLE t RENAME TO v")
    with pytest.raises(HeadraceError, match="may lack some"):
        await inbox.copy(sql="COPY INTO v FROM @inbox")


KEYED = "id INTEGER PRIMARY KEY, name TEXT"
keys = pytest.mark.parametrize("columns", [COLUMNS, KEYED])
sizes = pytest.mark.parametrize("is_large", [False, True])


@pytest.fixture(autouse=True)
def is_large():
    return False


@pytest.fixture(autouse=True)
def _few_rows_make_a_large_table(is_large, monkeypatch):
    if is_large:
        monkeypatch.setattr("engine.loading.record.table_summary._MAX_COUNTED", 4)


async def load_each(inbox, *files, options=""):
    for numbers in files:
        inbox.drop(f"{numbers[0]}.csv", table(*numbers))
        await inbox.copy(options)


async def insert(inbox, *numbers):
    await elsewhere(inbox, "INSERT INTO t VALUES " + ", ".join(f"({n}, 'own')" for n in numbers))


async def is_refused(inbox):
    try:
        assert await inbox.copy() == []
    except OtherRows:
        return True
    return False


@everywhere
@keys
@sizes
@pytest.mark.parametrize("lacking", ["0", "5", "7, 8"])
async def test_a_replacement_is_refused_if_it_lacks_any_loaded_row(inbox, columns, lacking):
    await inbox.create(columns)
    await load_each(inbox, [1, 2, 3], [4, 5, 6], [7, 8])
    await replace_by(inbox, f"SELECT * FROM t WHERE id NOT IN ({lacking})")
    assert await is_refused(inbox) == (lacking != "0")


@everywhere
@keys
@sizes
async def test_the_applications_rows_do_not_hide_that_a_backup_is_older(inbox, columns):
    await inbox.create(columns)
    await insert(inbox, *range(10, 20))
    await load_each(inbox, [1, 2])
    await replace_by(inbox, "SELECT * FROM t WHERE id > 2")
    await insert(inbox, 20, 21, 22)
    assert await is_refused(inbox)


@everywhere
@pytest.mark.parametrize(("columns", "is_large"), [(COLUMNS, False), (KEYED, False), (KEYED, True)])
async def test_a_copy_may_have_the_applications_rows_too(inbox, columns):
    await inbox.create(columns)
    await insert(inbox, 1, 2, 3, 4, 5)
    await load_each(inbox, [6, 7])
    await insert(inbox, 8)
    for _ in range(2):
        await replace_by(inbox, "SELECT * FROM t")
        assert not await is_refused(inbox)


@everywhere
@sizes
async def test_rows_that_a_load_found_deleted_are_not_looked_for(inbox):
    await inbox.create(COLUMNS)
    await load_each(inbox, [1, 2, 3, 4, 5])
    await elsewhere(inbox, "DELETE FROM t WHERE id > 1")
    await load_each(inbox, [6, 7, 8, 9, 10])
    await replace_by(inbox, "SELECT * FROM t")
    assert not await is_refused(inbox)


@everywhere
async def test_rows_that_were_replaced_or_rolled_back_are_not_looked_for(inbox):
    await inbox.create(f"{KEYED}, source TEXT")
    options = (
        "INCLUDE_METADATA = (source = METADATA$FILENAME) ON_CHANGE = REPLACE ON_ERROR = SKIP_FILE"
    )
    await load_each(inbox, range(1, 7), [7, 8, 9], [7, 8], [7, 10, 10], options=options)
    (inbox.folder / "7.csv").unlink()
    await replace_by(inbox, "SELECT * FROM t")
    assert not await is_refused(inbox)
    await replace_by(inbox, "SELECT * FROM t WHERE id <> 5")
    assert await is_refused(inbox)


@everywhere
@sizes
@pytest.mark.parametrize("corrected", ["1,a\n2,b\n3,y\n4,x\n5,e\n", "1,a\n2,b\n3,x\n4,y\n"])
async def test_a_backup_from_before_a_correction_is_refused(inbox, corrected):
    await inbox.create(f"{KEYED}, source TEXT")
    for rows in ("1,a\n2,b\n3,x\n4,y\n5,e\n", corrected):
        await elsewhere(
            inbox, "DROP TABLE IF EXISTS backup; CREATE TABLE backup AS SELECT * FROM t"
        )
        inbox.drop("a.csv", f"id,name\n{rows}")
        await inbox.copy("INCLUDE_METADATA = (source = METADATA$FILENAME) ON_CHANGE = REPLACE")
    await replace_by(inbox, "SELECT * FROM backup")
    assert await is_refused(inbox)


@everywhere
@sizes
@pytest.mark.parametrize("is_older", [False, True])
async def test_rows_of_others_do_not_make_up_for_a_load_that_added_no_last_row(
    inbox, dialect, is_older
):
    columns = f"({KEYED}, at TIMESTAMP, price NUMERIC(9, 2), day DATE, seen TIMESTAMPTZ, f REAL)"
    storage = {
        "sqlite": f"{columns} WITHOUT ROWID",
        "postgresql": f"{columns} PARTITION BY RANGE (id); CREATE TABLE p PARTITION OF t DEFAULT",
        "mysql": columns.replace("TIMESTAMP,", "DATETIME(3),").replace("TZ", " NULL"),
    }
    await elsewhere(inbox, f"CREATE TABLE t {storage[dialect]}")
    rest = """"é, ""$1"" \\'s",2026-01-02 10:00:00,1.5,2026-01-02,2026-01-02 10:00:00+03:00,1.1"""
    for numbers in ([1, 2, 3, 9], [5, 6]):
        inbox.drop(f"{numbers[0]}.csv", "".join(f"{n},{rest}\n" for n in numbers))
        await inbox.copy()
    if is_older:
        await elsewhere(inbox, "UPDATE t SET id = id + 2 WHERE id IN (5, 6)")
    await replace_by(inbox, "SELECT * FROM t")
    assert await is_refused(inbox) == is_older


async def dump_and_restore(inbox):
    address = inbox.warehouse.definition.address
    text = await asyncio.to_thread(dump, address)
    if inbox.connection.dialect == "mysql":
        await asyncio.sleep(1)  # for the server's own clock
        ours = (f"_headrace_loaded_{each}" for each in ("files", "file_details", "tables"))
        await elsewhere(inbox, f"DROP TABLE t, u, {', '.join(ours)}")
    else:
        await elsewhere(inbox, "DROP TABLE t, u; DROP SCHEMA headrace CASCADE")
    await asyncio.to_thread(restore, text, address)


@on_servers
@pytest.mark.parametrize("client", [elsewhere, lambda inbox, sql: run_sql(inbox.connection, sql)])
async def test_a_restored_record_follows_a_rename_and_not_a_copy(inbox, client):
    await two_tables(inbox)
    await dump_and_restore(inbox)
    await elsewhere(inbox, "CREATE TABLE w AS SELECT * FROM u")
    await client(inbox, "ALTER TABLE t RENAME TO v")
    assert await files_loaded_into(inbox, "v") == ["b.csv"]
    with pytest.raises(HeadraceError, match="under another name before a restore"):
        await files_loaded_into(inbox, "w")
    await run_sql(inbox.connection, "ALTER TABLE w RENAME TO w")
    for name, files in {"w": ["a.csv", "b.csv"], "u": ["a.csv"]}.items():
        assert await files_loaded_into(inbox, name) == files


async def files_loaded_into(inbox, name):
    sql = f"COPY INTO {name} FROM @inbox FILE_FORMAT = (SKIP_HEADER = 1)"
    return [row["file"] for row in await inbox.copy(sql=sql)]


@on_servers
@pytest.mark.parametrize(
    "changes",
    [
        "UPDATE v SET name = 'changed'",
        "DELETE FROM v",
        "ALTER TABLE v RENAME COLUMN id TO a; ALTER TABLE v RENAME COLUMN name TO b",
        f"UPDATE v SET name = 'changed'; CREATE TABLE t ({COLUMNS})",
    ],
)
async def test_a_table_that_was_renamed_and_changed_around_a_restore_is_refused(inbox, changes):
    await two_tables(inbox)
    await dump_and_restore(inbox)
    await elsewhere(inbox, f"ALTER TABLE t RENAME TO v; {changes}")
    with pytest.raises(HeadraceError, match=r'may be the one that was loaded as \S*"t" before a'):
        await files_loaded_into(inbox, "v")
    await elsewhere(inbox, "DROP TABLE IF EXISTS t; ALTER TABLE v RENAME TO t")
    for statement in (CONFIRM, "ALTER TABLE t RENAME TO v"):
        await run_sql(inbox.connection, statement)
    assert await files_loaded_into(inbox, "v") == ["b.csv"]


@on_servers
@pytest.mark.parametrize("change", ["SELECT 1", "ALTER TABLE v RENAME COLUMN id TO a"])
@pytest.mark.parametrize("successor", ["loaded", "truncated", "created through Headrace"])
async def test_a_new_table_of_its_old_name_does_not_make_a_restored_table_load_again(
    inbox, successor, change
):
    await two_tables(inbox)
    await dump_and_restore(inbox)
    await elsewhere(inbox, f"ALTER TABLE t RENAME TO v; {change}")
    if successor.startswith("created"):
        await run_sql(inbox.connection, f"CREATE TABLE t ({COLUMNS})")
    else:
        await elsewhere(inbox, f"CREATE TABLE t ({COLUMNS})")
    if successor == "truncated":
        await run_sql(inbox.connection, "TRUNCATE t")
    for name in "tu":
        await files_loaded_into(inbox, name)
    try:
        await files_loaded_into(inbox, "v")
    except Unclear:
        await run_sql(inbox.connection, "TRUNCATE v")
        await files_loaded_into(inbox, "v")
    assert await inbox.rows("SELECT * FROM v ORDER BY 1") == await inbox.rows(
        "SELECT * FROM u ORDER BY 1"
    )


@on_servers
async def test_each_restore_raises_one_doubt_about_tables_that_have_rows_and_no_record(inbox):
    await two_tables(inbox)
    for first, second in ("wx", "yz"):
        await dump_and_restore(inbox)
        await both_have_each_file_once(inbox)
        for name in (first, second):
            await elsewhere(inbox, f"CREATE TABLE {name} AS SELECT 7 AS id, name FROM t")
        with pytest.raises(Unclear, match="under another name before a restore"):
            await files_loaded_into(inbox, first)
        await run_sql(inbox.connection, f"ALTER TABLE {first} RENAME TO {first}")
        assert await files_loaded_into(inbox, second) == ["a.csv", "b.csv"]
        await run_sql(inbox.connection, f"DROP TABLE {first}, {second}")


@on_servers
@pytest.mark.parametrize(
    ("statement", "is_new"),
    [
        ("TRUNCATE v", True),
        (f"DROP TABLE v; CREATE TABLE v ({COLUMNS})", True),
        (f"CREATE TABLE IF NOT EXISTS v ({COLUMNS})", False),
    ],
)
async def test_a_restore_leaves_no_doubt_about_a_table_that_headrace_then_made_or_emptied(
    inbox, statement, is_new
):
    await two_tables(inbox)
    await dump_and_restore(inbox)
    await elsewhere(inbox, f"DROP TABLE t; CREATE TABLE v ({COLUMNS})")
    for sql in [*statement.split("; "), "INSERT INTO v VALUES (7, 'own')"]:
        await run_sql(inbox.connection, sql)
    with nullcontext() if is_new else pytest.raises(Unclear, match="before a restore"):
        assert await files_loaded_into(inbox, "v") == ["a.csv", "b.csv"]


@on_servers
async def test_a_restored_table_that_takes_a_new_ones_name_keeps_its_files(inbox):
    await two_tables(inbox)
    await dump_and_restore(inbox)
    await run_sql(inbox.connection, f"CREATE TABLE v ({COLUMNS})")
    await a_while_later(inbox)
    await elsewhere(inbox, "DROP TABLE v; ALTER TABLE t RENAME TO v")
    assert await files_loaded_into(inbox, "v") == ["b.csv"]


@on_servers
async def test_an_answer_about_one_restored_record_leaves_the_doubt_about_others(inbox):
    await two_tables(inbox)
    await dump_and_restore(inbox)
    await elsewhere(inbox, f"ALTER TABLE t RENAME TO v; CREATE TABLE t ({COLUMNS}); DROP TABLE u")
    await files_loaded_into(inbox, "t")
    await elsewhere(inbox, f"CREATE TABLE x ({COLUMNS})")
    with pytest.raises(Unclear, match=r'loaded as \S*"u" before a restore'):
        await files_loaded_into(inbox, "x")
    await run_sql(inbox.connection, "ALTER TABLE x RENAME TO x")
    with pytest.raises(Unclear, match="under another name before a restore"):
        await files_loaded_into(inbox, "v")


@on_servers
async def test_a_restored_record_with_no_table_raises_its_doubt_once(inbox):
    await two_tables(inbox)
    await dump_and_restore(inbox)
    await elsewhere(
        inbox,
        "ALTER TABLE t RENAME TO v; CREATE TABLE unlike (a INTEGER, b TEXT);"
        f" CREATE TABLE x ({COLUMNS}); CREATE TABLE y ({COLUMNS})",
    )
    assert await files_loaded_into(inbox, "unlike") == ["a.csv", "b.csv"]
    with pytest.raises(HeadraceError, match="before a restore") as refusal:
        await files_loaded_into(inbox, "x")
    await run_sql(inbox.connection, re.findall("run (ALTER .*) through", str(refusal.value))[-1])
    for name, files in {"x": ["a.csv", "b.csv"], "y": ["a.csv", "b.csv"], "v": ["b.csv"]}.items():
        assert await files_loaded_into(inbox, name) == files


@on_servers
@pytest.mark.parametrize("since", ["nothing", "emptied", "replaced", "swapped"])
async def test_a_table_is_tested_after_a_restore_of_its_record(inbox, since):
    await two_tables(inbox)
    await dump_and_restore(inbox)
    scripts = {
        "emptied": "DELETE FROM t",
        "replaced": f"{REMAKE}; INSERT INTO t VALUES (7, 'own')",
        "swapped": SWAP,
    }
    await elsewhere(inbox, scripts.get(since, "SELECT 1"))
    if since in ("replaced", "swapped"):
        with pytest.raises(OtherRows, match="restored or replaced"):
            await inbox.copy()
        await run_sql(inbox.connection, CONFIRM)
    assert [row["file"] for row in await inbox.copy()] == ["b.csv"]


@everywhere
@sizes
async def test_a_confirmed_replacement_is_the_measure_of_the_next(inbox):
    await inbox.create(KEYED)
    await load_each(inbox, range(1, 10))
    await replace_by(inbox, "SELECT * FROM t WHERE id <> 5")
    await run_sql(inbox.connection, CONFIRM)
    await replace_by(inbox, "SELECT * FROM t")
    assert not await is_refused(inbox)
    await replace_by(inbox, "SELECT * FROM t WHERE id <> 6")
    assert await is_refused(inbox)


@everywhere
@keys
@pytest.mark.parametrize("lacking", [0, 7])
async def test_a_replacement_is_compared_with_the_old_table_if_that_lives_on(
    inbox, columns, lacking
):
    await inbox.create(columns)
    await load_each(inbox, range(1, 11))
    await elsewhere(inbox, "DELETE FROM t WHERE id IN (1, 2, 3, 10)")
    await replace_by(inbox, f"SELECT * FROM t WHERE id <> {lacking}", keeps_old=True)
    await insert(inbox, 11, 12)
    if columns == KEYED:
        await elsewhere(inbox, "UPDATE t SET name = 'changed' WHERE id = 8")
    assert await is_refused(inbox) == bool(lacking)


@any_login
@pytest.mark.parametrize("statement", ["DROP TABLE old", "COPY INTO old FROM @inbox"])
async def test_a_copy_keeps_the_files_if_the_old_table_is_used_first(inbox, statement):
    await inbox.load(COLUMNS, table(1))
    await replace_by(inbox, "SELECT * FROM t", keeps_old=True)
    await (inbox.run(statement) if "COPY" in statement else run_sql(inbox.connection, statement))
    assert await inbox.copy() == []


@any_login
@pytest.mark.parametrize("away", ["DROP TABLE t", "ALTER TABLE t RENAME TO old"])
@pytest.mark.parametrize("copied", ["1, 2, 3", "1, 3", "0"])
async def test_a_migration_through_headrace_is_a_replacement_too(inbox, away, copied):
    await inbox.load(COLUMNS, table(1, 2, 3))
    copy = f"CREATE TABLE n AS SELECT * FROM t WHERE id IN ({copied})"
    for statement in (copy, away, "ALTER TABLE n RENAME TO t", "DROP TABLE IF EXISTS old"):
        await run_sql(inbox.connection, statement)
    if copied == "1, 3":
        assert await is_refused(inbox)
    else:
        await inbox.copy()
        assert await ids(inbox) == [1, 2, 3]


@any_login
@pytest.mark.parametrize("away", ["DROP TABLE t", "ALTER TABLE t RENAME TO old"])
async def test_a_table_that_is_created_through_headrace_has_no_files(inbox, away):
    await inbox.load(COLUMNS, table(1))
    for statement in (away, f"CREATE TABLE t ({COLUMNS})", "INSERT INTO t VALUES (7, 'own')"):
        await run_sql(inbox.connection, statement)
    await inbox.copy()
    assert await ids(inbox) == [1, 7]


@any_login
async def test_a_rename_through_headrace_spares_the_record_of_the_names_last_table(inbox):
    await two_tables(inbox)
    await elsewhere(inbox, "ALTER TABLE t RENAME TO old")
    await run_sql(inbox.connection, "ALTER TABLE u RENAME TO t")
    await inbox.copy(sql="COPY INTO old FROM @inbox")
    assert await inbox.rows("SELECT id FROM old ORDER BY 1") == [(1,), (2,)]


@on_servers
async def test_a_copy_and_the_old_table_may_be_loaded_at_once(inbox):
    await inbox.load(COLUMNS, table(1))
    await replace_by(inbox, "SELECT * FROM t", keeps_old=True)
    inbox.drop("b.csv", table(2))
    async with inbox.warehouse.connect() as other:
        async with inbox.connection.transaction():
            await inbox.copy()
            waiting = asyncio.create_task(inbox.run("COPY INTO old FROM @inbox", other))
            await asyncio.wait([waiting], timeout=1)
        await waiting
    assert await inbox.copy() == []
    assert await ids(inbox) == [1, 2]
    assert await inbox.rows("SELECT id FROM old ORDER BY 1") == [(1,), (2,)]


@on_postgres
@pytest.mark.parametrize("upkeep", ["VACUUM FULL {}", "GRANT SELECT ON {} TO PUBLIC"])
async def test_upkeep_of_the_record_is_not_taken_for_a_restore(inbox, upkeep):
    await inbox.load(COLUMNS, table(1, 2))
    await elsewhere(inbox, upkeep.format("headrace.loaded_tables"))
    await replace_by(inbox, "SELECT * FROM t WHERE id = 1")
    assert await is_refused(inbox)


@on_postgres
async def test_a_table_cannot_be_replaced_once_a_load_has_identified_it(inbox):
    await inbox.load(COLUMNS, table(1))
    connection = inbox.connection
    async with inbox.warehouse.connect() as other, connection.transaction():
        await record_of(connection, await connection.describe(TableName("t")), [])
        with pytest.raises(HeadraceError, match="could not obtain lock"):
            async with other.transaction():
                await other.execute("LOCK TABLE t NOWAIT")


@on_mysql
async def test_a_migration_may_widen_numbers_and_times(inbox):
    await inbox.load("a DECIMAL(5, 2), b FLOAT, c TIMESTAMPTZ", "1.5,1.1,2026-01-02 10:00:00Z\n")
    await a_while_later(inbox)
    widen = "MODIFY a DECIMAL(9, 4), MODIFY b DOUBLE, MODIFY c TIMESTAMP(3) NULL"
    await elsewhere(inbox, f"ALTER TABLE t {widen}")
    assert not await is_refused(inbox)


@any_login
async def test_a_migration_may_reorder_add_and_lose_rows_and_columns(inbox, dialect):
    rows = "".join(f"{n},é{n},2026-01-0{n} 10:00:00Z,{n}.5,\n" for n in range(1, 7))
    columns = "id INTEGER PRIMARY KEY, name TEXT, at TIMESTAMPTZ, price NUMERIC, gone TEXT"
    await inbox.load(columns, f"id,name,at,price,gone\n{rows}")
    await elsewhere(inbox, "DELETE FROM t WHERE id = 1; INSERT INTO t (id) VALUES (9)")
    await replace_by(inbox, "SELECT 0 AS added, price, at, name, id FROM t ORDER BY id DESC")
    zones = {"mysql": "SET time_zone = '+03:00'", "postgresql": "SET TimeZone = 'Asia/Tokyo'"}
    await elsewhere(inbox, zones.get(dialect, "SELECT 1"))
    assert await inbox.copy() == []


@on_postgres
@pytest.mark.parametrize("is_partitioned", [False, True])
async def test_the_last_row_is_found_by_its_page_or_by_a_parents_key(inbox, is_partitioned):
    partitioned = (
        f"CREATE TABLE t ({COLUMNS}, PRIMARY KEY (id)) PARTITION BY RANGE (id); "
        "CREATE TABLE part PARTITION OF t DEFAULT"
    )
    await elsewhere(inbox, partitioned if is_partitioned else f"CREATE TABLE t ({COLUMNS})")
    inbox.drop("a.csv", table(*range(30_000)))
    await inbox.copy()
    await replace_by(inbox, "SELECT * FROM t WHERE id < 29999")
    with pytest.raises(HeadraceError, match="may lack some"):
        await inbox.copy()
    await elsewhere(inbox, "INSERT INTO t VALUES (29999, 'x')")
    assert await inbox.copy() == []


@on_sqlite
async def test_a_table_without_rowid_is_known_by_its_rows_too(inbox):
    await elsewhere(inbox, "CREATE TABLE t (id INTEGER PRIMARY KEY, name TEXT) WITHOUT ROWID")
    inbox.drop("a.csv", table(1))
    await inbox.copy()
    await replace_by(inbox, "SELECT * FROM t")
    assert await inbox.copy() == []


@mysql_logins
@pytest.mark.parametrize("rebuilt", ["t, u", "t"])
async def test_tables_that_start_alike_and_are_swapped_and_rebuilt_are_refused(inbox, rebuilt):
    await two_tables(inbox, first="")
    await a_while_later(inbox)
    await elsewhere(inbox, f"{SWAP}; OPTIMIZE TABLE {rebuilt}")
    with pytest.raises(HeadraceError, match='may be the one that was loaded as "u"'):
        await inbox.copy()
    await elsewhere(inbox, SWAP)
    await run_sql(inbox.connection, "RENAME TABLE t TO x, u TO t, x TO u")
    await both_have_each_file_once(inbox)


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
    await elsewhere(inbox, f"CREATE TABLE u ({COLUMNS}); INSERT INTO u VALUES (1, 'x'); {SWAP}")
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


@on_sqlite
@pytest.mark.parametrize(("kept", "then"), [(2, [1, 2]), (1, None), (0, [1, 2])])
async def test_a_table_that_is_made_anew_with_its_triggers_is_a_replacement(inbox, kept, then):
    await inbox.load(COLUMNS, table(1, 2))
    triggers = "FROM sqlite_master WHERE type = 'trigger'"
    [(marker,)] = await inbox.rows(f"SELECT sql {triggers} AND tbl_name = 't'")
    await replace_by(inbox, f"SELECT * FROM t WHERE id <= {kept}")
    await inbox.connection.execute(marker)
    await elsewhere(inbox, "VACUUM")
    if then is None:
        assert await is_refused(inbox)
    else:
        await inbox.copy()
        assert await ids(inbox) == then
    assert await inbox.rows(f"SELECT count(*) {triggers}") == [(2,)]


@on_sqlite
async def test_a_vacuum_after_a_delete_is_no_replacement(inbox):
    await two_tables(inbox)
    await elsewhere(inbox, "DELETE FROM t; DROP TABLE u; VACUUM")
    assert [row["file"] for row in await inbox.copy()] == ["b.csv"]


def keeping(inbox, sql, connection=None):
    return (connection or inbox.connection).records.keeping(list(tokenize(Source(sql))))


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


@on_mysql
async def test_a_table_of_any_name_has_a_number(inbox):
    name = '"Écluse-1 泊"'
    await elsewhere(inbox, f"CREATE TABLE {name} (id INTEGER) PARTITION BY HASH (id) PARTITIONS 2")
    await inbox.copy(sql=f"COPY INTO {name} FROM @inbox")
    [(stored,)] = await inbox.rows("SELECT table_id FROM _headrace_loaded_tables WHERE token <> ''")
    assert json.loads(stored)["number"]
