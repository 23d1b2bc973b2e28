"""CONTINUE and CANCEL that are safe to send twice, on one node and from another."""

import asyncio

import pytest

from engine.model.errors import HeadraceError
from tests.support.flows import ran, tasks
from tests.support.latch import Latch
from tests.support.marks import on_postgres
from tests.support.service import eventually


@pytest.fixture(params=["one node", pytest.param("two nodes", marks=pytest.mark.slow)])
async def service(request, serve, tmp_path):
    """With two nodes, this is the one that drives no flow whose root has `service.there`."""
    if request.param == "one node":
        served = await serve()
        served.there = ""
        return served
    state = f'state = "{request.getfixturevalue("postgres").new_database()}"'
    _, served = [await serve(folder=tmp_path / n, service=f'{state}\nnode = "{n}"') for n in "ab"]
    served.there = "NODE = a"
    return served


def reaches(service, task, status):
    async def probe():
        rows = await service.sql(f"SHOW HISTORY FOR TASK {task} LIMIT 1")
        return rows and rows[0]["status"] == status and rows[0]

    return eventually(probe, f"{task} to be {status}")


@on_postgres
async def test_continue_passes_only_the_breakpoint_that_it_names(service):
    await service.sql(
        tasks(f"a {service.there}", "b AFTER a", "c AFTER b", "d AFTER a", "e AFTER a")
        + "".join(f"ALTER TASK {name} SET BREAKPOINT;" for name in "bcde")
    )
    run = f"ALTER RUN '{await service.value('EXECUTE TASK a AWAIT')}' CONTINUE"
    await asyncio.gather(*(service.sql(f"{run} AT b") for _ in "12"), return_exceptions=True)
    await reaches(service, "c", "PAUSED")
    with pytest.raises(HeadraceError, match="paused at another breakpoint"):
        await service.sql(f"{run} AT b")
    assert await ran(service) == "a b"
    assert await service.value(f"{run} AT D, e AWAIT", "status") == "PAUSED"
    assert await ran(service) == "a b d e"
    assert await service.value(f"{run} AWAIT", "status") == "SUCCEEDED"


@on_postgres
async def test_a_task_at_a_breakpoint_is_explained_while_another_branch_runs(service, latch):
    await service.sql(tasks(f"a {service.there}", "b AFTER a", ("c AFTER a", Latch.WAIT)))
    await service.sql("ALTER TASK b SET BREAKPOINT; EXECUTE TASK a")
    await reaches(service, "c", "EXECUTING")
    assert "is paused. To go on" in " ".join(await service.column("EXPLAIN TASK b", "explanation"))


@on_postgres
async def test_an_instance_id_tells_two_calls_of_one_nested_flow_apart(service):
    await service.sql(f"""{tasks("i")} ALTER TASK i SET BREAKPOINT;
        CREATE TASK top {service.there} AS EXECUTE FLOW i;
        CREATE TASK again AFTER top AS EXECUTE FLOW i""")
    run = f"ALTER RUN '{await service.value('EXECUTE TASK top AWAIT')}' CONTINUE"
    first = (await reaches(service, "i", "PAUSED"))["instance_id"]
    assert await service.value(f"{run} AT '{first}' AWAIT", "status") == "PAUSED"
    with pytest.raises(HeadraceError, match="paused at another breakpoint"):
        await service.sql(f"{run} AT '{first}'")
    assert await ran(service) == "i"
    assert await service.value(f"{run} AT i AWAIT", "status") == "SUCCEEDED"


@on_postgres
@pytest.mark.parametrize("root", ["i", "top"])
async def test_keep_finalizer_lets_the_cleanup_end_however_often_it_is_sent(service, latch, root):
    await service.sql(
        tasks((f"i {service.there}", Latch.WAIT), ("z FINALIZE = i", Latch.WAIT))
        + f"CREATE TASK top {service.there} AS EXECUTE FLOW i"
    )
    run_id = await service.value(f"EXECUTE TASK {root}")
    await reaches(service, "i", "EXECUTING")
    [first] = await service.results(f"ALTER RUN '{run_id}' CANCEL KEEP FINALIZER")
    assert first.notices == ['Task "z" is a finalizer, and still runs.']
    await reaches(service, "z", "EXECUTING")
    [second] = await service.results(f"ALTER RUN '{run_id}' CANCEL KEEP FINALIZER")
    assert second.notices == ['Task "z" is a finalizer, and goes on.']

    async def obeyed():
        return not await service.env.store.read("SELECT 1 FROM orders")

    await eventually(obeyed)
    await latch.open()
    assert await service.value(f"WAIT '{run_id}'", "status") == "CANCELLED"
    assert await ran(service) == "z"


@on_postgres
async def test_a_plain_cancel_says_that_it_stops_a_running_finalizer(service, latch):
    await service.sql(tasks(f"a {service.there}", ("z FINALIZE = a", Latch.WAIT)))
    run_id = await service.value("EXECUTE TASK a")
    await reaches(service, "z", "EXECUTING")
    [result] = await service.results(f"ALTER RUN '{run_id}' CANCEL")
    assert result.notices == ['Task "z" is a finalizer that had begun, and is stopped too.']
    assert await service.statuses(run_id) == {"a": "SUCCEEDED", "z": "CANCELLED"}
