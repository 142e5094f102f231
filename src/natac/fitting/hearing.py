"""A log before the judge: policies as functions of its rows, and the questions to ask of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from natac.episodes import NO_ACTION, Rows
from natac.errors import NatacError, warn
from natac.judge.bench import Bench, Question, Signal
from natac.judge.choice import between_levels
from natac.judge.models import Exact, Policy
from natac.judge.verdict import check_can_be_judged, own_share
from natac.logs.read import OpenLog
from natac.offline.limits import Limits
from natac.policies.tables.policy import TablePolicy


@dataclass
class Hearing:
    opened: OpenLog
    gamma: float
    seed: int
    greedy: bool | None = None

    def __post_init__(self) -> None:
        self.log = self.opened.log
        check_can_be_judged(self.log, self.gamma)

    @cached_property
    def bench(self) -> Bench:
        return Bench(self.log, self.seed)

    @cached_property
    def outcome_gamma(self) -> float:
        """An outcome is a plain total, unless most episodes have no end to add up to."""
        if self.log.one_step:
            return 1.0
        ended = sum(int(shard.terminal.sum()) for shard in self.log.shards)
        return 1.0 if 2 * ended > self.log.episodes and not self.log.continuing else self.gamma

    @property
    def outcome_scale(self) -> float:
        """In one long trajectory, an outcome is a mean for each decision."""
        return 1 - self.gamma if self.log.continuing else 1.0

    def on_rows(self, policy: TablePolicy) -> Policy:
        grid, amounts = self.opened.schema.grid, policy.exact_amounts(self.greedy)
        if amounts and between_levels(self.log):
            return Exact(lambda rows: amounts(policy.states_in(rows)), grid)
        return partial(_on_rows, policy, self.log.actions, self.greedy)

    def about_outcome(
        self, place: int, policies: Sequence[Policy], saved: Policy | None = None
    ) -> Question:
        return Question(policies, self.outcome_gamma, Signal.outcome(self.log, place), saved)

    def rates_when_run(self, policies: Sequence[TablePolicy], limits: Limits) -> np.ndarray:
        """Each limited action's, in the policies' own states. The others' are left at 0."""
        rates, on_rows = np.zeros(self.log.actions), list(map(self.on_rows, policies))
        for code, limit in limits.items():
            rates[code] = own_share(self.bench, on_rows, code, limit)
        return rates


def _on_rows(policy: TablePolicy, actions: int, greedy: bool | None, rows: Rows) -> np.ndarray:
    """The log's actions begin with those that the policy knows."""
    known, memory = range(len(policy.actions)), policy.initial_memory(len(rows))
    distribution, _ = policy.among(actions, known, memory, policy.states_in(rows), rows.allowed)
    if (distribution.stuck & (rows.action != NO_ACTION)).any():
        warn("Where the rule's action is closed, it is taken to pick an open one at random.")
    return distribution.probabilities(policy.is_greedy(greedy))


def check_unseen(policy: TablePolicy, opened: OpenLog) -> None:
    if policy.fingerprint and (share := opened.fingerprint.share_seen_by(policy.fingerprint)):
        which = "these episodes" if share > 0.9 else f"about {share:.0%} of these episodes"
        raise NatacError(
            f"The policy was fitted on {which}, so they would flatter it, with any reward: "
            "give only rows that it has not seen (from collect, with another --seed)."
        )
