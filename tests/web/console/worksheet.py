"""A worksheet with no browser: it sends what the page's script would."""

from tests.web.console.visitor import Page


class Sheet:
    def __init__(self, visitor):
        self.visitor = visitor
        self.fields = {}
        self.page = None

    async def send(self, path, **more):
        form = {"csrf": self.visitor.csrf, **self.fields, **more}
        page = Page(await self.visitor.client.post(f"/worksheet{path}", data=form))
        if page.find(id="session"):
            self.page = page
            self.fields = {each["name"]: each["value"] for each in page.find(tag="input")}
        return page

    async def open(self):
        await self.send("/open")
        return self

    async def run(self, sql):
        """Return the text of the results."""
        return (await self.send("", sql=sql)).text("results")

    async def look(self):
        return (await self.send("/look")).text("session")

    def _fact(self, name):
        return next((e["text"].strip() for e in self.page.elements if f"data-{name}" in e), None)

    @property
    def state(self):
        return self._fact("warehouse"), self._fact("transaction")

    @property
    def role(self):
        return self._fact("role")

    @property
    def cells(self):
        return [cell["text"].removesuffix(" ") for cell in self.page.find(tag="td")]

    @property
    def statuses(self):
        """Those of the statements that finished, in order."""
        classes = (each.get("class") or "" for each in self.page.elements)
        return [name[9:] for name in classes if name.startswith("status s-")][::-1]
