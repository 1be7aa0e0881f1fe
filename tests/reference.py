"""The definitions, written slowly and literally, for the kernels to be held to."""

import numpy as np
from scipy.stats import chi2_contingency


def leaf(nodes, row):
    node = 0
    while nodes.children_left[node] != -1:
        x = float(np.float32(row[nodes.feature[node]]))
        left = (
            nodes.missing_go_to_left[node]
            if np.isnan(x)
            else x <= nodes.threshold[node]
        )
        node = nodes.children_left[node] if left else nodes.children_right[node]
    return node


def row_loss(name, predicted, target):
    """`target` is one-hot for classes."""
    if name == "SQUARED":
        return np.mean((predicted - target) ** 2)
    if name == "ABSOLUTE":
        return np.mean(np.abs(predicted - target))
    if name == "LOG":
        tiny = np.finfo(float).eps
        return -np.log(np.clip(predicted[target.argmax()], tiny, 1 - tiny))
    return float(predicted.argmax() != target.argmax())


def exchange_effects(nodes, X, targets, rows, columns, donors, loss, fitted):
    """Per row: the change in loss and prediction when `columns` are its donor's.

    For a column in the dict `fitted`, only its residual is the donor's.
    """
    values = nodes.value.reshape(nodes.node_count, -1)
    losses, shifts = np.zeros(len(X)), np.zeros(targets.shape)
    for i in rows:
        changed = X[i].copy()
        changed[columns] = X[donors[i], columns]
        for j in set(columns) & set(fitted):
            changed[j] += fitted[j][i] - fitted[j][donors[i]]
        before, after = values[leaf(nodes, X[i])], values[leaf(nodes, changed)]
        losses[i] = row_loss(loss, after, targets[i]) - row_loss(
            loss, before, targets[i]
        )
        shifts[i] = after - before
    return losses, shifts


def bins(nodes, X, columns):
    """Per row: its side of every cutpoint of `columns`, or that it is NaN."""
    splits = [n for n in range(nodes.node_count) if nodes.feature[n] in columns]
    labels = []
    for row in X:
        values = [float(row[nodes.feature[n]]) for n in splits]
        sides = zip(values, nodes.threshold[splits], strict=True)
        labels.append(tuple("nan" if np.isnan(x) else str(x <= t) for x, t in sides))
    return labels


def partition(labels):
    return {frozenset(i for i, b in enumerate(labels) if a == b) for a in set(labels)}


def pearson(first, second):
    """Pearson's statistic and its degrees of freedom, from the dense table."""
    pairs = list(zip(first, second, strict=True))
    table = [[pairs.count((a, b)) for b in set(second)] for a in set(first)]
    test = chi2_contingency(table, correction=False)
    return test.statistic, test.dof
