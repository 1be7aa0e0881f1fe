"""Compare the manual's printed tables by their words.

The same seed grows slightly different forests in other releases of scikit-learn and
NumPy, which moves a table's digits and can reorder its rows. So in the pages and the
README, an output of several lines may differ in its numbers and its order. Shorter
outputs must match, and a page checks what its text says of the numbers in a comment.
"""

import doctest
import re

import pytest

_MIN_LINES = 3  # a table has a header and at least two rows
_NUMBER = re.compile(r"[-+<]?\d")


def _words(text: str) -> list[str]:
    words = text.replace("<BLANKLINE>", "").split()
    return sorted("0" if _NUMBER.match(word) else word for word in words)


class _TableChecker(doctest.OutputChecker):
    def check_output(self, want: str, got: str, optionflags: int) -> bool:
        is_table = want.count("\n") >= _MIN_LINES
        if is_table and _words(want) == _words(got):
            return True
        return super().check_output(want, got, optionflags)


def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    for item in items:
        if isinstance(item, pytest.DoctestItem) and item.path.suffix == ".rst":
            item.runner._checker = _TableChecker()  # pytest has no setting for it
