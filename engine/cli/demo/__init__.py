"""`headrace demo`: bicycle-hire files keep arriving, and a flow loads, summarises and exports them.

Beside it, a task mirrors a table of a second database.
"""

import socket
from argparse import Namespace
from contextlib import suppress
from dataclasses import replace
from importlib.resources import files
from pathlib import Path

import anyio
import uvloop

from engine.cli.demo import trips, workshop
from engine.cli.demo.narrator import Narrator
from engine.cli.lifecycle import handling_signals, reload_on_request
from engine.cli.logs import configure_logging
from engine.config.load import load_config
from engine.model.errors import HeadraceError
from engine.service import Service, open_service

_SECONDS_APART = 5
#: A demo that is left running stops filling the disk after this many files.
_MOST_FILES = 1000
_FIRST_RUN_SECONDS = 60
_FILES = ("config.toml", "flow.sql", "mirror.sql")
_FOLDERS = ("inbox", "reports")


def run(args: Namespace) -> int:
    _write_files(args.dir)
    with (args.dir / "service.log").open("a", encoding="utf-8") as log:
        configure_logging(log, style="text")
        uvloop.run(_show(args.dir, args.port, args.exit))
    return 0


def _write_files(folder: Path) -> None:
    """The files of an earlier demo stay, with any edits, so that it carries on."""
    ours = files("engine.cli.demo")
    config = folder / "config.toml"
    title = (ours / "config.toml").read_bytes().splitlines()[0]
    is_a_demo = config.exists() and title in config.read_bytes()
    taken = (*_FILES, *_FOLDERS, "warehouse.db", "workshop.db", "data")
    if not is_a_demo and (found := [name for name in taken if (folder / name).exists()]):
        raise HeadraceError(
            f"{folder / found[0]} is not the demo's, and was left as it is. "
            "Give --dir a new or empty folder."
        )
    folder.mkdir(parents=True, exist_ok=True)
    for name in _FILES:
        if not (folder / name).exists():
            (folder / name).write_bytes((ours / name).read_bytes())
    for name in _FOLDERS:
        (folder / name).mkdir(exist_ok=True)


async def _show(folder: Path, port: int | None, once: bool) -> None:
    config = load_config(folder / "config.toml")
    if port is None:
        port = config.service.port if _is_free(config.service.host, config.service.port) else 0
    config = replace(config, service=replace(config.service, port=port))
    with handling_signals() as signals:
        async with open_service(config) as service, anyio.create_task_group() as group:
            # An earlier demo's config stays as it is, and may have one database only.
            has_workshop = workshop.WAREHOUSE in config.warehouses
            for name in ("flow.sql", "mirror.sql") if has_workshop else ("flow.sql",):
                await service.execute(await anyio.Path(folder / name).read_text("utf-8-sig"))
            narrator = Narrator(service, folder, has_workshop=has_workshop)
            await narrator.introduce()
            group.start_soon(_feed, service, folder / "inbox", narrator, 1 if once else _MOST_FILES)
            group.start_soon(reload_on_request, service, signals)
            await (_follow_one(narrator) if once else narrator.follow_all())
            group.cancel_scope.cancel()
    narrator.conclude()


async def _follow_one(narrator: Narrator) -> None:
    with anyio.move_on_after(_FIRST_RUN_SECONDS):
        if not await narrator.first_run():
            raise HeadraceError("The demo's flow did not succeed.")
        if not await narrator.first_mirror():
            raise HeadraceError("The demo's mirror did not catch up. Is mirror_repairs suspended?")
        return
    raise HeadraceError("No run of the demo's flow ended in time. Is load_trips suspended?")


async def _feed(service: Service, inbox: Path, narrator: Narrator, most: int) -> None:
    day = 0
    for _ in range(most):
        while await anyio.Path(inbox / trips.file_name(day)).exists():
            day += 1
        narrator.arrival(trips.file_name(day), trips.deliver(inbox, day))
        with suppress(HeadraceError):  # the user is free to drop the workshop's table
            *_, left, mended, came, _ = await service.execute(workshop.days_work(day))
            narrator.repairs(*(each.rows_affected or 0 for each in (came, mended, left)))
        narrator.day_is_over.set()
        await anyio.sleep(_SECONDS_APART)


def _is_free(host: str, port: int) -> bool:
    try:
        socket.create_server((host, port)).close()
    except OSError:
        return False
    return True
