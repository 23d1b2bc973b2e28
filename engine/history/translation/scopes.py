"""Which column a name means. No name that a user wrote reaches the translation."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from engine.history.relations.relation import Source
from engine.history.translation.values import Value
from engine.model.errors import HeadraceError, did_you_mean


@dataclass(frozen=True, slots=True, eq=False)
class Field:
    """A column of a table or of a query's result."""

    name: str
    value: Value
    #: The history column that it hands on untouched. That is fetched only once something reads it.
    origin: tuple[Source, str] | None = None
    #: Its name as it was written, if that was in double quotes.
    quoted: str | None = None

    def read(self) -> Value:
        if self.origin:
            self.origin[0].used.add(self.origin[1])
        return self.value


@dataclass(frozen=True, slots=True, eq=False)
class Table:
    alias: str
    #: What stands for it after FROM.
    sql: str
    fields: Sequence[Field]
    source: Source | None = None


@dataclass
class Scope:
    """The tables, columns and aliases that one SELECT can name."""

    outer: "Scope | None" = None
    tables: list[Table] = field(default_factory=list)
    #: What a bare `*` stands for. A column that USING joins on is here once.
    fields: list[Field] = field(default_factory=list)
    #: The select list so far. Snowflake lets any later expression name its items.
    aliases: dict[str, Field] = field(default_factory=dict)
    aliases_first: bool = False

    def find(self, name: str, table: str = "") -> Field:
        for scope in self._outwards():
            if found := scope.own(name, table):
                return found
        if table:
            known = [each.name for each in self.table(table).fields]
        else:
            known = [*self.aliases, *(each.name for s in self._outwards() for each in s.fields)]
        where = f' in "{table}"' if table else ""
        message = f'there is no column "{name}"{where}.{did_you_mean(name, known)}'
        raise HeadraceError(message, near=[table, name] if table else [name])

    def own(self, name: str, table: str = "") -> Field | None:
        key = name.casefold()
        alias = None if table else self.aliases.get(key)
        if alias and self.aliases_first:
            return alias
        fields = self.fields
        if table:
            fields = [
                f for each in self.tables if each.alias == table.casefold() for f in each.fields
            ]
        found = [each for each in fields if each.name.casefold() == key]
        if len(found) > 1:
            raise HeadraceError(
                f'column "{name}" is ambiguous. Put its table\'s alias before it.', near=[name]
            )
        return found[0] if found else alias

    def table(self, alias: str) -> Table:
        tables = [table for scope in self._outwards() for table in scope.tables]
        for table in tables:
            if table.alias == alias.casefold():
                return table
        known = ", ".join(table.alias for table in tables if table.alias) or "none"
        raise HeadraceError(f'no table here is called "{alias}". There are: {known}.', near=[alias])

    def table_of(self, found: Field) -> Table | None:
        return next((table for table in self.tables if found in table.fields), None)

    def _outwards(self) -> Iterator["Scope"]:
        yield self
        if self.outer:
            yield from self.outer._outwards()
