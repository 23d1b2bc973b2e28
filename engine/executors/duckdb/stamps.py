"""The expressions of table events on DuckDB."""

from watchers.tables.stamps import DIGITS, FAR, ISO_DATE, Spelling, Stamps

_HAS_OFFSET = r":\d\d(\.\d+)? ?(Z|[-+]\d\d(:?\d\d)?)$"


class DuckdbStamps(Stamps):
    _has_digits = "~ '(?s).*[1-9].*'"

    @property
    def _seconds(self) -> str:
        column = self._column
        if self.spelling is Spelling.TIMESTAMP:
            far = f"if({column} > '1970-01-01', {FAR}, -{FAR})"
            return f"CASE WHEN isinf({column}) THEN {far} ELSE epoch({column}) END"
        if self.spelling is Spelling.ISO:
            return (
                f"CASE WHEN NOT regexp_matches({column}, '^{ISO_DATE.pattern}') THEN NULL"
                f" WHEN regexp_matches({column}, '{_HAS_OFFSET}')"
                f" THEN epoch(TRY_CAST({column} AS TIMESTAMPTZ))"
                f" ELSE epoch(TRY_CAST({column} AS TIMESTAMP)) END"
            )
        seconds = self._scaled(f"TRY_CAST({column} AS DOUBLE)")
        is_number = f"~ '{DIGITS.pattern}'" if self.target.is_text else "IS NOT NULL"
        return f"CASE WHEN {column} {is_number} THEN least(greatest({seconds}, -{FAR}), {FAR}) END"

    @property
    def _hash(self) -> str:
        """Unlike hash(), MD5 stays the same in the next version of DuckDB."""
        return f"(md5_number_lower(concat_ws(',', {', '.join(self._hashed)})) % 2147483647)::BIGINT"

    def _value(self, value: str) -> str:
        return value if self.target.type.endswith(("int", "integer")) else f"{value}::VARCHAR"
