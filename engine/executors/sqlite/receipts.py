"""Receipts on SQLite."""

from engine.warehouse.receipts import Receipts


class SqliteReceipts(Receipts):
    denied_codes = ("SQLITE_READONLY",)
