"""Whatever is done to a stage, each row is in the table once, or its file is refused with why."""

import asyncio
import gzip
import itertools
import json
import os
import random
import shutil
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass

import pytest

from engine.loading.purge import purge
from engine.model.errors import HeadraceError

COPY = "COPY INTO t FROM @inbox INCLUDE_METADATA = (file = METADATA$FILENAME)"


@dataclass
class File:
    path: object
    kind: str
    #: Every row that was written whole, and that is still there.
    rows: list
    #: Rows of it have been changed since it may have been loaded.
    is_rewritten: bool = False
    writer: object = None
    #: What its writer has yet to write of its last row.
    rest: bytes = b""

    def spell(self, rows, *, header=False):
        if self.kind == "jsonl":
            return "".join(json.dumps({"id": n, "name": name(n)}) + "\n" for n in rows).encode()
        text = "id,name\r\n" * header + "".join(f'{n},"{name(n)}"\r\n' for n in rows)
        return gzip.compress(text.encode()) if self.kind == "csv.gz" else text.encode()


def name(number):
    return f"泊位, {number}" + "\nsouth" * (number % 3 == 0)


class Stage:
    """Each method whose name starts with `do` is something that may happen next."""

    def __init__(self, inbox, chance):
        self.inbox, self.chance, self.files = inbox, chance, []
        self.numbers = itertools.count(1)
        #: The rows of files that have left the stage, which were loaded by then.
        self.gone = set()

    def new_rows(self, least=1):
        return list(itertools.islice(self.numbers, self.chance.randint(least, 6)))

    def new_path(self, kind):
        folder = self.inbox.folder / self.chance.choice(["", "", "done", "north/deep"])
        folder.mkdir(parents=True, exist_ok=True)
        return folder / f"{''.join(self.chance.choices('abcdefgh', k=8))}.{kind}"

    def create(self, path, kind):
        self.files.append(file := File(path, kind, self.new_rows(least=4)))
        path.write_bytes(file.spell(file.rows, header=True))

    def finish(self, file):
        if file.writer:
            file.writer.write(file.rest)
            file.writer.close()
            file.writer = None

    async def do_create(self, _):
        kind = self.chance.choice(["csv", "csv", "jsonl", "csv.gz"])
        self.create(self.new_path(kind), kind)

    async def do_append(self, file):
        self.finish(file)
        file.rows += (rows := self.new_rows())
        with file.path.open("ab") as stream:
            stream.write(file.spell(rows))

    async def do_start_a_row(self, file):
        self.finish(file)
        file.rows.append(next(self.numbers))
        content = file.spell(file.rows[-1:])
        cut = self.chance.randrange(2, len(content))
        file.writer, file.rest = file.path.open("ab", buffering=0), content[cut:]
        file.writer.write(content[:cut])

    async def do_rename(self, file):
        file.path = file.path.rename(self.new_path(file.kind))

    async def do_move_by_copying(self, file):
        self.finish(file)
        if not file.is_rewritten:
            await self.load()  # a file that changes and takes a new inode and name is a new file
            old, file.path = file.path, shutil.copy2(file.path, self.new_path(file.kind))
            old.unlink()
            await self.load()

    async def do_rotate(self, file):
        old = file.path
        await self.do_rename(file)
        self.create(old, file.kind)

    async def do_swap(self, file):
        other = self.chance.choice([each for each in self.files if each.kind == file.kind])
        if other is not file:
            first, second = file.path, other.path
            await self.do_rename(file)
            other.path, file.path = second.rename(first), file.path.rename(second)

    async def do_touch(self, file):
        os.utime(file.path)

    async def do_correct_a_row(self, file):
        if not file.is_rewritten:
            self.finish(file)
            file.rows[self.chance.randrange(len(file.rows))] = next(self.numbers)
            file.path.write_bytes(file.spell(file.rows, header=True))
            file.is_rewritten = True

    async def do_reuse_the_name(self, file):
        self.finish(file)
        await self.load()
        if not file.is_rewritten:
            self.files.remove(file)
            self.gone.update(file.rows)
            self.create(file.path, file.kind)

    async def do_load(self, _):
        await self.load()

    async def do_load_and_purge(self, _):
        await self.load("PURGE = TRUE")

    async def do_kill_a_load(self, _):
        """Cut its connection before one of its statements, or before its commit."""
        victim = await self.inbox.warehouse.open()
        statements, execute = itertools.count(self.chance.randrange(-25, 0)), victim.execute

        async def dying(sql, *args):
            if next(statements) == 0:
                await victim.close()
            return await execute(sql, *args)

        victim.execute = dying
        with suppress(HeadraceError):
            await victim.begin()
            await self.inbox.run(f"{COPY} ON_ERROR = SKIP_FILE", victim)
        await victim.close()

    async def do_kill_before_the_purge(self, _):
        await self.inbox.run(f"{COPY} ON_ERROR = SKIP_FILE PURGE = TRUE")
        await self.load()

    async def do_two_loads_at_once(self, _):
        async with self.inbox.warehouse.connect() as other:
            both = (self.inbox.run(f"{COPY} ON_ERROR = CONTINUE", c) for c in (other, None))
            await asyncio.gather(*both)
        await self.load()

    async def load(self, options=""):
        done = await self.inbox.run(f"{COPY} ON_ERROR = SKIP_FILE {options}")
        await purge(done.purge)
        refused = {self.inbox.folder / row[0]: row[6] for row in done.result.rows if row[6]}
        found = await self.inbox.rows("SELECT id, name FROM t")
        assert [row for row, count in Counter(found).items() if count > 1] == []
        assert all(text == name(number) for number, text in found)
        present = {number for number, _ in found}
        assert self.gone <= present
        for file in list(self.files):
            if file.path in refused:
                assert file.is_rewritten, refused
                assert "ON_CHANGE" in refused[file.path]
            elif not file.writer:
                assert present.issuperset(file.rows), file
                file.is_rewritten = False
            if not file.path.exists():
                assert not file.writer
                self.files.remove(file)
                self.gone.update(file.rows)


def histories(dialect, quick, all_):
    slow = pytest.mark.slow
    return [pytest.param(dialect, n, marks=[slow] * (n >= quick)) for n in range(all_)]


@pytest.mark.parametrize(
    ("dialect", "history"),
    [*histories("sqlite", 2, 12), *histories("postgresql", 1, 4), *histories("mysql", 1, 4)],
)
@pytest.mark.slow
async def test_each_row_is_in_the_table_once_or_its_file_is_refused(inbox, history):
    await inbox.create("id INTEGER, name TEXT, file TEXT")
    chance = random.Random(f"{inbox.connection.dialect} {history}")
    stage = Stage(inbox, chance)
    steps = [getattr(stage, each) for each in dir(stage) if each.startswith("do_")]
    try:
        for _ in range(50):
            if not stage.files:
                await stage.do_create(None)
            await chance.choice(steps)(chance.choice(stage.files))
    finally:
        for file in stage.files:
            stage.finish(file)
    await stage.load()
