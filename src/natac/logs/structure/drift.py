"""Whether time matters: the order of the rows where the log has no dates, and dates in episodes."""

from dataclasses import replace
from typing import Any

import numpy as np

from natac.episodes import Log, Rows
from natac.logs.structure.amend import Finding, amended, with_covariates
from natac.logs.structure.probe import Probe
from natac.models.levels import Agreement

ROW_ORDER = "row order"
WAVES = 8
DRIFT_Z = 4.0
SORTED = 0.05
CLOCKS = 3
"""A time's day, weekday and hour, among the context's categories."""


def row_order(log: Log, probe: Probe) -> Finding | None:
    """In episodes only a drift in outcomes counts: the state alone explains what follows a drift in
    actions, as in the log of an agent that was learning."""
    rows = probe.rows
    order = np.argsort(rows.position, stable=True)
    if log.one_step and (_is_sorted(rows.decided[0][order]) or _is_sorted(rows.reward[order])):
        return None
    residuals = probe.residuals(probe.outcomes, given_action=True)
    if log.one_step:
        residuals = np.hstack([residuals, probe.residuals(probe.codes(rows), given_action=False)])
    # Rows with a propensity need no adjusting, and their actions are meant to differ.
    if not _drifts(probe, rows.position, residuals, among=~rows.is_explored):
        return None
    note = (
        "Actions or rewards drift along the log's rows, so the verdict adjusts for their order. "
        "If it was sorted by something that followed the decisions, shuffle it."
    )
    return Finding(
        with_covariates(log, [ROW_ORDER], lambda x: x.position[:, None]), ROW_ORDER, note
    )


def without_idle_time(log: Log, probe: Probe, name: str) -> Log:
    """A time tells every row apart, and then no state can be counted. So it must earn its place."""
    rows, names = probe.rows, log.names
    quantity, first = names.quantities.index(name), names.categories.index(name)
    clocks = slice(first, first + CLOCKS)
    outcomes = probe.residuals(probe.outcomes, True)
    actions = probe.residuals(probe.codes(rows), False)
    residuals, (quantities, categories) = np.hstack([outcomes, actions]), rows.covariates
    by_clock = max(Agreement.of(x, residuals).z.max() for x in categories[:, clocks].T)
    if by_clock > 2 * DRIFT_Z or _drifts(probe, np.nan_to_num(quantities[:, quantity]), residuals):
        return log

    def change(rows: Rows) -> Rows:
        own = (
            quantity - rows.quantities.shape[1],
            np.arange(CLOCKS) + first - rows.categories.shape[1],
        )
        return replace(
            rows,
            context_quantities=np.delete(rows.context_quantities, own[0], axis=1),
            context_categories=np.delete(rows.context_categories, own[1], axis=1),
        )

    kept = ([x for x in own if x != name] for own in (names.quantities, names.categories))
    return amended(log, change, names=names._replace(quantities=next(kept), categories=next(kept)))


def _drifts(
    probe: Probe, times: np.ndarray, residuals: np.ndarray, among: Any = slice(None)
) -> bool:
    waves, own = np.zeros((len(times), WAVES)), times[among]
    ranks = np.sort(own).searchsorted(own) / max(len(own), 1)
    waves[among] = np.cos(np.pi * np.outer(ranks, np.arange(1, WAVES + 1)))
    return bool(probe.z(waves, residuals).max() > DRIFT_Z)


def _is_sorted(values: np.ndarray) -> bool:
    """Whether they hardly ever change, or hardly ever turn. Their order then tells the outcome."""
    changes, shuffled = np.diff(values), np.random.default_rng(0).permutation(values)
    turns = min(np.sum(changes > 0), np.sum(changes < 0))
    return bool(turns <= SORTED * np.sum(np.diff(shuffled) > 0))
