"""Streams that version 0.1.0 left on PostgreSQL get today's triggers, and lose no change."""

import pytest

from engine.model.names import Name, TableName
from engine.model.streams import StreamDef
from engine.streams import registry
from engine.streams.lifecycle import uninstall
from engine.streams.status import has_data
from tests.executors.postgres.capture.cases import staleness
from tests.support.marks import on_postgres
from tests.support.streams import Database
from tests.upgrade.dumps import dump, restore
from tests.upgrade.installation import RELEASES

pytestmark = on_postgres

CHANGE = "id, cents, metadata$action"
# An upgrade in place finds the table under the OID that the registry and the functions know.
AS_IF_NEVER_DUMPED = """
    DO $$ DECLARE function regproc; BEGIN
        UPDATE headrace.streams
        SET layout = replace(layout, '16592', 'orders'::regclass::oid::text);
        FOR function IN SELECT tgfoid FROM pg_trigger WHERE tgrelid = 'orders'::regclass LOOP
            EXECUTE replace(pg_get_functiondef(function), '16592', 'orders'::regclass::oid::text);
        END LOOP;
    END $$
"""


@pytest.fixture
async def db(warehouse, connection, address):
    restore((RELEASES / "0.1.0" / "postgresql" / "warehouse.sql").read_text("utf-8"), address)
    async with warehouse.connect() as ours:
        opened = Database(connection, ours)
        for name in ("order_changes", "new_orders", "order_log", "arrivals"):
            opened.streams[name] = StreamDef(Name(name), "main", view=TableName(name))
        yield opened


@pytest.mark.parametrize("in_place", [True, False])
async def test_they_are_migrated_on_first_use(db, in_place):
    await db.write(
        AS_IF_NEVER_DUMPED if in_place else "SELECT",
        "INSERT INTO orders VALUES (4, 400)",
        "ALTER TABLE orders ADD note TEXT DEFAULT 'none'",
        "UPDATE orders SET cents = 440 WHERE id = 4",
    )
    assert await db.take(f"{CHANGE}, note", "order_changes") == [
        (1, 100, "DELETE", "none"),
        (2, 200, "DELETE", "none"),
        (2, 250, "INSERT", "none"),
        (3, 300, "INSERT", "none"),
        (4, 440, "INSERT", "none"),
    ]
    assert [await staleness(db, name) for name in db.streams] == [""] * 4
    assert {entry.layout.format for entry in await registry.everything(db.ours)} == {2}
    assert not await db.ours.fetch("SELECT FROM pg_proc WHERE prosrc LIKE '%pg\\_notify(%'")
    await db.write("SET session_replication_role = replica", "INSERT INTO orders VALUES (5, 500)")
    assert await db.take(CHANGE, "order_changes") == [(5, 500, "INSERT")]
    assert await db.take("id", "new_orders") == [(3,), (4,), (5,)]
    logged = [100, 200, 250, 300, 400, 400, 440, 500]
    assert await db.take("cents", "order_log") == [(cents,) for cents in logged]


@pytest.mark.slow
async def test_the_changes_of_a_table_that_is_gone_can_still_be_consumed(db):
    await db.write("DROP TABLE orders")
    assert await db.take("id", "new_orders") == [(3,)]
    assert await db.take("id", "new_orders") == []
    assert await uninstall(db.streams["order_log"], db.ours) == 3


@pytest.mark.slow
async def test_text_images_keep_their_columns_in_a_table_that_once_lost_one(db, address):
    """Its dump numbers the columns anew, and the triggers wrote a TRUNCATE's rows by number."""
    await db.write(
        AS_IF_NEVER_DUMPED,
        "ALTER TABLE orders DROP cents",
        "DELETE FROM orders WHERE id = 2",
        "TRUNCATE orders",
    )
    text = dump(address)
    await db.write("DROP SCHEMA public, headrace CASCADE; CREATE SCHEMA public")
    restore(text, address)
    await db.write("INSERT INTO orders VALUES (7, 'later')")
    assert (await db.take("id, updated_at, __meta_op_type", "order_log"))[-3:] == [
        (3, "2026-01-06 09:00:00", 0),
        (3, "2026-01-06 09:00:00", 1),
        (7, "later", 1),
    ]


@pytest.mark.slow
async def test_another_role_that_could_consume_them_still_can(db, address):
    worker = f"{address.rpartition('/')[2]}_worker"
    await db.write(
        f"CREATE ROLE {worker}; GRANT USAGE ON SCHEMA headrace TO {worker}",
        f"GRANT SELECT, UPDATE, DELETE ON ALL TABLES IN SCHEMA headrace, public TO {worker}",
    )
    assert not await staleness(db, "new_orders")
    await db.ours.execute(f"SET ROLE {worker}")
    assert await db.take("id", "new_orders") == [(3,)]
    assert not await has_data(db.streams["new_orders"], db.ours)
