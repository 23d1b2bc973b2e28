"""Users with grants, and their requests."""

import pytest

from engine.model.errors import Forbidden

CREATOR = ("CREATE TASK", "USAGE ON WAREHOUSE main")


async def enrol(service, name, *grants):
    """Create a user with a role of their own, `<name>s`, which has the grants. Return a token."""
    script = [f"CREATE USER {name}", f"CREATE ROLE {name}s", f"GRANT ROLE {name}s TO USER {name}"]
    script += [f"GRANT {grant} TO ROLE {name}s" for grant in grants]
    return await service.value(";".join([*script, f"CREATE TOKEN FOR {name}"]))


async def refusal(service, sql, user):
    with pytest.raises(Forbidden) as refused:
        await service.sql(sql, user)
    return refused.value.message


async def notices(service, sql, user=None):
    return " ".join((await service.results(sql, user))[-1].notices)


async def names(service, sql, user=None):
    return [row["name"] for row in await service.sql(sql, user)]


class Api:
    def __init__(self, service, http):
        self._service = service
        self._http = http

    async def request(self, token, method, path, **more):
        self._http.cookies.clear()
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        return await self._http.request(
            method, self._service.env.url + path, headers=headers, **more
        )

    async def sql(self, token, sql, **fields):
        return await self.request(token, "POST", "/api/v1/sql", json={"sql": sql, **fields})

    async def accepts(self, token):
        status = (await self.sql(token, "SHOW TASKS")).status_code
        assert status in (200, 401)
        return status == 200
