"""Warehouses at the addresses that tests make."""

from pathlib import Path

from engine.warehouse.definition import WarehouseDef
from engine.warehouse.pool import Warehouse


def url_of(address):
    """A file is of the kind that its suffix names, and otherwise SQLite's."""
    if not isinstance(address, Path):
        return address
    return f"{'duckdb' if address.suffix == '.duckdb' else 'sqlite'}:///{address}"


def warehouse_at(address, name="main"):
    return Warehouse(WarehouseDef(name, address, url_of(address).partition(":")[0]))
