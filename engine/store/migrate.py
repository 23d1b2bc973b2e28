"""Bring the state up to this program's format. Migrations are numbered, and only go forward."""

import secrets
from functools import cache
from importlib.resources import files

from engine.language.syntax.lexer import Source
from engine.language.syntax.splitter import split
from engine.model.errors import HeadraceError, StateConflict
from engine.store.base import SCHEMA, Backend, Write

_LOCK = 0x6865616473746174  # "headstat"


@cache
def migrations() -> dict[int, list[str]]:
    """Return each migration's statements, in order."""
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
