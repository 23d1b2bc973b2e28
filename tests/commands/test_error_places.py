"""An error about a name points at that name."""

import pytest

from engine.model.errors import HeadraceError
from tests.support.marks import everywhere

#: The mark stands before the word that is wrong.
STATEMENTS = [
    "CREATE STREAM s ON TABLE ^ordrs",
    "CREATE EVENT e ON TABLE orders (^nope)",
    "CREATE STREAM ordrs ON TABLE ^ordrs",
    'CREATE STREAM s ON TABLE ^"Ordrs"',
    "CREATE STREAM s ON TABLE orders KEY = (^idd)",
    "CREATE STREAM s ON TABLE orders WAREHOUSE = ^mian",
    "CREATE STREAM s ON STAGE ^inbx",
    "CREATE STREAM s CLONE ^other",
    "ALTER STREAM ^other SET COMMENT = 'x'",
    "COPY INTO ^ordrs FROM @inbox",
    "COPY INTO orders (^idd) FROM @inbox",
    "COPY INTO orders FROM ^@inbx/2027/",
    "COPY INTO orders FROM @inbox FILE_FORMAT = (FORMAT_NAME = ^cvs)",
    "LIST ^@inbx",
    "USE WAREHOUSE ^mian",
    "USE ROLE ^nobody",
    "CREATE TASK t AFTER ^nothing AS SELECT 1",
    "CREATE TASK t WAREHOUSE = ^mian AS SELECT 1",
    "CREATE SCHEDULE s FOR ^nothing SCHEDULE = '1 day'",
    "EXECUTE TASK ^nothing",
    "GRANT ROLE ^nobody TO USER admin",
    "GRANT USAGE ON WAREHOUSE ^mian TO ROLE r",
    "DESC RUN ^'0123'",
    "TEST SINK ^pager",
    "SELECT id FROM ^ordrs",
    "SELECT id, ^idd FROM orders",
    "SELECT 1, ^lenth(id) FROM orders",
    "INSERT INTO orders (id, ^idd) VALUES (1, 2)",
    "UPDATE orders SET ^idd = 1",
    "DROP TABLE ^ordrs",
    "ALTER TABLE ^ordrs ADD COLUMN x INTEGER",
    "ALTER TABLE orders DROP COLUMN ^idd",
    "CREATE INDEX i ON orders (^idd)",
]


@everywhere
async def test_an_unknown_name_is_marked(serve, tmp_path):
    (tmp_path / "inbox").mkdir()
    (tmp_path / "inbox" / "a.csv").write_text("id\n1\n")
    service = await serve(more='[stages.inbox]\nurl = "inbox"')
    await service.sql("CREATE TABLE orders (id INTEGER, n INTEGER); CREATE ROLE r")
    misplaced = {}
    for marked in STATEMENTS:
        with pytest.raises(HeadraceError) as raised:
            await service.sql(marked.replace("^", ""))
        if raised.value.where.column != marked.index("^") + 1:
            misplaced[marked] = str(raised.value)
    assert misplaced == {}
