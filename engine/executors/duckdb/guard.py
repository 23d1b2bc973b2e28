"""Keep a statement inside its DuckDB warehouse.

DuckDB's own settings shut it off from other files, the network and extensions. They still let SQL
open the warehouse's own files, which would corrupt them or drop their lock, and change what every
connection shares. That is refused here.
"""

import re
from itertools import pairwise

import duckdb

from engine.model.errors import WarehouseError

_STATEMENTS = "COPY|ATTACH|CONNECT|EXPORT|IMPORT|INSTALL|LOAD|FORCE INSTALL"
#: They open files, take addresses in memory, or run SQL that is built as text.
_FUNCTIONS = (
    r"READ_(BLOB|TEXT|CSV|JSON|NDJSON|PARQUET|DUCKDB|SINGLE)(_(AUTO|OBJECTS|CSV|JSON|PARQUET|FILE))*"
    r"|PARQUET_(SCAN|SCHEMA|BLOOM_PROBE|PAGE_INDEX|\w*METADATA)|SNIFF_CSV|IMPORT_DATABASE"
    r"|(PYTHON_)?ARROW_SCAN(_DUMB)?|PANDAS_SCAN|PYTHON_MAP_FUNCTION"
    r"|\w+_EXTERNAL_RESOURCE(_TYPE)?|\w+_GRAMMAR_EXTENSION|QUERY|JSON_EXECUTE_SERIALIZED_SQL"
)
_MAY_BREAK_OUT = re.compile(rf"\b({_STATEMENTS}|{_FUNCTIONS}|GLOBAL)\b", re.IGNORECASE)
#: The parser takes these for spaces, and the tokenizer for letters.
_WIDE_SPACE = re.compile(r"[^\S\x00-\x7f]|[\u200b-\u200f\u2060\ufeff]")
_WORD = re.compile(r"""(?:\$\w*\$|[eE]?['"])(?P<quoted>\w+)['"$]|\w+|\S""")
#: A name between one of these and a bracket is a table that is defined or written.
_BEFORE_A_TABLE = re.compile(r"(INTO|NOT EXISTS|(CREATE|REPLACE|TEMP|TEMPORARY) TABLE)$")


def check(sql: str) -> None:
    """Raise if a single statement would break out. It is read with DuckDB's own tokenizer."""
    if not _MAY_BREAK_OUT.search(sql):
        return
    sql = _WIDE_SPACE.sub(" ", sql)
    data, tokens = sql.encode(), duckdb.tokenize(sql)
    ends = [*(start for start, _ in tokens[1:]), None]
    found = [
        _WORD.match(data[start:end].decode(errors="replace"))
        for (start, kind), end in zip(tokens, ends, strict=False)
        if kind.name != "comment" and data[start : start + 1] != b";"
    ]
    names = [(each["quoted"] or each[0]).upper() if each else "" for each in found]
    words = [each[0].upper() if each else "" for each in found]
    wraps_another = words[:1] in (["EXPLAIN"], ["PREPARE"])
    for place, (word, after) in enumerate(pairwise([*words, ""])):
        before = " ".join(words[max(place - 2, 0) : place])
        is_nested = word == "COPY" and before.endswith(("(", ")")) and "TO" in words[place:]
        if (not place or wraps_another or is_nested) and re.match(
            rf"({_STATEMENTS}) ", f"{word} {after} "
        ):
            raise _refusal(word)
        if (
            after == "("
            and re.fullmatch(_FUNCTIONS, names[place])
            and not _BEFORE_A_TABLE.search(before)
        ):
            raise _refusal(f"{names[place].lower()}()")
        if word in ("SET", "RESET") and after == "GLOBAL" and (not place or wraps_another):
            raise WarehouseError(
                f"{word} GLOBAL would change every session. Leave GLOBAL out.", "42501"
            )


def _refusal(what: str) -> WarehouseError:
    return WarehouseError(
        f"{what} is switched off, since DuckDB runs inside the service and must not reach its "
        "files, the network or extensions. To load a file, use COPY INTO from a stage.",
        "42501",
    )
