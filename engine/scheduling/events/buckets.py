"""Let a file or folder event poll a stage on S3."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from engine.config.buckets import read_url
from engine.config.config import Config
from engine.config.stages import bucket_of
from engine.model.errors import HeadraceError
from engine.model.events import EventDef, EventKind
from engine.model.stages import STAGE, BucketDef, StageDef
from engine.stages.folder import open_bucket
from watchers.base import WatchError
from watchers.objects import ObjectSelection, Stored


def objects_of(event: EventDef, config: Config, stage: StageDef, rest: str) -> ObjectSelection:
    """`rest` is the event's path from the stage."""
    root = read_url(config.objects[STAGE.name, stage.name.key].table)
    folder, name = rest, None
    if event.kind is EventKind.FILE:
        folder, _, name = rest.rpartition("/")
    url = f"{root}{folder}/" if folder else root
    return ObjectSelection(
        url=url,
        name=name,
        patterns=event.pattern,
        recursive=event.recursive,
        marker=event.marker,
        lister=partial(_list, partial(bucket_of, config, stage.name), url, event.recursive),
    )


def unreachable(event: EventDef, reason: str) -> ObjectSelection:
    """For a stage that has left the config: each look says so."""

    def refuse(_: Sequence[str] | None) -> Iterator[Stored]:
        raise WatchError(reason)

    return ObjectSelection(url=event.path, lister=refuse)


def _list(
    bucket: Callable[[], BucketDef], folder: str, recursive: bool, urls: Sequence[str] | None
) -> Iterator[Stored]:
    try:
        client = open_bucket(bucket()).client
        if urls is None:
            yield from client.walk(folder) if recursive else client.children(folder)[0]
        else:
            yield from client.find(folder, urls)
    except HeadraceError as error:
        raise WatchError(error.message) from None
