"""What a COPY INTO statement comes to, for one table."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from datetime import tzinfo

from engine.language.options.copy import LoadOptions
from engine.language.options.copy_select import Expression, Field, Metadata, without_cast
from engine.language.options.date_formats import compile_format
from engine.language.statements.copy import CopyInto
from engine.loading.batches import Wanted
from engine.loading.targets import Target, by_position, find_column, targets
from engine.loading.values.readers import Reader
from engine.loading.values.style import Style
from engine.model.errors import HeadraceError
from engine.model.words import counted
from engine.warehouse.connection import Table
from engine.warehouse.executor import Executor
from engine.warehouse.types import MOMENTS, NUMBERS, Kind, kind_of

METADATA_KINDS = {
    Metadata.FILENAME: Kind.TEXT,
    Metadata.CONTENT_KEY: Kind.TEXT,
    Metadata.ROW_NUMBER: Kind.INTEGER,
    Metadata.LAST_MODIFIED: Kind.INSTANT,
    Metadata.START_SCAN_TIME: Kind.INSTANT,
}


@dataclass(frozen=True, slots=True)
class Input:
    """A value that a file supplies, and the type in which it is read."""

    target: Target
    origin: Field | Metadata | None = None  # None: by the file's own layout


@dataclass(slots=True)
class Plan:
    """How each column of the table is filled: straight from the file, or by the warehouse's SQL.

    An input's key is the column that it fills, or a name of its own if it is an operand.
    """

    table: Table
    wanted: Wanted
    columns: dict[str, Target]
    inputs: dict[str, Input] = field(default_factory=dict)
    operands: list[str] = field(default_factory=list)
    #: The SQL for each column that the warehouse works out from the operands.
    computed: dict[str, str] = field(default_factory=dict)
    #: The computed columns that the statement casts to their own type.
    recast: set[str] = field(default_factory=set)
    #: The places of the operands that are instants and are used as local times.
    localised: list[int] = field(default_factory=list)
    #: A text column that is filled from METADATA$FILENAME alone, and so tells a file's rows.
    file_column: str | None = None
    #: The columns that MERGE_ON names, as the table spells them.
    key: Sequence[str] = ()
    #: Gives the readers of a file's own values, in place of those that go by its spelling.
    reader: Callable[[Target, Style], Reader] | None = None

    @property
    def select(self) -> str:
        return f"SELECT {', '.join(self.computed.values())}"


def make_plan(
    statement: CopyInto, table: Table, options: LoadOptions, executor: Executor, zone: tzinfo
) -> Plan:
    merge_key = list(dict.fromkeys(find_column(table, name).name for name in options.merge_on))

    def named(names: Sequence[str]) -> list[Target]:
        return [
            replace(each, is_key=True, required=True, automatic=False)
            if each.name in merge_key
            else each
            for each in targets(table, names, executor.types)
        ]

    included = (options.include_metadata or {}).items()
    metadata = {named([name])[0]: Metadata(item) for name, item in included}
    filled = [each for each in named(statement.columns) if each not in metadata]
    if not filled:
        raise HeadraceError("INCLUDE_METADATA leaves no column for the file to fill.")
    if statement.select:
        filled = [each for each in filled if not each.invisible]
        expected = filled if statement.columns else list(by_position(filled, len(statement.select)))
        if len(statement.select) != len(expected):
            raise HeadraceError(
                f"the transform gives {counted(len(statement.select), 'value')} for "
                f"{counted(len(filled), 'column')}. List the columns after the table's name."
            )
        filled = expected
    wanted = Wanted(filled, [column.name for column in table.columns], options, executor, zone)
    plan = Plan(table, wanted, {target.name: target for target in [*filled, *metadata]})
    plan.key = merge_key
    for name in (name for name in merge_key if name not in plan.columns):
        raise HeadraceError(f'MERGE_ON names column "{name}", which the statement does not fill.')
    if statement.select:
        for target, expression in zip(filled, statement.select, strict=True):
            _add(plan, target, expression)
        origins = {key: each.origin for key, each in plan.inputs.items()}
        fields = {key: origin for key, origin in origins.items() if isinstance(origin, Field)}
        plan.wanted = replace(wanted, fields=fields)
    else:
        plan.inputs |= {target.name: Input(target) for target in filled}
    plan.inputs |= {target.name: Input(target, item) for target, item in metadata.items()}
    for key, each in plan.inputs.items():
        if each.origin is Metadata.FILENAME and key in plan.columns:
            plan.file_column = key
    if options.on_change == "REPLACE" and not plan.file_column:
        raise HeadraceError(
            "ON_CHANGE = REPLACE needs a column that says which file each row came from. "
            "Fill one with INCLUDE_METADATA = (column = METADATA$FILENAME), or in a transform."
        )
    return plan


def _add(plan: Plan, target: Target, expression: Expression) -> None:
    only = expression[0] if len(expression) == 1 else ""
    if isinstance(only, Metadata) or (isinstance(only, Field) and _goes_straight(only, target)):
        plan.inputs[target.name] = Input(target, only)
    else:
        inner, cast = without_cast(expression)
        # The column's reader does this cast: it is the same on every warehouse, and never guesses.
        if cast and kind_of(cast) is target.kind and target.kind in (Kind.TEXT, *MOMENTS):
            expression = inner
            plan.recast.add(target.name)
        first = len(plan.operands)
        pieces = [p if isinstance(p, str) else _operand(plan, target, p) for p in expression]
        plan.computed[target.name] = f"({''.join(pieces)})"
        places = range(first, len(plan.operands))
        plan.wanted.executor.loader.finish_column(plan, target, expression, places)
        used = {part for part in expression if not isinstance(part, str)}
        if used == {Metadata.FILENAME} and target.kind is Kind.TEXT:
            plan.file_column = target.name
    for part in expression:
        if isinstance(part, Field) and part.date_format not in (None, "AUTO"):
            compile_format(part.date_format)


def _goes_straight(origin: Field, target: Target) -> bool:
    """Say whether reading the field as its column's type does all that its cast asks."""
    cast = kind_of(origin.cast or "text")
    widens = cast in (Kind.DECIMAL, Kind.FLOAT) and target.kind in NUMBERS
    return widens or cast in (Kind.TEXT, Kind.OTHER, Kind.ARRAY, target.kind)


def _operand(plan: Plan, target: Target, origin: Field | Metadata) -> str:
    place = len(plan.operands)
    cast = origin.cast if isinstance(origin, Field) else None
    kind = METADATA_KINDS[origin] if isinstance(origin, Metadata) else kind_of(cast or "text")
    plan.operands.append(f"\0{place}")
    read_as = Target(
        target.name, Kind.TEXT if kind in (Kind.BINARY, Kind.ARRAY, Kind.OTHER) else kind
    )
    plan.inputs[plan.operands[-1]] = Input(read_as, origin)
    return f" {plan.wanted.executor.loader.operand(place, kind, cast)} "
