"""SQLite's column types, which are only hints."""

from engine.warehouse.types import ColumnType, Kind, Types, kind_of, sizes_of


def affinity(declared: str) -> str:
    """Say how SQLite converts what is put into a column of this type."""
    words = {"INTEGER": ["INT"], "TEXT": ["CHAR", "CLOB", "TEXT"], "BLOB": ["BLOB"]}
    words["REAL"] = ["REAL", "FLOA", "DOUB"]
    upper = declared.upper() or "BLOB"
    return next((name for name, some in words.items() if any(w in upper for w in some)), "NUMERIC")


class SqliteTypes(Types):
    is_dynamic = True

    def exact(self, declared: str) -> ColumnType:
        """SQLite enforces no size. That of a decimal is kept, to say what its author meant."""
        stored, kind = affinity(declared), kind_of(declared)
        if stored in ("TEXT", "REAL") or (
            stored == "INTEGER" and "INTERVAL" not in declared.upper()
        ):
            kind = {"TEXT": Kind.TEXT, "REAL": Kind.FLOAT, "INTEGER": Kind.INTEGER}[stored]
        length, scale = sizes_of(declared) if kind is Kind.DECIMAL else (None, None)
        kind = Kind.OTHER if kind is Kind.ARRAY else kind
        return ColumnType(kind, length=length, scale=length and (scale or 0), native=declared)

    def reads_as_number(self, target: ColumnType) -> bool:
        return affinity(target.native) not in ("TEXT", "BLOB") and target.native.upper() != "ANY"
