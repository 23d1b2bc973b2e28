"""`headrace mirror`, piped into `headrace sql`."""

import asyncio

import httpx
import pytest

from engine.model.names import TableName, quote
from tests.commands.access.people import Api, enrol
from tests.copying.support import between
from tests.support.process import headrace
from tests.support.service import eventually

pytestmark = pytest.mark.slow

MIRROR = ("mirror", "--from", "shop", "--to", "main")
SHOP = (
    "CREATE TABLE orders (id integer PRIMARY KEY, total integer, updated_at timestamp NULL)",
    "CREATE TABLE prices (sku varchar(9) NOT NULL UNIQUE, cents integer)",
    "CREATE TABLE notes (line varchar(20))",
    "CREATE VIEW big AS SELECT * FROM orders",
    "INSERT INTO orders VALUES (1, 10, '2020-01-01 00:00:00'), (2, 20, '2020-01-01 00:00:00')",
    "INSERT INTO prices VALUES ('a', 1), ('b', 2)",
    "INSERT INTO notes VALUES ('twice'), ('twice')",
)
CHANGES = (
    "UPDATE orders SET total = 11, updated_at = '2020-02-02 00:00:00' WHERE id = 1",
    "DELETE FROM prices WHERE sku = 'a'",
    "INSERT INTO notes VALUES ('once')",
)
COMPARED = {"orders": "id, total", "prices": "*", "notes": "*"}


async def cli(pair, *args, **options):
    return await asyncio.to_thread(headrace, *args, cwd=pair.service.folder, **options)


async def mirror(pair, *flags):
    """Print the statements and run them. Give the first command's output."""
    printed = await cli(pair, *MIRROR, *flags)
    assert printed.returncode == 0, printed.stderr
    ran = await cli(pair, "sql", input=printed.stdout)
    assert ran.returncode == 0, ran.stderr
    return printed


async def rows(pair, table, columns="*"):
    """Give the rows of a table of the target's, or None if there is none yet."""
    for run in await pair.service.sql("SHOW RUNS"):
        assert run["status"] != "FAILED", run
    if await pair.dw.connection.describe(TableName(table)):
        return await pair.dw.rows(quote(table), columns)
    return None


async def arrives(pair, table, expected, columns="*"):
    async def has_arrived():
        return await rows(pair, table, columns) == expected

    await eventually(has_arrived, f"the rows of {table}", 30)


async def is_mirrored(pair):
    for table, columns in COMPARED.items():
        await arrives(pair, table, await pair.shop.rows(table, columns), columns)


async def defined(pair, kind):
    return sorted(await pair.service.column(f"SHOW {kind}", "name"))


@pytest.mark.parametrize(
    ("source", "target", "dialect"),
    [
        ("sqlite", "duckdb", "native"),
        ("postgresql", "mysql", "snowflake"),
        ("mysql", "postgresql", "maxcompute"),
    ],
)
async def test_streams_mirror_a_schema_and_a_second_time_changes_nothing(
    paired, source, target, dialect
):
    pair = await paired(source, target)
    config = pair.service.folder / "config.toml"
    config.write_text(config.read_text().replace("[service]", f'[service]\ndialect = "{dialect}"'))
    await pair.service.restart()
    await pair.shop.run(*SHOP)
    assert (await cli(pair, *MIRROR)).returncode == 0
    assert await defined(pair, "TASKS") == await defined(pair, "STREAMS") == []

    first = await mirror(pair)
    assert first.stderr.splitlines() == [
        'Warning: "big" is left out: it is a view.',
        'Warning: "notes" is copied on a schedule, with no stream: it has no key.',
    ]
    await is_mirrored(pair)
    await pair.shop.run(*CHANGES, "DELETE FROM orders WHERE id = 2")
    assert (await mirror(pair)).stdout == first.stdout
    await is_mirrored(pair)
    assert await defined(pair, "STREAMS") == ["orders_changes", "prices_changes"]
    assert await defined(pair, "TASKS") == ["mirror_notes", "mirror_orders", "mirror_prices"]
    assert set(await pair.service.column("SHOW TASKS", "status")) == {"ACTIVE"}


@pytest.mark.parametrize(
    ("source", "target", "flags"),
    [
        ("sqlite", "mysql", ["--read-only"]),
        ("postgresql", "duckdb", ["--read-only"]),
        ("mysql", "sqlite", ["--read-only"]),
        ("duckdb", "postgresql", []),
    ],
)
async def test_scheduled_copies_leave_nothing_in_the_source(paired, source, target, flags):
    pair = await paired(source, target)
    await pair.shop.run(*SHOP)
    printed = await mirror(pair, *flags)
    assert 'INCREMENTAL_BY = "updated_at" SCHEMA_EVOLUTION = TRUE;' in printed.stdout
    assert 'MERGE_ON = ("sku") DELETE_MISSING = TRUE SCHEMA_EVOLUTION = TRUE;' in printed.stdout
    await is_mirrored(pair)
    await pair.shop.run(*CHANGES, "ALTER TABLE notes ADD COLUMN author varchar(9)")
    assert (await mirror(pair, *flags)).stdout == printed.stdout
    await is_mirrored(pair)
    await pair.shop.run("DELETE FROM orders WHERE id = 1", "UPDATE orders SET total = 21")
    assert (await pair.service.run("mirror_orders_whole"))["status"] == "SUCCEEDED"
    assert await rows(pair, "orders", "id, total") == [(2, 21)]
    assert not await pair.shop.connection.has_own_table("streams")


@pytest.mark.parametrize("flags", [[], ["--read-only"]], ids=["streams", "read-only"])
@pytest.mark.parametrize(
    ("source", "target"), [("sqlite", "postgresql"), ("postgresql", "mysql"), ("mysql", "sqlite")]
)
async def test_odd_names_stay_names(paired, source, target, flags):
    pair = await paired(source, target)
    names = ["Order Lines", "order_lines", "end", "2024", "订单", "a\"b'c`d\\", "x\nSELECT 1/0; --"]
    keyless = ["begin", "#?\n/*\\"]
    for number, name in enumerate(names + keyless):
        key = "PRIMARY KEY" if name in names else ""
        await pair.shop.run(
            f'CREATE TABLE {quote(name)} ("the ""Key""" integer {key})',
            f"INSERT INTO {quote(name)} VALUES ({number})",
        )
    await pair.shop.run(
        'CREATE TABLE "end_changes" (id integer PRIMARY KEY)',
        'CREATE VIEW "v\nDROP TABLE kept;" AS SELECT 1 AS one',
        'CREATE TABLE "a\rb" (id integer)',
    )
    await pair.dw.run("CREATE TABLE kept (id integer)")
    printed = await mirror(pair, *flags)
    for number, name in enumerate(names + keyless):
        await arrives(pair, name, [(number,)])
    assert await rows(pair, "kept") == []
    assert '"a\\rb" is left out' in printed.stderr
    assert (await mirror(pair, *flags)).stdout == printed.stdout


@pytest.mark.parametrize(
    ("source", "target", "names"),
    [
        ("postgresql", "sqlite", ["orders", "Orders"]),
        ("sqlite", "postgresql", ["é" * 40 + "a", "é" * 40 + "b"]),
    ],
)
async def test_names_that_are_one_to_the_target_get_a_table_each(paired, source, target, names):
    pair = await paired(source, target)
    for number, name in enumerate(names):
        await pair.shop.run(
            f"CREATE TABLE {quote(name)} (id integer PRIMARY KEY)",
            f"INSERT INTO {quote(name)} VALUES ({number})",
        )
    await mirror(pair)
    printed = await mirror(pair)
    assert f'"{names[1]}" is mirrored as' in printed.stderr
    targets = [line.split('"')[1] for line in printed.stdout.splitlines() if "AS COPY" in line]
    assert len(await defined(pair, "TASKS")) == len(targets) == 2
    for number, name in enumerate(targets):
        await arrives(pair, name, [(number,)])


@between("sqlite", "sqlite")
async def test_what_is_there_already_is_neither_overwritten_nor_mistaken_for_a_mirror(pair):
    await pair.shop.run(*SHOP)
    await pair.dw.run("CREATE TABLE notes (line text)", "INSERT INTO notes VALUES ('mine')")
    await pair.service.sql(
        "CREATE TASK mirror_orders AS SELECT 1;"
        "CREATE STREAM orders_changes ON TABLE notes WAREHOUSE = shop;"
        "CREATE STREAM prices_changes ON TABLE prices WAREHOUSE = shop SHOW_INITIAL_ROWS = TRUE"
        " KEY = (sku)"
    )
    printed = await mirror(pair)
    assert '"notes" is left out: warehouse "main" already has "notes"' in printed.stderr
    await arrives(pair, "orders", [(1,), (2,)], "id")
    await arrives(pair, "prices", [("a", 1), ("b", 2)])
    assert await rows(pair, "notes") == [("mine",)]
    assert len(await defined(pair, "STREAMS")) == 3

    other_way = await mirror(pair, "--read-only", "--tables=PRICE%")
    assert 'task "mirror_prices" already copies it in another way' in other_way.stderr
    assert "CREATE" not in other_way.stdout

    await pair.service.sql("DROP TASK mirror_prices; DROP TABLE prices")
    anew = await mirror(pair, "--tables=prices")
    assert 'No task waits for stream "prices_changes"' in anew.stderr
    await arrives(pair, "prices", [("a", 1), ("b", 2)])


@between("postgresql", "sqlite")
async def test_another_schema_with_partitions_and_a_table_of_the_same_name(pair):
    await pair.shop.run(
        'CREATE SCHEMA "Sales"',
        'CREATE TABLE "Sales".t (id integer PRIMARY KEY) PARTITION BY RANGE (id)',
        'CREATE TABLE "Sales".low PARTITION OF "Sales".t FOR VALUES FROM (0) TO (10)',
        'CREATE MATERIALIZED VIEW "Sales".m AS SELECT 7 AS n',
        "CREATE TABLE t (id integer PRIMARY KEY)",
        'INSERT INTO "Sales".t VALUES (1); INSERT INTO t VALUES (2)',
    )
    await mirror(pair, "--schema=sales")
    await arrives(pair, "t", [(1,)])
    await arrives(pair, "m", [(7,)])
    assert await defined(pair, "TASKS") == ["mirror_m", "mirror_t"]
    renamed = (await mirror(pair)).stderr.split('"')[3]
    await arrives(pair, renamed, [(2,)])
    assert await rows(pair, "t") == [(1,)]
    own = await cli(pair, *MIRROR, "--schema=headrace")
    assert (own.returncode, own.stdout) == (1, "")


@between("postgresql", "sqlite")
async def test_read_only_needs_only_select(paired, source, target):
    pair = await paired(source, target, through=lambda url: url.replace("postgres@", "looker@"))
    await pair.shop.run(*SHOP, "CREATE TABLE wages (cents integer)", "CREATE ROLE looker LOGIN")
    await pair.shop.run("GRANT SELECT ON orders, prices, notes TO looker")
    printed = await mirror(pair, "--read-only")
    assert '"wages" is left out: the warehouse\'s login may not read it.' in printed.stderr
    await is_mirrored(pair)


@between("mysql", "sqlite")
async def test_a_table_that_can_have_no_stream_is_copied_on_a_schedule(pair):
    await pair.shop.run(
        "CREATE TABLE old (id integer PRIMARY KEY) ENGINE = MyISAM",
        "CREATE TABLE tree (id integer PRIMARY KEY, up integer,"
        " FOREIGN KEY (up) REFERENCES tree (id) ON DELETE CASCADE)",
        "CREATE TABLE keyless (shown integer, hidden integer INVISIBLE DEFAULT 2)",
        "INSERT INTO keyless VALUES (1)",
        "INSERT INTO old VALUES (1)",
        "INSERT INTO tree VALUES (1, NULL)",
    )
    printed = await mirror(pair)
    assert "MyISAM" in printed.stderr
    assert "in a cycle" in printed.stderr
    await arrives(pair, "old", [(1,)])
    await arrives(pair, "keyless", [(1, 2)])
    await arrives(pair, "tree", [(1, None)])


@between("sqlite", "sqlite")
async def test_mistakes_and_missing_grants_are_named(pair):
    assert "has no tables" in (await cli(pair, *MIRROR)).stderr
    await pair.shop.run(*SHOP)
    for flags, cause in [
        (["--tables=order*"], 'no table is like "order*". In a pattern, %'),
        (["--schema=nowhere"], 'schema "nowhere" of warehouse "shop" has no tables'),
        (["--to=mian"], 'Did you mean "main"?'),
        (["--to=shop"], "is the database that the copy writes"),
    ]:
        done = await cli(pair, *MIRROR, *flags)
        assert (done.returncode, done.stdout) == (1, "")
        assert cause in done.stderr
    for has, lacks in (("shop", "main"), ("main", "shop")):
        token = await enrol(pair.service, f"of_{has}", f"USAGE ON WAREHOUSE {has}")
        done = await cli(pair, *MIRROR, env={"HEADRACE_TOKEN": token})
        assert (done.returncode, done.stdout) == (1, "")
        assert f'USAGE on warehouse "{lacks}"' in done.stderr
    async with httpx.AsyncClient(trust_env=False) as http:
        api, token = Api(pair.service, http), pair.service.service.token
        for body in ({"from": "shop"}, {"from": "shop", "to": "main", "tables": "t"}):
            reply = await api.request(token, "POST", "/api/v1/mirror-scripts", json=body)
            assert reply.status_code == 400
