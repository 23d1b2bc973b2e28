"""Values that other tools have been known to change on the way."""

import json
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest

from engine.model.names import TableName
from engine.warehouse.databases import DATABASES
from tests.copying.support import between, into_each

EVOLVING = "SCHEMA_EVOLUTION = TRUE"
OTHERS = ["postgresql", "duckdb", "sqlite", "mysql"]


async def both_ways(pair, columns, *rows):
    """Copy a table whole, and through its stream. Give the values, which must be the same."""
    await pair.shop.run(f"CREATE TABLE t (id INTEGER PRIMARY KEY, {columns})")
    await pair.stream("")
    for number, row in enumerate(rows, 1):
        await pair.shop.run(f"INSERT INTO t VALUES ({number}, {row})")
    await pair.copy("t", EVOLVING)
    await pair.copy("s", EVOLVING, "streamed")
    found = await pair.dw.values("t")
    assert await pair.dw.values("streamed") == found
    return [row[1:] for row in found]


async def declared(side, table="t"):
    described = await side.connection.describe(TableName(table))
    return [each.type.lower() for each in described.columns]


@between("mysql", OTHERS)
async def test_mysqls_numbers_keep_their_digits(pair, target):
    columns = "big BIGINT UNSIGNED, f FLOAT, tiny TINYINT(1), flag BIT(1), bits BIT(12)"
    rows = ["18446744073709551610, 7654321, 5, 0, 258", "1, 0.1, -1, 1, 0", "0, 0, NULL, NULL, 1"]
    found = await both_ways(pair, columns, *rows)
    assert [(int(big), *rest) for big, *rest in found] == [
        (18446744073709551610, 7654321, 5, False, 258),
        (1, 0.1, -1, True, 0),
        (0, 0, None, None, 1),
    ]
    widest = {"postgresql": "numeric(20,0)", "duckdb": "ubigint", "sqlite": "text"}
    assert (await declared(pair.dw))[1].startswith(widest.get(target, "bigint"))


@between("mysql", OTHERS)
async def test_mysqls_text_and_bytes_arrive_as_they_read(pair):
    await pair.shop.run("SET sql_mode = ''")
    columns = (
        "drink ENUM('tea', 'milk'), tags SET('a', 'b', 'c'), old VARCHAR(9) CHARACTER SET latin1,"
        " id16 BINARY(16), data BLOB, word TEXT"
    )
    key = "0102030405060708090a0b0c0d0e0000"
    found = await both_ways(
        pair,
        columns,
        f"'milk', 'a,c', _latin1 X'803520E9', X'{key}', X'FF005C', 'NULL'",
        "'beer', '', '', NULL, '', NULL",
    )
    assert found == [
        ("milk", "a,c", "€5 é", bytes.fromhex(key), b"\xff\0\\", "NULL"),
        ("", "", "", None, b"", None),
    ]


@between("mysql", OTHERS)
async def test_mysqls_times_keep_their_meaning_in_any_zone(pair, mariadb, target):
    await pair.shop.run("SET time_zone = '+09:00'")
    mariadb.sql("SET GLOBAL time_zone = '+09:00'")
    try:
        columns = "instant TIMESTAMP NULL, local DATETIME, span TIME"
        nine = "'2025-03-01 09:00'"
        found = await both_ways(pair, columns, f"{nine}, {nine}, '30:15:00'", "NULL, NULL, '-1:30'")
        await pair.copy(f"(SELECT id FROM t WHERE instant = {nine})", EVOLVING, "chosen")
    finally:
        mariadb.sql("SET GLOBAL time_zone = '+00:00'")
    assert found == [
        (datetime(2025, 3, 1, tzinfo=UTC), datetime.fromisoformat("2025-03-01 09:00"), "30:15:00"),
        (None, None, "-01:30:00"),
    ]
    assert await pair.dw.rows("chosen") == [(1,)]


@between("mysql", ["postgresql", "duckdb", "sqlite"])
async def test_a_date_that_is_none_is_refused_or_made_null(pair):
    await pair.shop.run(
        "SET sql_mode = ''",
        "CREATE TABLE t (id INTEGER PRIMARY KEY, day DATE NOT NULL)",
        "INSERT INTO t VALUES (1, '0007-03-02'), (2, '0000-00-00'), (3, '2024-05-00')",
    )
    said = await pair.refusal("t", EVOLVING)
    assert all(part in said for part in ('column "day"', "id = 2", "'0000-00-00'"))
    assert await pair.dw.connection.describe(TableName("t")) is None
    await pair.copy("t", f"{EVOLVING} NULL_INVALID_DATES = TRUE")
    assert await pair.dw.values("t") == [(1, date(7, 3, 2)), (2, None), (3, None)]


@between(["mysql", "sqlite"], "postgresql")
async def test_the_character_nul_is_refused_or_stripped(pair):
    await pair.shop.run("CREATE TABLE t (id INTEGER PRIMARY KEY, v TEXT)")
    await pair.shop.connection.execute("INSERT INTO t VALUES (1, ''), (2, $1)", "a\0b")
    said = await pair.refusal("t", EVOLVING)
    assert all(part in said for part in ('column "v"', "id = 2", "NUL"))
    await pair.copy("t", f"{EVOLVING} STRIP_NUL = TRUE")
    assert await pair.dw.rows("t") == [(1, ""), (2, "ab")]


@between("postgresql", OTHERS)
async def test_a_number_with_no_declared_scale_is_never_rounded(pair, target):
    assert [Decimal(v) for (v,) in await both_ways(pair, "n NUMERIC", "0.00000004")] == [
        Decimal("0.00000004")
    ]
    await pair.shop.run(f"INSERT INTO t VALUES (2, {'9' * 45})")
    if target in ("postgresql", "sqlite"):
        await pair.copy("t", "MERGE_ON = (id)")
        assert str((await pair.dw.values("t"))[1][1]) == "9" * 45
    else:
        said = await pair.refusal("t", "MERGE_ON = (id)")
        assert all(part in said for part in ('column "n"', "9" * 45, "id = 2"))


@between("postgresql", OTHERS)
async def test_arrays_and_json_keep_their_nulls_and_digits(pair, target):
    await pair.shop.run("CREATE TABLE t (id INTEGER PRIMARY KEY, a INTEGER[], j JSONB)")
    await pair.shop.run(
        """INSERT INTO t VALUES (1, '{{1,2},{3,NULL}}', 'null'), (2, '{}', NULL),
        (3, NULL, '{"p": 0.12345678901234567891}')"""
    )
    if target == "mysql" and not pair.dw.connection.is_mariadb:
        assert 'column "j"' in await pair.refusal("t", EVOLVING)
        return
    await pair.copy("t", EVOLVING)
    found = [
        [v and json.loads(v, parse_float=str) for v in row[1:]] for row in await pair.dw.values("t")
    ]
    assert found == [
        [[[1, 2], [3, None]], None],
        [[], None],
        [None, {"p": "0.12345678901234567891"}],
    ]
    assert await pair.dw.rows("t WHERE j IS NULL", "id") == [(2,)]


@between("postgresql", "postgresql")
async def test_postgresqls_own_types_arrive_whatever_the_settings(pair):
    for side in (pair.shop, pair.dw):
        database = side.address.rpartition("/")[2]
        for setting in (
            "DateStyle = 'SQL, DMY'",
            "extra_float_digits = -9",
            "bytea_output = escape",
        ):
            await side.run(f"ALTER DATABASE {database} SET {setting}")
    await pair.shop.run("CREATE TYPE mood AS ENUM ('ok')", "CREATE DOMAIN short AS VARCHAR(3)")
    columns = "m mood, s short, d DATE, f FLOAT8, b BYTEA, i INET, a INTEGER[], n INTERVAL, c MONEY"
    row = (
        r"'ok', 'abc', '0044-03-15 BC', 0.1::float8 + 0.2, '\x00ff', '::1', '[2:3]={1,2}',"
        " '-1 mon 2 days', 1.25"
    )
    await both_ways(pair, columns, row)
    assert await pair.dw.rows("t", "t::text") == await pair.shop.rows("t", "t::text")
    assert (await declared(pair.dw))[1:3] == ["text", "character varying(3)"]


@between("sqlite", ["postgresql", "duckdb", "mysql"])
async def test_what_sqlite_let_into_an_integer_column_is_not_rounded(pair):
    await pair.shop.run(
        "CREATE TABLE t (id INTEGER PRIMARY KEY, n INTEGER)",
        "INSERT INTO t WITH RECURSIVE c(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM c"
        " WHERE i < 10000) SELECT i, i FROM c",
        "INSERT INTO t VALUES (10001, 2.5), (10002, 'n/a')",
    )
    said = await pair.refusal("t", EVOLVING)
    assert all(part in said for part in ('column "n"', "id = 10001", "2.5 is not a whole number"))
    await pair.dw.run("CREATE TABLE loose (id INTEGER, n TEXT)")
    await pair.copy("t", into="loose")
    assert (await pair.dw.rows("loose"))[-2:] == [(10001, "2.5"), (10002, "n/a")]


@between("postgresql", DATABASES)
async def test_a_value_that_would_change_is_refused(pair, target):
    moment = "DATETIME(3)" if target == "mysql" else "TIMESTAMP(3)"
    cases = [
        ("2.75", "INTEGER"),
        ("18446744073709551615", "BIGINT"),
        ("9007199254740993", "DOUBLE PRECISION"),
        ("'007'::text", "INTEGER"),
        ("2", "BOOLEAN" if target != "mysql" else "BIT(1)"),
        ("timestamp '2027-01-01 10:00'", "DATE"),
        ("interval '30 hours'", "DATE"),
        ("12345678901234567.89", "DECIMAL(12, 2)"),
    ]
    if target != "sqlite":
        cases += [("1.2345", "DECIMAL(8, 2)"), ("timestamp '2027-01-01 0:0:0.1234'", moment)]
        cases += [("0.1::float8 + 0.2", "FLOAT4")]
    if target in ("postgresql", "mysql"):
        cases += [("'abc  '::text", "VARCHAR(3)")]
    if target == "postgresql":
        cases += [("interval '1 day 2 hours'", "INTERVAL DAY"), ("'36 hours'", "INTERVAL DAY")]
        cases += [("interval '13 months'", "INTERVAL YEAR"), ("'1.5 days'", "INTERVAL DAY")]
        cases += [("interval '61 seconds'", "INTERVAL DAY TO MINUTE")]
        cases += [("ARRAY['1 day 02:00:00']", "INTERVAL DAY[]")]
        cases += [("repeat('é', 32)::varchar(32)", "NAME")]
    if target == "mysql":
        cases += [(f"'{text}'", "SET('a', 'b')") for text in ("b,a", "a,a", "A", "3")]
        cases += [("repeat('é', 127) || '  '", "TINYTEXT CHARACTER SET utf8mb4")]
        cases += [("repeat('a', 127) || ' '", "TINYTEXT CHARACTER SET utf16")]
        cases += [("'A'", "ENUM('a', 'b\\\\c')")]
    if target in ("sqlite", "mysql"):
        cases += [("'NaN'::float8", "DOUBLE PRECISION"), ("date 'infinity'", "DATE")]
    for number, (value, kind) in enumerate(cases):
        await pair.dw.run(f"CREATE TABLE t{number} (v {kind})")
        said = await pair.refusal(f"(SELECT {value} AS v)", into=f"t{number}")
        assert 'column "v"' in said, (value, kind)
        assert "row 1" in said, (value, kind)


@between("postgresql", ["postgresql", "mysql"])
async def test_a_value_that_just_fits_a_narrow_type_arrives(pair, target):
    cases = {
        "postgresql": [
            ("interval '1 year 2 months -3 days'", "INTERVAL DAY"),
            ("interval '0'", "INTERVAL YEAR"),
            ("interval '-1 day +30 hours'", "INTERVAL DAY TO HOUR"),
            ("interval '61.5 seconds'", "INTERVAL MINUTE TO SECOND(1)"),
            ("repeat('é', 31)", "NAME"),
        ],
        "mysql": [
            *((f"'{text}'", "SET('a', 'b', 'it''s')") for text in ("", "b", "a,it''s")),
            ("'b\\c'", "ENUM('a', 'b\\\\c')"),
            ("repeat('é', 254) || ' '", "TINYTEXT CHARACTER SET latin1"),
        ],
    }
    for number, (value, kind) in enumerate(cases[target]):
        await pair.dw.run(f"CREATE TABLE t{number} (v {kind})")
        await pair.copy(f"(SELECT {value} AS v)", into=f"t{number}")
        assert await pair.dw.values(f"t{number}") == await pair.shop.values(f"(SELECT {value}) v")


@between("postgresql", "sqlite")
@pytest.mark.parametrize(
    ("kind", "value", "spellings"),
    [
        ("TIMESTAMP", "2025-03-01 09:00", ["2025-03-01 09:00:00.000000", "2025-03-01T09:00"]),
        ("TIMESTAMP", "2025-03-01 09:00:00.5", ["2025-03-01T09:00:00.500Z"]),
        ("TIMESTAMPTZ", "2025-03-01 23:00+00", ["2025-03-02 07:00:00+08:00", "2025-03-01 23:00Z"]),
        ("DATE", "9999-12-31", ["9999-12-31 00:00:00"]),
        ("TIME", "09:00", ["09:00:00.000000"]),
    ],
)
async def test_a_time_in_a_key_is_matched_however_sqlite_holds_it(pair, kind, value, spellings):
    await pair.both(f"CREATE TABLE t (shop INTEGER, at {kind}, v TEXT, PRIMARY KEY (shop, at))")
    for shop, spelled in enumerate(spellings):
        await pair.shop.run(f"INSERT INTO t VALUES ({shop}, '{value}', 'new')")
        await pair.dw.run(f"INSERT INTO t VALUES ({shop}, '{spelled}', 'old')")
    assert (await pair.copy("t", "MERGE_ON = (shop, at)"))[1:] == (0, len(spellings), 0)
    assert await pair.dw.rows("t", "shop, at || '', v") == [
        (*each, "new") for each in enumerate(spellings)
    ]


@between("postgresql", "sqlite")
async def test_a_key_one_microsecond_off_is_another_and_unclear_ones_are_refused(pair):
    await pair.both("CREATE TABLE t (at TIMESTAMP PRIMARY KEY)")
    await pair.dw.run("INSERT INTO t VALUES ('2025-03-01T09:00:00.000001')")
    await pair.shop.run("INSERT INTO t VALUES ('2025-03-01 09:00:00')")
    assert await pair.copy("t", "MERGE_ON = (at)") == (1, 1, 0, 0)
    await pair.dw.run("INSERT INTO t VALUES ('2025-03-01T09:00')")
    assert "more than one row with the key" in await pair.refusal("t", "MERGE_ON = (at)")
    await pair.dw.run("INSERT INTO t VALUES (1740819600)")
    assert "holds times as numbers" in await pair.refusal("t", "MERGE_ON = (at)")


@between("mysql", ["postgresql", "sqlite"])
async def test_a_value_that_mysql_cut_short_is_refused(pair):
    await pair.both("CREATE TABLE t (n INTEGER)", "INSERT INTO t VALUES (900000), (900000)")
    for value, setting in [
        ("group_concat(repeat('x', n))", "group_concat_max_len"),
        ("repeat('x', n * 1000)", "max_allowed_packet"),
    ]:
        assert setting in await pair.refusal(f"(SELECT length({value}) AS n FROM t)")
    assert await pair.copy("(SELECT n DIV 0 AS n FROM t)") == (2, 2, 0, 0)


@between("duckdb", DATABASES)
async def test_duckdbs_widest_and_finest_values_arrive_or_are_refused(pair, target):
    query = "(SELECT 12345678901234567890123::HUGEINT AS n, [{'A': 1}] AS nested, uuid() AS u)"
    await pair.copy(query, EVOLVING)
    [(number, nested, _)] = await pair.dw.values("t")
    assert (int(number), json.loads(nested)) == (12345678901234567890123, [{"A": 1}])
    fine = "(SELECT '2027-01-01 00:00:00.000000001'::TIMESTAMP_NS AS fine)"
    if target == "duckdb":
        await pair.copy(fine, EVOLVING, "f")
        assert await pair.dw.values("f") == [("2027-01-01 00:00:00.000000001",)]
    else:
        assert "would be rounded" in await pair.refusal(fine, EVOLVING, "f")


@between("sqlite", "postgresql")
async def test_a_time_with_no_zone_is_in_the_tasks_zone(pair):
    await pair.shop.run("CREATE TABLE t (v DATETIME)", "INSERT INTO t VALUES ('2027-01-01 08:00')")
    await pair.dw.run("CREATE TABLE t (v TIMESTAMPTZ)")
    await pair.service.sql(
        "CREATE TASK c TIMEZONE = 'Asia/Shanghai' AS COPY INTO t FROM WAREHOUSE shop t"
    )
    await pair.service.run("c")
    assert await pair.dw.rows("t") == [(datetime(2027, 1, 1, tzinfo=UTC),)]


@between("sqlite", "postgresql")
async def test_names_that_would_be_cut_to_one_are_refused(pair):
    first, second = "a" * 63 + "1", "a" * 63 + "2"
    said = await pair.refusal(f"(SELECT 1 AS {first}, 2 AS {second})", EVOLVING)
    assert first in said
    assert second in said
    assert "too long" in await pair.refusal("(SELECT 1 AS n)", EVOLVING, first)


@between("postgresql", ["duckdb", "postgresql"])
async def test_names_that_differ_in_case_alone(pair, target):
    query = '(SELECT 1 AS "Code", 2 AS code, 3 AS "group")'
    if target == "duckdb":
        assert '"Code" and "code"' in await pair.refusal(query, EVOLVING)
    else:
        await pair.copy(query, f'{EVOLVING} MERGE_ON = ("group")')
        assert await pair.dw.rows("t", 'code, "Code", "group"') == [(2, 1, 3)]


@into_each
async def test_odd_names_stay_names(pair):
    names = ["a b", 'q"uote', "back`tick", "it's", "$1", "数据"]
    columns = ", ".join('"' + name.replace('"', '""') + '"' for name in names)
    await pair.shop.run(f'CREATE TABLE "order by" ({columns}, PRIMARY KEY ("a b"))')
    await pair.shop.run('INSERT INTO "order by" VALUES (1, 2, 3, 4, 5, 6)')
    for _ in range(2):
        await pair.copy('"order by"', f'{EVOLVING} MERGE_ON = ("a b")', '"select; --"')
    described = await pair.dw.connection.describe(TableName("select; --"))
    assert [each.name for each in described.columns] == names


@between(["postgresql", "mysql"], OTHERS)
@pytest.mark.parametrize("how", ["MERGE_ON = (id)", "INCREMENTAL_BY = id LOOKBACK = 0"])
async def test_the_table_follows_its_source_and_drops_nothing(pair, source, target, how):
    await pair.shop.run(
        "CREATE TABLE t (id INTEGER PRIMARY KEY, v VARCHAR(4), n DECIMAL(8, 2),"
        " old INTEGER NOT NULL)",
        "INSERT INTO t VALUES (1, 'a', 1.5, 7), (2, 'b', 2.5, 8)",
    )
    if target != "sqlite":
        await pair.dw.run(
            "CREATE TABLE t (id INTEGER PRIMARY KEY, v VARCHAR(4) NOT NULL DEFAULT 'x',"
            " n DECIMAL(8, 2), old INTEGER NOT NULL)"
        )
    await pair.copy("t", f"{how} {EVOLVING}")
    retype = "ALTER {} TYPE {}" if source == "postgresql" else "MODIFY {} {}"
    await pair.shop.run(
        f"ALTER TABLE t {retype.format('v', 'VARCHAR(9)')}, {retype.format('n', 'DECIMAL(10, 4)')},"
        " ADD fresh INTEGER NOT NULL DEFAULT 1, DROP old",
        "INSERT INTO t VALUES (3, 'ninechars', 1.2345, 2)",
    )
    await pair.copy("t", f"{how} {EVOLVING}")
    assert await pair.dw.values("t") == [
        (1, "a", Decimal("1.5"), 7, 1),
        (2, "b", Decimal("2.5"), 8, 1),
        (3, "ninechars", Decimal("1.2345"), None, 2),
    ]
    [result] = await pair.service.results(f"COPY INTO t FROM WAREHOUSE shop t {how} {EVOLVING}")
    assert not result.notices


@between("postgresql", "mysql")
@pytest.mark.parametrize("how", ["", "MERGE_ON = (id)"])
async def test_a_default_of_now_is_in_the_tasks_zone_and_an_instant_is_not(pair, how):
    await pair.dw.run("CREATE TABLE t (id INTEGER, i TIMESTAMP NULL, came DATETIME DEFAULT NOW())")
    query = "SELECT 1 AS id, timestamptz '2027-01-01 00:00Z' AS i"
    await pair.service.sql(
        f"CREATE TASK c TIMEZONE = 'Etc/GMT-8' AS COPY INTO t FROM WAREHOUSE shop ({query}) {how}"
    )
    await pair.service.run("c")
    hours = "ROUND(TIMESTAMPDIFF(MINUTE, UTC_TIMESTAMP(), came) / 60)"
    assert await pair.dw.rows("t", f"{hours}, UNIX_TIMESTAMP(i)") == [(8, 1_798_761_600)]


@between("sqlite", "postgresql")
async def test_a_stream_on_a_table_that_is_widened_stays_whole(pair):
    await pair.both("CREATE TABLE t (id INTEGER PRIMARY KEY, n SMALLINT)")
    await pair.dw.run("INSERT INTO t VALUES (1, 1)")
    await pair.shop.run("INSERT INTO t VALUES (2, 9000000000)")
    await pair.service.sql("CREATE STREAM onward ON TABLE t")
    await pair.copy("t", EVOLVING)
    assert await pair.service.column("SHOW STREAMS", "stale") == [False]
    assert await pair.service.column("SELECT n FROM onward") == [9_000_000_000]


@between("sqlite", "sqlite")
async def test_sqlites_times_keep_their_spelling_in_sqlite(pair):
    await pair.shop.run("CREATE TABLE t (v DATETIME)")
    await pair.shop.run(
        "INSERT INTO t VALUES ('2027-01-01 10:00:00.000000'), ('2027-01-01T10:00+02:00')"
    )
    await pair.copy("t", EVOLVING)
    assert await pair.dw.rows("t") == await pair.shop.rows("t")


@between("postgresql", ["postgresql", "mysql"])
async def test_rarer_types_do_not_round_or_cut_either(pair, target):
    cases = [
        ("ARRAY[1.2345]", "NUMERIC(5, 2)[]"),
        ("ARRAY[timestamp '2027-01-01 0:0:0.5']", "TIMESTAMP(0)[]"),
        ("timetz '10:00:00.5+00'", "TIMETZ(0)"),
        ("repeat('x', 70)", "NAME"),
        ("'hello'::text", '"char"'),
    ]
    for number, (value, kind) in enumerate([("24", "YEAR")] if target == "mysql" else cases):
        await pair.dw.run(f"CREATE TABLE t{number} (v {kind})")
        assert 'column "v"' in await pair.refusal(f"(SELECT {value} AS v)", into=f"t{number}")


@between("postgresql", ["duckdb", "postgresql"])
async def test_an_interval_keeps_the_sign_of_each_part(pair):
    await pair.copy("(SELECT interval '-1 day +2 hours' AS v)", f"{EVOLVING} STRIP_NUL = TRUE")
    assert await pair.dw.rows("t WHERE v = interval '-22 hours'", "1") == [(1,)]
