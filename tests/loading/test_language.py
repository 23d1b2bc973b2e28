"""Statements and TOML tables about stages, formats and loads."""

import pytest
from pydantic import TypeAdapter

from engine.language.statements import stages
from engine.model.errors import HeadraceError
from engine.model.names import Name
from engine.model.stages import StageDef
from tests.support.loading import parse


def test_a_stage_keeps_its_options_in_their_checked_form():
    stage = parse(
        r"CREATE STAGE s URL = 'in' FILE_FORMAT = (TYPE = csv, FIELD_DELIMITER = '\\t'"
        r" NULL_IF = ('\\N') ENCODING = 'iso88591') COPY_OPTIONS = (ON_ERROR = skip_file_2)"
    ).stage
    options = {"type": "CSV", "field_delimiter": "\t", "null_if": ["\\N"], "encoding": "iso8859-1"}
    table = {"url": "in", "file_format": options, "copy_options": {"on_error": "SKIP_FILE_2"}}
    assert stage == StageDef(Name("s"), **table)
    adapter = TypeAdapter(StageDef)
    assert adapter.validate_json(adapter.dump_json(stage)) == stage


def test_alter_sets_and_unsets_options():
    before = parse(
        "CREATE FILE FORMAT f SKIP_HEADER = 1 TRIM_SPACE = TRUE COMMENT = 'c'"
    ).file_format
    after = stages.changed_format(before, parse("ALTER FILE FORMAT f SET SKIP_HEADER = 0").changes)
    after = stages.changed_format(after, parse("ALTER FILE FORMAT f UNSET TRIM_SPACE").changes)
    assert (after.options, after.comment) == ({"skip_header": 0}, "c")


@pytest.mark.parametrize(
    "name",
    ["UTF8", "UTF16LE", "UTF32BE", "WINDOWS1251", "WINDOWS874", "WINDOWS31J", "ISO885915", "latin1",
     "ISO2022JP", "SHIFTJIS", "EUCJP", "EUCKR", "KOI8R", "BIG5", "GBK", "utf-8-sig"],
)  # fmt: skip
def test_the_vendors_names_for_encodings_are_known(name):
    encoding = parse(f"CREATE FILE FORMAT f ENCODING = '{name}'").file_format.options["encoding"]
    assert "a,b".encode(encoding).decode(encoding) == "a,b"


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("COPY INTO t FROM 'inbox'", "1:18: expected a stage"),
        ("COPY INTO t FROM @s ON_EROR = CONTINUE", 'Did you mean "ON_ERROR"'),
        ("COPY INTO t FROM @s ON_ERROR = SKIP_FILE_0", "not one of"),
        ("COPY INTO t FROM @s PATTERN = '*.csv'", r"For \*.csv, write"),
        ("COPY INTO t FROM @s PATTERN = '(a{999}){999}'", "repeats multiply"),
        ("COPY INTO t FROM @s PATTERN = '(?a)(?u)x'", "is not valid"),
        ("CREATE FILE FORMAT f ENCODING = 'idna'", "not a known encoding"),
        (r"CREATE FILE FORMAT f ESCAPE = '\ud800'", "expected one character"),
        ("COPY INTO t FROM @s FILE_FORMAT = (SKIP_HEADERS = 1)", 'Did you mean "SKIP_HEADER"'),
        ("COPY INTO t FROM @s FILE_FORMAT = (TYPE = AVRO)", "not one of"),
        ("COPY INTO t FROM (SELECT $0 FROM @s)", r"numbered from \$1"),
        ("COPY INTO t FROM (SELECT METADATA$FILE FROM @s)", "Did you mean"),
        ("COPY INTO t FROM (SELECT $1 FROM @s WHERE $2 = 1)", "Load first"),
        ("COPY INTO t FROM (SELECT (SELECT 1) FROM @s)", "subquery"),
        ("COPY INTO t FROM (SELECT $1", "expected FROM @stage"),
        ("CREATE STAGE s URL = 's3://bucket/'", "folder on this machine"),
        ("CREATE FILE FORMAT f ENCODING = 'rot13'", "not a known encoding"),
        ("CREATE FILE FORMAT f DATE_FORMAT = 'TT.MM.JJJJ'", "means nothing"),
        ("CREATE FILE FORMAT f DATE_FORMAT = 'DD/MM'", "holds a year"),
        ("CREATE FILE FORMAT f FIELD_DELIMITER = '\"'", "overlap"),
        ("CREATE FILE FORMAT f REPLACE_INVALID_CHARACTERS = TRUE", "Set ENCODING"),
        ("ALTER STAGE s UNSET URL", "not an option that can be unset"),
    ],
)
def test_a_mistake_is_named(sql, message):
    with pytest.raises(HeadraceError, match=message):
        parse(sql)
