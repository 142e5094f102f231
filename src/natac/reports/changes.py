"""What a fitted policy does, as a few rules, and how that differs from the logged one."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from natac.episodes import Rows
from natac.offline.explanation import explaining_tree
from natac.policies.sampling import softmax
from natac.policies.tables.constrained import Constrained, TreePolicy
from natac.policies.tables.features.tree import Tree
from natac.policies.tables.fitted import FittedPolicy
from natac.reports.conditions import Answered, Phrasing

ROWS = 20_000
CHANGES = 6
ACTIONS_IN_A_RULE = 3


def describe_changes(
    policy: FittedPolicy, sample: Rows, amounts: np.ndarray | None
) -> dict[str, Any]:
    """A tree policy is its own explanation, and its agreement is with the full policy."""
    phrasing = Phrasing(policy.schema, sample.states, exact=isinstance(policy, TreePolicy))
    sample, labels = sample.take(slice(ROWS)), policy.actions
    full = (policy.full if isinstance(policy, Constrained) else policy).model
    new = policy.model(sample.states, sample.allowed)
    old = softmax(full.heads.behaviour.logits(full.features(sample.states)), sample.allowed)
    logged = np.eye(len(labels), dtype=bool)[sample.action]

    if isinstance(policy, TreePolicy):
        tree = policy.tree
    else:
        tree = explaining_tree(sample.states, new, policy.schema.missing_codes, amounts)
    flags = tree(sample.states)
    sizes = flags.sum(axis=0)
    after, before = (flags.T @ x / np.maximum(sizes, 1)[:, None] for x in (new, logged))
    # Each leaf's wishes, which are logits for a tree policy: it may find some actions closed.
    if isinstance(policy, TreePolicy):
        wishes = policy.model.heads.learned.logits(np.eye(tree.size))
        probabilities = softmax(wishes)
    else:
        probabilities = after
        wishes = after if amounts is None else -abs(amounts - (after @ amounts)[:, None])

    rules = []
    for leaf, path in enumerate(tree.paths):
        order = np.argsort(-wishes[leaf], stable=True)
        rule = {
            "where": phrasing.path(_answers(tree, path)),
            "share_of_rows": float(sizes[leaf] / len(sample)),
            "action": labels[order[0]],
            "logged": float(before[leaf, order[0]]),
            "policy": float(after[leaf, order[0]]),
            "choices": [
                {"action": labels[code], "chance": float(probabilities[leaf, code])}
                for code in order[
                    : max(ACTIONS_IN_A_RULE, phrasing.exact * np.count_nonzero(probabilities[leaf]))
                ]
            ],
        }
        if amounts is not None:
            rule["logged_amount"] = float(before[leaf] @ amounts)
        rules.append(rule)

    explanation: dict[str, Any] = {
        "rules": rules,
        "tree": _branches(tree, range(tree.size), [], phrasing),
    }
    explanation["masked"] = policy.schema.masked
    if not isinstance(policy, TreePolicy):
        closed = np.where(sample.allowed, 0, np.inf) if sample.allowed.shape[1] else 0
        explanation["agreement"] = agreement(wishes[flags.argmax(axis=1)] - closed, new, amounts)
    moved = sizes * abs(after - before).sum(axis=1)
    return {
        "changed_share": float(abs(new - old).sum(axis=1).mean() / 2),
        "changes": [
            {
                key: rules[leaf][key]
                for key in ("where", "share_of_rows", "action", "logged", "policy")
            }
            for leaf in np.argsort(-moved, stable=True)[:CHANGES]
        ],
        "action_shares": [
            {"action": label, "logged": float(was), "policy": float(now)}
            for label, was, now in zip(labels, logged.mean(axis=0), new.mean(axis=0), strict=True)
        ],
        "explanation": explanation,
    }


def agreement(first: np.ndarray, second: np.ndarray, amounts: np.ndarray | None) -> float:
    """How often the two rank the same action first. Neighbouring amounts count as the same."""
    gaps = abs(first.argmax(axis=1) - second.argmax(axis=1))
    return float(np.mean(gaps <= (amounts is not None)))


def _answers(tree: Tree, path: np.ndarray) -> list[Answered]:
    return [(tree.questions[place], bool(path[place] > 0)) for place in np.flatnonzero(path)]


def _branches(
    tree: Tree, leaves: Sequence[int], asked: list[Answered], phrasing: Phrasing
) -> dict[str, Any]:
    """These leaves as nested dicts. Each ends in its place among the rules."""
    if len(leaves) == 1:
        return {"rule": leaves[0]}
    place, branches = np.flatnonzero(tree.paths[leaves[0]])[len(asked)], []
    for yes in (True, False):
        answered = [*asked, (tree.questions[place], yes)]
        side = [leaf for leaf in leaves if (tree.paths[leaf, place] > 0) == yes]
        when = phrasing.column([x for x in answered if x[0].column == answered[-1][0].column])
        branches.append({"when": when, **_branches(tree, side, answered, phrasing)})
    return {"branches": branches}
