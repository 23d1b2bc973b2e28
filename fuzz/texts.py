"""What users type: statements, conditions, schedules and the config."""

import asyncio
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest import mock
from zoneinfo import ZoneInfo

from engine.config.load import load_config
from engine.executors.mysql.syntax import MysqlSyntax
from engine.executors.sqlite.connection import SqliteConnection
from engine.gates.evaluate import value_of
from engine.gates.function import GateContext
from engine.history.query import translate
from engine.language.conditions.reader import parse_condition
from engine.language.conditions.tree import ARITY
from engine.language.grammar import GRAMMAR, lookalike_hint, misspelling_hint, parse
from engine.language.sql import Sql
from engine.language.syntax.cursor import Cursor
from engine.language.syntax.lexer import Source
from engine.language.syntax.splitter import is_complete, split
from engine.language.syntax.timing import parse_timing
from engine.model.errors import NotFound
from engine.model.names import Name
from engine.model.streams import StreamDef

_CHECKOUT = Path(__file__).parent.parent
_ZONE = ZoneInfo("Europe/Paris")
_NOW = 1_774_744_200_000_000  # half an hour before that zone's clocks go forward
_ARGUMENTS = (
    ("'2024-03-31 18:00:00'", "2", "'dd'", "1", "0"),
    ("DATE '2024-01-31'", "'yyyy-mm-dd'", "'mm'", "1", "0"),
    ("'a,b,12'", r"'(\d+)|,'", "1", "1", "0"),
    ("""'{"a": [1, 2.5]}'""", "'$.a[*]'", "'x'", "1", "0"),
    ("""'{"a": [1]}'""", "'a ARRAY<BIGINT>'", "NULL", "1", "0"),
    ("-12.5", "1", "3", "1", "0"),
)
_EXPRESSIONS = (
    "CASE WHEN 1 + 2 * 3 DIV 4 % 5 BETWEEN 0 AND 1e3 THEN 'a' || 'b' ELSE NULL END IS NOT NULL",
    "TRY_CAST('1.25' AS DECIMAL(9, 1)) IN (1.3, 2) OR NOT 'abc' ILIKE 'a!%_' ESCAPE '!'",
    "GETDATE() - INTERVAL '2 hours' < '2024-03-31T18:00:00+01:00'::timestamp",
    "NAMED_STRUCT('a', ARRAY(1, 2)).a[0] <=> (SELECT 1) AND EXISTS (SELECT SYSTEM$EVENT('to'))",
    "FROM_UTC_TIMESTAMP(2563200000, 'GMT+8') > FROM_UTC_TIMESTAMP(0.5, 'Asia/Tokyo')",
)
_QUERIES = (
    "SELECT name, count(*) AS n, avg(datediff(second, scheduled_time, completed_time))"
    " FROM snowflake.account_usage.task_history h WHERE state IN ('FAILED') AND name ILIKE 'a%'"
    " GROUP BY 1 HAVING n > 1 ORDER BY 2 DESC NULLS LAST LIMIT 5 OFFSET 1",
    "WITH last AS (SELECT * FROM task_history QUALIFY row_number() OVER (PARTITION BY name"
    " ORDER BY scheduled_time) = 1) SELECT DISTINCT a.name, config:limits.rows[0]::int FROM last a"
    " LEFT JOIN (SELECT name FROM task_history) b USING (name) UNION ALL SELECT 'x', 1",
    "SELECT CASE WHEN error_code IS NULL THEN to_char(scheduled_time, 'YYYY-MM') END || 'x',"
    " date_trunc(hour, convert_timezone('Asia/Tokyo', current_timestamp - INTERVAL '2 days'))"
    " FROM TABLE(information_schema.task_history(result_limit => 10)) WHERE EXISTS (SELECT 1)",
)


def _examples(language: str) -> Iterator[str]:
    for page in sorted((_CHECKOUT / "docs").glob("*/*.md")):
        yield from re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.S | re.M)


def statement_samples() -> Iterator[bytes]:
    forms = (_CHECKOUT / "tests/cases/forms.sql").read_text()
    for script in (*re.split(r"(?m)^-- @.*", forms)[1:], *_examples("sql")):
        yield script.strip().encode()
    for words in GRAMMAR.rules:
        for rest in ("", "x", "IF EXISTS x SET COMMENT = 'c'", "FOR x LIMIT 5", "LIKE 'x%'"):
            yield " ".join([*words, rest]).encode()


def read_statements(data: bytes, folder: Path) -> None:
    text = data.decode(errors="ignore")
    is_complete(text)
    source = Source(text)
    for tokens in split(source):
        cursor = Cursor(source, tokens, "hire")
        if isinstance(statement := parse(cursor), Sql):
            lookalike_hint(cursor)
            misspelling_hint(cursor)
            MysqlSyntax().commits(MysqlSyntax().reread(statement, backslashes=True).tokens)


def history_samples() -> Iterator[bytes]:
    yield from map(str.encode, _QUERIES)
    for script in statement_samples():
        if re.search(rb"(?is)^(select|with)\b.*(_history|_graphs|_dependents\b)", script):
            yield script.partition(b";")[0]


def translate_history(data: bytes, folder: Path) -> None:
    translate(data.decode(errors="ignore"))


def condition_samples() -> Iterator[bytes]:
    yield from map(str.encode, _EXPRESSIONS)
    for name, (fewest, most) in ARITY.items():
        for arguments in _ARGUMENTS:
            for count in {fewest, min(most, len(arguments))}:
                yield f"{name}({', '.join(arguments[:count])})".encode()


def evaluate_condition(data: bytes, folder: Path) -> None:
    condition = parse_condition(data.decode(errors="ignore"))

    async def system(function: str, args: Sequence[Any]) -> Any:
        return args[0] if args else None

    def stream(name: Name) -> StreamDef:
        raise NotFound(f'stream "{name}" does not exist.')

    async def evaluate() -> None:
        connection = await SqliteConnection.open(folder / "warehouse.db")
        try:
            await value_of(condition, GateContext(_NOW, _ZONE, "hire", system, connection, stream))
        finally:
            await connection.close()

    asyncio.run(evaluate())


def schedule_samples() -> Iterator[bytes]:
    yield from (b"5 minutes", b"1.5h", b"USING CRON @daily", b"USING CRON 0 0 12 LW * ? 2030-2040")
    cases = json.loads((_CHECKOUT / "tests/cases/cron.json").read_text())
    for case in cases["cases"]:
        yield f"USING CRON {case['expr']} {case['tz']}".encode()


def follow_schedule(data: bytes, folder: Path) -> None:
    timing = parse_timing(data.decode(errors="ignore"), _ZONE)
    if (tick := timing.next_after(_NOW)) is not None:
        assert tick > _NOW
        assert timing.last_until(tick) == tick
        assert (timing.last_until(tick - 1) or 0) <= _NOW


def config_samples() -> Iterator[bytes]:
    example = (_CHECKOUT / "config.example.toml").read_text()
    for text in (example, re.sub(r"(?m)^# (?=\[|\w+ = )", "", example), *_examples("toml")):
        text = re.sub(r"\$\{(env|file):[^}]*\}", "https://example.com/a", text)
        yield text.encode()
        yield from (table.encode() for table in re.split(r"\n(?=\[)", text))


def read_config(data: bytes, folder: Path) -> None:
    path = folder / "config.toml"
    path.write_bytes(data)
    with _only_files_in(folder):
        load_config(path)


@contextmanager
def _only_files_in(folder: Path) -> Iterator[None]:
    """A mutated path may name any file on the machine, so those outside `folder` seem missing."""
    open_file = Path.open

    def guarded(path: Path, *args: Any, **kwargs: Any) -> Any:
        is_ours = path.is_relative_to(folder) or "site-packages" in path.parts
        may_open = is_ours and ".." not in path.parts
        return open_file(path if may_open else folder / "missing", *args, **kwargs)

    with (
        mock.patch.object(Path, "open", guarded),
        mock.patch("ssl.SSLContext.load_verify_locations"),
    ):
        yield
