"""Every design of the benchmarks below 10,000 rows, against its exact importance."""

import pytest
import recovery
from designs import DESIGNS

from sklearn_condimp._conditioning import matched

# Data sets of 20 trees each. The steadier designs need fewer than the default.
DEFAULT_SETS = 6
N_SETS = {
    "block, n=1000": 6,
    "block, n=1000, leaves of 20": 8,
    "curved": 2,
    "total": 2,
    "levels": 3,
    "chain": 2,
    "skewed, heavy tails": 6,
    "missing values": 10,
    "classification": 30,
    "block, n=300": 30,
    "block, n=300, leaves of 20": 30,
    "more columns than rows": 30,
    "binary columns": 2,
    "unordered levels": 2,
    "dependent spread": 4,
    "skewed total": 2,
    "ratio": 2,
    "useless product of factors": 2,
    "exclusive or": 2,
    "8 clusters": 6,
    "offsets of 100 sites": 3,
    "seasons": 4,
    "absolute difference": 4,
    "gaps set by another column": 3,
}
QUICK = ("total", "levels", "ratio", "exclusive or", "unordered levels")


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[] if name in QUICK else pytest.mark.slow)
        for name, design in DESIGNS.items()
        if design.n_rows < 10_000
    ],
)
def test_matched_recovers_the_exact_importance(name):
    design, rules = DESIGNS[name], ("matched", "none")
    seeds = range(N_SETS.get(name, DEFAULT_SETS))
    runs = [recovery.recover_once(design, 20, seed, rules) for seed in seeds]
    retention, leak = recovery.retention_and_leak(design, runs, "matched")
    assert 0.8 < retention < 1.25
    assert abs(leak) < (0.05 if name == "block, n=1000" else 0.07)


def test_the_grid_is_what_handles_nested_steps(monkeypatch):
    design = DESIGNS["tariff"]

    def excess():
        runs = [
            recovery.recover_once(design, 20, s, ("matched", "none")) for s in range(3)
        ]
        return recovery.retention_and_leak(design, runs, "matched")[0] - 1

    with_grid = excess()
    monkeypatch.setattr(matched, "_try_grid", lambda *_: ())
    assert abs(with_grid) < excess() / 2


def test_the_published_rules_collapse_on_fully_grown_trees():
    design = DESIGNS["block, n=1000"]
    runs = [recovery.recover_once(design, 20, 0, recovery.RULES)]
    for rule in ("party", "permimp"):
        assert recovery.retention_and_leak(design, runs, rule)[0] < 0.2
