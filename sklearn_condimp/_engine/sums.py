"""What the exchanges of one block of features have added up to."""

from dataclasses import dataclass, fields

import numpy as np

from .._conditioning.rule import Plan


@dataclass
class Sums:
    # Slots x rows x (1 + outputs): each weighted change in loss that the row took part
    # in, as receiver or as donor; then the change in its prediction.
    changes: np.ndarray
    squares: np.ndarray  # per slot: the single weighted changes in loss, squared
    predictions: np.ndarray  # rows x outputs, before any exchange
    n_judged: np.ndarray  # per row: how many predictions those two sum over
    shares: np.ndarray  # per row: its weight as receiver plus that as donor
    moved: np.ndarray  # per slot: rows that received another's value, and all rows
    pairs: np.ndarray  # see `Plan.new_pairs`

    @classmethod
    def zeros(cls, plan: Plan, n_rows: int, width: int) -> "Sums":
        n_slots = len(plan.features)
        return cls(
            changes=np.zeros((n_slots, n_rows, 1 + width)),
            squares=np.zeros(n_slots),
            predictions=np.zeros((n_rows, width)),
            n_judged=np.zeros(n_rows),
            shares=np.zeros(n_rows),
            moved=np.zeros((n_slots, 2), dtype=np.int64),
            pairs=plan.new_pairs(),
        )

    def add(self, other: "Sums") -> None:
        for field in fields(self):
            mine = getattr(self, field.name)
            mine += getattr(other, field.name)
