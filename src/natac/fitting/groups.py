"""`--by`: who gets what, and who gains."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from natac import progress
from natac.episodes import Log, Rows
from natac.fitting.hearing import Hearing
from natac.fitting.rival import Rival
from natac.judge.assessment import Assessment
from natac.judge.bench import Answer, Bench, Question
from natac.judge.checks import MIN_GROUPS
from natac.judge.models import Policy
from natac.judge.verdict import is_well_founded
from natac.logs.structure.amend import amended, only
from natac.models.levels import level_sums


def scored_with_the_rest(hearing: Hearing, log: Log) -> bool:
    """Whether the verdict's own scores serve each group. They do not if the group may have swayed
    the actions unseen, or in episodes, where its visits are its own."""
    by, (quantities, categories, *_) = hearing.opened.counts["by"], log.names
    is_adjusted = by in (*quantities, *categories) or log.shards[-1].propensity.size > 0
    return bool(by and log.one_step and is_adjusted)


def groups_of(hearing: Hearing, answers: list[Answer], rival: Rival | None) -> list[dict[str, Any]]:
    """`answers` are the policy's and any rival's, on the rows that the gain is from."""
    question, labels = answers[0].question, hearing.opened.schema.actions.labels
    sizes, new, logged = _shares(hearing, question.saved or question.policies[0])
    gains = {
        segment: (policy.gain_over(other), is_well_founded(policy) and is_well_founded(other))
        for segment, policy, other in _compared(hearing, answers, rival)
    }
    return [
        {
            "group": hearing.opened.segments[segment],
            "rows": round(sizes[segment]),
            "shares": dict(zip(map(str, labels), new[segment].tolist(), strict=True)),
            "logged_shares": dict(zip(map(str, labels), logged[segment].tolist(), strict=True)),
            **dict(zip(("gain", "well_founded"), gains.get(segment, (None, False)), strict=True)),
        }
        for segment in np.flatnonzero(sizes).tolist()
    ]


def _shares(hearing: Hearing, policy: Policy) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each group's decisions, and as (groups, actions) the policy's shares and the log's."""
    size, actions = len(hearing.opened.segments), hearing.log.actions
    sizes, (new, logged) = np.zeros(size), np.zeros((2, size, actions))
    for _, (rows, _) in hearing.log.chunks():
        segment = rows.segment[:, 0]
        sizes += np.bincount(segment, hearing.log.decisions_in(rows), size)
        new += level_sums(segment, rows.mass[:, None] * policy(rows), size)
        np.add.at(logged, (segment, rows.action), rows.mass)
    total = np.maximum(logged.sum(axis=1, keepdims=True), 1e-300)
    return sizes, new / total, logged / total


def _compared(
    hearing: Hearing, answers: list[Answer], rival: Rival | None
) -> Iterator[tuple[int, Assessment, Assessment]]:
    """For each group that is large enough: the policy, and what its gain is over."""
    log, first = answers[0].setting.log, answers[0].question

    def answers_on(log: Log) -> list[Answer]:
        own = Question(first.policies, first.gamma, saved=first.saved, by_segment=log.one_step)
        theirs = [own._replace(policies=[rival.on_rows(log)], saved=None)] if rival else []
        return Bench(log, hearing.seed).answers([own, *theirs])

    if log.one_step and not first.by_segment:
        answers = answers_on(_adjusted_for_groups(log, hearing.opened.counts["by"]))
    for segment in range(count := len(hearing.opened.segments)):
        if log.one_step:
            tally = answers[0].tallies.get(("logged", segment))
            if tally and tally.effective_rows(1) >= MIN_GROUPS <= len(tally.by_group("starts")):
                policy, logged = answers[0].in_segment(segment)
                yield segment, policy, answers[1].in_segment(segment)[0] if rival else logged
        elif (own := _only(log, segment)).groups >= MIN_GROUPS:
            progress.report("judging each group", segment, count)
            ours, *theirs = answers_on(own)
            yield segment, ours.policy, theirs[0].policy if rival else ours.logged


def _only(log: Log, segment: int) -> Log:
    return only(log, lambda rows: rows.segment[:, 0] == segment)


def _adjusted_for_groups(log: Log, name: str) -> Log:
    """Their codes lead the context's categories."""
    place, known = log.shards[-1].categories.shape[1], log.names.categories

    def change(rows: Rows) -> Rows:
        return replace(rows, context_categories=np.hstack([rows.segment, rows.context_categories]))

    names = log.names._replace(categories=[*known[:place], name, *known[place:]])
    return amended(log, change, names=names)
