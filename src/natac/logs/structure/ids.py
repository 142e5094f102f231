"""Columns whose values repeat and matter, as a customer's number does, whatever their names."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import replace

import numpy as np

from natac.episodes import Log, Rows, hashed
from natac.errors import typed
from natac.logs.structure.amend import Finding, amended, episode_sums, with_covariates
from natac.logs.structure.probe import Probe
from natac.models.levels import Agreement, level_sums

FEWEST_LEVELS = 20
ID_Z = 4.0
VARIED = 0.2
AMPLE_ROWS = 100
"""With more rows for each level of a covariate, the models learn its means well enough."""

Column = Callable[[Rows], np.ndarray]


def repeating_columns(log: Log, probe: Probe) -> Iterator[tuple[str, Column]]:
    """Those of whole numbers or labels, with many values that each stay for a whole episode."""
    rows, names = probe.rows, log.names
    found: dict[str, Column] = {x: _column("ids", n) for n, x in enumerate(names.ids)}
    if rows.quantities.shape[1] + rows.categories.shape[1] > 1:  # A lone one names the state.
        for kind, own in (("quantities", names.quantities), ("categories", names.categories)):
            found |= {own[n]: _column(kind, n) for n in range(getattr(rows, kind).shape[1])}
    for n, name in enumerate(
        names.categories[rows.categories.shape[1] : -1 if log.proposed else None]
    ):
        if names.categories.count(name) == 1:  # Times have several.
            found[name] = _column("context_categories", n)
    for name, column in found.items():
        values = column(rows)
        if (values % 1 == 0).all() and (values[1:] == values[:-1])[rows.step[1:] > 0].all():
            counts = np.unique(values[rows.step == 0], return_counts=True)[1]
            if FEWEST_LEVELS <= len(counts) < counts.sum() and counts.max() < counts.sum() / 4:
                yield name, column


def _column(field: str, place: int) -> Column:
    """Labels are hashed, since their order means nothing."""

    def column(rows: Rows) -> np.ndarray:
        values = getattr(rows, field)[:, place]
        return hashed([values]) if field.endswith("categories") else np.nan_to_num(values)

    return column


def clusters(log: Log, probe: Probe, columns: dict[str, Column]) -> Finding:
    """An id matters if its rows agree in their rewards, or in what the actions do to them."""
    rows = probe.rows
    reward = probe.reward_residuals() if columns else rows.reward[:, None]
    effects = np.hstack([reward, reward * probe.codes(rows)])
    kept = {name: x for name, x in columns.items() if _agree(rows, x, effects).any()}

    def change(rows: Rows) -> Rows:
        ids = np.array([hashed([x(rows)]) for x in kept.values()], np.uint64)
        return replace(
            rows, ids=ids.reshape(len(kept), len(rows)).T[np.arange(len(rows)) - rows.step]
        )

    notes = (
        f"Rows that share a value of {name!r} are alike, so the intervals allow for new values. If "
        f"it names people or sites, say {typed('--unit', name)}; if its values are a fixed set, "
        f"say {typed('--categorical', name)}."
        for name in kept
    )
    return Finding(
        amended(log, change, names=log.names._replace(ids=[*kept])), "repeated id", " ".join(notes)
    )


def unit_means(
    log: Log, probe: Probe, name: str, column: Column, known: Collection[str]
) -> Finding | None:
    """Units that were favoured with an action may differ in their rewards too. Each unit's mean
    action then adjusts for all that is constant about it (Mundlak's device).

    It includes the row's own action, and so compares rows within a unit. In episodes it can't,
    since an action sways the later ones, so the unit's other episodes give it.
    """
    rows = probe.rows
    codes, counts = np.unique(column(rows), return_inverse=True, return_counts=True)[1:]
    if name in known and counts.mean() * log.rows / len(rows) > AMPLE_ROWS:
        return None
    # A unit that always got one action may have been drawn once, at random: a cluster trial.
    actions = np.bincount(codes[np.unique(hashed([codes, *rows.decided]), return_index=True)[1]])
    shared = counts[codes] > 1
    if not shared.any() or np.mean(actions[codes][shared] > 1) < VARIED:
        return None
    residuals = probe.action_residuals()
    if not (telling := _agree(rows, column, residuals(rows))).any():
        return None

    def tallied(rows: Rows) -> np.ndarray:
        return np.column_stack([residuals(rows)[:, telling], np.ones(len(rows))])

    levels, sums = _totals(
        *map(
            np.concatenate, zip(*(_totals(column(x), tallied(x)) for x in log.shards), strict=True)
        )
    )

    def means(rows: Rows) -> np.ndarray:
        own = sums[levels.searchsorted(column(rows))]
        if not log.one_step:
            own -= episode_sums(rows, tallied(rows))[np.cumsum(rows.step == 0) - 1]
        return own[:, :-1] / np.maximum(own[:, -1:], 1)

    note = f"The actions follow {name!r}, so the verdict adjusts for the mean action of each."
    names = [f"mean action by {name}"] * int(telling.sum())
    return Finding(with_covariates(log, names, means), "unit means", note)


def _totals(keys: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    levels, codes = np.unique(keys, return_inverse=True)
    return levels, level_sums(codes, values)


def _agree(rows: Rows, column: Column, targets: np.ndarray) -> np.ndarray:
    """For each target: whether the episodes that share a value do."""
    by_episode = column(rows)[rows.step == 0], episode_sums(rows, targets)
    return Agreement.of(*by_episode).marks_an_id(ID_Z)
