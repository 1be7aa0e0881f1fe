"""Shapley values, from all subsets or from a sample of them."""

from itertools import combinations
from math import comb

import numpy as np

from ..linear._subsets import signed_gains_by_size
from .game import MAX_EXACT, Game, best_within, bootstrap_weights

# Each is a subset and its complement. The error over subsets is then below that over
# a few thousand rows.
_MIN_PAIRS, _PAIRS_PER_FEATURE = 400, 20


def shapley_values(game: Game, rng: np.random.Generator) -> np.ndarray:
    """(n_features, n_draws), in proportion to the shares."""
    if len(game.bits) > MAX_EXACT:
        return _sampled_values(game, rng)
    game.expect(game.full + 1)
    explained = best_within(game(np.arange(game.full + 1)))
    return signed_gains_by_size(-explained).mean(axis=1)


def _sampled_values(game: Game, rng: np.random.Generator) -> np.ndarray:
    """The additive game that is closest under the Shapley kernel (paired KernelSHAP).

    Pairing subsets with their complements cancels all interactions of two features.
    """
    n_features = len(game.bits)
    masks, weights, sampled_share = _draw_pairs(n_features, rng)
    subsets = masks @ game.bits
    game.expect(2 * len(subsets) + 1)
    total = game(game.full)
    # Centred, the regression is for the departures from equal shares, which sum to 0.
    sizes = masks.mean(axis=1, keepdims=True)
    design = masks - sizes
    halves = (game(subsets) - game(game.full ^ subsets)) / 2 - (sizes - 0.5) * total
    # Each replicate resamples the pairs too, the less the more of a size were drawn.
    spread = np.sqrt(1 - sampled_share)[:, None]
    resampled = weights[:, None] * (
        1 + spread * (bootstrap_weights(len(masks), rng) - 1)
    )
    departures = [
        np.linalg.solve((design.T * each) @ design + 1, (each * half) @ design)
        for each, half in zip(resampled.T, halves.T, strict=True)
    ]
    values = total / n_features + np.transpose(departures)
    # A feature that only harms could be ignored, as it is where subsets are listed.
    # Its replicates move with it: cut off at 0, they would rule out a small share.
    return values - np.minimum(values[:, :1], 0)


def _draw_pairs(
    n_features: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each pair's smaller mask, its weight, and the share drawn of its size."""
    sizes = np.arange(1, n_features // 2 + 1)
    is_half = 2 * sizes == n_features  # there, the complements are of the same size
    kernel = 1 / (sizes * (n_features - sizes) * (1 + is_half))
    budget = max(_MIN_PAIRS, _PAIRS_PER_FEATURE * n_features)
    masks, weights, shares = [], [], []
    for k, size in enumerate(sizes.tolist()):
        # Of two halves, the one without the last feature stands for the pair.
        n_free = n_features - int(is_half[k])
        n_possible = comb(n_free, size)
        n_drawn = min(n_possible, round(budget * kernel[k] / kernel[k:].sum()))
        budget -= n_drawn
        drawn = set(combinations(range(n_free), size) if n_drawn == n_possible else ())
        while len(drawn) < n_drawn:
            drawn.add(tuple(sorted(rng.permutation(n_free)[:size].tolist())))
        masks += [np.isin(range(n_features), subset) for subset in sorted(drawn)]
        weights += [kernel[k] / n_drawn] * n_drawn
        shares += [n_drawn / n_possible] * n_drawn
    return np.array(masks), np.array(weights), np.array(shares)
