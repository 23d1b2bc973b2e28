"""Keep the hashes of a watched table's older rows in the state."""

import asyncio
import zlib
from base64 import b64decode, b64encode

from engine.model.errors import HeadraceError
from engine.store.queries import events
from engine.store.store import Store
from watchers.base import WatchError


class StoredHashes:
    def __init__(self, store: Store, source: str) -> None:
        self._store = store
        self._source = source

    async def read(self, start: str, end: str) -> bytes:
        try:
            pages = await events.read_pages(self._store, self._source, start, end)
        except HeadraceError as error:
            raise WatchError(f"cannot read what it has stored: {error.message}") from None
        return b"".join(zlib.decompress(b64decode(page)) for page in pages)

    async def replace(self, start: str, end: str, page: bytes) -> None:
        packed = await asyncio.to_thread(zlib.compress, page, 1) if page else b""
        writes = events.replace_pages(self._source, start, end, b64encode(packed).decode())
        try:
            await self._store.write(*writes)
        except HeadraceError as error:
            raise WatchError(f"cannot store what it finds: {error.message}") from None
