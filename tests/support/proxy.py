"""A loopback proxy in front of a test's database server, which can cut and stall connections."""

import asyncio
from contextlib import asynccontextmanager, suppress


class Link:
    """One connection through the proxy."""

    def __init__(self, client, server):
        #: Clear while a COMMIT that `catch_commit` caught is held back.
        self.released = asyncio.Event()
        self.released.set()
        self.muted = self.stranded = False
        self._client, self._server = client, server

    def cut(self):
        self._client.transport.abort()
        self._server.transport.abort()
        self.released.set()

    def mute(self):
        """Let what is held through, and cut the connection when the server answers."""
        self.muted = True
        self.released.set()

    def strand(self):
        """Cut it for the client alone. The server waits on, as when a machine loses power."""
        self.stranded = True
        self._client.transport.abort()
        self.released.set()


class Proxy:
    def __init__(self, port):
        self.url = None
        #: Refuse every connection.
        self.down = False
        #: Cut the next connection that sends COMMIT, "before" or "after" the server has it.
        self.cut_commit = None
        #: While this is clear, nothing passes in either direction.
        self.flowing = asyncio.Event()
        self.flowing.set()
        self.links = set()
        self._port = port
        self._traps = []

    def cut_all(self):
        for link in self.links:
            link.cut()

    def catch_commit(self, after=b""):
        """Return a future of the next link to send `after` and then COMMIT, which is held back."""
        caught = asyncio.get_running_loop().create_future()
        self._traps.append((after, caught))
        return caught

    async def serve(self, reader, writer):
        try:
            if self.down:
                raise ConnectionRefusedError
            upstream, to_server = await asyncio.open_connection("127.0.0.1", self._port)
        except OSError:
            writer.transport.abort()
            return
        link = Link(writer, to_server)
        self.links.add(link)
        pumps = [
            asyncio.create_task(self._forward(link, reader, to_server)),
            asyncio.create_task(self._back(link, upstream, writer)),
        ]
        try:
            await asyncio.wait(pumps, return_when=asyncio.FIRST_COMPLETED)
            if link.stranded:
                await pumps[1]
        finally:
            for pump in pumps:
                pump.cancel()
            if self.down:
                self.cut_all()
            link.cut()
            self.links.discard(link)

    async def _forward(self, link, reader, writer):
        said = b""
        with suppress(OSError):
            while data := await reader.read(65536):
                said = said[-4096:] + data
                # PostgreSQL's drivers end it with a semicolon. In MySQL's packet, 3 marks a query.
                if any(form in data for form in (b"COMMIT;", b"\x03COMMIT", b"WARNINGS; COMMIT")):
                    self._spring(link, said)
                    said = b""
                await link.released.wait()
                await self.flowing.wait()
                if link.stranded or writer.is_closing():
                    return
                writer.write(data)

    async def _back(self, link, reader, writer):
        with suppress(OSError):
            while (data := await reader.read(65536)) and not link.muted:
                await self.flowing.wait()
                if not writer.is_closing():
                    writer.write(data)

    def _spring(self, link, said):
        if self.cut_commit:
            when, self.cut_commit = self.cut_commit, None
            return link.cut() if when == "before" else link.mute()
        self._traps = [(after, caught) for after, caught in self._traps if not caught.done()]
        for after, caught in self._traps:
            if after in said:
                link.released.clear()
                return caught.set_result(link)
        return None


@asynccontextmanager
async def proxied(url, port):
    proxy = Proxy(port)
    server = await asyncio.start_server(proxy.serve, "127.0.0.1", 0)
    proxy.url = url.replace(f":{port}/", f":{server.sockets[0].getsockname()[1]}/")
    if url.startswith("mysql"):  # MySQL offers TLS unasked, which would hide each COMMIT
        proxy.url += "?ssl-mode=DISABLED"
    try:
        yield proxy
    finally:
        server.close()
        proxy.flowing.set()
        while proxy.links:
            proxy.cut_all()
            await asyncio.sleep(0)
