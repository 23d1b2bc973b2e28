"""Move a sequence past the values that a load gave its column, so that inserts get new ones."""

from collections.abc import Collection

from engine.loading.loader import Loader
from engine.model.errors import ConnectionLost, WarehouseError
from engine.model.names import quote
from engine.model.results import RunWarning
from engine.warehouse.connection import CONFLICTS
from engine.warehouse.types import NUMBERS


async def advance_sequences(loader: Loader, written: Collection[str]) -> list[RunWarning]:
    """`written` names the columns that files filled. Warn of a sequence that cannot be moved."""
    connection, plan = loader.connection, loader.plan
    targets = (plan.columns[name] for name in written)
    numbered = {each.name for each in targets if each.has_default and each.kind in NUMBERS}
    table, warnings = plan.table.name, []
    for column, sequence, step in await loader.sequences() if numbered else []:
        if column not in numbered:
            continue
        try:
            async with connection.transaction():
                furthest = f"SELECT {'max' if step > 0 else 'min'}({quote(column)})"
                [(value,)] = await connection.fetch(f"{furthest} FROM {table.sql}")
                if value is not None:
                    await loader.advance(sequence, step, int(value))
        except WarehouseError as error:
            if isinstance(error, ConnectionLost) or error.code in CONFLICTS:
                raise
            said = error.message.partition("\n")[0].rstrip(".")
            message = (
                f"Sequence {sequence} may be behind the values loaded into {quote(column)}, so an "
                f"insert that leaves that column out may repeat one. It was not moved: {said}."
            )
            warnings.append(RunWarning(f"sequence {sequence} of {table}", message))
    return warnings
