import asyncio

import pytest

from engine.model.errors import HeadraceError, WarehouseError
from engine.model.objects import ADMIN, Principal
from engine.web.auth import Authenticator, password_stamp
from tests.commands.access.people import CREATOR, Api, enrol, names, notices, refusal
from tests.support.service import ManualClock


def door(service):
    return Authenticator(service.env, service.service.token)


@pytest.mark.parametrize("state", ["sqlite", "postgresql"])
async def test_users_roles_tokens_and_the_audit_log_outlast_a_restart(serve, state, request):
    url = state == "postgresql" and request.getfixturevalue("postgres").new_database()
    service = await serve(service=f'state = "{url}"' if url else "")
    token = await enrol(service, "张三", *CREATOR)
    await service.sql(
        "ALTER USER 张三 SET PASSWORD = 'café au lait', EMAIL = ' Z <z@example.com>' "
        "PHONE = '138 0000 0000' WECOM_ID = \"zs\" DINGTALK_ID = 'zs01'"
    )
    await service.sql("CREATE TASK a AS SELECT 1; DROP TASK a; CREATE TASK a AS SELECT 2", "张三")
    await service.restart()

    [user] = await service.sql("DESC USER 张三")
    shown = [user[key] for key in ("roles", "email", "phone", "wecom_id", "dingtalk_id")]
    assert shown == [["张三s"], "z@example.com", "138 0000 0000", "zs", "zs01"]
    assert door(service).holder_of(token) == Principal("张三")
    assert await door(service).check_password("张三", "cafe\u0301 au lait") == Principal("张三")
    assert await names(service, "SHOW TASKS", "张三") == ["a"]
    found = await service.column(r"SHOW AUDIT LOG LIKE 'create%' FOR 张三 LIMIT 5", "statement")
    assert found == ["CREATE TASK a AS SELECT 2", "CREATE TASK a AS SELECT 1"]
    assert await service.sql(r"SHOW AUDIT LOG LIKE '%\'") == []
    await service.sql("DROP USER 张三")
    assert await names(service, "SHOW USERS") == ["admin"]


async def test_only_the_right_password_opens(service):
    await service.sql("CREATE USER Ann WITH PASSWORD 'it''s mine'; CREATE USER bob")
    tries = [("ANN ", "it's mine"), ("ann", "It's mine"), ("bob", ""), ("eve", "x"), ("admin", "")]
    answers = await asyncio.gather(*(door(service).check_password(*each) for each in tries))
    assert answers == [Principal("Ann"), None, None, None, None]

    await service.sql("ALTER USER admin SET PASSWORD = 'top', EMAIL = 'root@example.com'")
    assert await door(service).check_password("Admin", "top") == ADMIN


async def test_a_stamp_follows_the_password_and_the_user(service):
    stamps = []
    for sql in (
        "CREATE USER ann",
        "ALTER USER ann SET PASSWORD = 'one'",
        "ALTER USER ann SET PASSWORD = 'one'",
        "DROP USER ann",
        "CREATE USER ann",
    ):
        await service.sql(sql)
        stamps.append(password_stamp(Principal("ann"), service.env))
    assert len(set(stamps)) == 5
    assert stamps[3] is None
    await service.sql("ALTER USER ann SET EMAIL = 'ann@example.com'")
    assert password_stamp(Principal("ann"), service.env) == stamps[4]


async def test_users_change_their_own_password_and_nothing_else(service):
    await service.sql("CREATE USER ann; CREATE USER bob; ALTER USER bob SET EMAIL = 'b@x.org'")
    await service.sql("ALTER USER ANN SET PASSWORD = 'new'", "ann")
    assert await service.value("DESC USER ann", "has_password")
    for sql in (
        "ALTER USER bob SET PASSWORD = 'new'",
        "ALTER USER ann SET PASSWORD = 'new' EMAIL = 'a@x.org'",
        "CREATE TOKEN FOR ann",
    ):
        assert await refusal(service, sql, "ann") == 'user "ann" lacks the admin role.'
    assert await names(service, "SHOW USERS", "ann") == ["ann"]
    await service.sql("ALTER USER ann UNSET PASSWORD, EMAIL")
    assert not await service.value("DESC USER ann", "has_password")


async def test_replacing_a_user_or_a_role_keeps_what_was_granted(service, api):
    token = await enrol(service, "ann", "CREATE TASK")
    before = await service.sql("SHOW GRANTS TO USER ann")
    await service.sql("CREATE OR REPLACE USER ANN COMMENT = 'new'; CREATE OR REPLACE ROLE ANNS")
    await service.sql("CREATE USER IF NOT EXISTS ann COMMENT = 'ignored'")
    assert await service.sql("SHOW GRANTS TO USER ann") == before
    assert await service.value("SHOW USERS LIKE 'an%'", "comment") == "new"
    assert await api.accepts(token)


async def test_mistakes_are_named(service):
    await service.sql("CREATE USER ann; CREATE ROLE ops")
    for sql, cause in {
        "CREATE USER ANN": 'user "ann" already exists',
        "CREATE USER Admin": 'user "admin" already exists',
        "CREATE ROLE ADMIN": "already exists",
        "CREATE USER SYSTEM": "the service itself",
        'CREATE USER "Config"': "the service itself",
        'CREATE USER "ann (dropped)"': "no brackets",
        'CREATE USER "admin "': "no space at either end",
        'CREATE USER "ad\u200bmin"': "no control characters",
        "CREATE USER ann.lee": 'double quotes if it holds "."',
        "CREATE USER ann@example.com": 'double quotes if it holds "@"',
        "CREATE USER bob EMAL = 'b@x.org'": 'Did you mean "EMAIL"',
        "CREATE USER bob EMAIL = 'a@x.org, b@x.org'": "not one email address",
        "CREATE USER bob PHONE = '555 0100'": "country code",
        "CREATE USER bob PHONE = 13800000000": "in plain quotes",
        "CREATE USER bob WECOM_ID = '@all'": "not a user ID",
        "CREATE USER bob PASSWORD = ''": "it is empty",
        f"CREATE USER bob PASSWORD = '{'x' * 1025}'": "at most 1,024",
        "CREATE ROLE reader LOGIN": "a role in Headrace",
        "ALTER USER an SET COMMENT = ''": 'Did you mean "ann"',
        "ALTER USER ann SET": "expected SET and an option",
        "DROP USER admin": "built in",
        "DROP ROLE admin": "built in",
        "REVOKE ROLE admin FROM USER admin": "keeps the admin role",
        "CREATE TOKEN FOR bob": 'user "bob" does not exist',
        "CREATE TOKEN FOR ann EXPIRES_IN = '0s'": "above zero",
        "REVOKE TOKEN 'ann'": "token_id from SHOW TOKENS",
        "SHOW AUDIT LOG LIMIT 10001": "at most 10,000",
    }.items():
        with pytest.raises(HeadraceError, match=cause):
            await service.sql(sql)
    assert await names(service, "SHOW USERS") == ["admin", "ann"]
    with pytest.raises(WarehouseError):
        await service.sql("CREATE USER MAPPING FOR ann SERVER far")


async def test_a_token_works_until_it_is_revoked_or_expires(serve, http):
    service = await serve(clock=(clock := ManualClock()))
    api = Api(service, http)
    first = await enrol(service, "ann")
    [second] = await service.sql("CREATE TOKEN FOR USER ann COMMENT = 'laptop'")
    brief = await service.value("CREATE TOKEN FOR ann EXPIRES_IN = '1h'")
    last = await service.value("CREATE TOKEN FOR ann")
    for wrong in (first[:-1], first + "x", second["token_id"], first[:16] + last[16:]):
        assert not await api.accepts(wrong)
    assert await api.accepts(brief)

    clock.advance("1h")
    await service.sql(f"REVOKE TOKEN '{first}'; DROP TOKEN {second['token_id']}", "ann")
    accepted = [await api.accepts(each) for each in (first, second["token"], brief, last)]
    assert accepted == [False, False, False, True]
    assert sorted(await service.column("SHOW TOKENS FOR ann", "status")) == ["ACTIVE", "EXPIRED"]
    await service.sql("REVOKE TOKENS FOR ann")
    assert not await api.accepts(last)


async def test_a_later_namesake_inherits_nothing(service, api):
    token = await enrol(service, "ann", *CREATOR)
    await service.sql("CREATE TASK mine AS SELECT 1", "ann")
    await service.sql("CREATE TASK ours AS SELECT 1; GRANT OWNERSHIP ON TASK ours TO ROLE anns")
    await service.sql("CREATE TASK theirs NOTIFY_USERS = ('ANN', 'admin') AS SELECT 1")
    await service.sql("CREATE USER bob; GRANT ROLE anns TO USER bob")
    session = (await api.sql(token, "USE WAREHOUSE main")).json()["session"]

    said = await notices(service, "DROP USER ann")
    assert '"mine" will fail' in said
    assert 'NOTIFY_USERS of task "theirs"' in said
    await service.sql("DROP ROLE anns")
    fresh = await enrol(service, "ann", *CREATOR)

    assert not await api.accepts(token)
    assert (await api.sql(fresh, "SHOW TASKS", session=session)).status_code == 410
    assert await service.sql("SHOW TASKS", "ann") == []
    assert await service.sql("SHOW GRANTS", "bob") == []
    assert await service.value("DESC TASK theirs", "options") == {"notify_users": ["admin"]}
    assert 'user "ann (dropped)" lacks USAGE' in (await service.run("mine"))["message"]
    assert 'role "anns (dropped)" lacks USAGE' in (await service.run("ours"))["message"]
    await service.sql("GRANT OWNERSHIP ON TASK mine TO ROLE anns")
    assert (await service.run("mine"))["status"] == "SUCCEEDED"


async def test_no_password_or_token_is_stored_logged_or_shown(service, api, capfd, tmp_path):
    admin, said = service.service.token, ""
    token = await enrol(service, "ann")
    for sql, status in {
        "CREATE USER secret PASSWORD = 'hunter2' /* hunter2 */ COMMENT = 'x'": 200,
        'CREATE USER password IDENTIFIED BY "hunter2"': 200,
        "ALTER USER ann PASSWORD $$hunter2$$": 200,
        "CREATE USER bob 'hunter2'": 400,
        "CREATE USER bob PASSWORD = hunter2": 400,
        "CREATE USER bob PASSWORD = ‘hunter2’": 400,
        "CREATE USER bob PASSWORD = 'a'hunter2'b'": 400,
        "CREATE USER bob PASSWORD = 'hunter2": 400,
        "CREATE USER bob PASSWORD = 'hunter2' PASSWORD = 'hunter2'": 400,
        "ALTER USER ann UNSET PASSWORD 'hunter2'": 400,
        "CREATE ROLE r PASSWORD 'hunter2'": 400,
        f"REVOKE TOKEN '{admin}'": 400,
        f"REVOKE TOKEN '{token}'": 200,
        f"DROP TOKEN IF EXISTS '{token}'": 200,
        f"DROP TOKEN '{token}'": 400,
        "SHOW USERS; DESC USER ann; SHOW TOKENS; SHOW AUDIT LOG": 200,
    }.items():
        response = await api.sql(admin, sql)
        assert response.status_code == status, sql
        said += response.text
    assert "argon2" not in said
    await service.stop()
    stored = "".join(file.read_text("latin1") for file in tmp_path.glob("data/state.db*"))
    assert "$argon2id$" in stored
    everything = said + stored + "".join(capfd.readouterr())
    assert [secret for secret in ("hunter2", token[16:], admin) if secret in everything] == []


async def test_the_audit_log_has_each_change_and_action_and_pages(service):
    await enrol(service, "ann", *CREATOR)
    script = "CREATE TASK t AS SELECT 1; SHOW TASKS; SELECT 1; EXECUTE TASK t AWAIT; DROP TASK t"
    await service.sql(script, "ann")
    await refusal(service, "DROP USER admin", "ann")

    whole = await service.sql("SHOW AUDIT LOG")
    assert [(row["user"], row["action"]) for row in whole[:4]] == [
        ("ann", "DROP TASK"),
        ("ann", "EXECUTE TASK"),
        ("ann", "CREATE TASK"),
        ("admin", "CREATE TOKEN"),
    ]
    assert len(whole) == 9
    assert await service.sql("SHOW AUDIT LOG FOR USER ANN") == whole[:3]
    assert await service.sql("SHOW AUDIT LOG LIMIT 2 OFFSET 3") == whole[3:5]
    [page] = await service.results("SHOW AUDIT LOG LIMIT 4")
    await service.sql("CREATE ROLE later")
    assert await service.sql(f"SHOW AUDIT LOG {page.message.split('add ')[1][:-1]}") == whole[4:]
