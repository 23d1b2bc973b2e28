"""Read a config file whole."""

from pathlib import Path

from engine.config import events, stages, tasks
from engine.config.config import Config, Declared, SinkDef
from engine.config.document import Document
from engine.config.settings import ServiceSettings, read_service, read_warehouse
from engine.config.table import Table
from engine.config.temporal import read_temporal
from engine.language.syntax.cursor import parse_name
from engine.model.errors import HeadraceError, did_you_mean
from sinks.registry import UnusableKind, settings_model

#: The tables that declare objects of the catalog.
SECTIONS = [*events.SECTIONS, *stages.SECTIONS, *tasks.SECTIONS]


def load_config(path: Path) -> Config:
    root = Table(document := Document(path), (), document.data)

    known = ["service", "warehouses", "temporal", "sinks", *(section.name for section in SECTIONS)]
    root.options(dict.fromkeys(known, lambda value: value))
    service = read_service(root.table("service"))
    warehouses = {n.casefold(): read_warehouse(n, t) for n, t in root.table("warehouses").tables()}
    temporal = read_temporal(root.table("temporal")) if "temporal" in root.data else None
    for queued in (each for each in warehouses.values() if each.task_queue and not temporal):
        message = "it needs a [temporal] table that gives the server's address."
        raise root.table("warehouses").error(message, queued.name, "task_queue")
    sinks = {n.casefold(): _read_sink(n, t) for n, t in root.table("sinks").tables()}
    for key, names, present in (
        ("default_warehouse", filter(None, [service.default_warehouse]), warehouses),
        ("notify", service.notify, sinks),
    ):
        for name in names:
            if name.casefold() not in present:
                message = f'"{name}" is not declared.{did_you_mean(name, present)}'
                raise root.table("service").error(message, key)
    objects = {}
    for section in SECTIONS:
        for name, table in root.table(section.name).tables():
            try:
                definition = section.read(parse_name(name, service.project), table, service.project)
            except HeadraceError as error:
                raise (error if error.where else table.error(error.message)) from None
            if (subject := (section.kind.name, definition.name.key)) in objects:
                raise table.error(f'"{definition.name}" is declared twice.')
            objects[subject] = Declared(section.kind, definition, table)
    return Config(path.absolute(), service, warehouses, sinks, objects, temporal)


def load_service_settings(path: Path) -> ServiceSettings:
    """Read [service] alone, which needs none of the warehouses' and sinks' secrets."""
    return read_service(Table(document := Document(path), (), document.data).table("service"))


def _read_sink(name: str, table: Table) -> SinkDef:
    table = table.with_secrets()
    try:
        model = settings_model(table.data)
    except UnusableKind as error:
        raise table.error(str(error), "kind") from None
    return SinkDef(name, table.model(model))
