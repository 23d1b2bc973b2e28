"""The expressions of table events on MySQL."""

import re

from watchers.tables.stamps import FAR, ISO_DATE, Spelling, Stamps


class MysqlStamps(Stamps):
    has_local_instants = True
    _order = "n IS NULL DESC, n DESC"
    _has_digits = "REGEXP '[1-9]'"

    def last_offset(self) -> str:
        return (
            f"SELECT {self._offset} FROM {self.target.table} t "
            f"WHERE {self._seconds} IS NOT NULL ORDER BY {self._column} DESC LIMIT 1"
        )

    @property
    def _offset(self) -> str:
        """TIME_TO_SEC reads the number -53000 as -05:30:00."""
        text = f"REGEXP_SUBSTR(SUBSTRING({self._column}, 12), '[+-][0-9]{{2}}(:?[0-9]{{2}})?')"
        number = f"CAST(RPAD(REPLACE({text}, ':', ''), 7, '0') AS SIGNED)"
        return f"coalesce(TIME_TO_SEC({number}), 0)"

    @property
    def _seconds(self) -> str:
        column, since_1970 = self._column, "TIMESTAMPDIFF(MICROSECOND, '1970-01-01', {}) / 1e6"
        if self.target.is_local_instant:
            return f"(UNIX_TIMESTAMP({column}) + 0e0)"
        if self.spelling is Spelling.TIMESTAMP:
            return since_1970.format(column)
        if self.spelling is Spelling.ISO:
            time = f"REGEXP_SUBSTR({column}, '^{ISO_DATE.pattern}([ T][0-9:.]+)?')"
            local = since_1970.format(f"CAST({time} AS DATETIME(6))")
            # In a statement that writes, the cast of other text would be an error.
            return f"IF({column} REGEXP '^{ISO_DATE.pattern}', {local} - {self._offset}, NULL)"
        clamped = f"least(greatest({self._scaled(f'({column} + 0e0)')}, -{FAR}), {FAR})"
        is_number = f"{column} REGEXP '^[0-9]+([.][0-9]+)?$'" if self.target.is_text else "TRUE"
        return f"CASE WHEN {is_number} THEN {clamped} END"

    @property
    def _hash(self) -> str:
        """A CRC alone is linear, so rows that swap their times could keep their sum."""
        parts = ", ".join(f"CAST({part} AS BINARY)" for part in self._hashed)
        return f"CRC32(SHA2(CONCAT_WS(',', {parts}), 224))"

    def _whole(self, number: str) -> str:
        return f"CAST(floor({number}) AS SIGNED)"

    def _value(self, value: str) -> str:
        return value if re.match(r"[a-z]*int\b", self.target.type) else f"CAST({value} AS CHAR)"

    def _literal(self, seconds: float) -> str:
        if self.target.is_local_instant:
            return f"FROM_UNIXTIME({max(int(seconds), 0)})"
        return super()._literal(seconds)
