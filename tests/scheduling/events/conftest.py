import json

import pytest

from tests.support.service import eventually

RECORD = "INSERT INTO seen VALUES (SYSTEM$CURRENT_USER_TASK_NAME(), SYSTEM$EVENT('files'))"


class Inbox:
    """A served folder event `e`, and tasks that record the files that they are given."""

    def __init__(self, service):
        self.service = service
        self.folder = service.folder / "inbox"
        self.folder.mkdir(exist_ok=True)

    async def watch(self, options="SETTLE = '0s'", tasks=("t",)):
        await self.service.sql("CREATE TABLE seen (task text, files text)")
        await self.service.sql(f"CREATE EVENT e ON FOLDER 'inbox' {options}")
        for task in tasks:
            await self.bind(task)
        return self

    async def bind(self, task, options=""):
        await self.service.sql(f"CREATE TASK {task} EVENT = e {options} AS {RECORD}")

    def drop(self, name, text="n\n1\n"):
        (self.folder / ".part").write_text(text)
        (self.folder / ".part").rename(self.folder / name)

    async def logged(self, name):
        """Drop a file, and return its entry in the history."""
        self.drop(name)

        async def probe():
            entries = await self.service.sql("SHOW EVENT HISTORY FOR e LIMIT 1")
            return entries and name in entries[0]["summary"] and entries[0]

        return await eventually(probe, f"{name} to be logged")

    async def given(self, task="t", runs=1):
        """Wait for so many runs, and return the paths that each successful one was given."""
        await self.service.runs(task, runs)
        found = await self.service.column(f"SELECT files FROM seen WHERE task = '{task}'")
        return [[file["path"] for file in json.loads(files)] for files in found]

    async def until(self, column, value):
        async def probe():
            [row] = await self.service.sql("DESC EVENT e")
            return row[column] == value and row

        return await eventually(probe, f"{column} to be {value}")


@pytest.fixture
async def inbox(dialect, serve, request):
    """On PostgreSQL the state is there too."""
    state = ""
    if dialect == "postgresql":
        state = f'state = "{request.getfixturevalue("postgres").new_database()}"'
    return Inbox(await serve(service=state))


@pytest.fixture
def open_inbox(serve):
    async def opened(**sections):
        return Inbox(await serve(**sections))

    return opened
