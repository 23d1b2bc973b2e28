"""Whatever another client does to a MySQL table, its mirror is right or the stream is stale."""

import pytest

from engine.model.errors import WarehouseError
from engine.streams import registry
from engine.streams.status import status
from tests.streams import churn
from tests.streams.churn import DML, IDS, Churn
from tests.support.marks import on_mysql

pytestmark = [on_mysql, pytest.mark.slow]
seeds = pytest.mark.parametrize("seed", range(2))
keyed_or_not = pytest.mark.parametrize("keyed", [True, False])


async def replace(c):
    if c.keyed:
        rows = ", ".join(c.row(c.random.randrange(IDS)) for _ in range(2))
        verb, ending = c.random.choice(
            [("REPLACE", ""), ("INSERT IGNORE", ""), ("INSERT", "ON DUPLICATE KEY UPDATE {} = 1")]
        )
        await c.write(f"{verb} INTO t ({c.listed}) VALUES {rows} {ending.format(c.columns[0])}")


async def update_ignore(c):
    change = "id = id + 1" if c.keyed else f"{c.columns[0]} = {c.columns[0]} + 1"
    await c.write(f"UPDATE IGNORE t SET {change} WHERE {c.some_rows()}")


async def rebuild(c):
    await c.write(c.random.choice(["OPTIMIZE TABLE t", "ALTER TABLE t FORCE"]))


async def upkeep(c):
    """What the service does every few seconds."""
    c.log.append("-- upkeep")
    stream, ours = c.db.streams["s"], c.db.ours
    entry = await registry.find(registry.capture_of(ours, stream.name))
    await entry.follow()
    await status(stream, ours, 0)


async def truncate(c):
    await c.write("TRUNCATE t")
    c.excuse()


def unsure(operation):
    """MySQL does not say what an ALTER did, so with changes waiting it cannot always be known."""

    async def run(c):
        await operation(c)
        c.excuse()

    return run


async def swap_names(c):
    if len(c.columns) > 1:
        one, other = c.random.sample(c.columns, 2)
        await c.write(f"ALTER TABLE t CHANGE {one} {other} INTEGER, CHANGE {other} {one} INTEGER")
        for row in c.mirror:
            row[one], row[other] = row[other], row[one]


async def move_column(c):
    await c.write(f"ALTER TABLE t MODIFY {c.random.choice(c.columns)} INTEGER FIRST")


async def retype(c):
    column = c.random.choice(c.columns)
    await c.write(
        f"ALTER TABLE t MODIFY {column} DECIMAL(9, 2)",
        f"UPDATE t SET {column} = 1.75 WHERE {c.some_rows()}",
    )
    c.excuse()
    await c.check()
    await c.write(f"UPDATE t SET {column} = 1 WHERE {column} = 1.75")
    await c.write(f"ALTER TABLE t MODIFY {column} INTEGER")


async def add_invisible(c):
    name = c.new_name()
    await c.write(f"ALTER TABLE t ADD {name} INTEGER NOT NULL INVISIBLE DEFAULT 5")
    await c.write(f"ALTER TABLE t MODIFY {name} INTEGER INVISIBLE DEFAULT 5")
    c.columns.append(name)
    for row in c.mirror:
        row[name] = 5


WRITES = [*DML, replace, update_ignore]


@seeds
async def test_writes_and_new_columns_never_make_a_stream_with_a_key_stale(db, seed):
    await Churn(db, seed).run([*WRITES * 2, churn.add_column, add_invisible, rebuild, upkeep], 40)


@seeds
@keyed_or_not
async def test_changes_of_schema(db, seed, keyed):
    changes = [*churn.COLUMNS, swap_names, move_column, retype]
    operations = [*WRITES * 2, *map(unsure, changes), truncate, churn.swap, upkeep, upkeep]
    await Churn(db, seed, keyed=keyed).run(operations, 40)


async def change_parent(c):
    """Each ends with the parent rows back, so that any value can be written to t."""
    table, key = c.random.choice(["top", "left_", "right_"]), c.random.randrange(4)
    statement = c.random.choice(
        [
            f"DELETE FROM {table} WHERE id = {key}",
            f"DELETE IGNORE FROM {table} WHERE id >= {key}",
            f"UPDATE IGNORE {table} SET id = {c.random.randrange(4)} WHERE id = {key}",
            f"UPDATE IGNORE {table} SET id = id + 1 ORDER BY id DESC",
            f"UPDATE IGNORE {table} SET id = id + 4 WHERE id IN (SELECT 1 FROM t)",
            f"DELETE IGNORE FROM {table} WHERE id = (SELECT max(a) FROM t)",
            f"REPLACE INTO {table} (id) VALUES ({key})",
        ]
    )
    if "IGNORE" not in statement:
        await c.write("DELETE FROM held")
    await c.write("BEGIN")
    try:
        await c.write(statement)
    except WarehouseError as error:  # InnoDB's own, which IGNORE does not cover on MariaDB
        if "would lead to a duplicate entry in table 'right_'" not in error.message:
            raise
    await c.write("ROLLBACK" if c.random.random() < 0.15 else "COMMIT")
    await c.write(*PARENT_ROWS, f"INSERT IGNORE INTO held VALUES ({key})")


async def unchecked(c):
    await c.write("SET foreign_key_checks = 0", "DELETE FROM left_", "SET foreign_key_checks = 1")
    await c.write(*PARENT_ROWS)


PARENT_ROWS = [
    "INSERT IGNORE INTO top VALUES (0), (1), (2), (3)",
    "INSERT IGNORE INTO left_ VALUES (0, 0), (1, 0), (2, 1), (3, 2)",
    "INSERT IGNORE INTO right_ VALUES (0), (1), (2), (3)",
]


@seeds
@keyed_or_not
@pytest.mark.parametrize("rule", ["CASCADE", "SET NULL"])
async def test_cascades_never_make_a_stream_stale(db, seed, keyed, rule):
    """Two chains of keys lead from `top` to t, and `held` makes IGNORE skip some parents."""
    both = "ON DELETE CASCADE ON UPDATE CASCADE"
    create = [
        "CREATE TABLE top (id INTEGER PRIMARY KEY)",
        "CREATE TABLE held (id INTEGER PRIMARY KEY, FOREIGN KEY (id) REFERENCES top (id))",
        "CREATE TABLE left_ (id INTEGER PRIMARY KEY, top INTEGER,"
        f" FOREIGN KEY (top) REFERENCES top (id) {both})",
        f"CREATE TABLE right_ (id INTEGER PRIMARY KEY,"
        f" FOREIGN KEY (id) REFERENCES top (id) {both})",
        f"CREATE TABLE t (id INTEGER {'PRIMARY KEY' * keyed}, a INTEGER, b INTEGER,"
        f" FOREIGN KEY (a) REFERENCES left_ (id) ON DELETE {rule} ON UPDATE {rule},"
        " FOREIGN KEY (b) REFERENCES right_ (id) ON DELETE SET NULL ON UPDATE CASCADE)",
        *PARENT_ROWS,
    ]
    operations = [*WRITES, churn.insert, *[change_parent] * 6, unchecked]
    await Churn(db, seed, keyed=keyed).run(operations, 50, create=create)


async def change_partition(c):
    part = c.random.choice(["low", "high"])
    statements = c.random.choice(
        [
            [f"ALTER TABLE t TRUNCATE PARTITION {part}"],
            [
                "ALTER TABLE t DROP PARTITION high",
                "ALTER TABLE t ADD PARTITION (PARTITION high VALUES LESS THAN MAXVALUE)",
            ],
            [
                f"CREATE TABLE other {c.definition()}",
                f"INSERT INTO other SELECT id, a, {c.value()} FROM t PARTITION ({part})",
                f"ALTER TABLE t EXCHANGE PARTITION {part} WITH TABLE other",
                "DROP TABLE other",
            ],
        ]
    )
    await c.write(*statements)
    c.excuse()


@seeds
async def test_partitions(db, seed):
    c = Churn(db, seed)
    create = [
        f"CREATE TABLE t {c.definition()} PARTITION BY RANGE (id)"
        " (PARTITION low VALUES LESS THAN (6), PARTITION high VALUES LESS THAN MAXVALUE)"
    ]
    await c.run([*WRITES, change_partition, rebuild], 40, create=create)
