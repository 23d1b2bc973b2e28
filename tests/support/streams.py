from dataclasses import replace

from engine.language.syntax.lexer import Source, tokenize
from engine.model.names import Name, TableName
from engine.model.streams import StreamDef, StreamMode
from engine.streams.consume import consume_streams, open_streams
from engine.streams.lifecycle import install
from engine.streams.statements import running


class Database:
    """A warehouse with two sessions: the application's, and one that plays Headrace."""

    def __init__(self, app, ours):
        self.app = app
        self.ours = ours
        self.streams = {}

    async def write(self, *statements):
        """Run statements as the application, behind Headrace's back."""
        for statement in statements:
            await self.app.execute(statement)

    async def through_headrace(self, sql):
        tokens = list(tokenize(Source(sql)))
        async with running(tokens, sql, self.ours, self.streams) as mended:
            return (await self.ours.query(mended, 1000)).rows

    async def stream(self, name="s", table="t", mode="standard", start=None, **settings):
        stream = StreamDef(Name(name), "main", TableName(table), mode=StreamMode(mode), **settings)
        installed = await install(stream, self.ours, start)
        self.streams[name] = replace(stream, view=installed.view)
        return self.streams[name]

    async def peek(self, columns, name="s"):
        return sorted(await self.app.fetch(f"SELECT {columns} FROM {name}"), key=repr)

    async def take(self, columns, name="s"):
        """Consume a stream, and return what it showed."""
        if self.ours.dialect == "mysql":  # it cannot follow a change of schema in a transaction
            await self.through_headrace(f"SELECT 1 FROM {name}")
        async with self.ours.transaction():
            await open_streams([self.streams[name]], self.ours)
            rows = await self.ours.fetch(f"SELECT {columns} FROM {name}")
            await consume_streams([self.streams[name]], self.ours)
        return sorted(rows, key=repr)
