"""Whole flows on MySQL: the demo's, a table event's, and a chain that is killed again and again."""

import asyncio
import random
from pathlib import Path

import pytest

from engine.cli import demo
from engine.cli.demo import trips
from engine.model.errors import HeadraceError
from tests.support.process import ServiceProcess, config_text
from tests.support.service import eventually

DEMO = Path(demo.__file__).parent
IN_MYSQL = {
    "name text PRIMARY KEY": "name varchar(100) PRIMARY KEY",
    "count(*) FILTER (WHERE rider = 'member')": "sum(rider = 'member')",
    "ON CONFLICT (day) DO UPDATE SET": "ON DUPLICATE KEY UPDATE",
    "100 * by_members / trips": "100 * by_members DIV trips",
    **{
        f"= {n} + excluded.{n}": f"= daily_summary.{n} + VALUES({n})"
        for n in ("trips", "by_members", "seconds")
    },
}


@pytest.mark.slow
async def test_the_demos_flow_gives_the_report_that_it_gives_on_sqlite(serve, tmp_path):
    declared = "[stages" + (DEMO / "config.toml").read_text().partition("[stages")[2]
    lite = f'[warehouses.lite]\nurl = "sqlite:///{tmp_path}/lite.db"\n'
    reports = []
    for warehouse, spellings in (("main", IN_MYSQL), ("lite", {})):
        flow = (DEMO / "flow.sql").read_text()
        for standard, spelled in spellings.items():
            assert standard in flow
            flow = flow.replace(standard, spelled)
        (inbox := tmp_path / warehouse / "inbox").mkdir(parents=True)
        default = f'default_warehouse = "{warehouse}"'
        service = await serve(folder=inbox.parent, service=default, more=lite + declared)
        await service.sql(flow)
        count = 0
        for day in range(2):
            count += trips.deliver(inbox, day)
            assert (await service.runs("load_trips", day + 1))[-1]["status"] == "SUCCEEDED"
        assert await service.value("SELECT sum(trips) FROM report") == count
        report = await service.sql("SELECT * FROM report ORDER BY day")
        reports.append([[str(value) for value in row.values()] for row in report])
    assert reports[0] == reports[1]


@pytest.mark.slow
async def test_kills_in_a_chain_leave_each_row_once(tmp_path, address, connection):
    tasks, chance = 200, random.Random(2)

    async def done():
        return (await connection.fetch("SELECT count(*) FROM steps"))[0][0]

    with ServiceProcess(tmp_path, config_text(address)) as service:
        service.sql(
            "CREATE TABLE steps (step integer, earlier integer);"
            + "".join(
                f"CREATE TASK t{step} {f'AFTER t{step - 1}' if step else ''} AS "
                f"INSERT INTO steps SELECT {step}, count(*) FROM steps;"
                for step in range(tasks)
            )
            + "EXECUTE TASK t0"
        )
        for _ in range(4):
            goal = await done() + chance.randint(1, 20)
            async with asyncio.timeout(30):
                while await done() < goal:
                    await asyncio.sleep(0.01)
            service.kill()
            assert await done() < tasks, "the chain ended before the last kill"
            service.start(wait=False)
        service.wait_ready()
        assert service.finished_run("t0", timeout=60)["status"] == "SUCCEEDED"
    steps = await connection.fetch("SELECT * FROM steps ORDER BY 2")
    assert steps == [(step, step) for step in range(tasks)]


@pytest.mark.slow
async def test_a_kill_in_mid_statement_leaves_the_row_once(tmp_path, address, gate):
    with ServiceProcess(tmp_path, config_text(address)) as service:
        service.sql(f"""
            CREATE TABLE steps (step integer);
            CREATE TASK held AS BEGIN INSERT INTO steps VALUES (1); {gate.wait}; END;
            EXECUTE TASK held""")
        await gate.holds(1)
        service.kill()
        service.start()
        await gate.open()
        assert service.finished_run("held")["status"] == "SUCCEEDED"
        assert service.sql("SELECT step FROM steps") == [{"step": 1}]


async def test_a_table_event_hands_its_rows_to_a_task(service):
    results = await service.results(
        """CREATE TABLE Orders (id integer PRIMARY KEY, at datetime(6)); CREATE TABLE got (id int);
        INSERT INTO Orders VALUES (1, '2026-03-01 09:00');
        CREATE EVENT e ON TABLE Orders (at) EVERY = '20ms'"""
    )
    await service.sql(results[-1].notices[0].partition("Add one: ")[2])
    await service.sql(
        """CREATE TASK t EVENT = e AS INSERT INTO got
        SELECT id FROM Orders WHERE at BETWEEN SYSTEM$EVENT('from') AND SYSTEM$EVENT('to');
        INSERT INTO Orders VALUES (2, '2026-03-01 10:00:05.123456')"""
    )
    await service.runs("t")
    await service.stop()
    await service.start()
    await service.sql("INSERT INTO Orders VALUES (3, '2026-03-01 09:58')")
    await service.runs("t", 2)
    assert await service.column("SELECT id FROM got ORDER BY id") == [2, 3]
    await service.sql("ALTER TABLE Orders DROP at")
    assert "no column" in await eventually(lambda: service.value("SHOW EVENTS", "error"))


async def test_a_load_reads_mysqls_types_and_is_strict_in_a_lax_session(service):
    (inbox := service.folder / "inbox").mkdir()
    good = '18446744073709551615,yes,1,2024,b,"{""k"": 1}",ff00,\\ 🚲,200,7'
    bad = [(4, "c"), (5, "{"), (8, "256"), (9, "2.5"), (7, "far too long")]
    lines = [good]
    for place, value in bad:
        fields = ["1", "no", "0", "2024", "a", "1", "00", "x", "1", "1"]
        lines.append(",".join([*fields[:place], value, *fields[place + 1 :]]))
    (inbox / "a.csv").write_text("\n".join(lines))
    results = await service.results(
        """CREATE STAGE inbox URL = 'inbox';
        CREATE TABLE Wide (big BIGINT UNSIGNED, flag BOOLEAN, b BIT(1), y YEAR, e ENUM('a', 'b'),
          j JSON, raw MEDIUMBLOB, v VARCHAR(5), small TINYINT UNSIGNED, n NUMERIC);
        SET sql_mode = 'NO_BACKSLASH_ESCAPES';
        COPY INTO Wide FROM @inbox VALIDATION_MODE = RETURN_ERRORS;
        COPY INTO Wide FROM @inbox ON_ERROR = CONTINUE;
        SELECT @@sql_mode"""
    )
    errors = [dict(zip(results[3].columns, row, strict=True)) for row in results[3].rows]
    assert sorted(error["column_name"] for error in errors) == ["e", "j", "n", "small", "v"]
    assert results[-1].rows == [("NO_BACKSLASH_ESCAPES",)]
    [row] = await service.sql("SELECT big, flag, b + 0, y, e, j, raw, v, small, n FROM Wide")
    assert list(row.values()) == [
        2**64 - 1,
        1,
        1,
        2024,
        "b",
        '{"k": 1}',
        b"\xff\0",
        "\\ 🚲",
        200,
        7,
    ]
    renamed = "RENAME TABLE Wide TO moved; COPY INTO moved FROM @inbox ON_ERROR = CONTINUE"
    assert await service.sql(renamed) == []
    with pytest.raises(HeadraceError, match="cannot roll back"):
        await service.sql("CREATE TABLE flat (v TEXT) ENGINE = MyISAM; COPY INTO flat FROM @inbox")


async def test_a_condition_knows_native_partitions(service):
    await service.sql(
        """CREATE TABLE parts (n INTEGER, day VARCHAR(8)) PARTITION BY LIST COLUMNS (day)
          (PARTITION a VALUES IN ('20120901'), PARTITION b VALUES IN ('20120902'));
        INSERT INTO parts VALUES (1, '20120901')"""
    )
    assert await service.value("EVALUATE MAX_PT('parts')") == "20120901"
    assert await service.value("EVALUATE PARTITION_EXISTS('parts', '20120901')") is True
