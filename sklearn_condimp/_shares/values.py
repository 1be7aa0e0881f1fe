"""Shapley and proportional values of a game, from all subsets or from a sample."""

from itertools import combinations
from math import comb

import numpy as np

from ..linear._subsets import proportional_value, signed_gains_by_size
from .game import (
    CLEAR,
    MAX_EXACT,
    Game,
    best_within,
    bootstrap_weights,
    standard_errors,
)

# Each is a subset and its complement. The error over subsets is then below that over
# a few thousand rows.
_MIN_PAIRS, _PAIRS_PER_FEATURE = 400, 20
# In standard errors: the largest loss that counts as none. A loss is a squared effect,
# so this is a t-value of about 1. More would let chance decide among real causes.
_NOISE = 0.5
# What is left of such a loss. It keeps the weights finite, and rounds away in a share.
_TRACE, _DECIMALS = 1e-10, 8
# Independent chains of orderings, whose spread is the sampling error, and their sweeps.
# Each sweep costs half as many subsets as there are features.
_N_CHAINS, _N_SWEEPS, _N_BURN_IN = 10, 40, 10


def shapley_values(game: Game, rng: np.random.Generator) -> np.ndarray:
    """Return the mean gains over all orderings: (n_features, n_draws)."""
    if len(game.bits) > MAX_EXACT:
        return _sampled_values(game, rng)
    game.expect(game.full + 1)
    explained = best_within(game(np.arange(game.full + 1)))
    return signed_gains_by_size(-explained).mean(axis=1)


def _sampled_values(game: Game, rng: np.random.Generator) -> np.ndarray:
    """Fit the closest additive game under the Shapley kernel (paired KernelSHAP).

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
    """Draw pairs of a subset and its complement.

    Return each pair's smaller mask (n_pairs, n_features), its weight, and the fraction
    of all subsets of its size that were drawn.
    """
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


def proportional_values(game: Game, rng: np.random.Generator) -> np.ndarray:
    """Return PMVD's values (n_features, n_draws), of which none is negative.

    An ordering of the features weighs 1 over the product of the R² that its prefixes
    lack. Near 0 that would amplify noise, so a loss within its noise counts as none.
    """
    resolution = game.resolution()
    kept, values = _screen(game, resolution)
    bits = game.bits[kept]
    if len(bits) <= MAX_EXACT:
        values[kept] = _exact_values(game, bits, resolution)
    else:
        values[kept] = _chain_values(game, bits, rng)
    # Whichever copy comes first gains all that they tell, and each is as likely to.
    return values[game.originals] / np.bincount(game.originals)[game.originals, None]


def _screen(game: Game, resolution: float) -> tuple[np.ndarray, np.ndarray]:
    """Drop copies, and then what is not missed, until the subsets can be listed.

    It returns a mask of those kept, and values for the others: 0, and as replicates
    what dropping them lost, so that their intervals allow for a small share.
    """
    n_features = len(game.bits)
    kept, best = game.originals == np.arange(n_features), game(game.full)
    values = np.zeros((n_features, len(best)))
    if kept.sum() <= MAX_EXACT:
        return kept, values
    game.expect(n_features + sum(range(MAX_EXACT + 2, n_features + 2)))
    alone, current = game(game.bits)[:, 0], best
    while kept.sum() > MAX_EXACT:
        features = np.flatnonzero(kept)
        without = game(game.bits[kept].sum() ^ game.bits[kept])
        # Against the best subset so far, or many small losses would add up unseen.
        lost = best - without
        ratios = lost[:, 0] / (standard_errors(lost) + _TRACE)
        if ratios.min() > CLEAR:
            break
        # Noise goes first. Near-copies stay, as it is open which of them is the proxy.
        ratios[lost[:, 0] <= resolution] = 0
        k = np.lexsort((alone[features], np.maximum(ratios, _NOISE)))[0]
        kept[features[k]] = False
        values[features[k], 1:] = np.maximum(current - without[k], 0)[1:]
        current = without[k]
        best = current if current[0] > best[0] else best
    return kept, values


def _exact_values(game: Game, bits: np.ndarray, resolution: float) -> np.ndarray:
    """Return the values (len(bits), n_draws) from all subsets of these features."""
    subsets = np.zeros(1, dtype=np.int64)
    for bit in bits:
        subsets = np.concatenate([subsets, subsets | bit])
    game.expect(len(subsets))
    explained = game(subsets)
    # Against the best subset: what dropping noise gains must not hide a real loss.
    lost = explained.max(axis=0) - explained
    errors = standard_errors(explained[explained[:, 0].argmax()] - explained)[:, None]
    limits = np.maximum(_NOISE * errors, resolution)
    # The fourth power leaves a loss of twice the noise nearly whole.
    noise = (limits / np.maximum(lost, limits + 1e-300)) ** 4
    floor = max(errors.min(where=errors > 0, initial=1), resolution)
    lost = lost * (1 - noise) + _TRACE * np.maximum(lost, floor)
    # A feature can be ignored, so no set loses more than a subset of it.
    lost = -best_within(-lost, by_draw=True)
    fractions = (proportional_value(lost) / lost[0]).round(_DECIMALS)
    return fractions * lost[0]


def _chain_values(game: Game, bits: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return the mean gains (len(bits), n_draws) over Metropolis chains of orders."""
    n_features, everything = len(bits), bits.sum()
    game.expect(_N_CHAINS * (n_features + 1 + _N_SWEEPS * n_features // 2))
    total = game(everything)
    unique = total - game(everything ^ bits)
    # After the screen every set is missed, so anything lower is noise.
    floor = max(standard_errors(unique).min(), _TRACE)
    orders = _draw_orders(game, bits, np.maximum(unique[:, 0], floor), floor, rng)

    gains, log_weights = [], []
    for sweep in orders:
        explained = game(_prefixes(bits, sweep))
        positions = np.argsort(sweep, axis=1)[:, :, None]
        gains.append(np.take_along_axis(np.diff(explained, axis=1), positions, axis=1))
        log_lost = np.log(np.maximum(total - explained[:, 1:-1], floor)).sum(axis=1)
        log_weights.append(log_lost[:, :1] - log_lost)
    # A replicate weighs the orderings by its own losses, and resamples the chains.
    weights = np.exp(log_weights - np.max(log_weights, axis=(0, 1)))
    weights *= bootstrap_weights(_N_CHAINS, rng)
    means = np.einsum("scjb,scb->jb", gains, weights) / weights.sum(axis=(0, 1))
    return np.maximum(means, 0)


def _prefixes(bits: np.ndarray, orders: np.ndarray) -> np.ndarray:
    """Return, for each ordering, the subsets of its first 0, 1, ... features."""
    return np.pad(np.cumsum(bits[orders], axis=1), [(0, 0), (1, 0)])


def _draw_orders(
    game: Game,
    bits: np.ndarray,
    unique: np.ndarray,
    floor: float,
    rng: np.random.Generator,
) -> list[np.ndarray]:
    """Return the orderings (n_chains, n_features) after each sweep of offered swaps."""
    total = game(bits.sum())[0]

    def lost(subsets: np.ndarray) -> np.ndarray:
        return np.maximum(total - game(subsets)[..., 0], floor)

    # Where features share nothing, this start already has the right law.
    orders = np.argsort(rng.exponential(size=(_N_CHAINS, len(bits))) / unique, axis=1)
    losses, drawn = lost(_prefixes(bits, orders)), []
    for sweep in range(_N_SWEEPS):
        at = np.arange(sweep % 2, len(bits) - 1, 2)
        first, second = orders[:, at], orders[:, at + 1]
        # A swap changes one prefix alone: that which ends between the two.
        offered = lost(_prefixes(bits, orders)[:, at] | bits[second])
        swaps = rng.random(offered.shape) * offered < losses[:, at + 1]
        orders[:, at] = np.where(swaps, second, first)
        orders[:, at + 1] = np.where(swaps, first, second)
        losses[:, at + 1] = np.where(swaps, offered, losses[:, at + 1])
        drawn.append(orders.copy())
    return drawn[_N_BURN_IN:]
