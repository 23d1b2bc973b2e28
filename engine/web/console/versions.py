"""Say cheaply whether what a page shows has changed since it was drawn."""

from engine.model.time import SECOND
from engine.model.users import digest
from engine.runs.runner import Runner

#: Pages also show what changes with no word, such as lateness and "5 min ago".
_AT_LEAST_EVERY = 15 * SECOND

_ATTEMPTS = """
    SELECT status, count(*) AS attempts, count(start_time) AS started FROM attempts
    WHERE run_id = ? GROUP BY status ORDER BY status
"""
# The run, its repair and those inside it; then the run that it is nested in, and that one's repair.
_RELATED = """
    SELECT id, status, cancelled_by FROM runs WHERE id = ? OR continues = ? OR parent_run = ?
    UNION SELECT related.id, related.status, related.cancelled_by FROM runs JOIN runs related
    ON related.id = runs.parent_run OR related.continues = runs.parent_run WHERE runs.id = ?
    ORDER BY id
"""


class Versions:
    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._env = runner.env

    async def of(self, run_id: str | None) -> str:
        """Return the version of one run's page, or with None of any other page."""
        store, now = self._env.store, self._env.clock.now()
        facts: list[object] = [self._env.catalog.generation]
        if run_id:
            facts += await store.read(_ATTEMPTS, run_id)
            facts += await store.read(_RELATED, *[run_id] * 4)
            if run_id in self._runner.drivers:
                facts.append(now // (2 * SECOND))  # its durations grow
        else:
            facts += await store.read("SELECT max(id) AS newest FROM runs")
            facts += [(key, driver.run.status) for key, driver in self._runner.drivers.items()]
            facts.append(now // _AT_LEAST_EVERY)
        return digest(repr(facts))[:12]
