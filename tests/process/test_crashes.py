"""kill -9 at any moment neither loses a task nor commits one twice."""

import random
import signal
import time

import pytest

from tests.support.marks import on_duckdb, on_postgres
from tests.support.process import ServiceProcess, config_text, wait_until

TASKS = 1000
KILLS = 20


def create_chain(service):
    service.sql(
        "CREATE TABLE steps (step integer, earlier integer);"
        + "".join(
            f"CREATE TASK t{step} {f'AFTER t{step - 1}' if step else ''} AS "
            f"INSERT INTO steps SELECT {step}, count(*) FROM steps;"
            for step in range(TASKS)
        )
    )


def run_chain_through_kills(service, probe):
    """Return the run's status, and the steps that were inserted, in their order."""
    create_chain(service)
    chance = random.Random(2)
    service.sql("EXECUTE TASK t0")
    done = 0
    for kills_left in range(KILLS, 0, -1):
        # Watching from the moment of launch, and closely, keeps the chain from outrunning us.
        goal = done + chance.randint(1, max(1, (TASKS - done) // (kills_left + 3)))
        wait_until(lambda done=done: probe.count("steps") > done, "the next step", every=0.015)
        wait_until(lambda goal=goal: probe.count("steps") >= goal, f"step {goal}", every=0.001)
        time.sleep(chance.uniform(0, 0.003))
        service.kill()
        done = probe.count("steps")
        assert done < TASKS, "the chain ended before the last kill"
        service.start(wait=False)
    service.wait_ready()
    status = service.finished_run("t0", timeout=60)["status"]
    return status, [tuple(row.values()) for row in service.sql("SELECT * FROM steps ORDER BY 2")]


@pytest.mark.slow
@pytest.mark.timeout(600)  # it starts the service 21 times
def test_twenty_kills_in_a_chain_of_a_thousand_leave_each_row_once(tmp_path, address, probe):
    with ServiceProcess(tmp_path, config_text(address)) as service:
        status, steps = run_chain_through_kills(service, probe)
        assert (status, len(steps)) == ("SUCCEEDED", TASKS)
        assert steps == [(step, step) for step in range(TASKS)]
        assert len(service.sql("SHOW RUNS")) == 1


@on_duckdb
@pytest.mark.slow
@pytest.mark.timeout(600)
def test_twenty_kills_leave_each_row_once_in_a_file_that_only_the_service_can_read(
    tmp_path, address
):
    def count():
        return service.value("SELECT count(*) FROM steps")

    chance = random.Random(2)
    with ServiceProcess(tmp_path, config_text(address)) as service:
        create_chain(service)
        service.sql("EXECUTE TASK t0")
        for _ in range(KILLS):
            goal = count() + chance.randint(1, 10)
            wait_until(lambda goal=goal: count() >= goal, f"step {goal}", every=0.001)
            time.sleep(chance.uniform(0, 0.005))
            service.kill()
            service.start()
        assert count() < TASKS, "the chain ended before the last kill"
        assert service.finished_run("t0", timeout=120)["status"] == "SUCCEEDED"
        steps = [tuple(row.values()) for row in service.sql("FROM steps ORDER BY 2")]
        assert steps == [(step, step) for step in range(TASKS)]


@pytest.mark.slow
def test_a_run_killed_once_claimed_and_again_mid_statement_finishes(tmp_path, address, probe):
    with ServiceProcess(tmp_path, config_text(address, warehouse="max_concurrency = 1")) as service:
        service.sql(f"""
            CREATE TABLE steps (step text);
            CREATE TASK first AS INSERT INTO steps VALUES ('first');
            CREATE TASK held AFTER first AS
            BEGIN INSERT INTO steps VALUES ('held'); {probe.close_gate()}; END;
            CREATE TASK last AFTER held AS INSERT INTO steps VALUES ('last');
            CREATE TASK other AS INSERT INTO steps VALUES ('other');
        """)
        service.sql("EXECUTE TASK first")
        service.kill()
        service.start()
        probe.wait_at_gate()
        service.kill()
        assert probe.count("steps") == 1
        probe.open_gate()
        service.start()

        assert service.finished_run("first")["status"] == "SUCCEEDED"
        service.sql("EXECUTE TASK other AWAIT")  # the dead run has not kept the only slot
        steps = [row["step"] for row in service.sql("SELECT step FROM steps ORDER BY 1")]
        assert steps == ["first", "held", "last", "other"]


@pytest.mark.parametrize("receipts", [True, False])
@on_postgres
@pytest.mark.slow
def test_a_commit_that_the_service_never_heard_of_is_not_repeated(
    tmp_path, address, probe, receipts
):
    config = config_text(address, warehouse=f"receipts = {str(receipts).lower()}")
    with ServiceProcess(tmp_path, config) as service:
        service.sql(f"""
            CREATE TABLE steps (step integer);
            CREATE FUNCTION hold() RETURNS trigger LANGUAGE plpgsql AS
            $$ BEGIN EXECUTE '{probe.close_gate()}'; RETURN NULL; END $$;
            CREATE CONSTRAINT TRIGGER during_commit AFTER INSERT ON steps
            INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION hold();
            CREATE TASK t RETRIES = 3 AS INSERT INTO steps VALUES (1);
            EXECUTE TASK t;
        """)
        probe.wait_at_gate()
        service.signal(signal.SIGSTOP)
        probe.open_gate()
        wait_until(lambda: probe.count("steps"), "the commit")
        service.kill()
        service.start()

        assert service.finished_run("t")["status"] == ("SUCCEEDED" if receipts else "FAILED")
        assert probe.count("steps") == 1
        if not receipts:
            assert "outcome unknown" in service.sql("SHOW HISTORY FOR TASK t")[0]["message"].lower()
