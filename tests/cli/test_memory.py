"""The service frees garbage that Python's own thresholds would leave."""

import gc
import weakref

from engine.cli.lifecycle import release_regularly
from tests.support.service import eventually


class Cycle:
    def __init__(self):
        self.itself = self


async def test_a_cycle_that_has_outlived_a_collection_is_freed():
    cycle = Cycle()
    gc.collect()
    left = weakref.ref(cycle)
    del cycle

    async def is_freed():
        return left() is None

    release_regularly(0)
    await eventually(is_freed)
    assert left() is None
