"""Choose the kinds of warehouse that a test runs on."""

import pytest

from engine.warehouse.databases import DATABASES

on_sqlite = pytest.mark.parametrize("dialect", ["sqlite"])
on_postgres = pytest.mark.parametrize("dialect", ["postgresql"])
on_mysql = pytest.mark.parametrize("dialect", ["mysql"])
on_servers = pytest.mark.parametrize("dialect", ["postgresql", "mysql"])
on_duckdb = pytest.mark.parametrize("dialect", ["duckdb"])
on_every_executor = pytest.mark.parametrize("dialect", DATABASES)
#: On each database that has streams and savepoints.
everywhere = pytest.mark.parametrize("dialect", ["sqlite", "postgresql", "mysql"])
