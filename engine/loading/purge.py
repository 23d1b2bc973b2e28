"""Delete files whose rows have been committed."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from anyio import to_thread

from engine.language.syntax.cursor import parse_name
from engine.loading.problems import Refused
from engine.loading.source import Source
from engine.model.errors import HeadraceError
from engine.model.names import Name
from engine.model.stages import BucketDef
from engine.model.words import counted
from engine.stages.folder import Folder, no_bucket, open_bucket
from engine.stages.storage import NO_SUCH_FILE, StagedFile, Storage, printable
from watchers.writers import has_writer

_Item = Mapping[str, str]

_AT_ONCE = 8
_UNTIL = " until "


def version_until(version: str, purge_at: int) -> str:
    """Give the version to record for a file, which is to be looked at again at `purge_at`."""
    return f"{version}{_UNTIL}{purge_at}" if version and purge_at else version


def is_current(version: str, recorded: Iterable[str], now: int) -> bool:
    """Say whether a file's version is a recorded one whose time to be purged has not come."""
    parts = (each.partition(_UNTIL) for each in recorded)
    return any(known == version and (not due or now < int(due)) for known, _, due in parts)


def purge_item(storage: Storage, file: StagedFile, digest: str) -> dict[str, str]:
    version = file.version if file.is_stable else ""
    return {**storage.origin, "path": file.path, "digest": digest, "version": version}


async def purge(
    items: Sequence[_Item], bucket: Callable[[Name], BucketDef] = no_bucket
) -> list[str]:
    """Return a notice for each file that cannot be deleted. A changed file stays, with none."""
    return await to_thread.run_sync(_purge, items, bucket) if items else []


def _purge(items: Sequence[_Item], bucket: Callable[[Name], BucketDef]) -> list[str]:
    notices = []
    objects: dict[tuple[str, str], list[_Item]] = {}
    for item in items:
        if "folder" in item:
            notices.append(_delete(Folder(Path(item["folder"]), Path(item["folder"])), item))
        else:
            objects.setdefault((item["stage"], item["url"]), []).append(item)
    for (stage, url), some in objects.items():
        try:
            notices += _delete_objects(bucket(parse_name(stage)), url, some)
        except HeadraceError as error:
            left = f"up to {counted(len(some), 'loaded file')}"
            notices.append(f"PURGE stopped, and left {left}: {error.message}")
    return [notice for notice in notices if notice]


def _delete_objects(definition: BucketDef, url: str, items: Sequence[_Item]) -> list[str | None]:
    if definition.url != url:
        raise HeadraceError(f'stage "{definition.stage}" is no longer at {url}.')

    def delete(item: _Item) -> str | None:
        with closing(open_bucket(definition)) as storage:
            return _delete(storage, item)

    with ThreadPoolExecutor(_AT_ONCE, "purge") as pool:
        return list(pool.map(delete, items))  # an error cancels those that have not begun


def _delete(storage: Storage, item: _Item) -> str | None:
    file = storage.look(item["path"])
    try:
        if file.refusal not in (None, NO_SUCH_FILE):
            raise Refused(file.refusal or "")
        if file.refusal is None and (
            file.version == item["version"]
            or (Source(storage, file).digest() == item["digest"] and storage.is_unchanged(file))
        ):
            if isinstance(storage, Folder):
                with storage.open(file) as stream:
                    if has_writer(stream):  # it would go on writing to the deleted file
                        raise Refused("a program has it open for writing.")
                if not storage.is_unchanged(file):
                    return None
            storage.remove(file)
    except FileNotFoundError:
        pass
    except (OSError, Refused) as error:
        reason = error.strerror if isinstance(error, OSError) else error.message.rstrip(".")
        return f"{printable(item['path'])} was loaded, but PURGE could not delete it: {reason}."
    return None
