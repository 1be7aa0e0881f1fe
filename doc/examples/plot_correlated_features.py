"""
Every measure on correlated features
====================================

Strobl's comparison, on a linear target with 12 features. The first six are pairwise
correlated 0.9 and the others are independent. Each half has the coefficients 10, 10, 7,
7, 0 and 0. So ``x4`` and ``x5`` are proxies: they go with the target, but do not drive
it.
"""

import warnings

import matplotlib.pyplot as plt
import pandas as pd
from sklearn.ensemble import RandomForestRegressor

from sklearn_condimp import (
    ImportanceDisplay,
    conditional_permutation_importance,
    oob_impurity_importance,
)
from sklearn_condimp.datasets import make_correlated_regression
from sklearn_condimp.linear import relative_importance

X, y, coef = make_correlated_regression(500, coef=True, as_frame=True, random_state=0)
X.columns = [
    f"x{j}: {'correlated' if j < 6 else 'independent'}, β = {beta:g}"
    for j, beta in enumerate(coef)
]


def proxy_ratio(importances):
    """The proxies' mean score over that of the correlated features that y uses."""
    return importances[4:6].mean() / importances[:4].mean()


# %%
# Linear measures
# ---------------
# LMG and the R² of a feature alone give the proxies nearly as much as the features that
# they mimic. So does a strongly penalized elastic net that is close to a ridge: it
# pulls the correlated coefficients together. The other measures give the proxies about
# 0.

options = {
    "LMG": {"method": "lmg"},
    "First": {"method": "first"},
    "Elastic net, strong": {"method": "elastic_net", "alpha": 1, "l1_ratio": 0.01},
    "Elastic net, tuned": {"method": "elastic_net", "random_state": 0},
    "PMVD": {"method": "pmvd"},
    "Last": {"method": "last"},
    "Standardized beta": {"method": "standardized_beta"},
    "Partial correlation": {"method": "partial_correlation"},
}
linear = {name: relative_importance(X, y, **given) for name, given in options.items()}
for name, result in linear.items():
    print(f"{name:<20} proxy ratio {proxy_ratio(result.importances_mean):z5.2f}")
ImportanceDisplay.from_results(linear)
plt.show()

# %%
# Forest measures
# ---------------
# The published rules, ``"party"`` and ``"permimp"``, need shallow trees, so these
# leaves hold at least 20 rows. Impurity and unconditional importance rank the proxies
# above the independent features that y does use. The published rules shrink the whole
# correlated block, yet leave the proxies a large share of it. The default,
# ``"matched"``, puts them near 0.

RULES = {
    "Unconditional": "none",
    "Conditional, party": "party",
    "Conditional, permimp": "permimp",
    "Conditional, matched": "matched",
}


def forest_measures(X, y, **parameters):
    forest = RandomForestRegressor(**parameters, random_state=0).fit(X, y)
    return {
        "Impurity": forest.feature_importances_,
        "Out-of-bag impurity": oob_impurity_importance(forest, X, y),
    } | {
        name: conditional_permutation_importance(
            forest, X, y, conditioning=rule, random_state=0
        )
        for name, rule in RULES.items()
    }


def scores(result):
    return getattr(result, "importances_mean", result)


ImportanceDisplay.from_results(
    forest_measures(X, y, n_estimators=200, min_samples_leaf=20, max_features=3)
)
plt.show()

# %%
# The number of candidates per split
# ----------------------------------
# With one candidate, a tree cannot choose, and unconditional importance cannot tell a
# proxy from a cause. More candidates help, and help the published rules too. But on
# these shallow trees, those rules leave the proxies about the same share as no
# conditioning does. The matched rule leaves them the least at every setting.

records = []
for seed in range(5):
    data = make_correlated_regression(500, random_state=seed)
    for max_features in (1, 3, 6, 12):
        results = forest_measures(
            *data, n_estimators=40, min_samples_leaf=20, max_features=max_features
        )
        records += [
            {"max_features": max_features, "measure": name, "score": scores(result)}
            for name, result in results.items()
        ]
ratios = (
    pd.DataFrame(records)
    .groupby(["max_features", "measure"])["score"]
    .apply(lambda draws: proxy_ratio(draws.sum()))
    .unstack()[list(results)]
)
print(ratios.T.round(2))

_, ax = plt.subplots(figsize=(7, 4), layout="constrained")
ratios.plot(ax=ax, style=["v:", "^:", "s-", "x--", "+--", "o-"], xticks=ratios.index)
ax.legend()
ax.axhline(0, color="0.5", linewidth=0.8)
ax.set(
    title="Credit to the proxies, over 5 data sets",
    ylabel="Mean of x4 and x5 ÷ mean of x0 to x3",
)
plt.show()

# %%
# Fully grown trees
# -----------------
# scikit-learn's default trees have so many cutpoints that the published grids leave
# most rows alone in their cell. The correlated features that y uses then score about 0,
# with a warning that is silenced here. The matched rule keeps them apart from the
# proxies.

with warnings.catch_warnings():
    warnings.filterwarnings("ignore", "The grid is too fine")
    results = forest_measures(X, y, n_estimators=100, max_features=3)
for name in RULES:
    used, proxies = scores(results[name])[:4].mean(), scores(results[name])[4:6].mean()
    print(f"{name:<21} x0 to x3: {used:z6.1f}   proxies: {proxies:z6.1f}")
