"""Quick versions of benchmarks/recovery.py, against each design's exact importance."""

from dataclasses import replace

import numpy as np
import pytest
import recovery
from designs import DESIGNS

# Data sets of 20 trees each; the noisier designs get more.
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


@pytest.mark.parametrize("name", N_SETS)
def test_matched_recovers_the_exact_importance(name):
    design, rules = DESIGNS[name], ("matched", "none")
    runs = [recovery.recover_once(design, 20, s, rules) for s in range(N_SETS[name])]
    retention, leak = recovery.retention_and_leak(design, runs, "matched")
    assert 0.8 < retention < 1.25
    assert abs(leak) < (0.05 if name == "block, n=1000" else 0.07)


def test_the_published_rules_collapse_on_fully_grown_trees():
    design = DESIGNS["block, n=1000"]
    runs = [recovery.recover_once(design, 20, 0, recovery.RULES)]
    for rule in ("party", "permimp"):
        assert recovery.retention_and_leak(design, runs, rule)[0] < 0.2


def flags(case, n_sets):
    runs = [recovery.flag_once(case, 60, seed) for seed in range(n_sets)]
    return (np.concatenate(part) for part in zip(*runs, strict=True))


@pytest.mark.parametrize(
    ("name", "n_sets", "power"),
    [
        ("noise, classes", 15, 0.9),
        ("block, n=300", 20, 0.5),
        # Column 0 predicts what the gaps hide, and must not be adjusted for itself.
        ("gaps set by another column", 10, 0.9),
        ("College, planted", 6, 0.8),
        # Power varies by 0.18 between data sets, so its mean needs many.
        ("Boston, planted", 80, 0.8),
    ],
)
def test_pvalues_seldom_flag_useless_features(name, n_sets, power):
    useless, useful = flags(recovery.cases()[name], n_sets)
    margin = 2 * np.sqrt(0.05 * 0.95 / len(useless))
    assert useless.mean() <= 0.05 + margin
    assert useful.mean() >= power


def test_intervals_cover_the_importance_on_new_rows():
    design = replace(
        DESIGNS["block, n=300"], forest={"max_depth": 4, "max_features": 4}
    )
    held = np.array([recovery.cover_once(design, seed, 20) for seed in range(15)])
    assert held[:, design.used + design.proxies].mean() > 0.85
