"""The support matrix: a representative part of it, or with --full every cell."""

import pytest
from matrix import ROWS

CELLS = [
    pytest.param(
        row,
        jdk,
        id=f"{row.key}-{jdk}",
        marks=[] if jdk in row.usual.split() else pytest.mark.full,
    )
    for row in ROWS
    for jdk in row.jdks.split()
]


@pytest.mark.parametrize(("row", "jdk"), CELLS)
def test_a_cell_agrees_with_the_jvm(row, jdk):
    row.run(jdk)
