"""Random DML and DDL from a second client, against a mirror that is fed by a stream.

An operation is an async function of a `Churn`. A statement that fails makes the test fail. Each
database's test lists the operations below, with its own.
"""

import random
from collections import Counter
from itertools import count

from engine.streams.lifecycle import accept_gap
from engine.streams.status import status

IDS = 12


class Churn:
    """Table t has `id`, which is never repeated, and the integer `columns`."""

    def __init__(self, db, seed, *, keyed=True, has_id_first=True):
        self.db = db
        self.random = random.Random(seed)
        self.keyed = keyed
        self.has_id_first = has_id_first
        self.columns = ["a", "b"]
        self.mirror = []
        #: Every statement so far, for the message of a failure.
        self.log = []
        #: Columns that were added or renamed since the stream was last read.
        self.recent = set()
        self._numbers = count(1)
        self._may_be_stale = False

    async def write(self, *statements):
        for statement in statements:
            self.log.append(statement)
            await self.db.write(statement)

    def excuse(self):
        """Allow the stream to be stale at the next check. If it is not, it must still be right."""
        self._may_be_stale = True

    def new_name(self, prefix="c"):
        return f"{prefix}{next(self._numbers)}"

    def definition(self):
        key = "id INTEGER PRIMARY KEY" if self.keyed else "id INTEGER"
        columns = [f"{name} INTEGER" for name in self.columns]
        return f"({', '.join([key, *columns] if self.has_id_first else [*columns, key])})"

    @property
    def listed(self):
        return ", ".join(["id", *self.columns])

    def value(self):
        return self.random.choice(["NULL", "0", "1", "2", "3"])

    def row(self, key):
        return f"({', '.join([str(key), *(self.value() for _ in self.columns)])})"

    def some_rows(self):
        low = self.random.randrange(IDS)
        return f"id BETWEEN {low} AND {low + self.random.randrange(4)}"

    async def free_ids(self):
        free = sorted(set(range(IDS)) - {key for (key,) in await self.source("id")})
        return self.random.sample(free, len(free))

    async def source(self, columns):
        return await self.db.app.fetch(f"SELECT {columns} FROM t")

    async def run(self, operations, steps=60, *, create=None):
        """`create` holds the statements that make table t, if it is no plain one."""
        try:
            await self.write(*(create or [f"CREATE TABLE t {self.definition()}"]))
            await insert(self)
            await self.db.stream(show_initial_rows=True)
            await self.check()
            for _ in range(steps):
                await self.random.choice(operations)(self)
                if self.random.random() < 0.25:
                    await self.check()
            await self.check()
        except Exception as error:
            error.add_note(";\n".join(self.log))
            raise

    async def check(self):
        """Consume the stream. The mirror then equals its source, or the stream is stale."""
        self.log.append("-- consume")
        db, names = self.db, ["id", *self.columns]
        changes = await db.take(f"{self.listed}, metadata$action, metadata$isupdate")
        reason = await self.stale_reason()
        source = [dict(zip(names, row, strict=True)) for row in await self.source(self.listed)]
        if reason:
            assert self._may_be_stale, reason
            self.log.append(f"-- stale: {reason}")
            await accept_gap(db.streams["s"], db.ours)
            await db.take("id")
            self.mirror = source
        else:
            self._apply([(dict(zip(names, row, strict=False)), *row[-2:]) for row in changes])
            assert _counted(self.mirror) == _counted(source), changes
        self._may_be_stale, self.recent = False, set()

    async def stale_reason(self):
        return (await status(self.db.streams["s"], self.db.ours, 0)).stale_reason

    def _apply(self, changes):
        """With a key, do as the usual MERGE does. Without one, remove equal rows."""
        added = [row for row, action, _ in changes if action == "INSERT"]
        removed = [(row, is_update) for row, action, is_update in changes if action == "DELETE"]
        if self.keyed:
            rows = {row["id"]: row for row in self.mirror} | {row["id"]: row for row in added}
            for row, is_update in removed:
                if not is_update:
                    del rows[row["id"]]
            self.mirror = list(rows.values())
        else:
            for row, _ in removed:
                self.mirror.remove(row)
            self.mirror += added


def _counted(rows):
    return Counter(tuple(sorted(row.items())) for row in rows)


async def insert(churn):
    if keys := (await churn.free_ids())[: churn.random.randint(1, 4)]:
        await churn.write(
            f"INSERT INTO t ({churn.listed}) VALUES {', '.join(map(churn.row, keys))}"
        )


async def update(churn):
    column = churn.random.choice(churn.columns)
    await churn.write(f"UPDATE t SET {column} = {churn.value()} WHERE {churn.some_rows()}")


async def change_key(churn):
    for key in (await churn.free_ids())[:1]:
        await churn.write(f"UPDATE t SET id = {key} WHERE id = {churn.random.randrange(IDS)}")


async def delete(churn):
    await churn.write(f"DELETE FROM t WHERE {churn.some_rows()}")


async def roll_back(churn):
    await churn.write("BEGIN")
    await churn.random.choice([insert, update, delete])(churn)
    await churn.write("ROLLBACK")


async def add_column(churn):
    name, default = churn.new_name(), churn.random.choice([None, 7])
    await churn.write(f"ALTER TABLE t ADD COLUMN {name} INTEGER DEFAULT {default or 'NULL'}")
    churn.columns.append(name)
    churn.recent.add(name)
    for row in churn.mirror:
        row[name] = default


async def rename_column(churn):
    old, new = churn.random.choice(churn.columns), churn.new_name("r")
    await churn.write(f"ALTER TABLE t RENAME COLUMN {old} TO {new}")
    churn.columns[churn.columns.index(old)] = new
    churn.recent.add(new)
    for row in churn.mirror:
        row[new] = row.pop(old)


async def drop_column(churn, among=None):
    among = churn.columns if among is None else among
    if among and len(churn.columns) > 1:
        name = churn.random.choice(among)
        await churn.write(f"ALTER TABLE t DROP COLUMN {name}")
        churn.columns.remove(name)
        for row in churn.mirror:
            del row[name]


async def swap(churn):
    """An online migration: another table takes the name, and the old one stays."""
    await churn.write(
        f"CREATE TABLE t_new {churn.definition()}",
        f"INSERT INTO t_new SELECT {churn.listed} FROM t WHERE NOT ({churn.some_rows()})",
        f"ALTER TABLE t RENAME TO {churn.new_name('t_old')}",
        "ALTER TABLE t_new RENAME TO t",
    )
    churn.excuse()


DML = [insert, insert, update, update, change_key, delete, roll_back]
COLUMNS = [add_column, rename_column, drop_column]
