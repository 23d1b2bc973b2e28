"""A change to the catalog that has been prepared and checked, to be shown or committed."""

from dataclasses import dataclass

from engine.catalog.edit import Edit
from engine.catalog.forest import Move


@dataclass(frozen=True, slots=True)
class Plan:
    """A checked edit. It can be committed only if the catalog has not changed since."""

    edit: Edit
    move: Move
    #: The flow that each task runs with EXECUTE FLOW, after the change.
    calls: dict[str, str]

    async def follow_up(self) -> None:
        """Take the steps that had to wait for the commit. What they say joins the notices."""
        for step in self.edit.afterwards:
            self.edit.notices += await step() or ()
