"""What each group of episodes says about a policy that never saw it.

A row's TD error, weighted by how much the row matters to the policy's value, is its influence on
fitted Q evaluation. Summing those by group lets the groups be resampled without refitting.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from natac.episodes import Chunk, States
from natac.offline.evidence import Evidence
from natac.offline.lstd import Lstd

Policy = Callable[[States, np.ndarray], np.ndarray]
"""States and open actions to probabilities."""

RIDGE = 0.5
"""In rows. With none, a pair whose only row returns to its own state would trap the policy."""
ANCHOR_ROWS = 20_000
THIN_ROWS = 3
"""A state-action is barely covered if fewer rows like it than this are there to score it."""


class Tally(NamedTuple):
    """Sums over a group's rows. Each field has one entry per group."""

    starts: np.ndarray
    policy: np.ndarray
    policy_left_out: np.ndarray
    """`policy`, with each TD error as if its row had not been fitted: its spread is honest."""
    logged: np.ndarray
    logged_by_model: np.ndarray
    weight: np.ndarray
    squared_weight: np.ndarray


class Coverage(NamedTuple):
    """Discounted sums over all starts."""

    visits: float
    thin_visits: float
    thin_gain: float
    unseen_risk: float
    """Visits to state-actions with no rows at all, times how much actions differ in value."""


@dataclass(frozen=True)
class Scores:
    tally: Tally
    coverage: Coverage
    doubly_robust: bool


class Scorer:
    """One policy, scored on the rows of some folds."""

    def __init__(
        self,
        evidence: Evidence,
        policy: Policy,
        folds: Sequence[int],
        gamma: float,
        doubly_robust: bool,
    ) -> None:
        self.log, self.features = evidence.log, evidence.features
        self.policy, self.gamma, self.doubly_robust = policy, gamma, doubly_robust
        starts = evidence.moments(folds).starts
        # The doubly robust estimate needs rewards modelled apart from the rows it corrects them on.
        modelled = evidence.other_folds(folds[0]) if doubly_robust else folds
        self.critic = Lstd.of(evidence.moments(modelled), gamma, 1.0 if doubly_robust else RIDGE)
        anchors = evidence.anchors(folds, ANCHOR_ROWS)
        shares = policy(anchors.states, anchors.allowed)
        averaging = anchors.averaging(shares)
        self.values = self.critic.values(averaging)
        self.visitation = self.critic.visitation(averaging, starts)
        self.logged = self.critic.values(self.critic.logged_averaging())

        visits = (anchors.fitter.T @ self.visitation.v)[:, None] * shares
        rows_alike = 1 / self.critic.uncertainty(anchors.encoded).clip(1e-12) - self.critic.ridge
        thin = rows_alike < THIN_ROWS - 1e-6
        advantages = anchors.encoded @ (self.logged.q - self.logged.v[:, None])
        q = anchors.encoded @ self.values.q
        stakes = np.sqrt(np.average(q.var(axis=1), weights=anchors.visits))
        self.coverage = Coverage(
            visits=abs(visits).sum(),
            thin_visits=abs(visits[thin]).sum(),
            thin_gain=(visits * advantages)[thin].sum(),
            unseen_risk=abs(visits[rows_alike < 0.5]).sum() * stakes,
        )

    def tally(self, chunk: Chunk) -> np.ndarray:
        """The fields of `Tally`, as (fields, groups)."""
        rows, following = chunk
        encoded, taken = self.features(rows.states), (np.arange(len(rows)), rows.action)
        shares, q = self.policy(rows.states, rows.allowed), encoded @ self.values.q
        errors = rows.reward - q[taken]
        starts, logged_here = self.log.starts(rows), encoded @ self.logged.v
        # An episode that was cut short is completed by the logged policy's estimated value.
        logged = np.where(rows.complete, rows.reward, (encoded @ self.logged.q)[taken])
        if rows.linked.any():
            ahead = self.features(following.states)
            next_shares = self.policy(following.states, following.allowed)
            errors += self.gamma * rows.linked * np.vecdot(next_shares, ahead @ self.values.q)
            logged += self.gamma * (rows.linked & (following.action < 0)) * (ahead @ self.logged.v)
        if self.log.continuing:
            logged = rows.reward / (1 - self.gamma)
        else:
            logged *= self.gamma**rows.step

        if self.doubly_robust:
            weights, unfitted = shares[taken] / rows.propensity[:, 0], np.ones(len(rows))
        else:
            weights = rows.complete * (encoded @ self.visitation.q)[taken]
            unfitted = (1 - self.critic.uncertainty(encoded)[taken]).clip(0.01)
        value = starts * np.vecdot(shares, q)
        sums = Tally(
            starts=starts,
            policy=value + weights * errors,
            policy_left_out=value + weights * errors / unfitted,
            logged=logged,
            logged_by_model=starts * logged_here,
            weight=abs(weights),
            squared_weight=weights**2,
        )
        return np.array([np.bincount(rows.group, field, self.log.groups) for field in sums])


def score(evidence: Evidence, policies: Sequence[Policy], gamma: float) -> Scores:
    """Score one policy on the whole log, or one policy per fold on that fold."""
    log = evidence.log
    doubly_robust = log.one_step and evidence.has_propensities
    if len(policies) == 1 and not doubly_robust:
        scorers = [Scorer(evidence, policies[0], log.folds, gamma, doubly_robust)]
    else:
        scorers = [
            Scorer(evidence, policies[fold % len(policies)], [fold], gamma, doubly_robust)
            for fold in log.folds
        ]
    sums = np.zeros((len(Tally._fields), log.groups))
    for fold, chunk in log.chunks():
        sums += scorers[fold % len(scorers)].tally(chunk)
    coverage = Coverage(*np.sum([scorer.coverage for scorer in scorers], axis=0))
    return Scores(Tally(*sums), coverage, doubly_robust)
