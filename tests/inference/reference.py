"""The test and the standard error as doc/method.rst states them, with dense matrices.

This shares no code with the package. Variables are columns, as in the manual.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats
from scipy.spatial.distance import cdist


def standardize(a):
    a = a - a.mean(axis=0)
    return a / np.sqrt((a**2).mean(axis=0))


def dummies(column):
    return pd.get_dummies(column).to_numpy(float)


def is_category(column):
    return not pd.api.types.is_numeric_dtype(column)


def lines(column):
    if is_category(column):
        return standardize(dummies(column))
    return standardize(column.to_numpy(float))[:, None]


def normal_score(column):
    return standardize(stats.norm.ppf(stats.rankdata(column) / (len(column) + 1)))


def curve(column):
    if is_category(column) or column.nunique() < 3:
        return np.empty((len(column), 0))
    score = normal_score(column)
    if np.corrcoef(score, column)[0, 1] ** 2 < 0.8:
        return np.c_[score**2, score]
    return score[:, None] ** 2


def orthonormal(a):
    """The principal components of `a`, each of length 1."""
    u, sizes, _ = np.linalg.svd(a, full_matrices=False)
    return u[:, sizes > 1e-6 * sizes.max(initial=0)]


def residual_maker(a):
    basis = orthonormal(a)
    return np.eye(len(a)) - basis @ basis.T


def huber(y, to_residuals):
    fit = np.median(y, axis=0)
    for _ in range(5):
        limit = 2 * np.sort(np.abs(y - fit), axis=0)[int(0.9 * len(y))]
        clipped = fit + np.clip(y - fit, -limit, limit)
        fit = clipped - to_residuals @ clipped
    return clipped


@dataclass
class Problem:
    """What step 2 leaves."""

    beyond_lines: np.ndarray
    take_out: np.ndarray  # subtracts means, weighs and filters, and then the above
    n_means: int
    line: np.ndarray
    curve: np.ndarray
    effect: np.ndarray
    m: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    subjects: np.ndarray | None  # dummies
    is_numeric: bool
    is_cross_fitted: bool
    is_serial: bool


class Fit:
    """Steps 3, 4 and 6, for some bases and a penalty."""

    def __init__(self, problem, bases, penalty, is_effect=False):
        self.problem = p = problem
        B = p.take_out @ bases
        ridge = B @ np.linalg.solve(B.T @ B + penalty * np.eye(B.shape[1]), B.T)
        self.M = M = p.beyond_lines - ridge
        m = orthonormal(M @ p.m)
        N = residual_maker(m) @ M
        terms = orthonormal(N @ np.c_[p.line, p.curve])
        self.N = M if is_effect else N
        self.r = residual_maker(terms) @ self.N @ p.y
        k = terms.shape[1] + (0 if is_effect else m.shape[1])
        self.nu = np.trace(M @ M) - p.n_means - k

    def covariances(self, W):
        """Both, each with its degrees of freedom."""
        p, r = self.problem, self.r
        equal = np.kron(W.T @ (p.weights[:, None] * W), r.T @ r / self.nu)
        if not p.is_numeric:
            r = self.N @ p.y
        products = np.array([np.kron(*row) for row in zip(W, r, strict=True)])
        factor, nu, loads = len(W) / self.nu, self.nu, np.sum(W**2, axis=1)
        if p.subjects is not None:
            products, n_subjects = p.subjects.T @ products, p.subjects.shape[1]
            P = p.subjects @ np.linalg.pinv(p.subjects)
            share = np.sum((P @ W) ** 2) / np.sum(W**2)
            own = np.trace(P @ self.M @ self.M) - 1
            factor = share * n_subjects / own + (1 - share) * factor
            nu = min(nu, n_subjects / factor - 1)
            ratio = np.sum((P @ self.r) ** 2) / own / (np.sum(self.r**2) / self.nu)
            equal *= 1 - share + share * max(ratio, 1)
            loads = p.subjects.T @ loads
        few = max(loads.sum() ** 2 / np.sum(loads**2) - 1, 1) if p.is_numeric else nu
        if p.is_serial:
            lags = range(1, len(W) // 4 + 1)
            a, b = (
                [np.sum(v[k:] * v[:-k]) / np.sum(v**2) for k in lags]
                for v in (W, self.r)
            )
            memory = max(1, 1 + 2 * np.dot(a, b))
            equal, factor = memory * equal, memory * factor
        return (equal, nu), (factor * products.T @ products, min(nu, few))

    def f_test(self, directions, T=None):
        """With the allowance, if the family's terms `T` are given."""
        W, y = orthonormal(directions), self.problem.y
        S = W.T @ y
        if T is not None:
            D = -W.T @ residual_maker(T) @ y
            S = S * np.clip(1 - 0.1 * np.sum(S * D) / np.sum(S**2), 0, 1)
        V, nu = max(self.covariances(W), key=lambda pair: np.trace(pair[0]))
        df = np.trace(V) ** 2 / np.trace(V @ V)
        return stats.f.sf(np.sum(S**2) / np.trace(V), df, nu)

    def twice(self, T):
        once = orthonormal(self.N @ T)
        _, sizes, axes = np.linalg.svd(self.M @ once, full_matrices=False)
        kept = once @ axes[sizes**2 > 0.1].T
        return self.M @ kept @ kept.T @ self.N @ T

    def family(self, T):
        return self.f_test(self.twice(T), T)

    def movement(self, T):
        bent = self.twice(T)
        return self.f_test(T - bent @ np.linalg.pinv(T.T @ bent))

    def effect(self):
        p = self.problem
        W = self.M @ self.M @ p.effect
        entries = np.eye(W.shape[1]).ravel()  # of W'y, those that its trace adds up
        variance, nu = max((entries @ V @ entries, nu) for V, nu in self.covariances(W))
        fall = -np.sum(W * (residual_maker(p.effect) @ p.y))
        score = np.sum(W * p.y) - 0.1 * max(fall, 0)
        return stats.t.sf(score / np.sqrt(variance * (1 + p.is_cross_fitted)), nu)


def steps_3_to_7(p, bases):
    families = [T for T in (p.line, p.curve) if T.size]
    probe = Fit(p, bases, 3)
    H = stats.chi2.isf(min(probe.movement(T) for T in families), 1)
    penalty = max(20 / max(H, 1), 0.1)
    fit = Fit(p, bases, penalty)
    shares = [0.65, 0.25] if p.curve.size else [0.9]
    pvalues = [fit.family(T) / share for T, share in zip(families, shares, strict=True)]
    if p.effect.any():
        pvalues.append(Fit(p, bases, penalty, is_effect=True).effect() / 0.1)
    return min(*pvalues, 1)


def grow(columns, target, rows, depth, gains):
    """The leaves of a least squares tree, as masks. Its gains are added to `gains`."""
    best, n = (0, None, None), rows.sum()
    for j, column in enumerate(columns.T if depth else []):
        lefts = rows & (column <= np.unique(column[rows])[:, None])
        lefts = lefts[(lefts.sum(axis=1) >= 5) & (lefts.sum(axis=1) <= n - 5)]
        k = lefts.sum(axis=1)
        steps = lefts @ target / k - (rows & ~lefts) @ target / (n - k)
        for at, gain in enumerate((steps**2 * k * (n - k) / n).tolist()):
            if gain > 1.0001 * best[0]:
                best = gain, j, lefts[at]
    gain, j, left = best
    if j is None:
        return [rows]
    gains[j] += gain
    return [
        leaf
        for side in (left, rows & ~left)
        for leaf in grow(columns, target, side, depth - 1, gains)
    ]


def boost(columns, targets):
    """The indicators of all leaves, and each column's share of the gain."""
    targets, leaves, gains = targets.copy(), [], np.zeros(columns.shape[1])
    for tree in range(30):
        target = targets[:, tree % targets.shape[1]]
        for leaf in grow(columns, target, np.ones(len(target), bool), 3, gains):
            target[leaf] -= 0.3 * target[leaf].mean()
            leaves.append(leaf)
    return np.transpose(leaves), gains / gains.sum()


def flexible_bases(p, leading):
    """For at most 256 rows, where each value is a bin."""
    scores = np.column_stack([normal_score(column) for column in leading])
    leaves, shares = boost(scores, p.line)
    points = scores * np.sqrt(shares)
    n, n_columns = points.shape
    order = np.argsort(points @ np.sqrt(np.arange(1, n_columns + 1) + 1))
    n_centres = min(128, n)
    centres = order[((np.arange(n_centres) + 0.5) * n / n_centres).astype(int)]
    d2 = cdist(points, points[centres], "sqeuclidean")
    K = np.exp(-d2) + 0.3 * np.exp(-4 * d2)
    values, vectors = np.linalg.eigh(K[centres] + 0.001 * np.eye(n_centres))
    return np.c_[scores, leaves / np.sqrt(20), K @ vectors / np.sqrt(values)]


def lags(n, k):
    """Takes a variable to its mean over the last `k` rows."""
    earlier = np.maximum(np.arange(n)[:, None] - np.arange(1, k + 1), 0)
    return np.eye(n)[earlier].mean(axis=1)


def serial_filter(p, predictions):
    """None unless both the line and y depend on their past."""
    n = len(p.y)
    y = residual_maker(np.c_[p.curve, p.m, p.take_out @ predictions]) @ p.y
    means, fits = np.array([lags(n, k) for k in (1, 4, 16)]), []

    def on_the_past(own):
        earlier = (means @ own).T[1:]
        slopes, (left,), *_ = np.linalg.lstsq(earlier, own[1:], rcond=None)
        return 1 - left / np.sum(own[1:] ** 2), slopes

    for own, other in (y, p.line), (p.line, y):
        each = map(on_the_past, (residual_maker(other) @ own).T)
        r2, slopes = max(each, key=lambda fit: fit[0])
        if stats.f.sf(r2 / (1 - r2) * (n - 4) / 3, 3, n - 4) > 0.01 / own.shape[1]:
            return None
        fits.append((r2, slopes))
    slopes = min(fits, key=lambda fit: fit[0])[1]
    return np.eye(n) - np.tensordot(slopes, means, 1)


class Result(NamedTuple):
    pvalue: float
    is_flexible: bool
    is_serial: bool


def independence_test(
    x,
    others,
    y,
    *,
    predictions,
    effect,
    m,
    leading,
    is_cross_fitted,
    sample_weight=None,
    strata=None,
    groups=None,
):
    """For a table so narrow that all `others` are in L. `y` is a frame."""
    n = len(x)
    is_numeric = not is_category(y.iloc[:, 0])
    weights = np.ones(n)
    if sample_weight is not None:
        first = y.iloc[:, 0]
        alike = (stats.rankdata(first, "min") - 1) // 20 if is_numeric else first
        weights = sample_weight / pd.Series(sample_weight).groupby(alike).transform(
            "mean"
        )
        weights = weights.to_numpy()
    root = np.sqrt(weights)[:, None]
    fixed = root * (np.ones((n, 1)) if strata is None else dummies(strata))
    centre = residual_maker(fixed) * root.T
    L = np.hstack([np.c_[lines(own), curve(own)[:, 1:]] for _, own in others.items()])
    if is_numeric:
        y = huber(y.to_numpy(float), residual_maker(centre @ L) @ centre / root)
    else:
        y = dummies(y.iloc[:, 0])
    y, effect = y / y.std(axis=0), effect / y.std(axis=0)

    def step_2(transform, effect):
        beyond_lines = residual_maker(transform @ L)
        take_out = beyond_lines @ transform
        whiten = np.linalg.pinv(take_out @ y, 1e-6) @ orthonormal(take_out @ y)
        return Problem(
            beyond_lines,
            take_out,
            n_means=fixed.shape[1],
            line=orthonormal(take_out @ lines(x)),
            curve=orthonormal(take_out @ curve(x)),
            effect=take_out @ effect @ whiten,
            m=take_out @ m,
            y=take_out @ y @ whiten,
            weights=weights,
            subjects=None if groups is None else dummies(groups),
            is_numeric=is_numeric,
            is_cross_fitted=is_cross_fitted,
            is_serial=transform is not centre,
        )

    p, transform = step_2(centre, effect), centre
    for _ in range(3 if groups is None else 0):
        if (further := serial_filter(p, predictions)) is not None:
            transform = root * (further @ (transform / root))
            p = step_2(transform, 0 * effect)
    pvalue = steps_3_to_7(p, predictions)
    is_flexible = pvalue < 0.15
    if is_flexible:
        pvalue = steps_3_to_7(p, np.c_[predictions, flexible_bases(p, leading)])
    return Result(pvalue, is_flexible, transform is not centre)


def standard_error(rises, donors, weights, groups, is_per_tree):
    """From the `rises` in loss (n_exchanges, n), when rows receive from `donors`."""
    n_exchanges, n = rises.shape
    weights = weights / weights.sum()
    changes = rises * weights / n_exchanges
    c = np.eye(n)[donors] * changes.sum(axis=0)[:, None]
    influences = (c + c.T).sum(axis=1) - c.sum() * (weights + 1 / n)
    if groups is not None:
        influences = dummies(groups).T @ influences
    total = len(influences) / (len(influences) - 1) * np.sum(influences**2)
    if not is_per_tree:
        changes -= changes.sum(axis=1, keepdims=True) * weights
    return np.sqrt(max(total - np.sum(changes**2), total / 2))
