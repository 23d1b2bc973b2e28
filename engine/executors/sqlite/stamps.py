"""The expressions of table events on SQLite."""

from watchers.tables.stamps import UNIX_JULIAN_DAY, Spelling, Stamps


class SqliteStamps(Stamps):
    is_dynamic = True
    _has_digits = "GLOB '*[1-9]*'"

    @property
    def _seconds(self) -> str:
        column = self._column
        if self.spelling is Spelling.ISO:
            return f"round(({julian_day(column)} - {UNIX_JULIAN_DAY}) * 86400, 3)"
        return self._scaled(
            f"CASE WHEN {column} = CAST({column} AS NUMERIC) THEN {column} * 1.0 END"
        )

    @property
    def _hash(self) -> str:
        """SQLite has no hash function. A product, unlike a sum, changes when rows swap times."""
        row = f"t.{self.target.key[0]} % 1000000007" if self.target.key else "0"
        fine = self._seconds if self.spelling in (Spelling.ISO, Spelling.JULIAN) else self._column
        time = f"CAST({fine} * {1 if self.spelling is Spelling.NANOSECONDS else 1000} AS INTEGER)"
        return f"({row} + 7919) * ({time} % 998244353 + 104729) % 2147483647"

    def _whole(self, number: str) -> str:
        return f"CAST({number} AS INTEGER)"

    def _value(self, value: str) -> str:
        return value


def julian_day(text: str) -> str:
    """Give SQL that reads ISO 8601. SQLite reads the offset +01:00, but neither +01 nor +0100."""
    respelled = (
        f"CASE WHEN {text} GLOB '*:*[-+]??' THEN {text} || ':00' "
        f"WHEN {text} GLOB '*:*[-+]????' "
        f"THEN substr({text}, 1, length({text}) - 2) || ':' || substr({text}, -2) END"
    )
    return (
        f"CASE WHEN {text} GLOB '[0-9][0-9][0-9][0-9]-*' "
        f"THEN coalesce(julianday({text}), julianday({respelled})) END"
    )
