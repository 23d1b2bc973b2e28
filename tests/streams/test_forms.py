"""The statement forms that users of Snowflake and MaxCompute bring, and the rows that they give."""

import re

import pytest

from tests.manual.pages import ROOT
from tests.support.service import ManualClock

_PARTS = re.split(r"(?m)^-- @(\w+).*$", (ROOT / "tests" / "cases/forms.sql").read_text())
FORMS = dict(zip(_PARTS[1::2], _PARTS[2::2], strict=True))


@pytest.mark.slow
async def test_streams_and_the_tasks_that_read_them(serve, tmp_path):
    (tmp_path / "workshop").mkdir()
    service = await serve(ManualClock("2027-03-01T12:00:01+00:00"), service='project = "hire"')

    async def rows(sql):
        return sorted(tuple(row.values()) for row in await service.sql(sql))

    numbers = [*range(1, 10), 18, 19, 20, *range(34, 40)]
    await service.sql("".join([FORMS["fixture"], *(FORMS[f"{number:02}"] for number in numbers)]))
    await service.sql(
        """BEGIN;
        INSERT INTO rentals VALUES (4, 'pier', 5, 100, 'open');
        UPDATE rentals SET state = 'closed' WHERE rental_id IN (3, 4);
        DELETE FROM rentals WHERE rental_id = 1;
        COMMIT"""
    )
    await service.runs("count_trips")
    assert await rows("SELECT * FROM dock_totals") == [("pier", 1, 100)]

    await service.sql("EXECUTE TASK log_changes AWAIT")
    assert await rows("SELECT * FROM rental_changes") == [
        (1, "DELETE", False),
        (3, "DELETE", True),
        (3, "INSERT", True),
        (4, "INSERT", False),
    ]
    await service.sql("EXECUTE TASK keep_mirror AWAIT; EXECUTE TASK list_touched AWAIT")
    assert await rows("SELECT rental_id, state FROM rentals_mirror") == [
        (3, "closed"),
        (4, "closed"),
    ]
    assert await rows("SELECT source, note FROM journal") == [
        ("touched", "harbour"),
        ("touched", "museum"),
        ("touched", "pier"),
        ("workshop", "chain"),
    ]
    await service.sql("DELETE FROM rental_changes; EXECUTE TASK weekday_cdc AWAIT")
    assert await rows("SELECT op, was_update, count(*) FROM rental_changes GROUP BY 1, 2") == [
        ("0", False, 1),
        ("0", True, 2),
        ("1", False, 4),
        ("1", True, 2),
    ]
    assert set(await service.column("SHOW STREAMS", "backlog_size")) == {0}
    for task in ("log_changes", "keep_mirror", "list_touched", "weekday_cdc"):
        assert (await service.run(task))["status"] == "SKIPPED"
