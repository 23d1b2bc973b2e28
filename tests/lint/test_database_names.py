import pytest

from tests.lint.database_names import strays


@pytest.mark.parametrize(
    "source",
    [
        'if connection.dialect == "mysql": pass',
        "from engine.executors.postgres.connection import PostgresConnection",
        "import sqlite3",
        "is_mariadb = True",
        'query = f"SELECT {x} FROM pg_class"',
    ],
)
def test_shared_code_may_not_name_a_database(source):
    assert strays("engine/loading/copy.py", source)


def test_an_executor_may_name_its_own_database_and_no_other():
    assert not strays("engine/executors/mysql/syntax.py", 'title = "MySQL"')
    assert strays("engine/executors/mysql/syntax.py", 'title = "SQLite"')


def test_comments_and_docstrings_may_name_any():
    assert not strays("engine/loading/copy.py", '"""As on MySQL."""\nx = 1  # as on SQLite')
