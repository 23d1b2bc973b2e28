"""Open the state for one service."""

import asyncio
import fcntl
import os
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from pathlib import Path

import anyio

from engine.model.errors import HeadraceError
from engine.store.base import Backend
from engine.store.migrate import is_created, migrate
from engine.store.postgres.backend import PostgresBackend
from engine.store.sqlite import SqliteBackend
from engine.store.store import Store

_FLUSH_SECONDS = 10


@asynccontextmanager
async def open_store(address: Path | str) -> AsyncIterator[Store]:
    """Migrate the state and run its writer. Writes that are waiting at the end still commit."""
    async with AsyncExitStack() as stack:
        if isinstance(address, Path):
            stack.enter_context(locked(Path(f"{await anyio.Path(address).resolve()}.lock")))
        backend = _backend(address)
        stack.push_async_callback(backend.close)
        store = Store(backend)
        store.id = await migrate(backend)
        # The writer must outlast the cancellation of those who use it, so it is in no task group.
        writer = asyncio.create_task(store.run())
        try:
            yield store
        finally:
            store.finish()
            with anyio.move_on_after(_FLUSH_SECONDS, shield=True):
                await writer


@asynccontextmanager
async def read_only(address: Path | str) -> AsyncIterator[Backend | None]:
    """Reach a state that a service may be using. Yield None if it has not been created."""
    if isinstance(address, Path) and not await anyio.Path(address).exists():
        yield None
        return
    backend = _backend(address)
    try:
        yield backend if await is_created(backend) else None
    finally:
        await backend.close()


def _backend(address: Path | str) -> Backend:
    return SqliteBackend(address) if isinstance(address, Path) else PostgresBackend(address)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Name the folder in any error. That of a full disk names nothing."""
    try:
        yield
    except OSError as error:
        raise HeadraceError(f"cannot write to {path.parent}: {error.strerror}.") from None


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Keep other services out. The kernel lets go of the lock when this process dies."""
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        file = path.open("a+", encoding="utf-8")
    with file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            file.seek(0)
            raise HeadraceError(
                f"another Headrace service (process {file.read().strip()}) is already running "
                f"on {path.parent}, and holds its lock. Stop it, or give this one its own data_dir."
            ) from None
        with writing(path):
            file.truncate(0)
            os.write(file.fileno(), b"%d\n" % os.getpid())
        yield
