"""Choosing features from a log's states. It never looks at a reward."""

import warnings
from dataclasses import replace
from itertools import combinations, product
from typing import Any

import numpy as np
from scipy.cluster.vq import kmeans2
from scipy.spatial.distance import cdist

from natac.episodes import Log, States
from natac.errors import NatacError, warn
from natac.offline.features import MAX_DENSE_FEATURES, OneHot, Radial, distinct_states

MAX_STATE_ACTIONS = 5_000_000
MAX_DENSE_NUMBERS = 20_000_000
"""Of features² × actions, which is what one fold's sums take."""
FEW_STATES = 5000
ROWS_PER_WEIGHT = 20
MAX_BUDGET = 160
BUMP_WIDTH = 1.5
"""In gaps between centres. Wide bumps gave the best policies."""


def choose_features(log: Log, sample: States, rng: np.random.Generator) -> OneHot | Radial:
    is_state_id = not sample.quantities.shape[1] and sample.categories.shape[1] <= 1
    few = min(FEW_STATES, max(16, log.rows // (5 * log.actions)))
    limit = MAX_STATE_ACTIONS // log.actions if is_state_id else few
    if len(distinct_states(sample).quantities) <= limit and (table := _one_hot(log, limit)):
        return table
    if is_state_id:
        raise NatacError(
            f"The log has over {limit:,} states for its {log.actions} actions, past the limit of "
            f"{MAX_STATE_ACTIONS:,} pairs: describe each state by its columns, not by an id."
        )
    return radial_features(log, sample, rng)


def check_dense_size(size: int, actions: int) -> None:
    limit = _dense_limit(actions)
    if size > limit:
        raise NatacError(
            f"The state needs {size} features, and {actions} actions allow {limit}: "
            "name fewer columns in --state, or merge actions."
        )


def _dense_limit(actions: int) -> int:
    return min(MAX_DENSE_FEATURES, int((MAX_DENSE_NUMBERS / actions) ** 0.5))


def _one_hot(log: Log, limit: int) -> OneHot | None:
    found: list[States] = []
    for shard in log.shards:
        parts = [*found, distinct_states(shard.states)]
        found = [distinct_states(States(*map(np.concatenate, zip(*parts, strict=True))))]
        if len(found[0].quantities) > limit:
            return None
    return OneHot(*found[0])


def radial_features(log: Log, sample: States, rng: np.random.Generator) -> Radial:
    """Each column alone, then bumps, then crosses with the categories while the budget lasts."""
    budget = min(log.rows // (ROWS_PER_WEIGHT * log.actions), MAX_BUDGET)
    budget = min(budget, int((200_000 / log.actions) ** 0.5))
    basis = _scaling(log, sample)
    columns = len(basis.mean)
    varying = np.flatnonzero(basis.high > basis.low)
    missing = np.flatnonzero(basis.may_be_missing)
    required = 1 + len(varying) + len(missing)
    check_dense_size(required, log.actions)
    levels = _common_levels(sample.categories, _dense_limit(log.actions) - required)

    room = _dense_limit(log.actions) - required - len(levels)
    # Leave room to cross the bumps with the categories, unless that would leave too few.
    wanted = budget // (1 + len(levels)) - required
    wanted = wanted if wanted >= 8 else min(budget - required - len(levels), 32)
    wanted = min(max(wanted, 6), 16 * 4 ** (min(len(varying), 4) - 1), room)
    centres, gap = _place_bumps(basis.scaled(sample), wanted, rng)
    widths = np.full(len(centres), BUMP_WIDTH * gap)

    flags = 1 + np.arange(len(levels))
    first_missing = 1 + len(levels)
    linear = first_missing + columns + varying
    bumps = first_missing + 2 * columns + np.arange(len(centres))
    singles: list[Any] = [[0], [*flags, *(first_missing + missing)], linear, bumps]
    blocks: list[list[Any]] = [[(0, atom) for atom in atoms] for atoms in singles]
    level_pairs = [
        (a, b) for a, b in combinations(flags, 2) if levels[a - 1, 0] != levels[b - 1, 0]
    ]
    for cross in (list(product(flags, linear)), level_pairs, list(product(flags, bumps))):
        if sum(map(len, blocks)) + len(cross) <= budget:
            blocks.append(cross)

    blocks = [block for block in blocks if block]
    pairs = np.concatenate(blocks).astype(int)
    basis = replace(basis, levels=levels, centres=centres, widths=widths, pairs=pairs)
    squares = (replace(basis, gains=np.ones(len(pairs)))(sample.take(slice(5000))) ** 2).mean(0)
    # Every block gets an equal part of a mean squared norm of 1.
    sizes = [len(block) for block in blocks]
    norms = np.add.reduceat(squares, np.cumsum(sizes) - sizes)
    return replace(basis, gains=np.repeat((len(blocks) * np.maximum(norms, 0.01)) ** -0.5, sizes))


def _scaling(log: Log, sample: States) -> Radial:
    values = sample.quantities
    missing, level_counts = (
        np.zeros(values.shape[1], bool),
        np.zeros(sample.categories.shape[1], int),
    )
    for shard in log.shards:
        missing |= np.isnan(shard.quantities).any(axis=0)
        level_counts = np.maximum(level_counts, shard.categories.max(axis=0) + 1)
    values = np.where(np.isnan(values).all(axis=0), 0, values)
    mean, spread = np.nanmean(values, axis=0), np.nanstd(values, axis=0)
    # Twice, so that one wild value neither sets the scale nor gets a huge feature.
    for _ in range(2):
        values = np.clip(values, mean - 6 * spread, mean + 6 * spread)
        mean, spread = np.nanmean(values, axis=0), np.nanstd(values, axis=0)
    low, high, unset = np.nanmin(values, axis=0), np.nanmax(values, axis=0), np.zeros(0)
    spread = np.where(high > low, spread, 1)
    return Radial(low, high, mean, spread, missing, level_counts, *[unset] * 5)


def _common_levels(categories: np.ndarray, room: int) -> np.ndarray:
    found = [
        (count, column, code)
        for column in range(categories.shape[1])
        for code, count in enumerate(np.bincount(categories[:, column]))
        if 0 < count < len(categories)
    ]
    room = min(room, MAX_DENSE_FEATURES // 2)
    if len(found) > room:
        warn(f"Only the {room} most common of {len(found):,} category values get features.")
    kept = sorted(found, key=lambda level: -level[0])[:room]
    return np.array([level[1:] for level in kept], int).reshape(-1, 2)


def _place_bumps(
    scaled: np.ndarray, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, float]:
    """Centres by k-means, and the usual gap between neighbours."""
    points = scaled[:5000]
    # In the sample's order, so that the order of the log's columns makes no difference.
    distinct = points[np.sort(np.unique(points, axis=0, return_index=True)[1])]
    count = min(count, len(distinct) // 2)
    if count < 3:
        return scaled[:0], 1.0
    with warnings.catch_warnings(action="ignore"):  # An emptied cluster keeps its centre.
        centres = np.unique(kmeans2(points, rng.choice(distinct, count, replace=False))[0], axis=0)
    gaps = np.sort(cdist(centres, centres), axis=1)[:, 1:3].mean(axis=1)
    return centres, float(np.median(gaps))
