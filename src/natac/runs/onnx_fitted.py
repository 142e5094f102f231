"""A policy from `fit` as an ONNX graph. It mirrors `offline.features`, in float64 inside."""

import json
from typing import Any

import numpy as np

from natac.logs.labels import Labels, label_key
from natac.logs.policy import FittedPolicy
from natac.offline.features import OneHot, Radial
from natac.offline.policy import SoftmaxPolicy
from natac.runs.onnx_graph import Graph


def export_fitted(policy: FittedPolicy) -> bytes:
    graph, schema, softmax = Graph(), policy.schema, policy.softmax
    quantities = None
    if schema.quantities or not schema.categories:
        quantities = graph.input("observation", np.float32, (len(schema.quantities),))
    codes = [_codes(graph, name, known) for name, known in schema.categories.items()]
    if isinstance(softmax.features, OneHot):
        logits = _looked_up(graph, softmax, softmax.features, quantities, codes)
    else:
        assert isinstance(softmax.features, Radial)
        logits = _from_basis(graph, softmax, softmax.features, quantities, codes)
    if schema.masked:
        mask = graph.input("action_mask", bool, (len(schema.actions),))
        logits = graph.op("Where", mask, logits, -np.inf)

    labels = np.array(policy.actions)
    if labels.dtype.kind not in "bif":
        labels = labels.astype(str).astype(object)
    best = graph.op("ArgMax", logits, axis=1, keepdims=0)
    graph.output("action", graph.op("Gather", labels, best), labels.dtype)
    shares = graph.cast(graph.op("Softmax", logits, axis=1), np.float32)
    graph.output("probabilities", shares, np.float32, labels.shape)
    names = {"observation": schema.quantities, "actions": policy.actions}
    return graph.serialised({key: json.dumps(value) for key, value in names.items()})


def _codes(graph: Graph, column: str, known: Labels) -> str:
    """An input named after the column: int64 for whole numbers, else text. Gives (batch, 1)."""
    reserved = column in ("observation", "action", "action_mask", "probabilities")
    name = f"column_{column}" if reserved or column.startswith("/") else column
    table: dict[Any, int] = {}
    whole = all(type(label) is int for label in known.labels)
    for code, label in enumerate(known.labels):
        key = label_key(label)
        spellings = [key, key.upper(), key.title(), key.capitalize(), str(label or key)]
        table |= dict.fromkeys([label] if whole else spellings, code)
    keys = {"keys_int64s" if whole else "keys_strings": list(table)}
    codes = graph.op(
        "LabelEncoder",
        graph.input(name, np.int64 if whole else object),
        domain="ai.onnx.ml",
        values_int64s=list(table.values()),
        default_int64=len(known),
        **keys,
    )
    return graph.reshape(codes, 1)


def _looked_up(
    graph: Graph, policy: SoftmaxPolicy, table: OneHot, quantities: str | None, codes: list[str]
) -> str:
    # The last row is for a state that the log never had.
    logits = np.vstack([policy.learned.bias + policy.learned.weights, policy.logger.bias])
    if quantities is None and len(codes) == 1:
        rows = np.full(table.categories.max() + 2, table.size)
        rows[table.categories[:, 0]] = np.arange(table.size)
        index = graph.op("Gather", rows, graph.op("Min", graph.reshape(codes[0]), len(rows) - 1))
        return graph.op("Gather", logits, index)

    columns = [graph.cast(code, np.float32) for code in codes]
    if quantities:
        missing = graph.op("IsNaN", quantities)
        columns.append(graph.op("Where", missing, np.float32(np.inf), quantities))
    # A column of zeros in front, so that a policy with no state still has something to match.
    state = graph.op("Pad", graph.join(columns), [0, 1, 0, 0])
    stored = [
        np.zeros((table.size, 1)),
        table.categories,
        np.nan_to_num(table.quantities, nan=np.inf),
    ]
    equal = graph.op(
        "Equal", graph.op("Unsqueeze", state, [1]), np.hstack(stored, dtype=np.float32)
    )
    matches = graph.op("ReduceMin", graph.cast(equal, np.int32), [2], keepdims=0)
    padded = graph.op("Pad", matches, [0, 0, 0, 1], np.int32(1))
    return graph.op("Gather", logits, graph.op("ArgMax", padded, axis=1, keepdims=0))


def _from_basis(
    graph: Graph, policy: SoftmaxPolicy, basis: Radial, quantities: str | None, codes: list[str]
) -> str:
    atoms, checks = [], []
    if codes:
        categories = graph.join(codes)
        checks.append(graph.op("Less", categories, basis.level_counts.astype(np.int64)))
        flags = graph.op("Equal", graph.columns(categories, basis.levels[:, 0]), basis.levels[:, 1])
        atoms.append(graph.cast(flags, float))
    if quantities:
        values = graph.cast(quantities, float)
        missing = graph.op("IsNaN", quantities)
        inside = graph.op("Equal", graph.clip(values, *basis.familiar_range()), values)
        checks.append(graph.op("Or", inside, graph.op("And", missing, basis.may_be_missing)))
        centred = graph.op("Sub", graph.clip(values, basis.low, basis.high), basis.mean)
        scaled = graph.op("Where", missing, 0.0, graph.op("Div", centred, basis.spread))
        atoms += [graph.cast(missing, float), scaled]
        if len(basis.centres):
            offsets = graph.op("Sub", graph.op("Unsqueeze", scaled, [1]), basis.centres)
            distances = graph.op("ReduceSumSquare", offsets, [2], keepdims=0)
            atoms.append(
                graph.op("Softmax", graph.op("Div", distances, -2 * basis.widths**2), axis=1)
            )

    joined = graph.op("Pad", graph.join(atoms), [0, 1, 0, 0], 1.0)
    features = graph.op("Mul", *(graph.columns(joined, side) for side in basis.pairs.T))
    learned, logger = (
        graph.op("Add", graph.op("MatMul", features, basis.gains[:, None] * x.weights), x.bias)
        for x in (policy.learned, policy.logger)
    )
    return graph.op("Where", graph.all_columns(graph.join(checks)), learned, logger)
