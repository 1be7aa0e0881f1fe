"""
Correlated features that matter together
========================================

Thirty measurements of cell nuclei tell malignant from benign tumours in the Wisconsin
breast cancer data (Wolberg, Street and Mangasarian). Radius, perimeter and area say
nearly the same, and each comes as a mean, a standard error and a worst value.

One at a time, nearly all of them score about 0, since the others can stand in.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import load_breast_cancer
from sklearn.ensemble import RandomForestClassifier

from sklearn_condimp import (
    ConditionalPermutationImportance,
    cluster_importance,
    conditional_permutation_importance,
)

X, y = load_breast_cancer(return_X_y=True, as_frame=True)
forest = RandomForestClassifier(random_state=0).fit(X, y)
conditional_permutation_importance(forest, X, y, random_state=0).plot(top_k=12)

# %%
# Clusters of them do matter. Each coloured row is as far as these 569 rows can narrow
# it down: at least one of its features is needed, given all those outside it.

result = cluster_importance(forest, X, y, random_state=0)
print(*result.clusters, sep="\n")
result.plot()

# %%
# To predict, a few features are enough. Selection drops the weakest in rounds, and
# stops before the model gets clearly worse. It need not keep one of every cluster.

selector = ConditionalPermutationImportance(
    forest, n_features_to_select="auto", random_state=0
).fit(X, y)
print(selector.get_feature_names_out())
selector.selection_path_.plot()
plt.show()
