"""Turn DuckDB's errors into ours, with the SQLSTATEs that the rest of Headrace goes by."""

import re

import duckdb

from engine.model.errors import ConnectionLost, WarehouseError

_STATES: list[tuple[type[duckdb.Error], str, str]] = [
    (duckdb.ParserException, "", "42601"),
    (duckdb.CatalogException, "Function with name", "42883"),
    (duckdb.CatalogException, "does not exist", "42P01"),
    (duckdb.ConstraintException, "[Dd]uplicate key", "23505"),
    (duckdb.ConstraintException, "", "23000"),
    # Of two transactions that insert one key, the second to commit fails.
    (duckdb.TransactionException, "[Cc]onflict|duplicate key", "40001"),
    # A table's definition has changed, as at its first load, since this one wrote to it.
    (duckdb.TransactionException, "but another transaction has", "40001"),
    (duckdb.TransactionException, "is aborted", "25P02"),
    (duckdb.TransactionException, "Cannot CHECKPOINT", "25001"),
    (duckdb.InterruptException, "", "57014"),
    (duckdb.PermissionException, "", "42501"),
    (duckdb.OutOfMemoryException, "", "53200"),
    (duckdb.IOException, "", "58030"),
    (duckdb.DataError, "", "22000"),
    (duckdb.InvalidInputException, "", "22000"),
]
_EXCERPT = re.compile(r"\s*\n(LINE (\d+): )(.*)\n( *)\^+\s*\Z")


def translate(error: duckdb.Error, sql: str) -> WarehouseError:
    if isinstance(error, duckdb.FatalException | duckdb.ConnectionException):
        return ConnectionLost(f"the connection was lost: {error}")
    said, offset = str(error), None
    if excerpt := _EXCERPT.search(said):
        said, number = said[: excerpt.start()], int(excerpt[2])
        lines = sql.split("\n")
        if lines[number - 1 : number] == [excerpt[3]]:  # a long line is shown only in part
            column = len(excerpt[4]) - len(excerpt[1])
            offset = sum(len(line) + 1 for line in lines[: number - 1]) + column
    codes = (
        code for kind, words, code in _STATES if isinstance(error, kind) and re.search(words, said)
    )
    return WarehouseError(said, next(codes, None), offset)
