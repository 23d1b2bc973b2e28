"""Say what the demo's service is doing. It asks with the same statements that a user would."""

import sys
from datetime import datetime
from pathlib import Path
from typing import Any

import anyio

from engine.cli.client.output import lay_out
from engine.cli.client.terminal import BOLD, GREEN, RED, command_line, paint, visible
from engine.model.errors import HeadraceError
from engine.model.words import counted
from engine.service import Service
from engine.web.console.auth.logins import login_link

_TASKS = ("load_trips", "refresh_stations", "summarise_days", "publish")
_UNDER_WAY = ("SCHEDULED", "EXECUTING", "PAUSED")
_FLOW = """
                    ┌─ refresh_stations ─┐
  file ─ load_trips ┤                    ├ publish
                    └─ summarise_days ───┘
                       (reads only new trips, from the stream new_trips)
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

Row = dict[str, Any]


class Narrator:
    def __init__(self, service: Service, folder: Path) -> None:
        self._service = service
        self._folder = folder
        self._told: set[str] = set()

    async def introduce(self) -> None:
        self._told = {run["run_id"] for run in await self._ended_runs()}
        _tell(f"Headrace is running at {self._service.url}", BOLD)
        _tell(f"Files of bicycle-hire trips arrive in {self._folder / 'inbox'}.")
        _tell(f"Each starts this flow, which {self._folder / 'flow.sql'} defines:\n{_FLOW}")

    def arrival(self, name: str, trips: int) -> None:
        _tell(f"{datetime.now().astimezone():%X}  {name} arrived with {counted(trips, 'trip')}")

    async def first_run(self) -> bool:
        """Tell of the next run task by task, show the report, and say whether it succeeded."""
        run = await self._next_run()
        for attempt in await self._attempts(run):
            _tell_of(attempt)
        if run["status"] != "SUCCEEDED":
            return False
        [report] = await self._service.execute("SELECT * FROM report ORDER BY day DESC LIMIT 5")
        _tell("\nThe published report:\n", BOLD)
        for line in lay_out(report.columns, [list(map(str, row)) for row in report.rows], 0):
            _tell(f"  {line}")
        return True

    async def follow_all(self) -> None:
        """Tell of the next run in full, suggest what to try, then tell of each later run."""
        await self.first_run()
        _tell("\nWatch it in the console. This link logs you in, once:\n", BOLD)
        _tell(f"  {await login_link(self._service.env)}")
        _tell("\nOr, in another terminal, open the shell:\n", BOLD)
        _tell(f"  {command_line('sql', self._folder / 'config.toml')}")
        _tell("\nand try:", BOLD)
        _tell(_TO_TRY)
        _tell("More files follow. Ctrl-C stops the demo.\n")

        while True:
            run = await self._next_run()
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

    async def _next_run(self) -> Row:
        while True:
            for run in reversed(await self._ended_runs()):
                if run["run_id"] not in self._told:
                    self._told.add(run["run_id"])
                    return run
            await anyio.sleep(0.2)

    async def _ended_runs(self) -> list[Row]:
        runs = await self._rows(f"SHOW RUNS FOR {_TASKS[0]} LIMIT 10")
        return [run for run in runs if run["status"] not in _UNDER_WAY]

    async def _attempts(self, run: Row) -> list[Row]:
        return [
            attempt | {"task": task}
            for task in _TASKS
            for attempt in await self._rows(f"SHOW HISTORY FOR TASK {task} LIMIT 10")
            if attempt["run_id"] == run["run_id"]
        ]

    async def _rows(self, sql: str) -> list[Row]:
        try:
            [result] = await self._service.execute(sql)
        except HeadraceError:  # the user is free to drop the demo's tasks
            return []
        return [dict(zip(result.columns, row, strict=True)) for row in result.rows]


def _tell_of(attempt: Row) -> None:
    succeeded = attempt["status"] == "SUCCEEDED"
    detail = counted(attempt["rows_affected"] or 0, "row") if succeeded else attempt["message"]
    line = f"{'':10}{attempt['task']:<18}{attempt['status']:<11}{detail or ''}"
    _tell(line, GREEN if succeeded else RED)


def _tell(text: str, style: str | None = None) -> None:
    print(paint(visible(text), style, sys.stdout), flush=True)
