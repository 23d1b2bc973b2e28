"""Steps that the tests of runs' pages share."""

import json

from tests.support.service import eventually


def buttons(page, verb):
    """What each of a page's buttons for an action would send."""
    return [json.loads(each["hx-vals"]) for each in page.find(**{"hx-post": f"/actions/{verb}"})]


def links(page, inside="main"):
    found = (each for each in page.find(tag="a") if each.get("href"))
    return [each["href"] for each in found if any(up.endswith(f"#{inside}") for up in each["in"])]


def words(page):
    """The text of a dialog, which has no element around it."""
    return " ".join(" ".join(each["text"] for each in page.elements if not each["in"]).split())


def reaches(service, task, status, attempt=1):
    async def probe():
        rows = await service.sql(f"SHOW HISTORY FOR TASK {task} LIMIT 1")
        return rows and (rows[0]["status"], rows[0]["attempt"]) == (status, attempt)

    return eventually(probe, f"{task} to be {status}")


async def user_with(service, browse, *grants):
    granting = "".join(f"GRANT {grant} TO ROLE r;" for grant in grants)
    token = await service.value(
        f"CREATE ROLE r; CREATE USER u; GRANT ROLE r TO USER u; {granting} CREATE TOKEN FOR u"
    )
    user = await browse(service, logged_in=False)
    await user.log_in("u", token)
    return user
