"""Whatever another client does on PostgreSQL, a table's mirror is right or the stream is stale."""

import pytest

from tests.executors.postgres.capture.cases import look, staleness
from tests.streams import churn as shared
from tests.streams.churn import COLUMNS, DML, IDS
from tests.support.marks import on_postgres

pytestmark = on_postgres

seeds = pytest.mark.parametrize(
    "seed", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in (1, 2))]
)
keyed_or_not = pytest.mark.parametrize("keyed", [True, False])
#: Three ids go to each of these partitions, or else to the default one.
RANGES = range(0, IDS - 3, 3)


class Churn(shared.Churn):
    async def stale_reason(self):
        """Only an audit tells a USING from a harmless rewrite."""
        return await staleness(self.db)


async def upkeep(churn):
    churn.log.append("-- upkeep")
    await look(churn.db)


async def truncate(churn):
    level = churn.random.choice(["READ COMMITTED", "REPEATABLE READ", "SERIALIZABLE"])
    await churn.write(f"BEGIN ISOLATION LEVEL {level}", "TRUNCATE t")
    await shared.insert(churn)
    await churn.write("COMMIT")


async def merge(churn):
    key = churn.random.randrange(IDS)
    await churn.write(
        f"MERGE INTO t USING (VALUES ({key})) AS one (id) ON one.id = t.id WHEN MATCHED THEN DELETE"
        f" WHEN NOT MATCHED THEN INSERT ({churn.listed}) VALUES {churn.row(key)}"
    )


async def write_as_replica(churn):
    await churn.write("SET session_replication_role = replica")
    await churn.random.choice(DML)(churn)
    await churn.write("RESET session_replication_role")


async def vacuum_full(churn):
    await churn.write("VACUUM FULL t")


async def write_unseen(churn):
    await churn.write("ALTER TABLE t DISABLE TRIGGER ALL")
    await churn.random.choice(DML)(churn)
    await churn.write("ALTER TABLE t ENABLE TRIGGER ALL")
    churn.excuse()


async def retype(churn):
    column, kind = churn.random.choice(churn.columns), f"NUMERIC(9{churn.new_name('')})"
    await churn.write(f"ALTER TABLE t ALTER {column} TYPE {kind} USING {column} + 1")
    churn.excuse()


async def add_volatile_column(churn):
    """A row that went before has NULL in it, and a mirror with no key must find that row."""
    name, value = churn.new_name(), 7 if churn.keyed else None
    default = f"nullif({value or 0} + floor(random()), 0)"
    await churn.write(f"ALTER TABLE t ADD {name} INTEGER DEFAULT {default}")
    await churn.write(f"ALTER TABLE t ALTER {name} DROP DEFAULT")
    churn.columns.append(name)
    for row in churn.mirror:
        row[name] = value
    await upkeep(churn)


async def turn_over(churn):
    await churn.write("UPDATE t SET id = id")


async def rewrite(churn):
    column = churn.random.choice(churn.columns)
    await upkeep(churn)  # or the column may be new, and its values no change
    await churn.write(f"ALTER TABLE t ALTER {column} TYPE INTEGER USING 3 - {column}")
    for _ in range(2):
        covers = [*COLUMNS, truncate, vacuum_full, add_volatile_column, turn_over]
        await churn.random.choice(covers)(churn)
    churn.excuse()


async def swap(churn):
    """A consumer's own transaction leaves the move to the service, as it needs locks."""
    await shared.swap(churn)
    await churn.random.choice([*DML, *COLUMNS])(churn)
    await upkeep(churn)


async def remake(churn):
    await churn.write("DROP TABLE t", f"CREATE TABLE t {churn.definition()}")
    churn.excuse()


async def partitions(churn):
    rows = await churn.db.app.fetch("SELECT relid::text FROM pg_partition_tree('t') WHERE isleaf")
    return sorted(name for (name,) in rows)


async def free_range(churn):
    """Find a range that has no partition, and empty the default partition of its rows."""
    taken = {name.rpartition("_")[2] for name in await partitions(churn)}
    for low in churn.random.sample(RANGES, len(RANGES)):
        if str(low) not in taken:
            await churn.write(f"DELETE FROM t WHERE id BETWEEN {low} AND {low + 2}")
            return f"{churn.new_name('p')}_{low}", low, f"FOR VALUES FROM ({low}) TO ({low + 3})"
    return None


async def add_partition(churn):
    if free := await free_range(churn):
        name, _, bounds = free
        if churn.random.random() < 0.5:
            await churn.write(f"CREATE TABLE {name} PARTITION OF t {bounds}")
        else:
            await churn.write(
                f"CREATE TABLE {name}s (LIKE t) PARTITION BY RANGE (id)",
                f"CREATE TABLE {name} PARTITION OF {name}s DEFAULT",
                f"ALTER TABLE t ATTACH PARTITION {name}s {bounds}",
            )


async def attach_with_rows(churn):
    if free := await free_range(churn):
        name, low, bounds = free
        await churn.write(
            f"CREATE TABLE {name} (LIKE t)",
            f"INSERT INTO {name} ({churn.listed}) VALUES {churn.row(low)}",
            f"ALTER TABLE t ATTACH PARTITION {name} {bounds}",
        )
        churn.excuse()


async def remove_partition(churn):
    tops = (
        "SELECT relid::text FROM pg_partition_tree('t') WHERE level = 1 AND relid::text <> 'rest'"
    )
    if names := sorted(await churn.db.app.fetch(tops)):
        [name] = churn.random.choice(names)
        await churn.write(
            churn.random.choice(["DROP TABLE ", "ALTER TABLE t DETACH PARTITION "]) + name
        )
        churn.excuse()


async def truncate_partition(churn):
    await churn.write(f"TRUNCATE {churn.random.choice(await partitions(churn))}")
    churn.excuse()


ORDINARY = [*DML, *COLUMNS, upkeep, truncate, merge, write_as_replica, vacuum_full]
ORDINARY += [add_volatile_column, turn_over]


def partitioned(churn):
    return [
        f"CREATE TABLE t {churn.definition()} PARTITION BY RANGE (id)",
        "CREATE TABLE rest PARTITION OF t DEFAULT",
    ]


@seeds
@keyed_or_not
@pytest.mark.slow
async def test_writes_and_changes_of_columns_never_make_it_stale(db, seed, keyed):
    await Churn(db, seed, keyed=keyed, has_id_first=keyed).run(ORDINARY, 40)


@pytest.mark.slow
@seeds
async def test_nor_do_partitions_that_start_empty(db, seed):
    churn = Churn(db, seed)
    await churn.run([*ORDINARY, add_partition, add_partition], 40, create=partitioned(churn))


@pytest.mark.slow
@seeds
async def test_what_bypasses_the_triggers_never_goes_unnoticed(db, seed):
    await Churn(db, seed).run([*ORDINARY, write_unseen, retype, rewrite, remake, swap], 40)


@seeds
@pytest.mark.slow
async def test_nor_do_partitions_that_come_and_go(db, seed):
    churn = Churn(db, seed, keyed=seed != 1)
    operations = [add_partition, attach_with_rows, remove_partition, truncate_partition]
    await churn.run(
        [*ORDINARY, *operations, write_unseen, retype, rewrite], 40, create=partitioned(churn)
    )
