"""The streams that 0.1.0 left on MySQL get today's triggers, and lose no change on the way."""

from engine.model.names import Name, TableName
from engine.model.streams import StreamDef
from engine.streams import registry
from engine.streams.layout import FORMAT
from engine.streams.status import status
from tests.support.marks import on_mysql
from tests.upgrade.dumps import restore
from tests.upgrade.installation import RELEASES

_COVERED = """
    SELECT count(DISTINCT event_manipulation) FROM information_schema.triggers
    WHERE trigger_schema = DATABASE() AND LOCATE($1, trigger_name)
"""


@on_mysql
async def test_triggers_are_replaced_on_first_use(address, warehouse, connection, monkeypatch):
    restore((RELEASES / "0.1.0" / "mysql" / "warehouse.sql").read_text("utf-8"), address)
    await connection.execute("UPDATE orders SET cents = 301 WHERE id = 3")

    async def shown(entry):
        return sorted(await connection.fetch(f"SELECT * FROM {entry.layout.view.sql}"), key=repr)

    async with warehouse.connect() as ours:
        execute, covered = ours.execute, set()

        async def watched(sql, *args):
            count = await execute(sql, *args)
            if "TRIGGER" in sql:
                covered.update(await ours.fetch(_COVERED, entry.capture.id))
            return count

        monkeypatch.setattr(ours, "execute", watched)
        entries = await registry.everything(ours)
        assert len(entries) == 4
        for entry in entries:
            waiting = await shown(entry)
            covered.clear()
            await entry.follow()
            assert covered == {(1 if entry.layout.inserts_only else 3,)}
            assert await shown(entry) == waiting
            assert waiting or entry.layout.name == "arrivals"
            found = await status(_stream(entry.layout.name), ours, 0)
            assert (found.layout.format, found.stale_reason) == (FORMAT, None)
        await connection.execute("INSERT INTO orders VALUES (4, 400, NULL); TRUNCATE orders")
        assert await connection.fetch("SELECT id FROM new_orders ORDER BY id") == [(3,), (4,)]
        assert "TRUNCATE" in (await status(_stream("order_changes"), ours, 0)).stale_reason


@on_mysql
async def test_a_stream_that_has_been_missing_cascades_says_so(address, connection):
    restore((RELEASES / "0.1.0" / "mysql" / "warehouse.sql").read_text("utf-8"), address)
    await connection.execute(
        "CREATE TABLE p (id INTEGER PRIMARY KEY) SELECT id FROM orders;"
        " ALTER TABLE orders ADD FOREIGN KEY (id) REFERENCES p (id) ON DELETE CASCADE"
    )
    entry = await registry.find(registry.capture_of(connection, Name("order_log")))
    await entry.follow()
    assert "cascades" in (await status(_stream("order_log"), connection, 0)).stale_reason
    await connection.execute("DELETE FROM p WHERE id = 3")
    assert await connection.fetch("SELECT id FROM order_log WHERE NOT __meta_op_type AND id = 3")


def _stream(name):
    return StreamDef(Name(name), "main", TableName("orders"))
