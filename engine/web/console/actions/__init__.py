"""What each button does: the statement that it runs, what it asks first and what it says after."""

from engine.web.console.actions import objects, people, runs, sinks

ACTIONS = runs.ACTIONS | objects.ACTIONS | people.ACTIONS | sinks.ACTIONS
