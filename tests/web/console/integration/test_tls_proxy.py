"""The console behind nginx, which ends TLS and has the very block that the manual gives."""

import asyncio
import re
from contextlib import AsyncExitStack
from urllib.parse import urlencode

import httpx
import pytest

from engine.web.console.auth.throttle import TRIES
from tests.manual.pages import ROOT
from tests.support.marks import on_postgres
from tests.support.nginx import MISSING, find_nginx, running_nginx
from tests.support.ports import free_port
from tests.support.service import ManualClock
from tests.web.console.integration.buttons import press, watching
from tests.web.console.visitor import Visitor

pytestmark = pytest.mark.slow

MANUAL = ROOT / "docs" / "guides" / "deploy.md"
#: nginx's default is a minute. The manual's block has to lift either, and this is quicker to pass.
IMPATIENT = "proxy_read_timeout 1s;"


@pytest.fixture
def public_url():
    return f"https://127.0.0.1:{free_port()}"


@pytest.fixture
def settings(public_url):
    return f'public_url = "{public_url}"'


@pytest.fixture
async def service(serve, settings):
    served = await serve(ManualClock(), service=settings)
    await served.sql("CREATE USER olga PASSWORD = 'right'; GRANT ROLE admin TO USER olga")
    return served


@pytest.fixture
async def outside(service, public_url, tmp_path):
    """Make a visitor who comes through the proxy, from one of the loopback addresses."""
    if find_nginx() is None:
        pytest.skip(MISSING)
    [block] = re.findall(r"```nginx\n(.*?)```", MANUAL.read_text(), re.DOTALL)
    assert block.count("http://127.0.0.1:8470") == 1
    block = block.replace("http://127.0.0.1:8470", service.service.url)
    async with AsyncExitStack() as stack:
        port = httpx.URL(public_url).port
        tls = stack.enter_context(running_nginx(tmp_path / "nginx", port, IMPATIENT + block))

        def make(source="127.0.0.2"):
            visitor = Visitor(public_url)
            visitor.client = httpx.AsyncClient(
                base_url=public_url,
                headers=visitor.client.headers,
                transport=httpx.AsyncHTTPTransport(tls, local_address=source),
                timeout=60,
                trust_env=False,
            )
            stack.push_async_callback(visitor.client.aclose)
            return visitor

        yield make


@pytest.fixture
async def olga(outside):
    visitor = outside()
    assert (await visitor.log_in("olga", "right")).status == 303
    return visitor


def leads_to(page):
    return str(page.response.url.join(page.response.headers["location"]))


@pytest.mark.parametrize("has_public_url", [True, False])
async def test_the_login_cookie_is_secure(has_public_url, service, outside):
    if not has_public_url:
        await service.reload()
    visitor = outside()
    [cookie] = (await visitor.log_in("olga", "right")).response.headers.get_list("set-cookie")
    assert {"Secure", "HttpOnly", "SameSite=lax"} <= set(cookie.split("; "))
    assert all(each.secure for each in visitor.client.cookies.jar)
    assert (await visitor.get("/audit")).status == 200


async def test_a_login_link_has_the_public_address_and_works_once(service, outside, public_url):
    bearer = {"Authorization": f"Bearer {service.service.token}"}
    link = (await outside().client.post("/api/v1/login-links", headers=bearer)).json()["url"]
    assert link.startswith(f"{public_url}/login?")
    first, second = outside(), outside()
    entered = await first.get(link)
    assert leads_to(entered) == f"{public_url}/"
    assert "Secure" in entered.response.headers["set-cookie"]
    assert (await first.get("/audit")).status == 200
    assert "has been used" in (await second.get(link)).text()
    assert (await second.get("/audit")).status == 303


@pytest.mark.parametrize("sql", ["SELECT 1", "SELECT " + "a_column, " * 350 + "1"], ids=len)
async def test_redirects_stay_on_the_public_address(sql, outside, public_url):
    visitor, wanted = outside(), f"{public_url}/worksheet?{urlencode({'sql': sql})}"
    login = leads_to(await visitor.get(wanted))
    assert login.startswith(f"{public_url}/login?")
    assert leads_to(await visitor.log_in("olga", "right", login)) == wanted
    assert leads_to(await visitor.get("/streams/")) == f"{public_url}/streams"
    saved = await visitor.edit("/edit/task", name="fresh", body="SELECT 1")
    assert leads_to(saved).startswith(f"{public_url}/tasks/fresh")
    assert leads_to(await visitor.post("/logout")) == f"{public_url}/login"
    assert (await visitor.get("/tasks")).status == 303


async def test_a_change_needs_the_pages_own_token(service, olga, outside):
    await service.sql("CREATE TASK a AS SELECT 1")
    elsewhere = outside()
    await elsewhere.log_in("olga", "right")
    for token in ("", elsewhere.csrf):
        assert (await olga.post("/actions/run", name="a", csrf=token)).status == 403
    assert await service.sql("SHOW RUNS") == []
    started = await press(olga, await olga.get("/tasks/a"), "Run now")
    [run] = await service.runs("a")
    assert started.response.headers["hx-redirect"] == f"/runs/{run['run_id']}"


async def test_wrong_passwords_count_against_the_visitors_real_address(outside):
    forgetful, colleague = outside("127.0.0.2"), outside("127.0.0.3")
    for _ in range(TRIES):
        assert (await forgetful.log_in("olga", "wrong")).status == 401
    assert (await forgetful.log_in("olga", "right")).status == 429
    forgetful.client.headers["X-Forwarded-For"] = "127.0.0.4"  # the proxy must not pass this on
    assert (await forgetful.log_in("olga", "right")).status == 429
    assert (await colleague.log_in("olga", "right")).status == 303


async def test_a_live_page_hears_of_each_change_while_its_stream_is_open(service, olga):
    async with watching(olga, "/") as overview:
        for name in ("first", "second"):
            await service.sql(f"CREATE TASK {name} AS DELETE FROM nowhere; EXECUTE TASK {name}")
            await overview.shows(lambda page, name=name: name in page.text("failing"))


async def test_a_form_and_a_statement_of_megabytes_arrive_whole(service, olga):
    body = f"SELECT '{'数' * 200_000}'"  # each character is sent as nine bytes
    assert (await olga.edit("/edit/task", name="large", body=body)).status == 303
    assert (await olga.get("/edit/task", name="large")).form()["body"] == [body]
    sql = f"SELECT length('{'x' * 2_000_000}') AS size"
    assert "2000000" in "".join((await olga.edit("/worksheet", sql=sql)).rows)


@on_postgres
async def test_the_proxy_waits_for_a_long_statement(olga, latch):
    asked = asyncio.create_task(olga.edit("/worksheet", sql=f"{latch.WAIT}; SELECT 6 * 7"))
    await latch.holds(1)
    await asyncio.wait([asked], timeout=2)  # nginx's clock cannot be moved
    await latch.open()
    assert "42" in "".join((await asked).rows)
