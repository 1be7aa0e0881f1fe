"""
Effects beside partial dependence
=================================

y rises by 1 for each unit of a cause. A proxy correlates 0.9 with that cause, and does
nothing itself. The forest splits on both, so its partial dependence shares the slope
between them. The effects give it all to the cause.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestRegressor
from sklearn.inspection import partial_dependence

from sklearn_condimp import conditional_permutation_importance

rng = np.random.default_rng(0)
values = rng.multivariate_normal([0, 0], [[1, 0.9], [0.9, 1]], 2000)
X = pd.DataFrame(values, columns=["cause", "proxy"])
y = X["cause"].to_numpy() + 0.5 * rng.normal(size=2000)
forest = RandomForestRegressor(max_features=1, min_samples_leaf=5, random_state=0)
result = conditional_permutation_importance(forest.fit(X, y), X, y, random_state=0)
print(result.effects.to_frame()[["feature", "estimate", "ci_low", "ci_high"]].round(2))

# %%
_, axes = plt.subplots(1, 2, figsize=(7, 3), layout="constrained")
result.effects.plot(features=["cause", "proxy"], ax=axes, label="effect")
for ax, name, slope in zip(axes, X, [1, 0], strict=True):
    found = partial_dependence(forest, X, [name], percentiles=(0.01, 0.99))
    (grid,), (average,) = found["grid_values"], found["average"]
    ax.plot(grid, average - average.mean(), color="C1", label="partial dependence")
    ax.plot(grid, slope * grid, "k:", label="truth")
axes[1].legend()
plt.show()
