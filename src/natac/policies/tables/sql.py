"""A rule as one CASE expression in standard SQL."""

from typing import Any

import numpy as np

from natac.errors import NatacError
from natac.logs.labels import Labels, label_key
from natac.logs.schema import Schema
from natac.policies.sampling import softmax
from natac.policies.tables.constrained import TreePolicy
from natac.policies.tables.features.tree import Question


def as_sql(policy: Any) -> str:
    """The leaves come in the tree's order, yes before no. So a row's own is the first whose yeses
    all hold, and a NULL, which is never true, goes the way of no."""
    if not isinstance(policy, TreePolicy):
        raise NatacError("Only a rule can be SQL: fit it with --depth, or export to .onnx.")
    tree, schema = policy.tree, policy.schema
    choices = softmax(policy.model.heads.learned.logits(np.eye(tree.size)))
    if schema.masked:
        raise NatacError(
            "This rule's choice depends on which actions are open, which one CASE can't know: "
            "export to .onnx, or use natac act."
        )
    if choices.max(axis=1).min() < 1 - 1e-6:
        raise NatacError(
            "One of these rules gives its action by chance, to fill a limit or a bound, and SQL "
            "has no standard way to draw: use natac act or .onnx, or fit with another --depth."
        )
    lines: list[str] = []
    for path, code in zip(tree.paths, choices.argmax(axis=1), strict=True):
        yeses = [_condition(tree.questions[n], schema) for n in np.flatnonzero(path > 0)]
        when = f"WHEN {' AND '.join(yeses) or '1 = 1'} THEN" if yeses or not lines else "ELSE"
        lines.append(f"  {when} {_literal(schema.actions.labels[code])}")
    return "\n".join(["CASE", *lines, "END\n"])


def _condition(question: Question, schema: Schema) -> str:
    name = schema.state_columns[question.column]
    column = '"' + name.replace('"', '""') + '"'
    if question.codes:
        return _among(column, schema.categories[name], question.codes)
    holds = (
        f"{column} IS NOT NULL" if np.isinf(question.below) else f"{column} < {question.below:.15g}"
    )
    return f"({holds} OR {column} IS NULL)" if question.if_empty else holds


def _among(column: str, known: Labels, codes: tuple[int, ...]) -> str:
    """Text matches in any letter case and with any padding, as it does in `act`."""
    labels = [known.labels[code] for code in codes]
    if not any(isinstance(label, str) for label in labels):
        return f"{column} IN ({', '.join(map(_literal, labels))})"
    texts = list(map(str, labels))
    # A column of true and false may be 1 and 0 in a database, and one of 2.50 may be 2.5.
    texts += [key for key in ("0", "1") if known.keys.get(key) in codes]
    texts += [
        key for key in map(label_key, labels) if key[-1:].isdigit() and known.keys.get(key) in codes
    ]
    # Databases differ in which letters LOWER knows.
    listed = (_literal(x.lower()) if x.isascii() else f"LOWER({_literal(x)})" for x in texts)
    return f"LOWER(TRIM({column})) IN ({', '.join(dict.fromkeys(listed))})"


def _literal(label: Any) -> str:
    if isinstance(label, bool):
        return str(label).upper()
    return "'" + label.replace("'", "''") + "'" if isinstance(label, str) else repr(label)
