"""Proportional values: PMVD's, where v(S) is known only up to noise.

An ordering of the features weighs 1 over the product of the R² that its beginnings
lack. Near 0 that would amplify noise, so a loss within its noise counts as none.
"""

import numpy as np

from ..linear._pmvd import proportional_value
from .game import MAX_EXACT, Game, best_within, bootstrap_weights

# In standard errors: the largest loss that counts as none. A loss is a squared effect,
# so this is a t-value of about 1. More would let chance decide among real causes.
_NOISE = 0.5
# The largest that the screen gives up, to spare the other features a sampling error.
_NEGLIGIBLE = 2.0
# What is left of such a loss. It keeps the weights finite, and rounds away in a share.
_TRACE, _DECIMALS = 1e-10, 8
# Independent chains of orderings, whose spread is the sampling error, and their sweeps.
# Each sweep costs half as many subsets as there are features.
_N_CHAINS, _N_SWEEPS, _N_BURN_IN = 10, 40, 10


def proportional_values(game: Game, rng: np.random.Generator) -> np.ndarray:
    """(n_features, n_draws), in proportion to the shares. None is negative."""
    resolution = game.resolution()
    kept, values = _screen(game, resolution)
    bits = game.bits[kept]
    if len(bits) <= MAX_EXACT:
        values[kept] = _exact_values(game, bits, resolution)
    else:
        values[kept] = _chain_values(game, bits, rng)
    # Whichever copy comes first gains all that they tell, and each is as likely to.
    return values[game.originals] / np.bincount(game.originals)[game.originals, None]


def _standard_errors(draws: np.ndarray) -> np.ndarray:
    return draws[..., 1:].std(axis=-1)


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
        ratios = lost[:, 0] / (_standard_errors(lost) + _TRACE)
        if ratios.min() > _NEGLIGIBLE:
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
    subsets = np.zeros(1, dtype=np.int64)
    for bit in bits:
        subsets = np.concatenate([subsets, subsets | bit])
    game.expect(len(subsets))
    explained = game(subsets)
    # Against the best subset: what dropping noise gains must not hide a real loss.
    lost = explained.max(axis=0) - explained
    errors = _standard_errors(explained[explained[:, 0].argmax()] - explained)[:, None]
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
    """The mean gains over orderings that Metropolis chains draw by their weight."""
    n_features, everything = len(bits), bits.sum()
    game.expect(_N_CHAINS * (n_features + 1 + _N_SWEEPS * n_features // 2))
    total = game(everything)
    unique = total - game(everything ^ bits)
    # After the screen every set is missed, so anything lower is noise.
    floor = max(_standard_errors(unique).min(), _TRACE)
    orders = _draw_orders(game, bits, np.maximum(unique[:, 0], floor), floor, rng)

    gains, log_weights = [], []
    for sweep in orders:
        explained = game(_beginnings(bits, sweep))
        positions = np.argsort(sweep, axis=1)[:, :, None]
        gains.append(np.take_along_axis(np.diff(explained, axis=1), positions, axis=1))
        log_lost = np.log(np.maximum(total - explained[:, 1:-1], floor)).sum(axis=1)
        log_weights.append(log_lost[:, :1] - log_lost)
    # A replicate weighs the orderings by its own losses, and resamples the chains.
    weights = np.exp(log_weights - np.max(log_weights, axis=(0, 1)))
    weights *= bootstrap_weights(_N_CHAINS, rng)
    means = np.einsum("scjb,scb->jb", gains, weights) / weights.sum(axis=(0, 1))
    return np.maximum(means, 0)


def _beginnings(bits: np.ndarray, orders: np.ndarray) -> np.ndarray:
    """For each ordering, the subsets of its first 0, 1, ... features."""
    return np.pad(np.cumsum(bits[orders], axis=1), [(0, 0), (1, 0)])


def _draw_orders(
    game: Game,
    bits: np.ndarray,
    unique: np.ndarray,
    floor: float,
    rng: np.random.Generator,
) -> list[np.ndarray]:
    """The chains' orderings after each sweep, which offers to swap neighbours."""
    total = game(bits.sum())[0]

    def lost(subsets: np.ndarray) -> np.ndarray:
        return np.maximum(total - game(subsets)[..., 0], floor)

    # Where features share nothing, this start already has the right law.
    orders = np.argsort(rng.exponential(size=(_N_CHAINS, len(bits))) / unique, axis=1)
    losses, drawn = lost(_beginnings(bits, orders)), []
    for sweep in range(_N_SWEEPS):
        at = np.arange(sweep % 2, len(bits) - 1, 2)
        first, second = orders[:, at], orders[:, at + 1]
        # A swap changes one beginning alone: that which ends between the two.
        offered = lost(_beginnings(bits, orders)[:, at] | bits[second])
        swaps = rng.random(offered.shape) * offered < losses[:, at + 1]
        orders[:, at] = np.where(swaps, second, first)
        orders[:, at + 1] = np.where(swaps, first, second)
        losses[:, at + 1] = np.where(swaps, offered, losses[:, at + 1])
        drawn.append(orders.copy())
    return drawn[_N_BURN_IN:]
