import asyncio

import pytest

from engine.model.objects import Principal
from engine.model.time import MINUTE
from engine.web.console.auth.logins import login_link
from engine.web.console.auth.throttle import TRIES, WIDE_TRIES, WINDOW, Throttle
from tests.support.service import ManualClock

ANN = "CREATE USER ann PASSWORD = 'open sesame'"


async def is_in(visitor):
    return (await visitor.get("/")).status == 200


async def test_a_browser_is_sent_to_log_in_and_a_program_is_refused(service, browse):
    stranger = await browse(service, logged_in=False)
    response = (await stranger.get("/tasks?q=a b")).response
    assert response.headers["location"] == "/login?next=%2Ftasks%3Fq%3Da%2520b"
    back = await stranger.log_in("admin", service.service.token, response.headers["location"])
    assert back.response.headers["location"] == "/tasks?q=a%20b"

    client = (await browse(service, logged_in=False)).client
    assert (await client.get("/tasks", headers={"Accept": "*/*"})).status_code == 401
    assert (await client.get("/api/v1/runs/1")).status_code == 401
    assert (await client.get("/static/theme.css")).status_code == 200
    assert (await client.get("/static/%2e%2e/visit.py")).status_code == 404


async def test_logging_in_never_leads_to_another_site(service, browse):
    for address in ("//example.com", "https://example.com", "/\\example.com", "/\t/example.com"):
        visitor = await browse(service, logged_in=False)
        page = await visitor.edit("/login", password=service.service.token, next=address)
        assert page.response.headers["location"] == "/"


@pytest.mark.parametrize("host", ["127.0.0.1", "jobs.example.com"])
async def test_the_cookie_is_closed_to_scripts_other_sites_and_plain_http(serve, browse, host):
    served = await serve(service='public_url = "https://jobs.example.com"')
    visitor = await browse(served, logged_in=False)
    secret = (await login_link(served.env)).partition("link=")[2]
    response = await visitor.client.get(f"/login?link={secret}", headers={"Host": host})
    cookie = response.headers["set-cookie"].lower().split("; ")
    assert {"httponly", "samesite=lax"} <= set(cookie)
    assert ("secure" in cookie) == (host == "jobs.example.com")


async def test_guesses_are_throttled_even_when_they_are_sent_at_once(serve, browse):
    served = await serve(clock=(clock := ManualClock()))
    await served.sql(ANN)
    visitor = await browse(served, logged_in=False)
    form = (await visitor.get("/login")).form()
    guesses = (form | {"user": "Ann ", "password": f"guess {n}"} for n in range(TRIES + 3))
    pages = await asyncio.gather(*(visitor.post("/login", **guess) for guess in guesses))
    assert sorted(page.status for page in pages) == [401] * TRIES + [429] * 3
    assert not any("guess" in page.response.text for page in pages)
    refused = await visitor.log_in("ann", "open sesame")
    assert refused.response.headers["retry-after"] == "300"
    clock.advance("5m")
    assert (await visitor.log_in("ann", "open sesame")).status == 303


def test_one_address_cannot_lock_a_user_out_nor_many_guess_freely():
    throttle = Throttle()
    waits = [throttle.admit("ann", "first", 0) for _ in range(1000)]
    assert waits.count(0) == TRIES
    spread = [throttle.admit("ann", f"address {n}", MINUTE) for n in range(1000)]
    assert spread.count(0) == WIDE_TRIES - TRIES
    assert [throttle.admit(f"u{n}", "sprayer", MINUTE) for n in range(99)].count(0) == WIDE_TRIES
    assert throttle.admit("ann", "first", WINDOW) == 0


def test_right_passwords_are_never_throttled():
    throttle = Throttle()
    for _ in range(2 * WIDE_TRIES):
        assert throttle.admit("ann", "office", 0) == 0
        throttle.forgive("ann", "office")


async def test_a_change_needs_the_token_of_its_own_login(service, admin, browse):
    await service.sql("CREATE TASK t AS SELECT 1")
    other = await browse(service)
    for token in ("", "é", other.csrf):
        assert (await admin.post("/actions/disable", name="t", csrf=token)).status == 403
        assert (await admin.post("/logout", csrf=token)).status == 403
    script = {"sql": "DROP TASK t"}
    assert (await admin.client.post("/api/v1/sql", json=script)).status_code == 403
    assert (await admin.get("/actions/disable", name="t")).status == 405
    assert await service.value("SHOW TASKS", "status") == "ACTIVE"
    proof = {"X-CSRF-Token": admin.csrf}
    assert (await admin.client.post("/api/v1/sql", json=script, headers=proof)).status_code == 200


async def test_another_site_cannot_post_the_login_form(service, browse):
    visitor = await browse(service, logged_in=False)
    assert (await visitor.post("/login", password=service.service.token)).status == 403
    assert (await visitor.post("/login", password="x" * 100_000)).status == 413


@pytest.mark.parametrize(
    ("secret", "ending"),
    [
        ("password", "ALTER USER ann SET PASSWORD = 'another'"),
        ("password", f"DROP USER ann; {ANN}"),
        ("token", "REVOKE TOKENS FOR ann"),
    ],
)
async def test_a_login_ends_with_what_vouched_for_it(service, browse, secret, ending):
    token = await service.value(f"{ANN}; CREATE TOKEN FOR ann")
    ann = await browse(service, logged_in=False)
    await ann.log_in("ann", token if secret == "token" else "open sesame")
    assert await is_in(ann)
    await service.sql(ending)
    assert not await is_in(ann)


async def test_a_login_outlives_a_restart_but_not_a_week_or_logging_out(serve, browse):
    served = await serve(clock=(clock := ManualClock()))
    staying, leaving = await browse(served), await browse(served)
    stolen = dict(leaving.client.cookies)
    await leaving.post("/logout")
    leaving.client.cookies = stolen
    assert not await is_in(leaving)
    await served.restart()
    staying.client.base_url = served.service.url
    assert await is_in(staying)
    stored = await served.env.store.read("SELECT * FROM logins")
    assert not any(secret in str(stored) for secret in staying.client.cookies.values())
    clock.advance("7d")
    assert not await is_in(staying)


async def test_a_link_logs_in_one_browser_within_an_hour(serve, browse):
    served = await serve(clock=(clock := ManualClock()))
    link, stale = await login_link(served.env), await login_link(served.env)
    visitors = [await browse(served, logged_in=False) for _ in range(3)]
    await asyncio.gather(*(visitor.get(link) for visitor in visitors))
    assert sorted([await is_in(visitor) for visitor in visitors]) == [False, False, True]
    clock.advance("1h")
    late = await browse(served, logged_in=False)
    assert "has been used or has expired" in (await late.get(stale)).text()


@pytest.mark.parametrize("change", ["ALTER USER ann SET PASSWORD = 'new'", f"DROP USER ann; {ANN}"])
async def test_a_link_from_before_a_new_password_is_refused(service, browse, change):
    await service.sql(ANN)
    link = await login_link(service.env, Principal("ann"))
    await service.sql(change)
    visitor = await browse(service, logged_in=False)
    assert "has been used or has expired" in (await visitor.get(link)).text()
    assert not await is_in(visitor)


async def test_a_link_is_made_with_a_token_and_ends_with_it(service, admin, browse):
    token = await service.value(f"{ANN}; CREATE TOKEN FOR ann")
    ann = await browse(service, logged_in=False)
    made = await ann.client.post(
        "/api/v1/login-links", headers={"Authorization": f"Bearer {token}"}
    )
    await ann.get(made.json()["url"])
    assert (await ann.get("/audit")).status == 403
    await service.sql("REVOKE TOKENS FOR ann")
    assert not await is_in(ann)
    by_cookie = await admin.client.post("/api/v1/login-links", headers={"X-CSRF-Token": admin.csrf})
    assert by_cookie.status_code == 403
