"""Streams that version 0.1.0 left on SQLite get today's triggers, and lose no change."""

import pytest

from engine.model.errors import HeadraceError
from engine.model.names import Name, TableName
from engine.model.streams import StreamDef
from engine.streams import directory, registry
from engine.streams.layout import FORMAT
from engine.streams.status import status
from tests.support.marks import on_sqlite
from tests.support.streams import Database
from tests.upgrade.dumps import restore
from tests.upgrade.installation import RELEASES

pytestmark = on_sqlite

CHANGE = "id, cents, metadata$action"


@pytest.fixture
async def db(warehouse, address):
    restore((RELEASES / "0.1.0" / "sqlite" / "warehouse.sql").read_text("utf-8"), address)
    async with warehouse.connect() as app, warehouse.connect() as ours:
        db = Database(app, ours)
        for name in ("order_changes", "new_orders", "order_log", "arrivals"):
            db.streams[name] = StreamDef(Name(name), "main", view=TableName(name))
        yield db


async def test_they_are_migrated_on_first_use(db):
    await db.write(
        "INSERT INTO orders VALUES (4, 400, NULL)",
        "ALTER TABLE orders RENAME updated_at TO touched",
        "ALTER TABLE orders ADD note TEXT DEFAULT 'none'",
        "UPDATE orders SET cents = 440, note = 'late' WHERE id = 4",
    )
    for name in db.streams:
        await db.through_headrace(f"SELECT * FROM {name}")
    assert {entry.layout.format for entry in await registry.everything(db.ours)} == {FORMAT}
    await db.write("ALTER TABLE orders DROP touched", "REPLACE INTO orders VALUES (3, 330, 'new')")
    assert await db.take(f"{CHANGE}, note", "order_changes") == [
        (1, 100, "DELETE", "none"),
        (2, 200, "DELETE", "none"),
        (2, 250, "INSERT", "none"),
        (3, 330, "INSERT", "new"),
        (4, 440, "INSERT", "late"),
    ]
    assert await db.take("cents", "new_orders") == [(300,), (330,), (400,)]
    logged = [100, 200, 250, 300, 300, 330, 400, 400, 440]
    assert await db.take("cents", "order_log") == [(cents,) for cents in logged]
    await directory.refresh(registry.capture_of(db.ours, Name("arrivals")), [])
    assert await db.take("relative_path, metadata$action", "arrivals") == [("1.csv", "DELETE")]
    for stream in db.streams.values():
        assert (await status(stream, db.ours, 0)).stale_reason is None


async def test_the_first_service_that_knows_one_keeps_it(db):
    on_trips = StreamDef(Name("order_log"), "main", TableName("trips"))
    with pytest.raises(HeadraceError, match="another Headrace service"):
        await registry.claim(on_trips, db.ours, "second", is_new=True)
    await registry.claim(db.streams["order_log"], db.ours, "first", is_new=False)
    with pytest.raises(HeadraceError, match="another Headrace service"):
        await registry.claim(db.streams["order_log"], db.ours, "second", is_new=False)
