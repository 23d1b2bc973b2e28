"""A value in the worksheet reads as it does in the API."""

from datetime import timedelta
from decimal import Decimal

import pytest

from engine.web.console.values import cell


@pytest.mark.parametrize(
    ("value", "shown"),
    [
        (Decimal("0.0000001"), "0.0000001"),
        (Decimal("12.50"), "12.50"),
        (float("-inf"), "-Infinity"),
        (0.1, "0.1"),
        (timedelta(seconds=-1), "-PT1S"),
    ],
)
def test_a_value_is_not_shown_as_python_would(value, shown):
    assert cell(value) == shown
