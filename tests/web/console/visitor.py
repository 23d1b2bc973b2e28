"""A browser with no scripts: it keeps cookies, posts forms and reads pages."""

from html.parser import HTMLParser

import httpx


class Page(HTMLParser):
    def __init__(self, response):
        super().__init__()
        self.response, self.status = response, response.status_code
        #: Each element's attributes, with its "tag" and all the "text" inside it.
        self.elements = []
        self._open = []
        self.feed(response.text)

    def handle_starttag(self, tag, attributes):
        parents = [each["tag"] + "#" + (each.get("id") or "") for each in self._open]
        self.elements.append(dict(attributes) | {"tag": tag, "text": "", "in": parents})
        if tag not in ("input", "meta", "link", "img", "hr"):
            self._open.append(self.elements[-1])

    def handle_endtag(self, tag):
        if tag in ("a", "dt", "dd", "td"):
            self.handle_data(" ")
        while any(each["tag"] == tag for each in self._open) and self._open.pop()["tag"] != tag:
            pass

    def handle_data(self, data):
        for element in self._open:
            element["text"] += data

    def find(self, **wanted):
        return [e for e in self.elements if all(e.get(k) == v for k, v in wanted.items())]

    def text(self, element_id="main"):
        return " ".join(" ".join(each["text"] for each in self.find(id=element_id)).split())

    @property
    def mistakes(self):
        """The ids of the notes of the fields that are marked, without their prefix."""
        return [e["aria-describedby"][2:] for e in self.elements if "aria-invalid" in e]

    @property
    def rows(self):
        rows = (each for each in self.find(tag="tr") if "tbody#" in each["in"])
        return [" ".join(row["text"].split()) for row in rows]

    def form(self):
        """What a browser would send from the page's own form, untouched."""
        fields = {}
        for each in (e for e in self.elements if {"main#main", "form#"} <= {*e["in"]}):
            if each["tag"] == "select":
                select, fields[each["name"]] = each["name"], []
            elif each["tag"] == "option" and ("selected" in each or not fields[select]):
                fields[select] = [each["value"]]
            elif each["tag"] == "textarea":
                fields[each["name"]] = [each["text"].removeprefix("\n").replace("\n", "\r\n")]
            elif each["tag"] == "input" and "name" in each:
                ticks = each.get("type") in ("checkbox", "radio")
                if not ticks or "checked" in each:
                    fields.setdefault(each["name"], []).append(each.get("value", "on"))
        return fields


class Visitor:
    def __init__(self, url):
        headers = {"Accept": "text/html"}
        self.client = httpx.AsyncClient(base_url=url, headers=headers, trust_env=False)
        self.csrf = ""

    async def get(self, path, **query):
        page = Page(await self.client.get(path, params=query or None))
        self.csrf = next((meta["content"] for meta in page.find(name="csrf-token")), self.csrf)
        return page

    async def post(self, path, /, **form):
        return Page(await self.client.post(path, data={"csrf": self.csrf} | form))

    async def act(self, verb, **form):
        return await self.post(f"/actions/{verb}", confirmed="yes", **form)

    async def edit(self, address, /, **changes):
        """Open a form, change some of it and send it."""
        form = (await self.get(address)).form()
        return await self.post(address.partition("?")[0], **(form | changes))

    async def log_in(self, user, password, address="/login"):
        page = await self.edit(address, user=user, password=password)
        if page.status == 303:
            await self.get("/worksheet")
        return page
