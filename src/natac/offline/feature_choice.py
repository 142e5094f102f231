"""The features that come from a log's states alone, so that all folds can share them."""

import math
import warnings
from dataclasses import replace
from itertools import combinations, product
from typing import Literal

import numpy as np
from scipy.cluster.vq import kmeans2
from scipy.spatial.distance import cdist

from natac.episodes import Log, States
from natac.errors import NatacError, warn
from natac.models.design import content_keys
from natac.policies.tables.features import OneHot, Radial
from natac.policies.tables.features.base import MAX_DENSE_FEATURES
from natac.policies.tables.features.one_hot import distinct_states

MAX_STATE_ACTIONS = 5_000_000
MAX_DENSE_NUMBERS = 20_000_000
"""Of features² × actions, which is what one fold's sums take."""
FEW_STATES = 5000
ROWS_PER_PAIR = 5
AMPLE_ROWS_PER_PAIR = 100
LEAST_FILL = 0.02
"""Of all combinations of the columns' values. Below it, new rows are likely to be new states."""
MOST_FLAGS = MAX_DENSE_FEATURES // 2
ROWS_PER_WEIGHT = 20
DISTINCT_AMOUNTS = 6
"""Neighbouring amounts share their weights, so all count as this many actions."""
MAX_BUDGET = 160
BUDGET_NUMBERS = 200_000
"""Of features² × actions again: crosses and bumps stop here, to keep a fit quick."""
FEWEST_BUMPS, FEWEST_CROSSED_BUMPS, MOST_UNCROSSED_BUMPS = 6, 8, 32
PLACING_ROWS = 5000
BUMP_WIDTH = 1.5
"""In gaps between centres. Wide bumps gave the best policies."""


def one_hot_features(log: Log, sample: States) -> OneHot | None:
    """If the state is an id, or takes few values."""
    is_state_id = not sample.quantities.shape[1] and sample.categories.shape[1] <= 1
    few = min(FEW_STATES, max(16, log.rows // (ROWS_PER_PAIR * log.actions)))
    limit = MAX_STATE_ACTIONS // log.actions if is_state_id else few
    if len(distinct_states(sample).quantities) <= limit and (table := _one_hot(log, limit)):
        return table
    if is_state_id:
        raise NatacError(
            f"The log has over {limit:,} states for its {log.actions} actions, past the limit of "
            f"{MAX_STATE_ACTIONS:,} pairs: describe each state by its columns, not by an id."
        )
    return None


def trees_or_counts(
    log: Log, table: OneHot, long_horizon: bool
) -> Literal["trees", "counts", "try"]:
    """For a log with few states. Counts follow a long future exactly, and trees share."""
    quantities, categories = table.states
    values = [len(np.unique(column)) for column in (*quantities.T, *categories.T)]
    if sum(values[quantities.shape[1] :]) > MOST_FLAGS:
        return "counts"
    if log.amounts is not None and log.actions > 3:
        return "trees"
    ample = log.rows >= AMPLE_ROWS_PER_PAIR * table.size * log.actions
    if log.parts is not None and not (ample or long_horizon):
        return "try"
    if long_horizon or (not quantities.shape[1] and len(values) <= 1):
        return "counts"
    if table.size < LEAST_FILL * math.prod(map(float, values)):
        return "trees" if log.one_step else "try"
    return "counts" if ample or table.size <= 16 else "try"


def check_first_rows(top: np.ndarray, actions: int) -> None:
    """Refuse too wide a log before reading it all, if its `top` already rules out one-hot."""
    if len(distinct_states(States(top, top[:, :0])).quantities) > FEW_STATES:
        varying = np.fmax.reduce(top) > np.fmin.reduce(top)
        check_dense_size(1 + varying.sum() + np.isnan(top).any(axis=0).sum(), actions)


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
    affordable = int((BUDGET_NUMBERS / log.actions) ** 0.5)
    distinct = log.actions if log.amounts is None else min(log.actions, DISTINCT_AMOUNTS)
    budget = min(log.rows // (ROWS_PER_WEIGHT * distinct), MAX_BUDGET, affordable)
    basis = _scaling(log, sample)
    varying = np.count_nonzero(basis.high > basis.low)
    required = int(1 + varying + basis.may_be_missing.sum())
    check_dense_size(required, log.actions)

    room = _dense_limit(log.actions) - required
    levels = _common_levels(sample.categories, room)
    bumps = min(_bump_count(budget, required, len(levels), int(varying)), room - len(levels))
    centres, gap = _place_bumps(basis.scaled(sample), bumps, rng)
    widths = np.full(len(centres), BUMP_WIDTH * gap)
    basis = replace(basis, levels=levels, centres=centres, widths=widths)
    return _balanced(basis, _blocks(basis, budget), sample.take(slice(PLACING_ROWS)))


def plain_features(log: Log, sample: States) -> Radial:
    """For networks: a constant, the flags and the standardised quantities."""
    basis = replace(_scaling(log, sample), levels=_common_levels(sample.categories, MOST_FLAGS))
    basis = replace(basis, centres=np.zeros((0, len(basis.mean))))
    basis = _balanced(basis, _blocks(basis, budget=0), sample.take(slice(PLACING_ROWS)))
    return replace(basis, gains=np.ones(basis.size))


def _bump_count(budget: int, required: int, levels: int, dimensions: int) -> int:
    """Leave room to cross the bumps with the categories, unless that would leave too few."""
    count = budget // (1 + levels) - required
    if count < FEWEST_CROSSED_BUMPS:
        count = min(budget - required - levels, MOST_UNCROSSED_BUMPS)
    enough = 4 ** (1 + min(dimensions, 4))  # 16 along a line, and 4 times more per dimension.
    return min(max(count, FEWEST_BUMPS), enough)


def _blocks(basis: Radial, budget: int) -> list[list[tuple[int, int]]]:
    """The pairs of atoms that make the features, in blocks of one sort. Atom 0 is the constant."""
    sizes = [1, len(basis.levels), len(basis.mean), len(basis.mean), len(basis.centres)]
    one, flags, missing, scaled, bumps = np.split(np.arange(sum(sizes)), np.cumsum(sizes[:-1]))
    linear = scaled[basis.high > basis.low]
    alone = (one, np.append(flags, missing[basis.may_be_missing]), linear, bumps)
    blocks = [list(product(one, atoms)) for atoms in alone]

    column = dict(zip(flags, basis.levels[:, 0], strict=True))
    level_pairs = [(a, b) for a, b in combinations(flags, 2) if column[a] != column[b]]
    for cross in (list(product(flags, linear)), level_pairs, list(product(flags, bumps))):
        if sum(map(len, blocks)) + len(cross) <= budget:
            blocks.append(cross)
    return [block for block in blocks if block]


def _balanced(basis: Radial, blocks: list[list[tuple[int, int]]], sample: States) -> Radial:
    """Every block gets an equal part of a mean squared norm of 1."""
    pairs, sizes = np.concatenate(blocks), [len(block) for block in blocks]
    basis = replace(basis, pairs=pairs, gains=np.ones(len(pairs)))
    encoded = basis(sample)
    norms = np.add.reduceat((encoded**2).mean(axis=0), np.cumsum(sizes) - sizes)
    gains = np.repeat((len(blocks) * np.maximum(norms, 0.01)) ** -0.5, sizes)
    order = np.lexsort([content_keys(encoded), np.repeat(range(len(sizes)), sizes)])
    return replace(basis, pairs=pairs[order], gains=gains)


def _scaling(log: Log, sample: States) -> Radial:
    """Each column's range, mean and spread, with no features yet."""
    values = sample.quantities
    missing = np.zeros(values.shape[1], bool)
    level_counts = np.zeros(sample.categories.shape[1], int)
    least = most = np.full(values.shape[1], np.nan)
    for shard in log.shards:
        least = np.fmin(least, np.fmin.reduce(shard.quantities))
        most = np.fmax(most, np.fmax.reduce(shard.quantities))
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
    extremes = np.array([least, most], float)
    return Radial(low, high, mean, spread, missing, level_counts, *[unset] * 5, extremes=extremes)


def _common_levels(categories: np.ndarray, room: int) -> np.ndarray:
    found = [
        (count, column, code)
        for column in range(categories.shape[1])
        for code, count in enumerate(np.bincount(categories[:, column]))
        if 0 < count < len(categories)
    ]
    room = min(room, MOST_FLAGS)
    if len(found) > room:
        warn(f"Only the {room} most common of {len(found):,} category values get features.")
    kept = sorted(found, key=lambda level: -level[0])[:room]
    return np.array([level[1:] for level in kept], int).reshape(-1, 2)


def _place_bumps(
    scaled: np.ndarray, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, float]:
    """Centres by k-means, and the usual gap between neighbours."""
    points = scaled[:PLACING_ROWS]
    # In the sample's order, so that the order of the log's columns makes no difference.
    distinct = points[np.sort(np.unique(points, axis=0, return_index=True)[1])]
    count = min(count, len(distinct) // 2)
    if count < 3:
        return scaled[:0], 1.0
    with warnings.catch_warnings(action="ignore"):  # An emptied cluster keeps its centre.
        centres = np.unique(kmeans2(points, rng.choice(distinct, count, replace=False))[0], axis=0)
    gaps = np.sort(cdist(centres, centres), axis=1)[:, 1:3].mean(axis=1)
    return centres, float(np.median(gaps))
