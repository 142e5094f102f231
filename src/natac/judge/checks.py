"""The judge's checks on itself. Any that fails holds the verdict back, and says why."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from natac.episodes import Log, Rows
from natac.judge import parts
from natac.judge.assessment import Assessment
from natac.judge.balance import Imbalance, binned_columns, imbalances
from natac.judge.drift import drifts_far
from natac.judge.models import FoldModel, Policy

MIN_GROUPS = 20
MIN_EFFECTIVE_ROWS = 20
IMBALANCED = 0.2
"""A sound model of a smooth logger left up to 0.17 on the tuning families, which Q made up for."""
NOWHERE = 0.95
VARIED_UNITS = 0.2
SURE_Z = 6.0
"""The statistic is a skewed sum of squares, and is taken for every column."""


class Weighted(NamedTuple):
    """A sample of decisions, as the models that score them see them."""

    rows: Rows
    shares: np.ndarray
    """The policy's, as (rows, actions)"""
    covered: np.ndarray
    propensity: np.ndarray
    q: np.ndarray
    q_table: np.ndarray
    """(rows, actions)"""
    visits: np.ndarray

    @property
    def weights(self) -> np.ndarray:
        taken = np.arange(self.shares.shape[1]) == self.rows.action[:, None]
        return taken / self.propensity[:, None]

    def worst_column(self, log: Log, shares: np.ndarray, covered: np.ndarray | float) -> str | None:
        """The column that is least balanced for a policy with these shares, if any is not."""
        columns = binned_columns(self.rows, log.names)
        return _worst(imbalances(columns, self.rows.group, shares * covered, shares * self.weights))

    def follows_unit(self, name: str) -> bool:
        """Whether the logger favoured actions for some units. A unit that always got the same one
        does not show that: it may have been drawn once, at random."""
        codes = np.unique(self.rows.unit[:, 0], return_inverse=True)[1]
        actions = np.unique(np.column_stack([codes, self.rows.action]), axis=0)[:, 0]
        varied = np.mean(np.bincount(actions)[codes] > 1)
        episodes, shares = np.cumsum(self.rows.step == 0), self.shares
        found = imbalances([(name, codes)], episodes, shares * self.covered, shares * self.weights)
        return bool(varied > VARIED_UNITS and _worst(found))

    def cause(self, log: Log, covered: np.ndarray | float) -> str | None:
        """The same with every row's shares alike, so that the policy's own columns get no blame."""
        is_open = self.rows.allowed if self.rows.allowed.size else np.ones_like(self.shares)
        return self.worst_column(log, self.shares.mean(axis=0) * is_open, covered)


def _worst(found: list[Imbalance]) -> str | None:
    return next((x.column for x in found if x.size > IMBALANCED and x.z > SURE_Z), None)


def weigh(sample: Rows, models: Sequence[FoldModel], policies: Sequence[Policy]) -> Weighted:
    folds, tables = [], []
    for fold in np.unique(sample.fold):
        rows = parts.part(sample, sample.fold == fold)
        found = models[fold].predict(rows)
        q = found.policy.value + found.policy.taken
        q_table = found.policy.value[:, None] + found.advantages
        own = policies[fold](rows), found.covered, found.propensity, q, q_table, found.policy.visits
        folds.append(rows.take(rows.complete))
        tables.append([table[rows.complete] for table in own])
    return Weighted(Rows.join(folds), *map(np.concatenate, zip(*tables, strict=True)))


def reason_to_hold_back(
    policy: Assessment,
    logged: Assessment,
    weighted: Weighted,
    models: Sequence[FoldModel],
    decisive: bool,
) -> str | None:
    log = policy.setting.log
    if not all(model.converged for model in models):
        return "the solve for the policy's value did not converge"
    if policy.overlap_is_poor:
        reason = f"the log barely has {policy.thin_share:.0%} of the policy's choices"
        if log.amounts is not None and policy.thin_share > NOWHERE:
            return f"{reason}: no logged amounts in such states are near them"
        column = weighted.cause(log, covered=1.0)
        return f"{reason}, since its actions follow {column!r} closely" if column else reason
    if column := weighted.worst_column(log, weighted.shares, weighted.covered):
        column = weighted.cause(log, weighted.covered) or column
        weights = "estimated" if policy.setting.estimated_logger else "given"
        return f"{column!r} still predicts the action under the {weights} propensities"
    if (unit := log.names.unit) and policy.setting.estimated_logger and weighted.follows_unit(unit):
        cure = f"give propensities, or say --adjust {unit} in place of --unit"
        return f"{unit!r} still predicts the action, so it may stand for a cause: {cure}"
    if 2 * sum(model.still_learning for model in models) > len(models):
        return (
            "the logged amounts follow the state more finely than this many rows can show, so "
            "the logger's skill can't be told from its noise"
        )
    if not policy.settled:
        return "the estimate does not settle as the window grows, so the state may lack something"
    extrapolates = not policy.setting.counted or log.amounts is not None
    if extrapolates and drifts_far(log, weighted.rows, weighted.shares, policy.setting.gamma):
        return (
            "the policy's changes add up over dozens of steps, and may lead to states that the "
            "log lacks: try it in a simulator, or on a few real episodes"
        )
    if decisive:
        scarce = log.groups < MIN_GROUPS or policy.effective_rows < MIN_EFFECTIVE_ROWS
        return "too few episodes bear on it for the interval to be trusted" if scarce else None
    for name, excess in policy.id_excess(logged).items():
        if excess:
            return f"rows that share a value of {name!r} are not independent: say --unit {name}"
    return None
