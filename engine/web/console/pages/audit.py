"""The audit log."""

from starlette.responses import Response

from engine.model.names import Name
from engine.model.users import USER
from engine.store.queries import audit
from engine.web.console.paging import Pager
from engine.web.console.visit import Visit, route


async def _audit(visit: Visit) -> Response:
    text, user = visit.query["q"], visit.query["user"]
    pattern = text.replace("\\", "\\\\").replace("%", r"\%").replace("_", r"\_")
    filters: dict[str, str | Name] = {"LIKE {}": f"%{pattern}%"} if text else {}
    if user:
        filters["FOR USER {}"] = Name(user)
    paged = await Pager(visit).read(f"SHOW AUDIT LOG {' '.join(filters)}", *filters.values())
    present = [entry.name.name for entry in visit.session.visible(USER)]
    # Whoever has been dropped since has entries too.
    spellings = {name.casefold(): name for name in [*await audit.actors(visit.env.store), *present]}
    users = [name for _, name in sorted(spellings.items())]
    return await visit.page("audit.html", paged=paged, users=users)


ROUTES = [route("/audit", _audit)]
