"""A table or a query, appended or merged."""

import pytest

from engine.model.errors import HeadraceError
from tests.copying.support import between, every_pair, from_each, into_each

TABLE = "CREATE TABLE t (id INTEGER PRIMARY KEY, v VARCHAR(20))"
ROWS = "INSERT INTO t VALUES (1, 'a'), (2, 'b'), (3, NULL)"


@every_pair
async def test_a_table_is_created_merged_and_pruned(pair):
    await pair.shop.run(TABLE, ROWS)
    assert await pair.copy("t", "SCHEMA_EVOLUTION = TRUE") == (3, 3, 0, 0)
    await pair.shop.run(
        "UPDATE t SET v = 'A' WHERE id = 1",
        "DELETE FROM t WHERE id = 2",
        "INSERT INTO t VALUES (4, '')",
    )
    assert await pair.copy("t", "MERGE_ON = (ID)") == (3, 1, 1, 0)
    assert await pair.copy("t", "DELETE_MISSING = TRUE") == (3, 0, 0, 1)
    assert await pair.dw.rows("t") == [(1, "A"), (3, None), (4, "")]


@from_each
async def test_a_query_is_appended_by_name_or_by_the_list(pair):
    await pair.shop.run(TABLE, ROWS)
    await pair.dw.run("CREATE TABLE t (n BIGINT, word TEXT, extra TEXT DEFAULT 'x')")
    await pair.copy("(SELECT v AS WORD, id + 10 AS N FROM t WHERE id = 1 -- one\n)")
    await pair.copy(
        "(WITH c AS (SELECT * FROM t) SELECT v, id FROM c WHERE id = 2)", into="t (word, n)"
    )
    assert await pair.dw.rows("t") == [(2, "b", "x"), (11, "a", "x")]


@into_each
async def test_a_copy_is_part_of_its_transaction(pair):
    await pair.both(TABLE)
    await pair.shop.run(ROWS)
    copy = "COPY INTO t FROM WAREHOUSE shop t MERGE_ON = (id)"
    await pair.service.sql(f"BEGIN; {copy}; ROLLBACK")
    await pair.service.sql(f"CREATE TASK bad AS BEGIN {copy}; INSERT INTO nowhere VALUES (1); END")
    assert (await pair.service.run("bad"))["status"] == "FAILED"
    assert await pair.dw.rows("t") == []
    await pair.service.sql(f"CREATE TASK good AS BEGIN {copy}; DELETE FROM t WHERE id = 3; END")
    assert (await pair.service.run("good"))["status"] == "SUCCEEDED"
    assert await pair.dw.rows("t") == [(1, "a"), (2, "b")]


@between("sqlite", "sqlite")
async def test_bad_input_is_named_and_changes_nothing(pair):
    await pair.both(TABLE, ROWS)
    await pair.dw.run("CREATE TABLE keyless (id INTEGER, v TEXT)")
    for source, options, into, said in [
        ("missing", "", "t", 'warehouse "shop" has no table or stream "missing"'),
        ("t", "", "missing", 'table "missing" does not exist'),
        ("(SELECT nope FROM t)", "", "t", "no such column: nope"),
        ("(SELECT id, v AS vv FROM t)", "", "t", 'table "t" has no column "vv"'),
        ("(SELECT v FROM t)", "MERGE_ON = (id)", "t", 'no column "id", which is in the key'),
        ("t", "MERGE_ON = (di)", "t", 'has no column "di"'),
        ("t", "INCREMENTAL_BY = at", "t", 'has no column "at"'),
        ("t", "INCREMENTAL_BY = v", "t", 'column "v" holds neither'),
        ("t", "INCREMENTAL_BY = id", "keyless", "INCREMENTAL_BY needs a key"),
        ("t", "DELETE_MISSING = TRUE", "keyless", "DELETE_MISSING needs a key"),
        ("t", "INCREMENTAL_BY = id DELETE_MISSING = TRUE", "t", "needs the whole source"),
        ("t", "LOOKBACK = 5", "t", "LOOKBACK goes with INCREMENTAL_BY"),
        ("t", "", "t (id)", "the list names 1 column"),
        ("t", "", "t", "UNIQUE constraint failed: t.id"),
        ("(DELETE FROM t)", "", "t", "A copy only reads its source"),
        ("(SELECT 1", "", "t", "never closed"),
        ("MERGE_ON = (id)", "", "t", "expected a table, a stream, or a query"),
    ]:
        assert said in await pair.refusal(source, options, into)
    for warehouse, said in [("main", "use INSERT .. SELECT"), ("shpo", '"shpo"')]:
        for head in ("", "CREATE TASK x AS "):
            with pytest.raises(HeadraceError, match=said):
                await pair.service.sql(f"{head}COPY INTO t FROM WAREHOUSE {warehouse} t")
    assert await pair.dw.rows("t") == await pair.shop.rows("t")


@between(["postgresql", "mysql"], "sqlite")
async def test_the_source_is_only_read(pair):
    await pair.shop.run(TABLE, ROWS)
    body = {
        "postgresql": "LANGUAGE sql AS 'DELETE FROM t; SELECT 1'",
        "mysql": "DETERMINISTIC BEGIN DELETE FROM t; RETURN 1; END",
    }
    await pair.shop.run(f"CREATE FUNCTION wipe() RETURNS INTEGER {body[pair.shop.dialect]}")
    said = await pair.refusal("(SELECT wipe() AS n)", "SCHEMA_EVOLUTION = TRUE")
    assert "read only" in said.lower().replace("-", " ")
    assert len(await pair.shop.rows("t")) == 3


@into_each
async def test_a_key_that_is_null_or_repeated_is_refused(pair):
    await pair.both("CREATE TABLE t (region VARCHAR(9), id INTEGER, v VARCHAR(9), seq INTEGER)")
    await pair.shop.run("INSERT INTO t VALUES ('eu', NULL, 'a', 1)")
    key = "MERGE_ON = (region, id)"
    assert 'column "id" of table' in (said := await pair.refusal("t", key))
    assert "is in the key" in said
    await pair.shop.run(
        "UPDATE t SET id = 7, v = 'old'", "INSERT INTO t VALUES ('eu', 7, 'new', 2)"
    )
    assert "more than one row with the key region = 'eu', id = 7" in await pair.refusal("t", key)
    assert await pair.dw.rows("t") == []
    await pair.copy("t", f"{key} INCREMENTAL_BY = seq")
    assert await pair.dw.rows("t") == [("eu", 7, "new", 2)]
    await pair.dw.run("INSERT INTO t VALUES ('eu', 7, 'twin', 0)")
    said = await pair.refusal("(SELECT * FROM t WHERE seq = 1)", key)
    assert "MERGE_ON must name columns that tell its rows apart" in said


@between(["sqlite", "postgresql"], "mysql")
async def test_keys_that_a_collation_would_equate_stay_apart(pair):
    await pair.shop.run(
        "CREATE TABLE t (k TEXT PRIMARY KEY, n INTEGER)",
        "INSERT INTO t VALUES ('rene', 1), ('Rene', 2), ('rené', 3), ('rene ', 4)",
    )
    for _ in range(2):
        await pair.copy("t", "MERGE_ON = (k) SCHEMA_EVOLUTION = TRUE")
    assert await pair.dw.rows("t", "n, k") == await pair.shop.rows("t", "n, k")
    await pair.dw.run(
        "CREATE TABLE loose (k VARCHAR(9) COLLATE utf8mb4_general_ci PRIMARY KEY, n INTEGER)"
    )
    assert '"k" by utf8mb4_general_ci' in await pair.refusal("t", "MERGE_ON = (k)", "loose")
    await pair.copy("(SELECT * FROM t WHERE n = 1)", "MERGE_ON = (k)", "loose")
    said = await pair.refusal("(SELECT * FROM t WHERE n = 2)", "MERGE_ON = (k)", "loose")
    assert "k = 'Rene'" in said
    assert "utf8mb4_general_ci" in said
    assert await pair.dw.rows("loose") == [("rene", 1)]


@into_each
async def test_a_merge_replaces_no_row_through_another_unique_index(pair):
    await pair.both("CREATE TABLE t (id INTEGER PRIMARY KEY, sku VARCHAR(9) UNIQUE)")
    await pair.dw.run("INSERT INTO t VALUES (1, 'K9')")
    await pair.shop.run("INSERT INTO t VALUES (2, 'K9')")
    assert "sku" in await pair.refusal("t", "MERGE_ON = (id)")
    assert await pair.dw.rows("t") == [(1, "K9")]
    if pair.dw.dialect != "duckdb":
        assert await pair.copy("t", "DELETE_MISSING = TRUE") == (1, 1, 0, 1)


@between("sqlite", ["postgresql", "mysql", "sqlite"])
@pytest.mark.parametrize("action", ["RESTRICT", "CASCADE"])
async def test_rows_that_others_refer_to_are_updated_in_place(pair, action):
    await pair.both(
        "CREATE TABLE t (id INTEGER PRIMARY KEY, name VARCHAR(9) NOT NULL UNIQUE,"
        " place INTEGER NOT NULL UNIQUE, code VARCHAR(9) UNIQUE)"
    )
    await pair.dw.run(
        "INSERT INTO t VALUES (3, 'east', 1, 'e'), (4, 'west', 2, 'w')",
        "CREATE TABLE orders (n INTEGER, shop INTEGER,"
        f" FOREIGN KEY (shop) REFERENCES t (id) ON DELETE {action})",
        "INSERT INTO orders VALUES (1, 3), (2, 3)",
    )
    await pair.shop.run("INSERT INTO t VALUES (3, 'west', 2, 'w'), (4, 'east', 1, 'e')")
    assert await pair.copy("t", "MERGE_ON = (id)") == (2, 0, 2, 0)
    assert await pair.dw.rows("t") == await pair.shop.rows("t")
    assert await pair.dw.rows("orders") == [(1, 3), (2, 3)]


@between("sqlite", "postgresql")
async def test_generated_columns_and_sequences_are_respected(pair):
    await pair.shop.run("CREATE TABLE t (id INTEGER, n INTEGER, twice INTEGER)")
    await pair.shop.run("INSERT INTO t VALUES (7, 2, 0)")
    await pair.dw.run(
        "CREATE TABLE t (id INTEGER GENERATED ALWAYS AS IDENTITY PRIMARY KEY, n INTEGER,"
        " twice INTEGER GENERATED ALWAYS AS (2 * n) STORED)"
    )
    await pair.copy("t", "MERGE_ON = (id)")
    await pair.dw.run("INSERT INTO t (n) VALUES (3)")
    assert await pair.dw.rows("t") == [(7, 2, 4), (8, 3, 6)]


@between("sqlite", "mysql")
async def test_a_table_that_cannot_roll_back_is_refused(pair):
    await pair.shop.run(TABLE, ROWS)
    await pair.dw.run(f"{TABLE} ENGINE = MyISAM")
    assert "cannot roll back" in await pair.refusal("t")


@between("sqlite", "sqlite")
async def test_a_copy_takes_usage_on_both_warehouses(pair):
    await pair.both(TABLE)
    await pair.service.sql(
        "CREATE ROLE r; CREATE USER ann; GRANT ROLE r TO USER ann;"
        "GRANT CREATE TASK ON ACCOUNT TO ROLE r; GRANT USAGE ON WAREHOUSE main TO ROLE r"
    )
    copy = "COPY INTO t FROM WAREHOUSE shop t"
    for sql in (copy, f"CREATE TASK x AS {copy}"):
        with pytest.raises(HeadraceError, match='USAGE on warehouse "shop"'):
            await pair.service.sql(sql, user="ann")
    await pair.service.sql("GRANT USAGE ON WAREHOUSE shop TO ROLE r")
    await pair.service.sql(f"{copy}; CREATE TASK x AS {copy}", user="ann")
    await pair.service.sql("REVOKE USAGE ON WAREHOUSE shop FROM ROLE r")
    assert 'USAGE on warehouse "shop"' in (await pair.service.run("x"))["message"]


@between("sqlite", "sqlite")
async def test_a_table_of_over_a_thousand_columns_is_merged(pair):
    columns = ", ".join(f"c{n} TEXT COLLATE NOCASE DEFAULT 'a'" for n in range(1100))
    await pair.both(f"CREATE TABLE t (id INTEGER PRIMARY KEY, {columns})")
    await pair.both("INSERT INTO t (id, c0) VALUES (1, NULL), (2, NULL), (3, NULL)")
    await pair.shop.run("UPDATE t SET c9 = 'A' WHERE id = 1", "UPDATE t SET c0 = '' WHERE id = 2")
    assert await pair.copy("t", "MERGE_ON = (id)") == (3, 0, 2, 0)
