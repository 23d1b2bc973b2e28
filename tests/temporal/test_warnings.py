import pytest

from tests.support.marks import on_sqlite
from tests.support.skipping import COPY, SKIPPED, with_a_bad_file


@on_sqlite
@pytest.mark.slow
async def test_a_workers_warnings_reach_the_run(remote):
    await with_a_bad_file(remote)
    [result] = (await remote.results(f"CREATE TASK load AS {COPY}; EXECUTE TASK load AWAIT"))[1:]
    [warning] = result.warnings
    assert SKIPPED.fullmatch(warning.message.removeprefix("load: "))
    assert await remote.column("SHOW RUNS", "warnings") == [1]
