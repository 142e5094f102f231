"""`--against`: a stored policy on another log's rows, and which of those it has not seen."""

from dataclasses import replace
from typing import Any

import numpy as np

from natac.episodes import NO_ACTION, Log, Rows, States
from natac.errors import NatacError
from natac.judge.checks import MIN_GROUPS
from natac.judge.choice import between_levels
from natac.judge.models import Exact, Policy
from natac.logs.fingerprint import Fingerprints, episode_hashes, stretch_of
from natac.logs.labels import Labels
from natac.logs.read import OpenLog
from natac.logs.schema import side_by_side
from natac.logs.structure.amend import amended, only
from natac.logs.tables import find_column
from natac.models.moments import mean_of
from natac.policies.tables.policy import TablePolicy

STRAY_SHARE = 0.001
MOVES = 8


class Rival:
    """The log has its columns, in the state or in the context, but under other codes."""

    def __init__(self, name: str, policy: TablePolicy, opened: OpenLog) -> None:
        self.name, self._policy, self._opened = name, policy, opened
        self._labels = opened.schema.categories | opened.adjusted_labels
        self._places = np.array(list(map(opened.schema.actions.code, policy.actions)))
        self.log = self._unseen(opened.log)
        """The episodes that it did not learn from."""

    def on_rows(self, log: Log) -> Policy:
        grid, amounts = self._opened.schema.grid, self._policy.exact_amounts(None)
        if amounts and between_levels(log):
            return Exact(lambda rows: amounts(self._states(log, rows)), grid)
        return lambda rows: self._probabilities(log, rows)

    def moves_to(self, policy: Policy, rows: Rows) -> dict[str, Any]:
        """The fewest decisions that must change to turn it into the policy, and the commonest."""
        log, labels = self._opened.log, self._opened.schema.actions.labels
        if log.has_several_amounts:
            return {"moved_share": 1.0, "moves": []}
        change = policy(rows) - self.on_rows(log)(rows)
        lost, won = np.maximum(-change, 0), np.maximum(change, 0)
        moved = won.sum(axis=1)
        flows = (lost.T * rows.mass / np.maximum(moved, 1e-12)) @ won / rows.mass.sum()
        largest = np.unravel_index(np.argsort(-flows, axis=None, stable=True)[:MOVES], flows.shape)
        return {
            "moved_share": float(mean_of(moved, rows.mass)),
            "moves": [
                {"from": labels[old], "to": labels[new], "share": float(flows[old, new])}
                for old, new in zip(*largest, strict=True)
                if flows[old, new] > STRAY_SHARE
            ],
        }

    def _probabilities(self, log: Log, rows: Rows) -> np.ndarray:
        policy, is_absent = self._policy, self._places == log.actions
        places = np.where(is_absent, log.actions + np.cumsum(is_absent) - 1, self._places)
        total, mask = log.actions + int(is_absent.sum()), rows.allowed
        mask = (
            np.pad(mask, ((0, 0), (0, total - log.actions)), constant_values=True)
            if mask.size
            else mask
        )
        memory, states = policy.initial_memory(len(rows)), self._states(log, rows)
        table = policy.among(total, places.tolist(), memory, states, mask)[0].probabilities(
            policy.is_greedy(None)
        )
        if (stray := table[:, log.actions :].mean(axis=0)).sum() > STRAY_SHARE:
            label = policy.actions[np.flatnonzero(is_absent)[stray.argmax()]]
            raise NatacError(
                f"The run in --against takes {label!r}, which this log never took, so it can't be "
                "judged here: add rows that try it, or leave out --against."
            )
        known = table[:, : log.actions] + 1e-300 * (rows.allowed if rows.allowed.size else 1)
        return known / known.sum(axis=1, keepdims=True)

    def _states(self, log: Log, rows: Rows) -> States:
        schema, (quantities, categories) = self._policy.schema, rows.covariates

        def cells(name: str) -> tuple[list[Any], np.ndarray]:
            """The column's distinct cells, and each row's place among them."""
            if found := find_column(list(self._labels), name):
                codes = categories[:, log.names.categories.index(found)]
                return [*self._labels[found].labels, None], codes
            values, codes = np.unique(numbers(name), return_inverse=True)
            return [None if np.isnan(x) else x for x in values.tolist()], codes

        def numbers(name: str) -> np.ndarray:
            if not find_column(list(self._labels), name):
                found = find_column(list(dict.fromkeys(log.names.quantities)), name)
                return quantities[:, log.names.quantities.index(str(found))]
            labels, codes = cells(name)
            return np.array([_as_number(name, label) for label in labels])[codes]

        def recoded(name: str, known: Labels) -> np.ndarray:
            labels, codes = cells(name)
            return np.array(list(map(known.code, labels)))[codes]

        return States(
            side_by_side(list(map(numbers, schema.quantities)), len(rows), float),
            side_by_side([recoded(*x) for x in schema.categories.items()], len(rows), np.int32),
        )

    def _unseen(self, log: Log) -> Log:
        """A refit's log holds the run's own, which would flatter it. Their hashes find it there."""
        if not (stored := self._policy.fingerprint):
            return log
        codes = np.array(
            [*map(self._policy.schema.actions.code, self._opened.schema.actions.labels), NO_ACTION]
        )
        prints, episodes = Fingerprints(), []
        for shard in log.shards:
            rows = (
                shard.take(np.unique(shard.position, return_index=True)[1])
                if shard.count.size
                else shard
            )
            quantities, categories = self._states(log, rows)
            rows = replace(
                rows, quantities=quantities, categories=categories, action=codes[rows.action]
            )
            prints = prints.including(rows)
            hashes = episode_hashes(rows, rows.reward), episode_hashes(rows)
            episodes.append(np.array([rows.position[rows.step == 0], *hashes], np.uint64))
        table = np.hstack(episodes)
        positions, whole, decisions = table[:, np.argsort(table[0])]
        seen = stretch_of(stored, whole) or stretch_of(stored.get("decisions", stored), decisions)
        if seen and not log.continuing:
            first, last = positions[seen][[0, -1]]
            log = only(log, lambda rows: (rows.position < first) | (rows.position > last))
        elif prints.share_seen_by(stored):
            raise NatacError(
                "The run in --against was fitted on some of these rows, which would flatter it, "
                "and they can't be told from the rest: keep its log together and unchanged, beside "
                "the new rows, or give only the new ones."
            )
        if log.groups < MIN_GROUPS:
            raise NatacError(
                "The run in --against was fitted on these rows, or nearly all, so they would "
                "flatter it: add rows that it has not seen, from act --explore."
            )
        return _with_whole_propensities(log)


def _with_whole_propensities(log: Log) -> Log:
    """Without the old log, every row may have one."""
    if not all(shard.is_explored.all() for shard in log.shards):
        return log
    return amended(
        log,
        lambda x: replace(x, propensity=x.partial_propensity, partial_propensity=x.propensity),
    )


def _as_number(name: str, label: Any) -> float:
    try:
        return np.nan if label is None else float(label)
    except ValueError:
        raise NatacError(
            f"The run in --against takes {name!r} as a number, and here it holds {label!r}: mend "
            "the cell, or name the column in --quantity."
        ) from None
