"""The one way in which a result shows itself, in a terminal and in a notebook."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from textwrap import fill
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

MAX_ROWS = 30  # about a screen
_WIDTH = 88  # characters of a note's lines, about those of a table's


def number_format(values: ArrayLike) -> str:
    """Return one for a column, which gives its largest number three digits or more."""
    largest = np.nan_to_num(np.abs(values)).max(initial=0) or 1
    if not 1e-4 < largest < 1e9:
        return "z.2e"
    return f"z,.{max(2 - int(np.floor(np.log10(largest))), 0)}f"


def format_numbers(values: Iterable[Any], spec: str = "") -> list[str]:
    """Format all by `spec`, or else each by its own size. NaN stays blank."""
    return ["" if np.isnan(v) else format(v, spec or number_format(v)) for v in values]


def format_intervals(low: Any, high: Any, spec: str) -> list[str]:
    ends = zip(format_numbers(low, spec), format_numbers(high, spec), strict=True)
    return [b and f"{a} to {b}" for a, b in ends]


def format_pvalues(pvalues: Any) -> list[str]:
    texts = zip(pvalues, format_numbers(pvalues, ".3f"), strict=True)
    return ["<0.001" if pvalue < 0.001 else text for pvalue, text in texts]


class Table(NamedTuple):
    """Columns are by title, and have a cell per name. A blank one is not shown."""

    head: str
    names: Any
    numbers: Mapping[str, Any]  # as texts, which are aligned right
    texts: Mapping[str, Any] = MappingProxyType({})  # which follow, aligned left
    order: Any = None  # the rows to show. None is all, as they come.
    notes: Sequence[str] = ()

    def shown(self) -> tuple[dict[str, list[str]], list[str]]:
        """Return the cells that fit a screen by column, and the notes under them."""
        rows = range(len(self.names)) if self.order is None else self.order
        cells = {
            title: [str(column[row]) for row in rows[:MAX_ROWS]]
            for title, column in {"": self.names, **self.numbers, **self.texts}.items()
            if len(rows) and any(column[row] for row in rows)
        }
        more = [f"... and {len(rows) - MAX_ROWS} more: see to_frame()"]
        return cells, [*more[: len(rows) > MAX_ROWS], *self.notes]


class Printable(ABC):
    """A result that shows itself as a table."""

    @abstractmethod
    def _table(self) -> Table:
        """Return what is shown."""

    def __repr__(self) -> str:
        table, columns = self._table(), []
        cells, notes = table.shown()
        for title, column in cells.items():
            width = max(map(len, [title, *column]))
            align = str.rjust if title in table.numbers else str.ljust
            columns.append([align(cell, width) for cell in (title, *column)])
        lines = ["  ".join(row).rstrip() for row in zip(*columns, strict=True)]
        lines += [fill(note, _WIDTH, subsequent_indent="  ") for note in notes]
        # Many Windows code pages lack a superscript two, and `print` would raise.
        head = table.head.replace("²", "^2")
        return "\n".join([f"{type(self).__name__}: {head}", *lines])

    def _repr_html_(self) -> str:
        def row(tag: str, texts: Iterable[str]) -> str:
            cells = "".join(f"<{tag}>{escape(text)}</{tag}>" for text in texts)
            return f"<tr>{cells}</tr>"

        cells, notes = (table := self._table()).shown()
        body = "".join(row("td", texts) for texts in zip(*cells.values(), strict=True))
        head = "<br>".join(map(escape, table.head.splitlines()))
        # MathJax would read a pair of dollar signs in the names as a formula.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><p>{head}</p><table>'
            f"<thead>{row('th', cells)}</thead><tbody>{body}</tbody></table>"
            + "".join(f"<p>{escape(note)}</p>" for note in notes)
            + "</div>"
        )
