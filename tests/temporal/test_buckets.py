"""COPY INTO on a worker, from a stage on S3."""

import pytest

from tests.support.marks import on_sqlite
from tests.support.s3 import WRITER
from tests.support.s3_mock import running_mock
from tests.support.service import eventually

pytestmark = [on_sqlite, pytest.mark.slow]


@pytest.fixture
def mock():
    with running_mock() as server:
        yield server


async def test_only_the_worker_needs_the_keys(fleet, mock, connection):
    mock.objects["in/a.csv"] = b"n\n1\n"
    await connection.execute("CREATE TABLE t (n integer)")
    await fleet.worker(more=mock.stage())
    service = await fleet.service(more=mock.stage(None) + mock.stage(None, name="other"))
    await service.sql(
        """CREATE TASK load AS COPY INTO t FROM @inbox PURGE = TRUE;
        CREATE TASK stray AS COPY INTO t FROM @other; EXECUTE TASK load AWAIT"""
    )
    assert (await connection.fetch("SELECT n FROM t"), mock.objects) == ([(1,)], {})
    assert all(WRITER[0] in str(request) for request in mock.requests)
    assert "Give it [stages.other]" in (await service.run("stray"))["message"]


async def test_an_events_run_takes_only_marked_objects(fleet, mock, connection):
    mock.objects = {"in/a.csv": b"n\n1\n", "in/a.done": b"", "in/unmarked.csv": b"n\n2\n"}
    await connection.execute("CREATE TABLE t (n integer)")
    service = await fleet.service(more=mock.stage())
    await service.sql(
        """CREATE EVENT e ON FOLDER '@inbox' SETTLE = '0s' MARKER = '.done';
        CREATE TASK load EVENT = e AS COPY INTO t FROM @inbox"""
    )
    await eventually(lambda: fleet.scheduled(service))
    mock.objects["in/later.csv"] = b"n\n3\n"
    mock.later.add("in/later.csv")
    await fleet.worker(more=mock.stage())
    await service.runs("load")
    assert await connection.fetch("SELECT n FROM t") == [(1,)]
