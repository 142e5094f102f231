"""Putting a policy before the judge, as `fit`, `score` and `evaluate` on a log all do."""

from collections.abc import Collection, Sequence
from functools import partial
from typing import Any

import numpy as np

from natac.episodes import NO_ACTION, Rows
from natac.errors import NatacError, warn
from natac.judge.choice import between_levels
from natac.judge.models import Exact, Policy
from natac.judge.verdict import Judgement, judge, own_share
from natac.logs.read import OpenLog
from natac.policies.tables.policy import TablePolicy


def verdict_on(
    opened: OpenLog,
    policies: Sequence[TablePolicy],
    gamma: float,
    seed: int,
    greedy: bool | None = None,
) -> dict[str, Any]:
    return in_users_terms(opened, judged(opened, policies, gamma, seed, greedy))


def judged(
    opened: OpenLog,
    policies: Sequence[TablePolicy],
    gamma: float,
    seed: int,
    greedy: bool | None = None,
    barred: Collection[int] = (),
    saved: TablePolicy | None = None,
) -> Judgement:
    on_rows = [_for_the_judge(opened, policy, greedy) for policy in policies]
    whole = _for_the_judge(opened, saved, greedy) if saved else None
    return judge(opened.log, on_rows, gamma, seed, barred, whole)


def rates_when_run(
    opened: OpenLog,
    policies: Sequence[TablePolicy],
    limits: dict[int, float],
    seed: int,
    greedy: bool | None = None,
) -> np.ndarray:
    """Each limited action's, in the policies' own states. The others' are left at 0."""
    by_fold = [
        _for_the_judge(opened, policies[x % len(policies)], greedy) for x in opened.log.folds
    ]
    rates = np.zeros(opened.log.actions)
    for code, limit in limits.items():
        rates[code] = own_share(opened.log, by_fold, code, limit, seed)
    return rates


def in_users_terms(opened: OpenLog, judgement: Judgement) -> dict[str, Any]:
    layout, log, verdict = opened.layout, opened.log, judgement.verdict
    single = verdict["single_action"]
    labels = opened.schema.actions.labels
    single |= {
        "action": labels[single["action"]],
        "by_fold": [labels[x] for x in single["by_fold"]],
    }
    if opened.objection and not verdict["held_back"]:
        verdict |= {"verdict": "undecided", "held_back": opened.objection}
    if verdict["held_back"]:
        warn(f"The verdict is held back: {verdict['held_back']}.")
    estimated = not (layout.probabilities or "propensity" in layout.roles)
    if verdict["verdict"] == "better" and estimated and opened.unused:
        warn(
            f"The verdict did not use {', '.join(opened.unused[:10])}. If any was known "
            "before the logged actions and swayed them, it may be wrong: name those in --adjust."
        )
    given = "estimated" if estimated else "propensities"
    return {
        **opened.counts,
        "setting": "continuing" if log.continuing else "one-step" if log.one_step else "episodes",
        "gamma": judgement.policy.setting.gamma,
        "quantities": layout.quantities,
        "categories": layout.categories,
        "logging_policy": "distribution" if layout.probabilities else given,
        **verdict,
    }


def _for_the_judge(opened: OpenLog, policy: TablePolicy, greedy: bool | None) -> Policy:
    grid, amounts = opened.schema.grid, policy.exact_amounts(greedy)
    if grid and amounts and between_levels(opened.log):
        return Exact(lambda rows: amounts(policy.states_in(rows)), grid)
    return partial(_on_rows, policy, opened.log.actions, greedy)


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
