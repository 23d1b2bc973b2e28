"""Open the state for one service: lock it, bring it up to this format, and run its writer."""

import asyncio
import fcntl
import os
import secrets
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from functools import cache
from importlib.resources import files
from pathlib import Path

import anyio

from engine.language.syntax.lexer import Source
from engine.language.syntax.splitter import split
from engine.model.errors import HeadraceError, StateConflict
from engine.store.base import SCHEMA, Backend, Write
from engine.store.postgres.backend import PostgresBackend
from engine.store.sqlite import SqliteBackend
from engine.store.store import Store

_FLUSH_SECONDS = 10
_LOCK = 0x6865616473746174  # "headstat"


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


@cache
def migrations() -> dict[int, list[str]]:
    """Return each migration's statements, in order. They are numbered, and only go forward."""
    found = {}
    for file in sorted((files("engine.store") / "migrations").iterdir(), key=lambda f: f.name):
        if file.name.endswith(".sql"):
            text = file.read_text(encoding="utf-8")
            spans = [(tokens[0].start, tokens[-1].end) for tokens in split(Source(text))]
            found[int(file.name[:4])] = [text[start:end] for start, end in spans]
    return found


async def migrate(backend: Backend) -> str:
    """Apply what is missing, each migration in one transaction. Return the state's id."""
    lock, prepare = [], []
    if backend.dialect == "postgresql":
        lock = [Write(f"SELECT pg_advisory_xact_lock({_LOCK})")]
        # Looking first spares a role that owns the schema but may not create one.
        if not await backend.read("SELECT 1 FROM pg_namespace WHERE nspname = ?", [SCHEMA]):
            prepare = [Write(f"CREATE SCHEMA IF NOT EXISTS {SCHEMA}")]
    prepare += [
        Write("CREATE TABLE IF NOT EXISTS migrations (number INTEGER PRIMARY KEY)"),
        Write("CREATE TABLE IF NOT EXISTS meta (key TEXT PRIMARY KEY, value TEXT NOT NULL)"),
        Write("INSERT INTO meta VALUES ('id', ?) ON CONFLICT DO NOTHING", [secrets.token_hex(4)]),
    ]
    await backend.commit([*lock, *prepare])
    known = migrations()
    applied = await _applied(backend)
    if lock and applied and known.keys() - applied:
        await _require_no_nodes(backend)
    for number in sorted(known.keys() - applied):
        record = Write("INSERT INTO migrations VALUES (?)", [number])
        try:
            await backend.commit([*lock, record, *map(Write, known[number])])
        except StateConflict:
            if number not in await _applied(backend):  # else another node was first
                raise
    [row] = await backend.read("SELECT value FROM meta WHERE key = 'id'", [])
    return str(row["value"])


async def _require_no_nodes(backend: Backend) -> None:
    running = await backend.read(f"SELECT * FROM nodes WHERE expires_at > {backend.now}", [])
    if running:
        names = ", ".join(f"{row['id']} (version {row['version']})" for row in running)
        raise HeadraceError(
            f"this Headrace must upgrade the state, which older nodes are using: {names}. "
            "Stop them all, then start the new version."
        )


async def is_created(backend: Backend) -> bool:
    look = "SELECT 1 FROM sqlite_master WHERE name = 'migrations'"
    if backend.dialect == "postgresql":
        look = "SELECT 1 WHERE to_regclass('migrations') IS NOT NULL"
    return bool(await backend.read(look, []) and await _applied(backend))


async def _applied(backend: Backend) -> set[int]:
    applied = {row["number"] for row in await backend.read("SELECT number FROM migrations", [])}
    known = migrations()
    if unknown := applied - known.keys():
        raise HeadraceError(
            f"the state is newer than this program: it has format {max(unknown)}, and this "
            f"Headrace knows formats up to {max(known)}. Upgrade Headrace, or restore a backup."
        )
    return applied
