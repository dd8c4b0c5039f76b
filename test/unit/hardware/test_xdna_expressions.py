"""Immediates have the values that GNU as gives them."""

import pytest

from tilewright.hardware.xdna.expressions import evaluate


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("~0 >> 56", 255),
        ("-64 >> 1", 2**63 - 32),
        ("0xFFFFFFFFFFFFFFFE / 2", -1),
        ("-7 / 2", -3),
        ("-7 % 2", -1),
        ("1 + 2 | 4", 7),
    ],
)
def test_an_expression(text, expected):
    assert evaluate(text) == expected
