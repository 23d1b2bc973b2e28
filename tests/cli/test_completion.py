import pytest
from prompt_toolkit.completion import CompleteEvent
from prompt_toolkit.document import Document

from engine.cli.client.api import Address, Client
from engine.cli.shell.completion import SqlCompleter
from tests.support.process import ServiceProcess, config_text


def completer_for(service):
    return SqlCompleter(Client(lambda: Address(service.url, service.token)))


def offers(completer, text):
    return [each.text for each in completer.get_completions(Document(text), CompleteEvent())]


@pytest.fixture(scope="module")
def named(served):
    served.sql("""
        CREATE TASK zebra AS SELECT 1;
        CREATE TASK "zebra crossing" AS SELECT 1;
        CREATE TABLE zones (n);
        USE WAREHOUSE other;
        CREATE TABLE zoos (n);
    """)
    return served


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("EXEC", ["EXECUTE"]),
        ("SELECT 1; show wa", ["warehouses"]),
        ("CREATE TASK t RETRY_", ["RETRY_DELAY"]),
        ("DROP TASK IF EXISTS Z", ["zebra", '"zebra crossing"']),
        ('CREATE TASK t\nAFTER a, "z', ["zebra", '"zebra crossing"']),
        ("CREATE TASK t WAREHOUSE = ", ["main", "other"]),
        ("SELECT * FROM z", ["zones"]),
        ("SELECT 'a TASK z", []),
    ],
)
def test_what_is_offered_follows_the_statement(named, text, expected):
    assert offers(completer_for(named), text) == expected


def test_tables_are_those_of_the_warehouse_in_use(named):
    completer = completer_for(named)
    completer.follow("use warehouse other; SELECT 1")
    assert offers(completer, "SELECT * FROM z") == ["zoos"]


@pytest.mark.slow
def test_postgresql_tables_are_spelled_as_it_needs_them(tmp_path, postgres):
    with ServiceProcess(tmp_path, config_text(postgres.new_database())) as service:
        service.sql('CREATE TABLE "Sales" (); CREATE SCHEMA shop; CREATE TABLE shop.orders ()')
        completer = completer_for(service)
        assert offers(completer, "UPDATE ") == ['"Sales"', "shop.orders"]
    assert offers(completer, "DESC TASK ") == []  # the service has gone
