"""Whatever another client does to a SQLite table, its mirror is right or the stream is stale."""

import pytest

from tests.executors.sqlite.capture.cases import look_later, without_triggers
from tests.streams import churn
from tests.streams.churn import DML, IDS, Churn
from tests.support.marks import on_sqlite

pytestmark = on_sqlite


async def replace(run):
    keys = run.random.sample(range(IDS), 2) if run.keyed else (await run.free_ids())[:2]
    if keys:
        policy = run.random.choice(["REPLACE", "IGNORE"])
        rows = ", ".join(map(run.row, keys))
        await run.write(f"INSERT OR {policy} INTO t ({run.listed}) VALUES {rows}")


async def update_or_replace(run):
    if run.keyed:
        old, new = run.random.sample(range(IDS), 2)
        await run.write(f"UPDATE OR REPLACE t SET id = {new} WHERE id = {old}")


async def upkeep(run):
    await look_later(run.db)


async def write_unseen(run):
    key = run.random.randrange(IDS)
    await upkeep(run)
    await without_triggers(run.db, f"DELETE FROM t WHERE id = {key}")
    await upkeep(run)
    run.excuse()


async def empty(run):
    await run.write("DELETE FROM t")


async def vacuum(run):
    if run.keyed or not run.recent:
        await run.write("VACUUM")


async def drop_column(run):
    """SQLite refuses to drop a column that was renamed since the stream last followed."""
    await churn.drop_column(run, [name for name in run.columns if name not in run.recent])


async def unique_for_a_while(run):
    """An index under which REPLACE removes rows, with or without time for the stream to follow."""
    column = run.random.choice(run.columns)
    await run.write(
        f"DELETE FROM t WHERE id NOT IN (SELECT min(id) FROM t GROUP BY {column})",
        f"CREATE UNIQUE INDEX one_each ON t ({column})",
    )
    if run.random.random() < 0.5:
        await run.check()
    else:
        run.excuse()
    await replace(run)
    await run.check()
    await run.write("DROP INDEX one_each")


async def rebuild(run):
    """The procedure in SQLite's manual, with or without its step that restores the triggers."""
    triggers = await run.db.app.fetch(
        "SELECT sql FROM sqlite_master WHERE type = 'trigger' AND tbl_name = 't'"
    )
    check = f", CONSTRAINT {run.new_name('sane')} CHECK (id >= 0))"
    await run.write(
        f"CREATE TABLE t_new {run.definition()[:-1]}{check}",
        f"INSERT INTO t_new SELECT {run.listed} FROM t WHERE NOT ({run.some_rows()})",
        "DROP TABLE t",
        "ALTER TABLE t_new RENAME TO t",
        *(sql for (sql,) in triggers if run.random.random() < 0.9),
    )
    run.excuse()


COLUMNS = [churn.add_column, churn.rename_column, drop_column]
ORDINARY = [*DML, *COLUMNS, replace, update_or_replace, upkeep]
EVERYTHING = [*ORDINARY, *DML, empty, vacuum, unique_for_a_while, rebuild, churn.swap, write_unseen]
SEEDS = [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 8))]


@pytest.mark.parametrize("keyed", [True, False])
@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.slow
async def test_writes_and_changes_of_columns_never_make_it_stale(db, seed, keyed):
    await Churn(db, seed, keyed=keyed).run(ORDINARY)


@pytest.mark.parametrize("keyed", [True, False])
@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.slow
async def test_migrations_are_followed_or_make_it_stale(db, seed, keyed):
    await Churn(db, seed, keyed=keyed).run(EVERYTHING)
