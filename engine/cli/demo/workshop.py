"""An invented repair workshop, which stands for an application with a database of its own."""

import random

from engine.model.names import quote_text

WAREHOUSE = "workshop"
_FAULTS = ("flat tyre", "worn brakes", "loose chain", "broken light", "stuck saddle")


def days_work(day: int) -> str:
    """Give a script in which mended bikes leave, waiting ones are mended, and others come in."""
    chance = random.Random(day)
    arrivals = ", ".join(
        f"('B{number:03}', {quote_text(chance.choice(_FAULTS))}, 'waiting')"
        for number in chance.sample(range(1, 121), chance.randint(2, 3))
    )
    return f"""
        USE WAREHOUSE {WAREHOUSE};
        BEGIN;
        DELETE FROM repairs WHERE status = 'mended';
        UPDATE repairs SET status = 'mended';
        INSERT INTO repairs (bike, fault, status) VALUES {arrivals}
        ON CONFLICT (bike) DO UPDATE SET fault = excluded.fault, status = excluded.status;
        COMMIT;
    """
