from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from engine.gates.evaluate import value_of
from engine.gates.function import GateContext
from engine.language.conditions.reader import parse_condition
from engine.model.time import to_instant

ZONE = ZoneInfo("Asia/Shanghai")  # MaxCompute's documented values assume UTC+8
NOW = to_instant(datetime(2024, 3, 31, 18, 5, 9, 250_000, ZONE))


async def system(name, args):
    return args[0]


@pytest.fixture
def value():
    """Evaluates an expression. Each SYSTEM$ function gives back its argument."""

    async def evaluate(text, connection=None, streams=None):
        context = GateContext(NOW, ZONE, "hire", system, connection, lambda name: streams[name.key])
        return await value_of(parse_condition(text), context)

    return evaluate
