"""Write this version's fixture: `python -m tests.upgrade.make`, once, before it is released.

It needs PostgreSQL and MariaDB. A released version's fixture is never made again.
"""

import asyncio
import json
import re
import socket
import tempfile
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

from engine.model.time import SECOND, to_datetime
from tests.sinks.chat_services import WebhookReceiver
from tests.support.mariadb import running_mariadb
from tests.support.postgres import running_postgres
from tests.support.service import ManualClock, eventually
from tests.upgrade.dumps import dump
from tests.upgrade.installation import PASSWORD, RELEASES, drop_file, serve, start_once, state_for
from tests.web.console.visitor import Visitor

#: A service that stops leaves nothing in these.
PASSING = {"nodes", "orders", "alert_reports"}


async def live_a_little(service, clock):
    """Leave history and unfinished business. Return what only the users could know of it."""
    await service.sql(Path(__file__).with_name("objects.sql").read_text(encoding="utf-8"))
    drop_file(service.folder, 1)
    for flow in ("load", "keep_mirror"):
        assert [run["status"] for run in await service.runs(flow)] == ["SUCCEEDED"]
    await service.sql("ALTER STAGE inbox REFRESH")
    clock.advance("1h")
    await service.runs("hourly")
    await service.sql("EXECUTE TASK books.wrapper AWAIT")
    await service.sql(
        "EXECUTE SCHEDULE year_end AWAIT;"
        "CREATE TASK past SCHEDULE = 'USING CRON 0 0 1 1 *' AS SELECT 1;"
        "EXECUTE TASK past BACKFILL FROM '2025-01-01' TO '2025-01-01' AWAIT; DROP TASK past"
    )

    await service.sql(
        "CREATE TASK draft AS SELECT 1; EXECUTE TASK draft AWAIT; DROP TASK draft", "ann"
    )
    token = await service.value("CREATE TOKEN FOR ann EXPIRES_IN = '90d'", "token")
    requested = (await start_once(service, token)).json()["run_id"]
    await service.sql(f"WAIT '{requested}'")
    browser = Visitor(service.service.url)
    await browser.log_in("ann", PASSWORD)
    await browser.client.aclose()

    await service.sql(
        """ALTER TASK keep_mirror SUSPEND; ALTER TASK on_touch SUSPEND;
        BEGIN; DELETE FROM orders WHERE id = 1;
        UPDATE orders SET cents = 250, updated_at = '2026-01-06 08:00:00' WHERE id = 2;
        INSERT INTO orders VALUES (3, 300, '2026-01-06 09:00:00'); COMMIT"""
    )
    await eventually(lambda: service.sql("SHOW EVENT HISTORY FOR touched"), "the table's event")

    async def refused():
        return any(row["attempts"] for row in await service.sql("SHOW PENDING NOTIFICATIONS"))

    failed = (await service.run("extract"))["run_id"]
    await eventually(refused, "an attempt to send the alert")
    paused = await service.value("EXECUTE TASK prepare AWAIT", "run_id")
    await require_rows_everywhere(service.env.store)
    return {
        "time": to_datetime(clock.now()).isoformat(),
        "token": token,
        "cookies": dict(browser.client.cookies),
        "requested_run": requested,
        "failed_run": failed,
        "paused_run": paused,
    }


async def require_rows_everywhere(store):
    if store.backend.dialect == "sqlite":
        tables = await store.read("SELECT name FROM sqlite_master WHERE type = 'table'")
        for name in {table["name"] for table in tables} - PASSING:
            assert await store.read(f"SELECT 1 FROM {name}"), f"nothing here fills {name}"


async def make(target, folder, warehouse, state):
    clock = ManualClock(datetime.now(UTC).replace(microsecond=0).isoformat())
    (folder / "inbox").mkdir()
    with WebhookReceiver(lambda: clock.now() / SECOND) as hook:
        hook.outage = (503, "down for the night")
        service = await serve(folder, warehouse, state, clock, hook).start()
        facts = await live_a_little(service, clock)
        await service.stop()
        files = {"state.sql": dump(state), "facts.json": json.dumps(facts, indent=2) + "\n"}
        # The warehouse gets one task ahead of the state, as if by a crash. A receipt says so.
        await service.start()
        await service.sql(f"ALTER RUN '{facts['paused_run']}' CONTINUE AWAIT")
        await service.stop()
        files["warehouse.sql"] = dump(warehouse)
    target.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        text = text.replace(str(folder), "/srv/etl")  # a stream on a stage shows its files' URLs
        assert not re.search(rf"\b{re.escape(socket.gethostname())}\b", text), (
            f"{name} has our host"
        )
        (target / name).write_text(text, encoding="utf-8")


def main():
    with running_postgres() as postgres, running_mariadb() as mariadb:
        for dialect, server in {"sqlite": None, "postgresql": postgres, "mysql": mariadb}.items():
            with tempfile.TemporaryDirectory() as name:
                folder = Path(name).resolve()
                warehouse = server.new_database() if server else folder / "warehouse.db"
                state = state_for(dialect, folder, postgres)
                asyncio.run(
                    make(RELEASES / version("headrace") / dialect, folder, warehouse, state)
                )


if __name__ == "__main__":
    main()
