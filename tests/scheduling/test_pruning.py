from dataclasses import replace

import pytest

from engine.model.ids import id_floor
from engine.model.names import Name
from engine.model.runs import Trigger
from engine.model.time import DAY
from engine.store.base import Write
from tests.support.flows import ran, task
from tests.support.marks import on_sqlite
from tests.support.service import ManualClock, eventually


@pytest.fixture
def clock():
    return ManualClock()


async def count(service, table):
    return (await service.env.store.read(f"SELECT count(*) AS n FROM {table}"))[0]["n"]


async def test_old_history_and_receipts_go_and_live_runs_stay(serve, clock, connection):
    service = await serve(clock=clock, service='history_retention = "30d"')
    await service.sql("CREATE TABLE t (x TEXT);" + task("old") + task("a") + task("b AFTER a"))
    await service.sql("EXECUTE TASK old AWAIT; ALTER TASK b SET BREAKPOINT")
    clock.advance("1s")
    paused = await service.value("EXECUTE TASK a AWAIT")
    clock.advance("32d")

    async def pruned():
        receipts = await connection.fetch(f"SELECT id FROM {connection.own_table('receipts')}")
        return len(receipts) == 1 and await count(service, "flow_versions") == 1

    await eventually(pruned)
    assert await service.column("SHOW RUNS") == [paused]
    assert await service.sql("SHOW HISTORY FOR TASK old") == []
    await service.restart()
    await service.sql(f"ALTER RUN '{paused}' CONTINUE AWAIT")
    assert await ran(service) == "a b old"


@on_sqlite
@pytest.mark.slow
async def test_a_large_backlog_is_pruned_while_ticks_go_on(serve, clock):
    service = await serve(clock=clock)
    await service.sql("CREATE TASK a SCHEDULE = '1 second' AS SELECT 1")
    runner = service.service.runner
    run = runner.new_run(service.env.catalog.own_schedule(Name("a")), Trigger.SCHEDULE)
    long_ago = clock.now() - 400 * DAY
    old = (replace(run, id=id_floor(long_ago + n), create_time=long_ago) for n in range(20_000))
    await service.env.store.write(*(write for each in old for write in runner.skipped(each, "old")))
    await service.restart()
    clock.advance("1s")
    succeeded = "SELECT (SELECT count(*) FROM runs) AS n FROM runs WHERE status = 'SUCCEEDED'"
    [then] = await eventually(lambda: service.env.store.read(succeeded))
    assert then["n"] > 1, "the tick ran only once pruning had finished"

    async def pruned():
        return await count(service, "runs") == await count(service, "attempts") == 1

    await eventually(pruned)


@on_sqlite
async def test_a_failed_prune_is_an_incident(serve, clock):
    service = await serve(clock=clock)
    await service.sql("CREATE TASK a AS SELECT 1; EXECUTE TASK a AWAIT")
    refuse = "CREATE TRIGGER keep BEFORE DELETE ON runs BEGIN SELECT RAISE(ABORT, 'kept'); END"
    await service.env.store.write(Write(refuse))
    seen = []

    class Listener:
        async def raised(self, incident):
            seen.append((incident.kind, incident.message))

        async def cleared(self, kind, subject):
            pass

    service.service.parts.pruner.incidents = Listener()
    pruner = service.service.parts.pruner
    await pruner.prune_all(clock.now() + DAY)
    assert seen == [("prune.failed", "kept")]
