import pytest

from engine.config.load import load_config
from engine.language.grammar import GRAMMAR
from engine.language.syntax.cursor import Cursor
from engine.language.syntax.lexer import Source
from engine.model.errors import HeadraceError
from engine.model.events import EVENT
from engine.model.names import TableName
from engine.model.time import MINUTE, SECOND


def parse(sql):
    return GRAMMAR.match(Cursor.over(Source(sql)))


def declared(tmp_path, toml):
    (tmp_path / "config.toml").write_text(f"[events.e]\n{toml}")
    [event] = load_config(tmp_path / "config.toml").declared(EVENT)
    return event


def test_the_defaults():
    folder = parse("CREATE EVENT e ON FOLDER 'inbox'").definition
    table = parse("create event e on table Sales.Orders (updated_at)").definition
    assert (folder.settle, folder.period) == (SECOND, 30 * SECOND)
    assert (table.lookback, table.period) == (5 * MINUTE, 5 * SECOND)
    assert table.table == TableName("orders", "sales")


@pytest.mark.parametrize(
    ("sql", "toml"),
    [
        (
            "FOLDER 'in' PATTERN = ('*.csv', 'eu/*'), RECURSIVE = TRUE SETTLE = '0s' "
            "MARKER = '.ok' CHANGES = (ADDED, DELETED)",
            'kind = "folder"\npath = "in"\npattern = ["*.csv", "eu/*"]\nrecursive = true\n'
            'settle = "0s"\nmarker = ".ok"\nchanges = ["added", "deleted"]',
        ),
        (
            "TABLE s.\"Orders\" (at) WAREHOUSE = w LOOKBACK = '1 hour' TIMEZONE = 'asia/shanghai' "
            "WINDOWS = ('8:00-20:00 every 5s', '22:00 – 02:00')",
            'kind = "Table"\nwarehouse = "w"\ntable = \'s."Orders"\'\ncolumn = "at"\n'
            'lookback = "1h"\ntimezone = "Asia/Shanghai"\nwindows = [{ from = 08:00:00, '
            'until = "20:00", every = "5s" }, { from = "22:00", until = "02:00" }]',
        ),
    ],
)
def test_a_statement_and_the_config_define_the_same(tmp_path, sql, toml):
    assert parse(f"CREATE EVENT e ON {sql}").definition == declared(tmp_path, toml)


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("ON FOLDR 'x'", '1:19: expected FOLDER, FILE or TABLE.*Did you mean "FOLDER"'),
        ("ON TABLE orders", "the timestamp column in brackets"),
        ("ON FOLDER ''", "from 1 to 4,096 characters"),
        ("ON FOLDER 'x' SETLE = '1s'", 'Did you mean "SETTLE"'),
        ("ON FOLDER 'x' SETTLE = 5", "not a duration"),
        ("ON FOLDER 'x' LOOKBACK = '1s'", "a folder event has no such option"),
        ("ON FOLDER 'x' EVERY = '0s'", "at least 10ms"),
        ("ON FOLDER 'x' PATTERN = '.*[.]csv'", "no regular expression"),
        ("ON FOLDER 'x' PATTERN = '*.{csv,tsv}'", "several patterns"),
        ("ON FOLDER 'x' PATTERN = '*.csv;*.tsv'", "several patterns"),
        ("ON FOLDER 'x' PATTERN = '**/*.csv'", "set recursive = true"),
        ("ON FOLDER 'x' MARKER = '../ok'", "expected a suffix"),
        ("ON FOLDER 'x' CHANGES = ()", "not one of ADDED"),
        ("ON FILE 'x' WINDOWS = ('mornings')", "write each window as"),
        ("ON FILE 'x' WINDOWS = ('08:00-25:00')", '"25:00" is not a time of day'),
        ("ON FILE 'x' WINDOWS = ('08:00-08:00')", "00:00-24:00"),
        ("ON FILE 'x' TIMEZONE = 'Paris'", "Europe/Paris"),
    ],
)
def test_a_wrong_statement_names_its_cause(sql, message):
    with pytest.raises(HeadraceError, match=message):
        parse(f"CREATE EVENT e {sql}")


@pytest.mark.parametrize(
    ("toml", "message"),
    [
        ('path = "x"', ':1:.*"kind" is missing'),
        ('kind = "foldr"', ':2:.*Did you mean "folder"'),
        ('kind = "table"\ntable = "t"', '"column" is missing'),
        ('kind = "file"\npath = "x"\npattern = "*"', ":4:.*a file event has no such option"),
        ('kind = "file"\npath = "x"\nwindows = [{ from = "8:00" }]', ":4:.*write each window"),
    ],
)
def test_a_wrong_config_names_its_line(tmp_path, toml, message):
    with pytest.raises(HeadraceError, match=message):
        declared(tmp_path, toml)


@pytest.mark.parametrize("verb", ["CREATE", "ALTER", "DROP"])
def test_event_triggers_are_left_to_postgresql(verb):
    assert parse(f"{verb} EVENT TRIGGER audit") is None


@pytest.mark.parametrize(
    ("words", "name"), [("e", "e"), ("EVENT e", "e"), ("event", "event"), ("event.e", "event.e")]
)
def test_history_reads_a_name_with_or_without_its_kind(words, name):
    assert str(parse(f"SHOW EVENT HISTORY FOR {words} LIMIT 3").name) == name
