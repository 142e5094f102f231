"""The judge's checks on itself. Any that fails holds the verdict back, and says why."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from natac.episodes import Rows
from natac.judge import parts
from natac.judge.assessment import Assessment
from natac.judge.balance import Imbalance, imbalances
from natac.judge.models import FoldModel, Policy
from natac.judge.widening import POOR_OVERLAP

MIN_GROUPS = 20
MIN_EFFECTIVE_ROWS = 20
IMBALANCED = 0.1
"""The customary bound on an imbalance that matters."""
SURE_Z = 6.0
"""The statistic is a skewed sum of squares, and is taken for every column."""


class Weighted(NamedTuple):
    """A sample of decisions, as the models that score them see them."""

    rows: Rows
    shares: np.ndarray
    """The policy's, as (rows, actions)"""
    wanted: np.ndarray
    """The part of them that the log covers"""
    got: np.ndarray
    """The ratio, under the logged action"""
    propensity: np.ndarray
    q: np.ndarray


def weigh(sample: Rows, models: Sequence[FoldModel], policies: Sequence[Policy]) -> Weighted:
    folds, tables = [], []
    for fold in np.unique(sample.fold):
        rows = parts.part(sample, sample.fold == fold)
        found, shares, known = models[fold].predict(rows), policies[fold](rows), rows.complete
        taken = np.arange(shares.shape[1]) == rows.action[:, None]
        got = shares * taken / found.propensity[:, None]
        q = found.policy.value + found.policy.taken
        folds.append(rows.take(known))
        tables.append(
            [x[known] for x in (shares, shares * found.covered, got, found.propensity, q)]
        )
    return Weighted(Rows.join(folds), *map(np.concatenate, zip(*tables, strict=True)))


def reason_to_hold_back(
    policy: Assessment,
    logged: Assessment,
    weighted: Weighted,
    models: Sequence[FoldModel],
    decisive: bool,
) -> str | None:
    log = policy.setting.log

    def worst_column(wanted: np.ndarray) -> Imbalance | None:
        found = imbalances(weighted.rows, log.names, wanted, weighted.got)
        return next((x for x in found if x.size > IMBALANCED and x.z > SURE_Z), None)

    if not all(model.converged for model in models):
        return "the solve for the policy's value did not converge"
    if policy.thin_share > POOR_OVERLAP:
        reason = f"{policy.thin_share:.0%} of the policy's choices are ones that the log barely has"
        found = worst_column(weighted.shares)
        return f"{reason} in such a state, as {found.column!r} shows" if found else reason
    if found := worst_column(weighted.wanted):
        weights = "estimated" if policy.setting.estimated_logger else "given"
        return f"{found.column!r} still predicts the action under the {weights} propensities"
    if not policy.settled:
        return "the estimate does not settle as the window grows, so the state may lack something"
    if decisive:
        scarce = log.groups < MIN_GROUPS or policy.effective_rows < MIN_EFFECTIVE_ROWS
        return "too few episodes bear on it for the interval to be trusted" if scarce else None
    for name, excess in policy.id_excess(logged).items():
        if excess:
            return f"rows that share a value of {name!r} are not independent: say --unit {name}"
    return None
