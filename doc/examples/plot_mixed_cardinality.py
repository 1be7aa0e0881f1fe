"""
Features with few and with many values
======================================

The design of Strobl et al. (2007): 120 rows, two classes, and five independent features
with 2, 4, 10, 20 and 120 distinct values. A feature with more values offers a tree more
cutpoints, and so more chances to fit noise.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy.stats import chi2_contingency
from scipy.stats.contingency import crosstab
from sklearn.ensemble import (
    BaggingClassifier,
    ExtraTreesClassifier,
    RandomForestClassifier,
)
from sklearn.tree import DecisionTreeClassifier

from sklearn_condimp import conditional_permutation_importance, oob_impurity_importance
from sklearn_condimp.datasets import make_mixed_cardinality

N_DATA_SETS = 30
FORESTS = {
    "Bootstrap": RandomForestClassifier(25),
    # A RandomForest cannot draw rows without replacement, but Bagging can.
    "Subsampling": BaggingClassifier(
        DecisionTreeClassifier(max_features="sqrt"),
        n_estimators=25,
        bootstrap=False,
        max_samples=0.632,
    ),
    "ExtraTrees": ExtraTreesClassifier(25, bootstrap=True),
}
MEASURES = {
    "Impurity": "Share of the decrease in impurity",
    "Permutation": "Increase in misclassification rate",
    "Out-of-bag impurity": "Decrease in impurity, out-of-bag",
}
BY_LEVELS = [1, 2, 3, 4, 0]  # the normal column comes first in X


def simulate(forest, relevance):
    """Importances by data set, measure and feature, with the binary feature first."""
    draws = []
    for seed in range(N_DATA_SETS):
        X, y = make_mixed_cardinality(120, relevance=relevance, random_state=seed)
        X = X[:, BY_LEVELS]
        forest.set_params(random_state=seed).fit(X, y)
        impurity = np.mean([t.feature_importances_ for t in forest.estimators_], axis=0)
        permutation = conditional_permutation_importance(
            forest, X, y, conditioning="none", random_state=seed
        )
        corrected = oob_impurity_importance(forest, X, y)
        draws.append(
            [impurity, permutation.importances_mean, corrected.importances_mean]
        )
    return np.array(draws)


# %%
# No feature matters
# ------------------
# Impurity importance rises with the number of values. Permutation importance and
# out-of-bag impurity average 0. Subsampling without replacement leaves the bias of
# impurity as it is. The random cutpoints of ExtraTrees take a little off the continuous
# feature, but the order stays.

figure, axes = plt.subplots(1, 3, figsize=(10, 3.6), layout="constrained")
for k, (name, forest) in enumerate(FORESTS.items()):
    draws = simulate(forest, relevance=0)
    errors = 2 * draws.std(axis=0, ddof=1) / np.sqrt(N_DATA_SETS)
    for ax, mean, error in zip(axes, draws.mean(axis=0), errors, strict=True):
        ax.errorbar(np.arange(5) + (k - 1) / 5, mean, error, fmt="os^"[k], label=name)
for ax, (measure, label) in zip(axes, MEASURES.items(), strict=True):
    ax.axhline(0, color="0.5", linewidth=0.8)
    ax.set_xticks(range(5), [2, 4, 10, 20, 120])
    ax.set(title=measure, xlabel="Distinct values", ylabel=label)
axes[0].legend()
figure.suptitle(f"Pure noise: means of {N_DATA_SETS} data sets, ± 2 standard errors")
plt.show()

# %%
# The binary feature matters
# --------------------------
# Now the chance of class 1 is 0.35 or 0.65, by the binary feature. Impurity importance
# hardly ever ranks that feature first. The other two measures mostly do, with any of
# the three forests.

hits = {
    name: (simulate(forest, relevance=0.15).argmax(axis=2) == 0).mean(axis=0)
    for name, forest in FORESTS.items()
}
print("Share of data sets in which the binary feature ranks first")
print(pd.DataFrame(hits, index=list(MEASURES)).round(2))

# %%
# The bootstrap invents associations
# ----------------------------------
# Loecher's point: a χ² test takes a row that was drawn twice for two observations that
# agree. On noise it then rejects far too often, and the more so the more levels there
# are. A subsample without replacement has no such excess. This matters to trees that
# choose their splits by tests. scikit-learn's do not, and their impurity importance was
# as biased above with either kind of sample.

rng = np.random.default_rng(0)
pvalues = {"Bootstrap": [], "Subsampling": []}
for seed in range(300):
    X, y = make_mixed_cardinality(120, random_state=seed)
    samples = rng.choice(120, 120), rng.choice(120, 76, replace=False)
    for name, rows in zip(pvalues, samples, strict=True):
        tables = [crosstab(X[rows, j], y[rows]).count for j in range(1, 5)]
        pvalues[name].append([chi2_contingency(t, False).pvalue for t in tables])

figure, axes = plt.subplots(1, 2, figsize=(8, 3.4), sharey=True, layout="constrained")
for ax, (name, draws) in zip(axes, pvalues.items(), strict=True):
    ax.boxplot(np.array(draws), tick_labels=[2, 4, 10, 20])
    ax.set(title=name, xlabel="Levels")
    rates = np.mean(np.array(draws) < 0.05, axis=0).round(2)
    print(f"{name}: share of p < 0.05 at 2, 4, 10 and 20 levels: {rates}")
axes[0].set_ylabel("p-value of a χ² test against y")
plt.show()
