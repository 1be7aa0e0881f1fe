"""Error rates, power and recovery over many data sets, as checks that can fail.

    OMP_NUM_THREADS=1 pytest -n 2 benchmarks/calibration.py

Needs the `test` extra, and `test-models` for survival. The other scripts print the
figures whose bounds stand here. The test suite runs a small case of each check.
"""

import losses
import numpy as np
import pytest
import recovery
from clusters import plant
from designs import DESIGNS
from scipy.stats import binom
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

from sklearn_condimp import cluster_importance, conditional_permutation_importance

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


@pytest.mark.parametrize(
    "name", [name for name, design in DESIGNS.items() if design.n_rows < 10_000]
)
def test_matched_recovers_the_exact_importance(name):
    design, rules = DESIGNS[name], ("matched", "none")
    seeds = range(N_SETS.get(name, DEFAULT_SETS))
    runs = [recovery.recover_once(design, 20, seed, rules) for seed in seeds]
    retention, leak = recovery.retention_and_leak(design, runs, "matched")
    assert 0.8 < retention < 1.25
    assert abs(leak) < (0.05 if name == "block, n=1000" else 0.07)


@pytest.mark.parametrize(
    ("name", "n_sets", "power"),
    [
        # Column 0 predicts what the gaps hide, and must not be adjusted for itself.
        ("gaps set by another column", 10, 0.9),
        ("College, planted", 6, 0.8),
        # Power varies by 0.18 between data sets, so its mean needs many.
        ("Boston, planted", 80, 0.8),
    ],
)
def test_pvalues_seldom_flag_useless_features(name, n_sets, power):
    case = recovery.cases()[name]
    runs = [recovery.flag_once(case, 60, seed) for seed in range(n_sets)]
    useless, useful = (np.concatenate(part) for part in zip(*runs, strict=True))
    margin = 2 * np.sqrt(0.05 * 0.95 / len(useless))
    assert useless.mean() <= 0.05 + margin
    assert useful.mean() >= power


@pytest.mark.parametrize(
    ("design", "n_sets"),
    [
        (losses.counts, 6),
        (losses.quantiles, 15),
        (losses.three_classes, 12),
        (losses.segments, 12),
        (losses.survival, 5),
    ],
)
def test_every_loss_seldom_flags_useless_columns(design, n_sets):
    if design is losses.survival:
        pytest.importorskip("sksurv")
    for name, rates in losses.flag_rates(design, n_sets).items():
        n_flagged = round(n_sets * rates[losses.USELESS + losses.PROXIES].sum())
        assert n_flagged <= binom.ppf(0.999, 4 * n_sets, 0.05), name
        if not name.startswith("class"):
            assert rates[0] > 0.8, name


@pytest.mark.parametrize("n_sets", [10])
def test_the_cause_of_a_rare_class(n_sets):
    n_found = 0
    for seed in range(n_sets):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(2000, 8))
        y = X[:, 0] + rng.logistic(size=2000) > 4.1
        forest = RandomForestClassifier(min_samples_leaf=10, random_state=seed)
        forest.fit(X, y)
        result = conditional_permutation_importance(forest, X, y, random_state=seed)
        n_found += result.pvalues[0] < 0.05 and result.is_reliable[0]
    assert n_found >= 0.9 * n_sets


@pytest.mark.filterwarnings("ignore::sklearn_condimp.ImportanceWarning")
@pytest.mark.parametrize("n_sets", [30])
def test_planted_features_are_covered_and_errors_are_rare(n_sets):
    covered, n_errors = [], 0
    for seed in range(n_sets):
        X, y, used = plant(["blocks", "College"][seed % 2], seed)
        forest = RandomForestRegressor(30, max_features=1 / 3, random_state=0)
        found = cluster_importance(forest.fit(X, y), X, y, random_state=0).clusters
        covered += [any(name in cluster for cluster in found) for name in used]
        n_errors += any(map(used.isdisjoint, found))
    assert np.mean(covered) >= 0.85
    assert n_errors <= binom.ppf(0.99, n_sets, 0.05)
