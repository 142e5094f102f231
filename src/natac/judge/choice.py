"""Which models judge a log: counts where states are few, and otherwise regressions."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from natac.episodes import NO_ACTION, Log, Rows
from natac.judge.balance import binned_columns, imbalances
from natac.judge.counted import Counted, CountedModel, Valued, rank_actions
from natac.judge.counts import MAX_STATE_ACTIONS, Key, States, sums_by_fold, total
from natac.judge.models import FoldModel, Policy, always

ROWS_PER_PAIR = 5
ROWS_PER_PAIR_IN_ONE_STEP = 100
"""Higher, since trees lose nothing where there is no future to model."""
MANY_IDS = 50
TELLING_Z = 4.0


def between_levels(log: Log) -> bool:
    """Whether any logged amount is not its level. If none is, the levels can be taken as labels."""
    levels = log.amounts
    if levels is None:
        return log.has_several_amounts
    return any(
        ((x.amount[:, 0] != levels[x.action]) & (x.action != NO_ACTION)).any() for x in log.shards
    )


def few_states(log: Log, sample: Rows) -> States | None:
    """The log's states, if they are few enough to count even with every cause of the action."""
    if between_levels(log):
        return None
    per_pair = ROWS_PER_PAIR_IN_ONE_STEP if log.one_step else ROWS_PER_PAIR
    most = MAX_STATE_ACTIONS // log.actions
    limit = min(max(log.rows // (per_pair * log.actions), 1), most)
    is_state_id = not sample.quantities.shape[1] and sample.categories.shape[1] <= 1

    def count(key: Key, limit: int) -> States | None:
        return States.of([sample], key, limit) and States.of(log.shards, key, limit)

    has_context = sample.context_quantities.size or sample.context_categories.size
    if log.one_step:
        trees_add_nothing = is_state_id and not has_context and not sample.propensity.size
        return count(Key(context=True, step=False), most if trees_add_nothing else limit)
    if sample.has_horizon:
        # Trees are poor at a state's id, so there even thin counts, or none by step, do better.
        thinnest = min(log.rows // log.actions, most) if is_state_id else limit
        states = count(Key(context=True, step=True), thinnest)
        if states or not (is_state_id and sample.categories.max(initial=0) > MANY_IDS):
            return states
    # Times tell every row apart. They, and the step, may be left out if π_b ignored them.
    for key in (Key(True, False), Key(False, False), Key(True, not log.continuing)):
        lone_id = is_state_id and not key.step and not (key.context and has_context)
        if key.context or not (log.proposed or log.carries_over):
            states = count(key, most if lone_id else limit)
            if states and _explains_the_behaviour(log, sample, states):
                return states
    return None


def _explains_the_behaviour(log: Log, sample: Rows, states: States) -> bool:
    rows = sample.take(sample.complete & ~sample.is_explored)
    if rows.propensity.size or not len(rows):
        return True
    state, taken = states.index(rows), np.eye(log.actions)[rows.action]
    counts = np.zeros((len(states), log.actions))
    np.add.at(counts, (state, rows.action), rows.mass)
    usual = counts[state] / counts[state].sum(axis=1, keepdims=True)
    found = imbalances(binned_columns(rows, log.names), rows, usual, taken)
    return all(column.z < TELLING_Z for column in found)


def counted_models(
    log: Log, states: States, policies: Sequence[Policy], gamma: float, barred: np.ndarray | None
) -> list[FoldModel]:
    """What all folds share, a policy or a best action, is counted on all of them. Without `barred`,
    no single action is sought."""
    sums = sums_by_fold(log, states, gamma)
    whole, single = Counted(total(sums), gamma), cache(lambda action: always(action, log.actions))
    each_action = cache(lambda action: Valued(states, whole, single(action)))

    def valued(by_fold: Sequence[Policy]) -> list[Valued]:
        if len(set(by_fold)) == 1:
            return [Valued(states, whole, by_fold[0])] * len(sums)
        return [Valued(states, Counted(x, gamma), p) for x, p in zip(sums, by_fold, strict=True)]

    own = best = valued(policies)
    values = [np.zeros(log.actions)] * len(sums)
    if barred is not None:
        others = [total(sums[:fold] + sums[fold + 1 :]) for fold in log.folds]
        values = [np.where(barred, -np.inf, rank_actions(log, states, x, gamma)) for x in others]
        best = valued([single(int(x.argmax())) for x in values])
    return [CountedModel(log, states, *x, each_action) for x in zip(own, best, values, strict=True)]
