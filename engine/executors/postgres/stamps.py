"""The expressions of table events on PostgreSQL."""

from watchers.tables.stamps import DIGITS, FAR, Spelling, Stamps

#: PostgreSQL fails a whole query for a date that it cannot cast, such as 0000-00-00.
_CASTABLE = "(?!0000)[0-9]{4}-(0[1-9]|1[0-2])-(0[1-9]|[12][0-9]|3[01])"


class PostgresStamps(Stamps):
    _listed = "string_agg(h::text, ',')"
    _has_digits = "~ '[1-9]'"

    @property
    def _seconds(self) -> str:
        column = self._column
        if self.spelling is Spelling.TIMESTAMP:
            seconds = f"date_part('epoch', {column})"
        elif self.spelling is Spelling.ISO:
            seconds = f"date_part('epoch', {column}::timestamptz)"
        else:
            seconds = self._scaled(f"{column}::float8")
        clamped = f"least(greatest({seconds}, -{FAR}), {FAR})"
        if not self.target.is_text:
            return clamped
        shape = f"^{_CASTABLE}" if self.spelling is Spelling.ISO else f"^{DIGITS.pattern}$"
        return f"CASE WHEN {column} ~ '{shape}' THEN {clamped} END"

    @property
    def _hash(self) -> str:
        return f"hashtext(ROW({', '.join(self._hashed)})::text)"

    def _value(self, value: str) -> str:
        """JSON spells a time alike whatever DateStyle says."""
        is_whole = self.target.type.endswith(("int", "integer"))
        return value if is_whole else f"to_json({value}) #>> '{{}}'"
