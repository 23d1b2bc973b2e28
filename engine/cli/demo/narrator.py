"""Say what the demo's service is doing. It asks with the same statements that a user would."""

import sys
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

import anyio

from engine.cli.client.output import lay_out
from engine.cli.client.terminal import BOLD, GREEN, RED, command_line, paint, visible
from engine.cli.demo.workshop import WAREHOUSE
from engine.model.errors import HeadraceError
from engine.model.words import counted
from engine.service import Service
from engine.web.console.auth.logins import login_link

_TASKS = ("load_trips", "refresh_stations", "summarise_days", "publish", "export_report")
_MIRROR = "mirror_repairs"
_MIRROR_SECONDS = 10
_REPAIRS = "SELECT * FROM repairs ORDER BY bike"
_UNDER_WAY = ("SCHEDULED", "EXECUTING", "PAUSED")
_FLOW = """
                    ┌─ refresh_stations ─┐
  file ─ load_trips ┤                    ├ publish ─ export_report
                    └─ summarise_days ───┘
                       (reads only new trips, from the stream new_trips)
"""
_MIRRORING = """
  workshop.db ─ stream repairs_changes ─ mirror_repairs ─ warehouse.db
"""
_TO_TRY = """
  SHOW TASKS;
  SHOW STREAMS;
  SHOW HISTORY FOR TASK load_trips;
  SELECT * FROM stations ORDER BY departures DESC;
  ALTER TASK load_trips SUSPEND;   -- files pile up, and RESUME loads each of them once
  CREATE TABLE clock (at text);
  CREATE TASK tick SCHEDULE = '10 seconds' AS INSERT INTO clock VALUES (datetime());
"""
_TO_TRY_IN_THE_WORKSHOP = """\
  USE WAREHOUSE workshop;
  UPDATE repairs SET fault = 'bent wheel';   -- mirror_repairs follows at once
  USE WAREHOUSE main;
  SELECT * FROM repairs;
"""

Row = dict[str, Any]


class Narrator:
    def __init__(self, service: Service, folder: Path, *, has_workshop: bool) -> None:
        #: Set once the first day's file and repairs have been written.
        self.day_is_over = anyio.Event()
        self._service = service
        self._folder = folder
        self._has_workshop = has_workshop
        self._told: set[str] = set()

    async def introduce(self) -> None:
        earlier = [*await self._ended_runs(_TASKS[0]), *await self._ended_runs(_MIRROR)]
        self._told = {run["run_id"] for run in earlier}
        _tell(f"Headrace is running at {self._service.url}", BOLD)
        _tell(f"Files of bicycle-hire trips arrive in {self._folder / 'inbox'}.")
        _tell(f"Each starts this flow, which {self._folder / 'flow.sql'} defines:\n{_FLOW}")
        if self._has_workshop:
            script = self._folder / "mirror.sql"
            _tell(f"A repair workshop has a database of its own, which {script} mirrors:")
            _tell(_MIRRORING)

    def arrival(self, name: str, trips: int) -> None:
        _tell(f"{datetime.now().astimezone():%X}  {name} arrived with {counted(trips, 'trip')}")

    def repairs(self, came: int, mended: int, left: int) -> None:
        counts = f"{came} inserted, {mended} updated, {left} deleted"
        _tell(f"{'':10}the workshop changed its table of repairs: {counts}")

    async def first_run(self) -> bool:
        """Tell of the next run task by task, show the report, and say whether it succeeded."""
        run = await self._next_run()
        for attempt in await self._attempts(run):
            _tell_of(attempt)
        if run["status"] != "SUCCEEDED":
            return False
        file = self._folder / "reports" / "report.csv"
        exported = f", exported to {file}" if await anyio.Path(file).exists() else ""
        _tell(f"\nThe published report{exported}:\n", BOLD)
        _tell_rows(await self._rows("SELECT * FROM report ORDER BY day DESC LIMIT 5"))
        return True

    async def first_mirror(self) -> bool:
        """Show the mirror once it equals its source, and say whether it came to."""
        if not self._has_workshop:
            return True
        with anyio.move_on_after(_MIRROR_SECONDS):
            await self.day_is_over.wait()
            while True:
                source = await self._rows(f"USE WAREHOUSE {WAREHOUSE}; {_REPAIRS}")
                if (mirrored := await self._rows(_REPAIRS)) == source:
                    break
                await anyio.sleep(0.05)
            _tell("\nThe workshop's repairs, as mirrored in the warehouse:\n", BOLD)
            _tell_rows(mirrored)
            self._told |= {run["run_id"] for run in await self._rows(f"SHOW RUNS FOR {_MIRROR}")}
            return True
        await self._tell_of_mirror()
        return False

    async def follow_all(self) -> None:
        """Tell of the next run in full, suggest what to try, then tell of each later run."""
        await self.first_run()
        await self.first_mirror()
        _tell("\nWatch it in the console. This link logs you in, once:\n", BOLD)
        _tell(f"  {await login_link(self._service.env)}")
        _tell("\nOr, in another terminal, open the shell:\n", BOLD)
        _tell(f"  {command_line('sql', self._folder / 'config.toml')}")
        _tell("\nand try:", BOLD)
        _tell(_TO_TRY + _TO_TRY_IN_THE_WORKSHOP * self._has_workshop)
        _tell("More files follow. Ctrl-C stops the demo.\n")

        while True:
            run = await self._next_run(tells_of_mirror=self._has_workshop)
            attempts = await self._attempts(run)
            if run["status"] == "SUCCEEDED" and attempts:
                loaded = counted(attempts[0]["rows_affected"] or 0, "trip")
                _tell(f"{'':10}the flow loaded {loaded} and SUCCEEDED", GREEN)
            else:
                for attempt in attempts:
                    _tell_of(attempt)

    def conclude(self) -> None:
        _tell(f"\nThe demo has stopped. Its files are in {self._folder}; a new one carries on.")
        _tell("To use your own database, begin with: " + command_line("init", Path("config.toml")))

    async def _next_run(self, *, tells_of_mirror: bool = False) -> Row:
        while True:
            if tells_of_mirror:
                await self._tell_of_mirror()
            for run in reversed(await self._ended_runs(_TASKS[0])):
                if run["run_id"] not in self._told:
                    self._told.add(run["run_id"])
                    return run
            await anyio.sleep(0.2)

    async def _tell_of_mirror(self) -> None:
        for run in reversed(await self._ended_runs(_MIRROR)):
            if run["run_id"] not in self._told:
                self._told.add(run["run_id"])
                for attempt in await self._attempts(run, [_MIRROR]):
                    _tell_of(attempt)

    async def _ended_runs(self, flow: str) -> list[Row]:
        runs = await self._rows(f"SHOW RUNS FOR {flow} LIMIT 10")
        return [run for run in runs if run["status"] not in _UNDER_WAY]

    async def _attempts(self, run: Row, tasks: Sequence[str] = _TASKS) -> list[Row]:
        return [
            attempt | {"task": task}
            for task in tasks
            for attempt in await self._rows(f"SHOW HISTORY FOR TASK {task} LIMIT 10")
            if attempt["run_id"] == run["run_id"]
        ]

    async def _rows(self, sql: str) -> list[Row]:
        try:
            *_, result = await self._service.execute(sql)
        except HeadraceError:  # the user is free to drop the demo's tasks
            return []
        return [dict(zip(result.columns, row, strict=True)) for row in result.rows]


def _tell_rows(rows: Sequence[Row]) -> None:
    cells = [list(map(str, row.values())) for row in rows]
    for line in lay_out(list(rows[0]), cells, 0) if rows else ():
        _tell(f"  {line}")


def _tell_of(attempt: Row) -> None:
    succeeded = attempt["status"] == "SUCCEEDED"
    detail = counted(attempt["rows_affected"] or 0, "row") if succeeded else attempt["message"]
    line = f"{'':10}{attempt['task']:<18}{attempt['status']:<11}{detail or ''}"
    _tell(line, GREEN if succeeded else RED)


def _tell(text: str, style: str | None = None) -> None:
    print(paint(visible(text), style, sys.stdout), flush=True)
