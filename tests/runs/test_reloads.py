"""What a reload does to tasks that are running, or waiting for a slot."""

import pytest

from tests.support.latch import Latch
from tests.support.marks import on_postgres
from tests.support.service import eventually
from tests.support.warehouses import warehouse_at

ONE = "max_concurrency = 1"


async def start_held(service, *names):
    for name in names:
        await service.sql(f"CREATE TASK {name} AS {Latch.WAIT}; EXECUTE TASK {name}")


@on_postgres
@pytest.mark.parametrize("change", ["url", "default_warehouse"])
async def test_a_waiting_task_goes_where_the_new_config_says(serve, latch, tmp_path, change):
    service = await serve(warehouse=ONE)
    await start_held(service, "first")
    await latch.holds(1)
    await service.sql("CREATE TASK second AS CREATE TABLE made (n INT); EXECUTE TASK second")
    await eventually(lambda: service.env.warehouse(None).slots.queued)
    moved = tmp_path / "moved.db"
    if change == "url":
        service.address = moved
        await service.reload(warehouse=ONE)
    else:
        other = f'[warehouses.other]\nurl = "sqlite:///{moved}"'
        await service.reload(service='default_warehouse = "other"', warehouse=ONE, more=other)
    await latch.open()
    assert (await service.runs("second"))[0]["status"] == "SUCCEEDED"
    there = warehouse_at(moved, "there")
    async with there.connect() as connection:
        assert await connection.fetch("SELECT count(*) FROM made") == [(0,)]
    await there.close()


@on_postgres
@pytest.mark.parametrize("section", ["warehouse", "service"])
async def test_running_tasks_count_against_a_reloaded_limit(serve, latch, section):
    def limited(limit):
        sections = {"warehouse": "credits_per_hour = 2\n", "service": ""}
        sections[section] += f"max_concurrency = {limit}"
        return sections

    def slots():
        return service.env.slots if section == "service" else service.env.warehouse(None).slots

    service = await serve(**{section: ONE})
    await start_held(service, "a")
    await latch.holds(1)
    await service.reload(**limited(1))
    await start_held(service, "b", "c")
    await eventually(lambda: slots().queued == 2)
    await service.reload(**limited(2))
    await latch.holds(2)
    assert (slots().running, slots().queued) == (2, 1)
    await latch.open()
    assert (await service.runs("c"))[0]["status"] == "SUCCEEDED"
