"""The sums of whole rows show just the changes that are left once columns have come and gone."""

import random

import pytest

from tests.executors.postgres.capture.cases import look, separate_roles
from tests.executors.postgres.capture.test_replica import as_replica, audited
from tests.support.marks import on_postgres

pytestmark = [on_postgres, pytest.mark.slow]


@pytest.mark.parametrize("seed", range(12))
async def test_a_narrow_table_is_stale_just_if_it_differs_from_what_was_recorded(db, seed):
    chance, columns = random.Random(seed), [*"abcde"]
    rows = ", ".join(str(tuple(chance.choices((0, 1), k=5))) for _ in range(12))
    await separate_roles(
        db, f"CREATE TABLE t ({' INT, '.join(columns)} INT)", f"INSERT INTO t VALUES {rows}"
    )
    await db.write("CREATE TABLE recorded AS TABLE t")
    await db.stream()
    moved = chance.choice(columns)
    one_of_each = f"SELECT min(ctid) FROM t GROUP BY {moved}"
    await as_replica(db, f"UPDATE t SET {moved} = 1 - {moved} WHERE ctid IN ({one_of_each})")
    for step in range(8):
        if len(columns) > 1 and (len(columns) == 6 or chance.random() < 0.5):
            change = f"DROP {columns.pop(chance.randrange(len(columns)))}"
        else:
            columns.append(f"x{step}")
            change = f"ADD x{step} INT DEFAULT {chance.choice(['NULL', step])}"
        for table in ("t", "recorded"):
            await db.write(f"ALTER TABLE {table} {change}")
        await look(db, audit=False)
        for table in ("t", "recorded"):
            await db.write(f"INSERT INTO {table} ({columns[-1]}) VALUES ({step})")
        if chance.random() < 0.5:
            await db.take("1")
    differs = await db.app.fetch("TABLE t EXCEPT ALL TABLE recorded")
    reason = await audited(db)
    assert "no trigger firing" in reason if differs else not reason
