"""Real processes that die, freeze and lose their state database."""

import asyncio
import random
import signal
import time
from contextlib import ExitStack

import asyncpg
import pytest

from engine.model.errors import HeadraceError, StateUnavailable
from engine.runs.cluster.runner import SharedRunner
from engine.store.base import IN_TURN
from engine.store.queries import assignments
from tests.sinks.chat_services import WebhookReceiver
from tests.support.flows import FAIL, ran, task, tasks
from tests.support.latch import Latch
from tests.support.postgres import running_postgres
from tests.support.process import ServiceProcess, StatementFailed, config_text, wait_until
from tests.support.proxy import proxied
from tests.support.service import eventually

pytestmark = pytest.mark.slow


@pytest.fixture
def process(address, state, tmp_path):
    with ExitStack() as stack:

        def start(name, state=state, lease="2s", more=""):
            service = f'state = "{state}"\nnode = "{name}"\nlease = "{lease}"'
            return stack.enter_context(
                ServiceProcess(tmp_path / name, config_text(address, service=service, more=more))
            )

        yield start


def rows(service):
    return sorted(row["x"] for row in service.sql("SELECT x FROM t"))


def names(service):
    return [row["name"] for row in service.sql("SHOW NODES")]


def test_three_processes_run_200_tasks_that_are_due_in_one_second_once_each(process):
    cron = f"USING CRON {int(time.time() + 8) % 60} * * * * ?"  # a slow start waits a minute
    planned = "SYSTEM$TASK_RUNTIME_INFO('CURRENT_TASK_GRAPH_ORIGINAL_SCHEDULED_TIMESTAMP')"
    declared = "".join(
        f"""[tasks.t{n}]\nschedule = "{cron}"\n"""
        f"""sql = "INSERT INTO t VALUES ('{n} ' || {planned})"\n"""
        for n in range(200)
    )
    a, *_ = [process(name, lease="1m", more=declared) for name in "abc"]

    def ended():
        return [run for run in a.sql("SHOW RUNS") if run["end_time"]][199:]

    wait_until(ended, "200 runs", 150, every=0.3)
    done = rows(a)
    assert len(set(done)) == len(done) >= 200


async def test_a_run_killed_once_claimed_and_again_mid_statement_is_taken_over(process, latch):
    claimer = process("claimer")
    claimer.sql(
        tasks("first", ("second AFTER first", Latch.WAIT), "third AFTER second")
        + "ALTER TASK first SET BREAKPOINT"
    )
    run_id = claimer.value("EXECUTE TASK first AWAIT")
    claimer.kill()
    a = process("a")
    a.sql(f"ALTER RUN '{run_id}' CONTINUE")
    await latch.holds(1)
    b = process("b")
    assert [row["runs"] for row in b.sql("SHOW NODES")] == [1, 0]
    a.kill()
    await latch.open()
    assert b.finished_run("first")["status"] == "SUCCEEDED"
    assert (rows(b), names(b)) == (["first", "second", "third"], ["b"])


async def test_a_node_that_froze_inside_a_transaction_is_taken_over_and_rejoins(process, latch):
    a = process("a")
    body = f"BEGIN INSERT INTO t VALUES ('first'); {Latch.WAIT}; END"
    a.sql(f"CREATE TASK first AS {body};" + task("second AFTER first") + "EXECUTE TASK first")
    await latch.holds(1)
    b = process("b")
    a.signal(signal.SIGSTOP)
    await latch.open()
    run = b.finished_run("first")
    history = b.sql(f"DESC RUN '{run['run_id']}'")
    assert run["status"] == "SUCCEEDED"
    a.signal(signal.SIGCONT)
    wait_until(lambda: names(b) == ["b", "a"], "the thawed node to join again", every=0.1)
    assert a.sql(f"DESC RUN '{run['run_id']}'") == history
    assert rows(a) == ["first", "second"]


async def test_nodes_ride_out_a_restart_of_the_state_database(process, latch):
    with running_postgres() as server:
        a, b = process("a", server.url()), process("b", server.url())
        a.sql(tasks(("first", Latch.WAIT), "second AFTER first") + "EXECUTE TASK first")
        await latch.holds(1)
        server.stop()
        with pytest.raises(StatementFailed, match="state database"):
            b.sql("EXECUTE TASK first")
        await latch.open()
        wait_until(lambda: rows(b), "the first task's commit")
        assert rows(b) == ["first"]
        server.start()
        assert b.finished_run("first")["status"] == "SUCCEEDED"
        b.sql("EXECUTE TASK first AWAIT")
        assert (rows(a), names(a)) == (["first", "first", "second", "second"], ["a", "b"])


async def test_each_task_commits_once_though_the_states_commits_go_unanswered(
    serve, postgres, state
):
    chance = random.Random(8)
    async with proxied(state, postgres.port) as proxy:
        service = await serve(service=f'state = "{proxy.url}"')
        await service.sql(
            tasks("i", "j AFTER i", "kicked", "top", "z FINALIZE = top")
            + "CREATE TASK call AFTER top AS EXECUTE FLOW i;"
            + task("last AFTER call", "EXECUTE TASK kicked")
            + "ALTER TASK top SET BREAKPOINT"
        )
        run_id = await service.value("EXECUTE TASK top AWAIT")
        await service.sql(f"ALTER RUN '{run_id}' CONTINUE")
        for _ in range(6):
            proxy.cut_commit = chance.choice(["before", "after", "after"])
            await eventually(lambda: proxy.cut_commit is None, "a commit to cut")
            await asyncio.sleep(chance.random() * 0.1)
        ends = [await service.runs(flow) for flow in ("top", "i", "kicked")]
        assert [run["status"] for runs in ends for run in runs] == ["SUCCEEDED"] * 3
        assert await ran(service) == "i j kicked last top z"
        await service.stop()


async def test_slots_are_freed_from_a_connection_that_the_state_thinks_alive(
    serve, postgres, state, latch
):
    async with proxied(state, postgres.port) as proxy:
        service = await serve(service=f'state = "{proxy.url}"', warehouse="max_concurrency = 1")
        await service.sql(tasks(("first", Latch.WAIT), "second AFTER first") + "EXECUTE TASK first")
        await latch.holds(1)
        for link in proxy.links:
            link.strand()
        await latch.open()
        await eventually(lambda: not service.service.runner.drivers, "the run to end")
        assert await ran(service) == "first second"
        await service.stop()


async def test_a_node_that_fell_silent_inside_a_statement_blocks_no_other(node, state):
    a = await node("a", 'lease = "2s"')
    silent = await asyncpg.connect(state, server_settings={"application_name": "headrace state x"})
    await silent.execute(f"SET idle_in_transaction_session_timeout = 500; BEGIN; {IN_TURN.sql}")
    await silent.prepare("SELECT 1")  # no Sync follows, so the session does not count as idle
    await asyncio.wait_for(a.env.store.write(IN_TURN), 20)
    await eventually(silent.is_closed)


async def test_a_node_whose_joining_went_unanswered_is_not_its_own_namesake(serve, postgres, state):
    async with proxied(state, postgres.port) as proxy:
        caught = proxy.catch_commit(after=b"INSERT INTO nodes")
        caught.add_done_callback(lambda link: link.result().mute())
        service = await serve(service=f'state = "{proxy.url}"\nnode = "a"')
        assert (caught.done(), await service.column("SHOW NODES", "name")) == (True, ["a"])
        await service.stop()


def test_a_lease_that_is_lost_in_mid_delivery_is_no_internal_error(address, state, tmp_path):
    with WebhookReceiver(time.time) as hook:
        config = config_text(address, service=f'state = "{state}"', more=hook.toml("ops"))
        with ServiceProcess(tmp_path, config) as service:
            hook.open.clear()
            service.sql(task("f NOTIFY = (ops)", FAIL) + "EXECUTE TASK f")
            wait_until(lambda: hook.requests, "the delivery to begin")
            asyncio.run(take_for_dead(state))
            hook.open.set()
            wait_until(lambda: hook.types, "the alert")
            [lost] = service.logged("this node has lost its lease")
            assert lost["cause"] == "the other nodes took this one for dead."
            assert service.logged("internal error") == []


async def test_a_node_that_is_taken_for_dead_as_it_starts_says_so(node, state, monkeypatch):
    async def dawdle(runner, *args):
        await take_for_dead(state)
        await asyncio.Event().wait()

    monkeypatch.setattr(SharedRunner, "recover", dawdle)
    with pytest.raises(HeadraceError, match="took this one for dead"):
        await node("a", 'lease = "2s"')


async def test_a_start_that_is_cut_short_leaves_its_runs_to_the_next_node(node, monkeypatch):
    a = await node("a")
    await a.service.drain()
    run_id = await a.value(task("r") + "EXECUTE TASK r")
    await a.stop()

    async def lose_the_state(store):
        raise StateUnavailable("the state has gone.")

    errors = []
    asyncio.get_running_loop().set_exception_handler(lambda _, error: errors.append(error))
    with monkeypatch.context() as patch:
        # Orders are read just after the node has queued the write that gives it the run.
        patch.setattr(assignments, "orders", lose_the_state)
        with pytest.raises(StateUnavailable, match="has gone"):
            await node("b")
    assert errors == []
    c = await node("c")
    assert await c.value(f"WAIT '{run_id}'", "status") == "SUCCEEDED"
    assert await ran(c) == "r"


async def test_a_node_that_waits_for_its_turn_can_be_removed_without_a_deadlock(node, state):
    a, remover = await node("a"), await asyncpg.connect(state)
    async with remover.transaction():
        await remover.execute(IN_TURN.sql)
        a.env.store.submit([IN_TURN])
        waits = "SELECT 1 FROM pg_locks WHERE NOT granted AND locktype = 'advisory'"
        await eventually(lambda: remover.fetch(waits))
        assert len(await remover.fetch("SELECT 1 FROM headrace_state.nodes FOR UPDATE NOWAIT")) == 1
    await remover.close()


async def take_for_dead(state):
    connection = await asyncpg.connect(state)
    await connection.execute("DELETE FROM headrace_state.nodes")
    await connection.close()
